"""File > Export and `convert shot.blend`, against our own picture and other programs' readers."""

from dataclasses import replace

import numpy as np
import pytest

from splat_addon.cli.main import main
from splat_addon.core.placement import file_to_world
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from splat_addon.engine import engine as engines
from tests.flat.helpers import exact, ply
from tests.support import converter
from tests.support.exports import ENDINGS, finest
from tests.support.pictures import assert_close
from tests.support.sog_writer import random_splats

pytestmark = pytest.mark.gpu

EYE, TARGET, SIZE = np.array([5.0, -6, 3]), np.array([1.0, 0, 0]), (256, 192)
VIEW = View.perspective(look_at(EYE, TARGET, (0, 0, 1)), SIZE, 40)


@pytest.fixture(scope="module")
def shiny(tmp_path_factory):
    splats = exact(random_splats(3000, bands=3))
    (path := tmp_path_factory.mktemp("shiny") / "shiny.ply").write_bytes(
        ply(replace(splats, scale=splats.scale / 2))
    )
    return path


@pytest.fixture
def scan(bpy, add, shiny):
    """Turned, mirrored, cropped, partly erased and graded."""
    obj = add(shiny, "-Y")
    obj.location, obj.rotation_euler, obj.scale = (1, 0, 0.2), (0.4, 0.9, 2), (-1.5, 1.5, 1.5)
    settings = obj.splat_stream
    settings.exposure, settings.saturation, settings.contrast, settings.temperature = -0.3, 0.7, 1.1, 8000
    bpy.ops.splat_stream.select_solid(center=(2, -1, 1))
    bpy.ops.splat_stream.erase()
    bpy.ops.splat_stream.add_crop(shape="ELLIPSOID")
    bpy.context.object.location, bpy.context.object.scale = (0.2, 0, 0), (1.2, 0.8, 1.2)
    obj.select_set(True)
    return obj


def drawn(placements):
    return engines.shared().render(placements, VIEW, Quality()).color[::-1, :, :3].clip(0, 1)


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_converter_draws_an_export_as_we_draw_the_scan(bpy, scan, placed, tmp_path, ending):
    bpy.ops.splat_stream.export_scene(filepath=str(path := tmp_path / f"out{ending}"))
    assert 1000 < len(finest(path)) < 2000
    # It turns all but a glTF half a turn about Z, and so takes an SPZ for upside down.
    to_theirs = (
        np.diag([1, 1, 1] if ending == ".glb" else [-1, -1, 1])
        @ file_to_world("+Y" if ending in (".glb", ".spz") else "-Y")[:3, :3].T
    )
    theirs = converter.picture(
        path, tmp_path / "theirs.webp", *np.array([EYE, TARGET, (0, 0, 1)]) @ to_theirs.T, SIZE, 40
    )
    assert_close(theirs, drawn(placed()), 45 if ending in (".ply", ".glb") else 36)


@pytest.mark.parametrize("ending", [".ply", ".glb"])
def test_an_export_comes_back_in_its_place_by_itself(bpy, add, scan, placed, tmp_path, ending):
    scan.scale.z, scan.splat_stream.opacity, scan.splat_stream.splat_size, scan.splat_stream.sh_bands = (
        3,
        0.7,
        1.3,
        0,
    )
    bpy.ops.splat_stream.export_scene(filepath=str(path := tmp_path / f"out{ending}"))
    expected = drawn(placed())
    bpy.data.objects.remove(scan)
    add(path, "AUTO")
    assert_close(drawn(placed()), expected, 48)


@pytest.mark.parametrize("ending", [".ply", ".spz", ".glb"])
def test_blenders_own_importers_read_it(bpy, scan, tmp_path, ending):
    if bpy.app.version < (5, 3):
        pytest.skip("only Blender 5.3 has splats of its own")
    bpy.ops.splat_stream.export_scene(filepath=str(path := tmp_path / f"out{ending}"))
    importers = {
        ".ply": bpy.ops.wm.ply_import,
        ".spz": bpy.ops.wm.spz_import,
        ".glb": bpy.ops.import_scene.gltf,
    }
    importers[ending](filepath=str(path))
    (cloud,) = (obj for obj in bpy.data.objects if obj.type == "POINTCLOUD")
    ours, bpy_positions = (
        finest(path),
        np.array([cloud.matrix_world @ point.co for point in cloud.data.points]),
    )
    assert (cloud.data.type, len(bpy_positions)) == ("GAUSSIAN_SPLAT", len(ours))
    assert "radiance:sh_14" in cloud.data.attributes
    expected = ours.position @ file_to_world("+Z" if ending == ".ply" else "+Y")[:3, :3].T
    np.testing.assert_allclose(bpy_positions, expected, 0, 1e-4)


def test_only_the_selected_scans_are_merged_and_none_in_use_is_replaced(bpy, add, shiny, ground, tmp_path):
    first, _, third = add(shiny), add(ground), add(shiny)
    first.select_set(True)
    third.location.x = 10
    bpy.ops.splat_stream.export_scene(filepath=str(tmp_path / "both"), file_format="SPZ")
    assert np.bincount(finest(tmp_path / "both.spz").position[:, 0] > 5).tolist() == [3000, 3000]
    with pytest.raises(RuntimeError, match="a scan that is in use"):
        bpy.ops.splat_stream.export_scene(filepath=str(ground))


def test_convert_writes_what_a_blend_would_render(bpy, add, shiny, tmp_path):
    shown, hidden = add(shiny), add(shiny)
    shown.keyframe_insert("location", frame=1)
    shown.location.z = 10
    shown.keyframe_insert("location", frame=5)
    shown.hide_set(True)
    shown.hide_viewport = hidden.hide_render = True
    bpy.ops.wm.save_as_mainfile(filepath=(blend := str(tmp_path / "shot.blend")))
    assert main(["convert", blend, "-o", str(tmp_path / "out.ply"), "--frame", "5"]) == 0
    found = finest(tmp_path / "out.ply")
    assert (len(found), found.position[:, 1].mean()) == (3000, pytest.approx(-10, abs=0.1))
    assert main(["convert", blend, "-o", str(tmp_path / "none.ply"), "--object", "shiny.001"]) == 1


def test_a_point_cloud_has_what_is_left_within_its_count(bpy, add):
    if bpy.app.version < (5, 3):
        assert add() and not bpy.ops.splat_stream.to_point_cloud.poll()
        return
    for count, least in ((10**6, 4608), (2000, 1500)):
        scan = add()
        scan.location.z = 3
        bpy.ops.splat_stream.select_solid(shape="BOX", center=(-5, 0, 3), radius=(5, 9, 1))
        bpy.ops.splat_stream.erase()
        bpy.ops.splat_stream.to_point_cloud(count=count)
        cloud = bpy.context.object
        positions = np.array([cloud.matrix_world @ point.co for point in cloud.data.points])
        assert cloud.data.type == "GAUSSIAN_SPLAT" and scan.hide_render
        assert least <= len(positions) <= min(count, 4608)
        assert positions.min(axis=0) == pytest.approx((0, -4, 3), abs=0.2)
        assert positions.max(axis=0) == pytest.approx((4, 4, 3), abs=0.2)
