import shutil

import pytest

from splat_addon.core.quality import Quality
from splat_addon.engine import engine as engines
from tests.blender import scenes
from tests.support.sog_writer import write_sog
from tests.support.worlds import camera

pytestmark = pytest.mark.gpu


@pytest.fixture
def shot(bpy, add, tmp_path):
    """Two scans and a texture, beside a saved file."""
    add(scenes.write_ground(tmp_path / "in" / "site", environment=scenes.markers()))
    add(write_sog(tmp_path / "in" / "dots.sog", scenes.markers()))
    image = bpy.data.images.new("paint", 4, 4)
    image.filepath_raw, image.use_fake_user = str(tmp_path / "in" / "paint.png"), True
    image.save()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))


def stored(bpy):
    return [bpy.data.objects[name].splat_stream.filepath for name in ("site", "dots")]


@pytest.mark.usefixtures("shot")
def test_missing_scans_are_reported_and_found_but_never_guessed(bpy, tmp_path, capfd):
    shutil.move(tmp_path / "in", moved := tmp_path / "archive" / "in")
    scenes.write_ground(tmp_path / "archive" / "other site")
    for twin in ("a", "b"):
        (moved / twin).mkdir()
        shutil.copy(moved / "dots.sog", moved / twin)
    (moved / "dots.sog").unlink()
    bpy.ops.splat_stream.report_missing()
    assert '"site": //in/site/lod-meta.json was not found' in capfd.readouterr().out
    bpy.ops.splat_stream.find_missing(directory=str(tmp_path))
    assert stored(bpy) == ["//archive/in/site/lod-meta.json", "//in/dots.sog"]
    assert "2 files could be it" in capfd.readouterr().out


@pytest.mark.usefixtures("shot")
def test_paths_become_absolute_and_relative(bpy, tmp_path):
    bpy.ops.splat_stream.convert_paths(relative=False)
    assert stored(bpy) == [str(tmp_path / "in/site/lod-meta.json"), str(tmp_path / "in/dots.sog")]
    bpy.ops.splat_stream.convert_paths(relative=True)
    assert stored(bpy) == ["//in/site/lod-meta.json", "//in/dots.sog"]


@pytest.mark.usefixtures("shot")
def test_a_collected_folder_draws_the_same_anywhere(bpy, placed, tmp_path):
    def picture():
        return engines.shared().render(placed(), camera(), Quality()).color

    expected, before = picture(), (stored(bpy), bpy.data.images["paint"].filepath, bpy.data.filepath)
    bpy.ops.splat_stream.collect(filepath=str(tmp_path / "job"))
    assert (stored(bpy), bpy.data.images["paint"].filepath, bpy.data.filepath) == before
    with pytest.raises(RuntimeError, match="it is not empty"):
        bpy.ops.splat_stream.collect(filepath=str(tmp_path / "job"))
    shutil.rmtree(tmp_path / "in")
    shutil.move(tmp_path / "job", tmp_path / "farm" / "job")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "farm" / "job" / "shot.blend"))
    assert (picture() == expected).all()
    assert bpy.data.images["paint"].size[:] == (4, 4)


@pytest.mark.usefixtures("shot")
def test_nothing_is_collected_while_something_is_missing(bpy, tmp_path):
    shutil.rmtree(tmp_path / "in" / "site" / "1_0")
    with pytest.raises(RuntimeError, match="1_0.meta.json: it is missing"):
        bpy.ops.splat_stream.collect(filepath=str(tmp_path / "job"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "shot.blend"]
