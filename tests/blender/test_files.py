"""Paths in .blend files: saving, moving, linking and relinking."""

import shutil

import pytest

from splat_addon.core.errors import SplatError
from tests.blender import scenes
from tests.support import SAMPLE

pytestmark = pytest.mark.gpu


@pytest.fixture
def project(bpy, add, ground, tmp_path):
    """A saved shot.blend with the ground beside it."""
    folder = tmp_path / "project"
    shutil.copytree(ground.parent, folder / "ground")
    add(folder / "ground" / "lod-meta.json")
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "shot.blend"))
    return folder


def stored(bpy):
    return bpy.data.objects["ground"].splat_stream.filepath


def test_a_project_can_be_moved_as_a_whole(bpy, project, placed, tmp_path):
    assert stored(bpy) == "//ground/lod-meta.json"
    moved = project.rename(tmp_path / "moved")
    bpy.ops.wm.open_mainfile(filepath=str(moved / "shot.blend"))
    assert len(placed()) == 1


def test_a_path_saved_on_windows_is_understood(bpy, project, placed):
    bpy.context.object.splat_stream.filepath = "//ground\\lod-meta.json"
    assert len(placed()) == 1


def test_the_preference_decides_whether_a_path_is_relative(bpy, add, project, monkeypatch):
    path = project / "ground" / "lod-meta.json"
    assert add(path).splat_stream.filepath == "//ground/lod-meta.json"
    bpy.context.preferences.filepaths.use_relative_paths = False
    try:
        assert add(path).splat_stream.filepath == str(path)
    finally:
        bpy.context.preferences.filepaths.use_relative_paths = True


@pytest.mark.parametrize("copy", [False, True])
def test_saving_elsewhere_keeps_both_files_right(bpy, project, placed, tmp_path, copy):
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "other.blend"), copy=copy)
    assert len(placed()) == 1
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "other.blend"))
    assert stored(bpy) == "//project/ground/lod-meta.json"


def test_a_failed_save_leaves_the_path_alone(bpy, project, tmp_path):
    with pytest.raises(RuntimeError):
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "no" / "such" / "folder.blend"))
    assert stored(bpy) == "//ground/lod-meta.json"


@pytest.mark.parametrize("how", ["link", "override", "append", "make local"])
def test_an_object_from_a_library_finds_its_scene(bpy, project, placed, tmp_path, how):
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "film.blend"))
    bring = bpy.ops.wm.append if how == "append" else bpy.ops.wm.link
    bring(directory=str(project / "shot.blend" / "Object"), filename="ground")
    if how == "override":
        bpy.data.objects["ground"].override_create(remap_local_usages=True).splat_stream.exposure = 1
    elif how == "make local":
        bpy.ops.object.make_local(type="ALL")
    assert len(placed()) == 1
    (tmp_path / "later").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "later" / "film.blend"))
    bpy.ops.wm.revert_mainfile()
    assert [placement.look.grade.exposure for placement in placed()] == [1 if how == "override" else 0]


def test_a_moved_scene_is_named_and_can_be_relinked(bpy, project, placed):
    (project / "ground").rename(project / "scans")
    bpy.ops.wm.revert_mainfile()
    bpy.context.object.location.x = 3
    with pytest.raises(SplatError, match="ground.lod-meta.json"):
        placed()
    with pytest.raises(RuntimeError, match="elsewhere"):
        bpy.ops.splat_stream.relink(filepath=str(project / "elsewhere"))
    assert stored(bpy) == "//ground/lod-meta.json"
    bpy.ops.splat_stream.relink(filepath=str(project / "scans" / "lod-meta.json"))
    assert stored(bpy) == "//scans/lod-meta.json"
    assert placed()[0].matrix[0, 3] == 3


def test_reload_sees_a_scene_that_was_exported_again(bpy, project, placed):
    scenes.write_streamed(project / "ground", [[scenes.sheet((0, 0, 0), 100, 20, scenes.RED)]])
    bpy.ops.splat_stream.reload()
    assert placed()[0].asset.layout.count.sum() == 400
    assert bpy.context.object.dimensions.x > 90


def test_the_blend_does_not_grow_with_the_scene(bpy, add, ground, tmp_path):
    sizes = []
    for path in (ground, SAMPLE):
        bpy.ops.wm.read_homefile(use_empty=True)
        add(path)
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "size.blend"), compress=False)
        sizes.append((tmp_path / "size.blend").stat().st_size)
    assert abs(sizes[0] - sizes[1]) < 1024


def test_other_objects_get_no_settings_stored(bpy, add, placed):
    bpy.ops.mesh.primitive_cube_add()
    cube = bpy.context.object
    add()
    placed()
    assert not cube.is_property_set("splat_stream")
