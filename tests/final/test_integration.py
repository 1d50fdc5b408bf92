"""Meshes and lamps in a scan. The scan is a grey floor with a red wall at its back."""

import math

import numpy as np
import pytest

from tests.support.pictures import assert_close
from tests.support.sog_writer import Splats, join, write_sog

pytestmark = [pytest.mark.gpu, pytest.mark.lighting]

GREY = 0.7
ENGINES = ["CYCLES", "BLENDER_EEVEE"]


@pytest.fixture(scope="session")
def corner(scan_folder):
    across, along = (np.ravel(each) for each in np.meshgrid(*[np.linspace(-4, 4, 80)] * 2))
    floor = Splats(np.column_stack([across, along, 0 * along]), (0.08, 0.08, 0.002), GREY)
    wall = Splats(
        np.column_stack([across, 0 * along + 2, 1 + along / 4]), (0.08, 0.002, 0.03), (0.9, 0.1, 0.1)
    )
    return write_sog(scan_folder / "corner.sog", join([floor, wall]))


@pytest.fixture
def shot(stage, corner):
    """Gives the scan, with a coarse surface."""
    import bpy

    from tests.support import rooms

    def begin(engine):
        rooms.aim(stage.new_shot(engine, samples=8).camera, (0, -4, 4), (0, 0, 0))
        scan = stage.add_splats(corner)
        bpy.ops.splat_stream.build_surface(resolution=48)
        return scan

    return begin


@pytest.fixture(autouse=True)
def small_panorama(stage, monkeypatch):
    monkeypatch.setattr("splat_addon.blender.integration.panorama.WIDTH", 256)


def integrate(scan):
    import bpy

    bpy.context.view_layer.objects.active = scan
    bpy.ops.splat_stream.integrate()


def add_lamp(kind, energy, location=(0, 0, 3), rotation=(0, 0, 0), **values):
    import bpy

    bpy.ops.object.light_add(type=kind, location=location, rotation=rotation)
    for name, value in (values | {"energy": energy}).items():
        setattr(bpy.context.object.data, name, value)
    return bpy.context.object


def add_ball(kind, location=(0, 0, 0.6)):
    from tests.support import rooms

    ball = rooms.add_ball(kind, location)
    ball.scale = [0.6 / rooms.BALL_RADIUS] * 3
    return ball


def at(picture, point):
    import bpy
    from bpy_extras.object_utils import world_to_camera_view
    from mathutils import Vector

    x, y, _ = world_to_camera_view(bpy.context.scene, bpy.context.scene.camera, Vector(point))
    return picture[int((1 - y) * picture.shape[0]), int(x * picture.shape[1])]


@pytest.mark.parametrize("engine", [*ENGINES, "BLENDER_WORKBENCH"])
def test_alone_it_is_still_the_capture(shot, picture, engine):
    import bpy

    scan = shot(engine)
    bpy.context.scene.view_settings.view_transform = "AgX"
    bpy.context.scene.camera.data.lens = 20
    scan.splat_stream.surface.hide_render = True
    before = picture()
    scan.splat_stream.surface.hide_render = False
    integrate(scan)
    assert_close(picture(), before, 45)


@pytest.mark.parametrize("engine", [*ENGINES, "ray-traced"])
def test_a_ball_is_shadowed_lit_and_reflects(shot, picture, engine):
    import bpy

    if engine == "ray-traced" and bpy.app.version < (5, 3):
        pytest.skip("Blender 5.2 has no splats of its own")
    scan = shot("CYCLES" if engine == "ray-traced" else engine)
    scan.splat_stream_render.use_ray_tracing = engine == "ray-traced"
    add_ball("chrome", (0, 0.8, 0.6))
    add_ball("diffuse", (-1.2, -0.6, 0.6))
    integrate(scan)
    shown = picture()
    assert at(shown, (1.5, -1, 0)) == pytest.approx(GREY, abs=0.02)
    assert at(shown, (0, 0.4, 0))[1] < GREY - 0.06, "there is no contact shadow"
    # The world that the camera sees is blue.
    lit, mirrored = at(shown, (-1.2, -0.9, 1.1)), at(shown, (0, 0.2, 0.6))
    assert lit[1] > 0.6 and np.ptp(lit) < 0.15
    assert 0.35 < mirrored[1] < GREY and np.ptp(mirrored) < 0.15
    assert shown.max(axis=2).min() > 0.2, "something has a black outline"


def test_removing_it_leaves_the_file_as_it_was(stage, corner, picture):
    import bpy

    def contents():
        kinds = ("objects", "meshes", "worlds", "images", "materials", "node_groups", "lightprobes")
        names = [sorted(block.name for block in getattr(bpy.data, kind) if block.users) for kind in kinds]
        return names, scene.world, scene.eevee.use_raytracing, ball.hide_probe_sphere

    scene = stage.new_shot()
    scene.camera.location.z = 1
    scan, ball = stage.add_splats(corner), add_ball("diffuse")
    before, own = picture(), contents()
    for _ in range(2):
        integrate(scan)
    assert len(bpy.data.worlds) == 2 and len(bpy.data.lightprobes) == 1
    bpy.ops.splat_stream.remove_integration()
    assert contents() == own
    assert_close(picture(), before, 60)


def test_a_shadow_holds_still_while_the_camera_moves(shot, picture):
    import bpy

    from tests.support import rooms

    scan, seen = shot("SPLAT_STREAM"), []
    add_ball("diffuse", (0, 0, 1.2))
    add_lamp("SUN", 3, angle=0.3)
    integrate(scan)
    bpy.context.scene.render.resolution_x = bpy.context.scene.render.resolution_y = 63
    for frame in range(24):
        # The middle pixel stays on one place in the penumbra.
        rooms.aim(bpy.context.scene.camera, (frame / 12 - 1, -4, 4 - frame / 20), (0.58, 0, 0))
        seen.append(picture()[30:33, 30:33, 1].mean())
    assert 0.4 < np.mean(seen) < GREY - 0.05
    assert np.abs(np.diff(seen)).max() < 2 / 255


@pytest.mark.parametrize(
    ("kind", "energy", "values"),
    [
        ("SUN", 2, {"rotation": (0.5, 0.4, 0)}),
        ("POINT", 200, {"shadow_soft_size": 0.2, "color": (1, 0.7, 0.4)}),
        ("SPOT", 200, {"spot_size": 1.2, "spot_blend": 0.6}),
        ("AREA", 50, {"size": 1.5, "rotation": (0.3, 0, 0)}),
        ("AREA", 20, {"size": 1.5, "normalize": False}),
    ],
)
def test_relighting_is_as_cycles_lights_a_mesh(stage, shot, picture, kind, energy, values):
    import bpy

    scan = shot("CYCLES")
    scene = bpy.context.scene
    scene.camera.data.lens, scene.cycles.diffuse_bounces, scene.cycles.samples = 60, 0, 64
    scene.world.node_tree.nodes["Background"].inputs["Strength"].default_value = 0
    add_lamp(kind, energy, (0, -0.5, 3), **values)
    add_ball("diffuse", (0.3, 0, 1.2)).visible_camera = False
    assert at(picture(), (0.3, 0, 0)) == pytest.approx(GREY, abs=0.01), "lamps light it by default"
    scan.splat_stream.relight = 1
    relit = picture()
    scan.hide_render = True
    bpy.ops.mesh.primitive_plane_add(size=8)
    bpy.context.object.data.materials.append(material := bpy.data.materials.new("Floor"))
    inputs = material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value = (*[stage.linear(GREY)] * 3, 1)
    inputs["Specular IOR Level"].default_value = 0
    # Its shadows are a few pixels softer.
    assert_close(relit[8:], picture()[8:], 25)
    assert np.median(relit[8:] - picture()[8:]) == pytest.approx(0, abs=0.01)


def test_a_relit_scan_shadows_itself_and_gets_a_surface_for_that(stage, corner, picture):
    from tests.support import rooms

    rooms.aim(stage.new_shot("SPLAT_STREAM").camera, (0, -4, 4), (0, 0, 0))
    scan = stage.add_splats(corner)
    add_lamp("SUN", math.pi * 2**0.5, rotation=(-math.pi / 4, 0, 0))
    scan.splat_stream.relight = 0.75
    shown = picture()
    assert at(shown, (0, -1, 0)) == pytest.approx(GREY, abs=0.02)
    assert stage.linear(at(shown, (0, 1, 0))) == pytest.approx(stage.linear(GREY) / 4, abs=0.01)


def test_shadows_are_the_same_in_tiles_under_a_small_budget(shot, picture, monkeypatch):
    import bpy

    scan = shot("SPLAT_STREAM")
    add_ball("diffuse")
    integrate(scan)
    bpy.context.scene.render.resolution_percentage = 200
    whole = picture()
    monkeypatch.setattr("splat_addon.engine.frame._LARGEST_TILE_PIXELS", 96 * 64)
    assert_close(picture(), whole, 55)


def test_an_hdri_faces_as_blenders_world_does(stage, shot, picture, tmp_path):
    import bpy

    from tests.support import rooms

    scan, scene = shot("CYCLES"), bpy.context.scene
    scene.cursor.location, scene.camera.data.lens = (0.5, -1, 1), 60
    rooms.aim(scene.camera, scene.cursor.location, (0.9, 2, 0.4))
    scan.splat_stream.exposure = 0.2
    captured = picture()
    bpy.ops.splat_stream.bake_panorama(filepath=str(tmp_path / "light.exr"), width=1024)
    scan.hide_render, tree = True, scene.world.node_tree
    texture = tree.nodes.new("ShaderNodeTexEnvironment")
    texture.image = bpy.data.images.load(str(tmp_path / "light.exr"))
    tree.links.new(texture.outputs[0], tree.nodes["Background"].inputs[0])
    assert_close(picture(), captured, 30)
    scan.hide_render = False
    with pytest.raises(RuntimeError, match=r"must end in \.exr or \.hdr"):
        bpy.ops.splat_stream.bake_panorama(filepath=str(tmp_path / "light.png"))
