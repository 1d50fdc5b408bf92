"""Aligning, erasing and cropping from a script."""

import numpy as np
import pytest

from splat_addon.core.errors import SplatError
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from splat_addon.engine import engine as engines
from tests.editing import yard
from tests.flat.helpers import exact, ply
from tests.support import SAMPLE
from tests.support.sog_writer import join
from tests.support.worlds import patch

pytestmark = pytest.mark.gpu

EVERYWHERE = View.equirectangular(look_at((0, -30, 30), (0, 0, 0), (0, 0, 1)), (256, 128))


@pytest.fixture(scope="module")
def yard_path(tmp_path_factory):
    return yard.write_ply(tmp_path_factory.mktemp("yard") / "yard.ply")


@pytest.fixture
def left(placed):
    """For each scan, where the splats that a render would draw are in the world."""

    def left():
        found = zip(
            placements := placed(), engines.shared().extract(placements, EVERYWHERE, Quality()), strict=True
        )
        return [rows.position @ each.matrix[:3, :3].T + each.matrix[:3, 3] for each, rows in found]

    return left


def counts(left):
    return [len(each) for each in left()]


def test_strokes_combine_and_erasing_can_be_taken_back(bpy, add, left):
    obj, ops = add(), bpy.ops.splat_stream
    obj.location.x = 10
    ops.select_solid(shape="BOX", center=(8, 0, 0), radius=(2, 4, 1))
    ops.select_solid(shape="BOX", center=(12, 2, 0), radius=(2, 2, 1), mode="ADD")
    ops.select_solid(shape="BOX", center=(8, 2, 0), radius=(2, 2, 1), mode="SUBTRACT")
    ops.select_all(action="INVERT")
    ops.erase()
    (kept,) = left()
    assert len(kept) == 4608 and ((kept[:, 0] - 10) * kept[:, 1] > 0).all()
    with pytest.raises(RuntimeError, match="No splats are selected"):
        ops.erase()
    ops.select_solid(shape="BOX", center=(8, 0, 0), radius=(2, 4, 1))
    ops.restore()
    assert counts(left) == [6912]
    ops.restore_all()
    assert counts(left) == [9216]


def test_filters_are_in_the_worlds_units_and_narrow_the_strokes(bpy, add, left, yard_path):
    obj, whole = add(yard_path), len(yard.splats())
    obj.scale, filters = (10, 10, 10), obj.splat_stream.filters
    filters.use_size, filters.size_min = True, 1
    bpy.ops.splat_stream.erase()
    assert counts(left) == [whole - 1] and not filters.use_size
    filters.use_floaters, filters.floater_distance = True, 1.5
    bpy.ops.splat_stream.select_solid(shape="BOX", center=(-15, 0, 0), radius=(1, 99, 99), mode="SUBTRACT")
    bpy.ops.splat_stream.erase()
    assert counts(left) == [whole - 1 - (yard.FLOATERS - 8)]
    obj.splat_stream.exposure, filters.use_color, filters.color = -2.2, True, (0, 0, 0.5)
    bpy.ops.splat_stream.erase()
    assert counts(left) == [whole - 1 - (yard.FLOATERS - 8) - 2000]


def test_a_separated_part_has_its_own_place_and_bounds_and_survives_saving(
    bpy, add, left, yard_path, tmp_path
):
    add(yard_path)
    bpy.ops.splat_stream.select_solid(shape="BOX", center=yard.PILLAR, radius=(0.2, 0.2, 0.32))
    bpy.ops.splat_stream.separate()
    bpy.context.object.location.z = 5
    bpy.ops.splat_stream.select_all()
    bpy.ops.splat_stream.restore()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    part, rest = sorted(left(), key=len)
    assert (len(part), len(rest)) == (2000, len(yard.splats()) - 2000)
    assert part.mean(axis=0) == pytest.approx(np.add(yard.PILLAR, (0, 0, 5)), abs=0.02)
    assert bpy.data.objects["yard Part"].dimensions[:] == pytest.approx((0.33, 0.33, 0.63), abs=0.05)


def test_damaged_edits_stop_a_render(add, placed):
    add().splat_stream.edits.add().text = "{"
    with pytest.raises(SplatError, match='object "ground": its edits are damaged'):
        placed()


def test_a_new_crop_is_at_the_cursor_and_active_and_the_bounds_follow(bpy, add, left):
    obj = add()
    obj.rotation_euler.z, obj.scale = np.pi / 2, (2, 2, 2)
    bpy.context.scene.cursor.location = (3, -2, 0)
    bpy.ops.splat_stream.add_crop()
    assert bpy.context.object == obj.splat_stream.crops[0].object and bpy.context.object.select_get()
    (kept,) = left()
    assert kept.mean(axis=0) == pytest.approx((3, -2, 0), abs=0.1)
    assert np.ptp(kept[:, 0]) == pytest.approx(8, abs=0.6)
    bpy.context.view_layer.objects.active = obj
    bpy.ops.splat_stream.fit_bounds()
    bpy.context.view_layer.update()
    assert obj.dimensions[:2] == pytest.approx((8, 8), abs=1)

    obj.location.x = 1000
    bpy.ops.splat_stream.add_crop()
    assert bpy.context.object.location.length < 3


@pytest.mark.parametrize("keep", ["INSIDE", "OUTSIDE"])
def test_a_closed_mesh_crops_by_its_shape_in_a_render(bpy, add, left, keep, tmp_path):
    from splat_addon.blender.placements import instances

    obj = add()
    bpy.ops.mesh.primitive_torus_add(major_radius=2, minor_radius=0.5, major_segments=96)
    bpy.context.object.modifiers.new("Twice", "ARRAY").relative_offset_displace = (2, 0, 0)
    bpy.context.object.location.x = -10
    bpy.context.view_layer.objects.active = obj
    bpy.ops.splat_stream.add_crop(shape="MESH")
    obj.splat_stream.crops[0].keep = keep
    (kept,) = left()
    from_ring = np.abs(np.hypot(*kept[:, :2].T) - 2)
    assert (from_ring < 0.51).all() if keep == "INSIDE" else (from_ring > 0.49).all()
    assert len(kept) == pytest.approx(1810 if keep == "INSIDE" else 9216 - 1810, abs=30)

    rules = [instances(bpy.context.evaluated_depsgraph_get())[0].kept.digest]
    obj.location, obj.rotation_euler = (0.3, 0.1, 7), (1, 2, 3)
    handlers = bpy.app.handlers.frame_change_post
    handlers.append(lambda _, depsgraph: rules.append(instances(depsgraph)[0].kept.digest))
    try:
        bpy.ops.object.camera_add()
        scene = bpy.context.scene
        scene.camera, scene.render.engine, scene.render.resolution_percentage = (
            bpy.context.object,
            "SPLAT_STREAM",
            2,
        )
        bpy.ops.render.render()
    finally:
        handlers.pop()
    assert len(rules) > 1 and len(set(rules)) == 1


def test_a_box_and_a_mesh_keep_what_is_inside_either(bpy, add, left):
    obj = add()
    bpy.ops.splat_stream.add_crop()
    bpy.context.object.location, bpy.context.object.scale = (-2, 0, 0), (1, 1, 1)
    bpy.ops.mesh.primitive_cube_add(location=(2, 0, 0))
    (crop := obj.splat_stream.crops.add()).object = bpy.context.object
    assert (crop.shape, counts(left)) == ("MESH", [2 * 576])
    bpy.ops.mesh.primitive_monkey_add(location=(2, 0, 0))
    crop.object = bpy.context.object
    assert np.ptp(left()[0][left()[0][:, 0] > 0, :2], axis=0) == pytest.approx(
        crop.object.dimensions[:2], abs=0.2
    )


def test_a_duplicate_moves_with_its_crops(bpy, add, left):
    obj = add()
    bpy.ops.splat_stream.add_crop()
    bpy.ops.object.select_all(action="DESELECT")
    obj.select_set(True)
    bpy.ops.object.duplicate()
    bpy.context.selected_objects[0].location.y = 20
    first, second = sorted(left(), key=lambda each: each[:, 1].mean())
    assert 0 < len(first) < 9216 / 2
    np.testing.assert_allclose(np.add(first, (0, 20, 0)), second, atol=1e-5)


def test_three_points_level_two_scale_and_one_is_the_origin(bpy, add, left):
    obj, ops = add(), bpy.ops.splat_stream
    obj.location, obj.rotation_euler = (3, 1, 2), (0.3, -0.5, 1)
    ops.add_crop()
    bpy.context.view_layer.objects.active, (before,) = obj, left()

    def at(*point):
        bpy.context.view_layer.update()
        return (np.array(obj.matrix_world) @ (*point, 1))[:3]

    with pytest.raises(RuntimeError, match="on one line"):
        ops.level(first=at(0, 0, 0), second=at(1, 1, 0), third=at(2, 2, 0))
    ops.level(first=at(0, 0, 0), second=at(0, 3, 0), third=at(2, 0, 0))
    assert at(1, 1, 1)[2] == pytest.approx(1, abs=1e-5)
    ops.set_scale(first=at(0, 0, 0), second=at(2, 0, 0), distance=5)
    assert at(1, 1, 1)[2] == pytest.approx(2.5, abs=1e-5)
    ops.set_origin(first=left()[0][7])
    (after,) = left()
    assert (len(after), obj.location.length) == (len(before), pytest.approx(0, abs=1e-4))
    assert np.linalg.norm(after, axis=1) == pytest.approx(
        2.5 * np.linalg.norm(before - before[7], axis=1), abs=1e-3
    )


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """Its ceiling is larger than what shows of its floor, and a table stands between them."""
    parts = [patch((0, 0, 0), 48, 4), patch((0, 0, 2.5), 64, 5), patch((0.5, 0, 0.8), 32, 1.5)]
    (path := tmp_path_factory.mktemp("room") / "room.ply").write_bytes(ply(exact(join(parts))))
    return path


@pytest.mark.parametrize("scene", ["room", "yard", "sample"])
def test_the_floor_is_found_and_levelled(bpy, add, room, yard_path, scene):
    obj = add(SAMPLE, "-Y") if scene == "sample" else add({"room": room, "yard": yard_path}[scene])
    obj.location, obj.rotation_euler, obj.scale = (5, 0, -3), (0.4, -0.3, 2), (2, 2, 2)
    bpy.ops.splat_stream.level_automatically()
    bpy.context.view_layer.update()
    matrix = np.array(obj.matrix_world)
    assert np.degrees(np.arccos(min(matrix[2, 2] / 2, 1))) < 0.3
    assert abs(matrix[2, 3]) < 0.003 * max(obj.dimensions)
