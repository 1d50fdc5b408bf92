"""A scan's surface, against geometry that is known."""

import numpy as np
import pytest

from samples.make_island import land
from tests.blender.scenes import GREEN
from tests.support import ROOT

pytestmark = pytest.mark.gpu


@pytest.fixture
def shells(monkeypatch):
    """Those that were built, with their grids."""
    from splat_addon.blender.integration.surface import BuildsSurface

    built, attach = [], BuildsSurface.attach
    monkeypatch.setattr(BuildsSurface, "attach", lambda own, shell: built.append(shell) or attach(own, shell))
    return built


def cast(bpy, origins, directions):
    """Where each ray lands, or NaN, and the normal there."""
    depsgraph, scene = bpy.context.evaluated_depsgraph_get(), bpy.context.scene
    hits = [
        scene.ray_cast(depsgraph, *ray) for ray in zip(*np.broadcast_arrays(origins, directions), strict=True)
    ]
    return np.array([hit[1:3] if hit[0] else np.full((2, 3), np.nan) for hit in hits]).transpose(1, 0, 2)


def heights(bpy, places, start=5.0):
    return cast(bpy, np.column_stack([places, np.full(len(places), start)]), (0, 0, -1))[0][:, 2]


@pytest.mark.parametrize("seed", [10, 11])
def test_it_follows_a_room_and_has_no_hole(bpy, add, shells, tmp_path, seed):
    from tests.support import rooms

    room, eye = rooms.Room(seed), rooms.new_shot("CYCLES").camera.location.copy()
    add(room.write_scan(tmp_path / "room.sog", 0.05))
    bpy.ops.splat_stream.build_surface(resolution=128)
    points, normals = cast(bpy, eye, np.random.default_rng(0).normal(size=(3000, 3)))
    assert not np.isnan(points).any()
    cells = room.distances(points) * shells[0].grid.cells_per_unit(points)[0]
    assert np.mean(cells < 2) > 0.99 and np.median(cells) < 0.2
    is_floor = (points[:, 2] < 0.1) & (np.linalg.norm(points[:, :2], axis=1) < 1)
    assert np.quantile(normals[is_floor, 2], 0.1) > np.cos(np.radians(5))
    sizes = 1 / shells[0].grid.cells_per_unit(np.array([eye, (0, 3, 2)]))[0]
    assert sizes[0] < sizes[1] / 2, "it is not finest near the camera"


def test_it_follows_the_samples_own_model(bpy, add, shells):
    add(ROOT / "samples" / "island" / "lod-meta.json", "-Y")
    bpy.ops.splat_stream.build_surface()
    places = np.random.default_rng(0).uniform((-18, -13), (18, 13), (3000, 2))
    # Trees, houses and boats stand on the land and the sea, so it is seen from below.
    points = cast(bpy, np.column_stack([places, np.full(len(places), -1.0)]), (0, 0, 1))[0]
    x, y, z = points.T
    off = np.abs(z - land.height(x, y).clip(0)) / np.hypot(1, land.slope(x, y))
    assert np.mean(off < 2 * shells[0].grid.cell) > 0.95


def test_a_dropped_cube_rests_on_it(bpy, add):
    scan = add()
    scan.location.z, scan.rotation_euler.z, scan.scale.x = 1, 0.4, -1.5
    bpy.ops.splat_stream.build_surface(resolution=32)
    surface = scan.splat_stream.surface
    assert surface.parent == scan
    stored = np.array([each.color_srgb for each in surface.data.color_attributes[0].data])
    assert np.median(stored[:, :3], axis=0) == pytest.approx(GREEN, abs=0.02)
    bpy.context.view_layer.objects.active = surface
    bpy.ops.rigidbody.object_add(type="PASSIVE")
    surface.rigid_body.collision_shape, surface.rigid_body.collision_margin = "MESH", 0.001
    bpy.ops.mesh.primitive_cube_add(size=1, location=(0.3, 0.2, 2.5))
    bpy.ops.rigidbody.object_add()
    for frame in range(1, 50):
        bpy.context.scene.frame_set(frame)
    assert bpy.context.object.matrix_world.translation[:] == pytest.approx((0.3, 0.2, 1.5), abs=0.05)


def test_it_respects_edits_a_region_and_a_face_count(bpy, add):
    scan = add()
    bpy.ops.splat_stream.add_crop(shape="BOX")
    crop = bpy.context.object
    crop.location, crop.scale = (0, 2, 0), np.array([5, 2, 1]) / crop.empty_display_size
    bpy.context.view_layer.objects.active = scan
    bpy.ops.splat_stream.build_surface(resolution=64, faces=1000)
    surface, places = scan.splat_stream.surface, [(-3, 2), (3, 2), (-3, -2)]
    assert 500 < len(surface.data.polygons) <= 1000
    assert heights(bpy, places) == pytest.approx([0, 0, np.nan], abs=0.05, nan_ok=True)

    region = bpy.data.objects.new("Region", None)
    bpy.context.scene.collection.objects.link(region)
    region.location = (3, 2, 0)
    bpy.ops.splat_stream.build_surface(region="Region", resolution=16)
    assert scan.splat_stream.surface == surface and len(bpy.data.meshes) == 2
    assert heights(bpy, places) == pytest.approx([np.nan, 0, np.nan], abs=0.05, nan_ok=True)
    region.location.z = 5
    with pytest.raises(RuntimeError, match="nothing in the region is solid"):
        bpy.ops.splat_stream.build_surface(region="Region")
    assert heights(bpy, places)[1] == pytest.approx(0, abs=0.05)
