"""What the viewport shows is what the scene holds, from wherever Blender says that it looks."""

import math

import numpy as np
import pytest

from tests.blender.scenes import BLUE, GREEN, MARKERS, RED, YELLOW, sheet
from tests.support import SAMPLE
from tests.support.pictures import assert_close, load_picture
from tests.support.sog_writer import write_sog

pytestmark = pytest.mark.program

BLACK = (0, 0, 0)


def colours(*expected, within=0.02):
    return pytest.approx(np.array(expected, float), abs=within)


def inner(picture):
    """Without the editor's border."""
    return picture[12:-12, 12:-12]


def assert_markers_at(blender, points, index=0):
    picture = blender.picture(index)[::-1]
    expected = blender("[pixel_of(point, index) for point in points]", points=points, index=index)
    for colour, pixel in zip(MARKERS, expected, strict=True):
        rows, columns = np.nonzero(np.abs(picture - colour).max(axis=2) < 0.2)
        assert len(rows), f"the marker {colour} is not in the picture"
        assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx(pixel, abs=1)


def test_the_viewport_matches_a_headless_render(blender, program, tmp_path):
    blender("add(path, '-Y'); look((3, -70, 30), (0.5, 0, 4)); space().clip_start = 0.2", path=SAMPLE)
    picture = blender.picture()
    fov = math.degrees(2 * math.atan(1 / blender("regions()[0].data.window_matrix[1][1]")))
    options = f"--eye=3,-70,30 --target=0.5,0,4 --camera-up=0,0,1 --fov-y {fov} --full-detail".split()
    size = f"{picture.shape[1]}x{picture.shape[0]}"
    output = tmp_path / "headless.png"
    program.run("-c", "splat_stream", "render", SAMPLE, "--output", output, "--resolution", size, *options)
    assert picture.std() > 0.1
    assert_close(inner(picture), inner(load_picture(output)), 35)


def test_import_frames_the_scene_and_fits_the_clip_range(blender, tmp_path):
    city = write_sog(tmp_path / "city.sog", sheet((20_000, 0, 0), 5000, 40, GREEN))
    blender("add(path, frame_view=True)", path=city)
    covered = np.abs(blender.picture() - GREEN).max(axis=2) < 0.05
    assert 0.1 < covered.mean() < 0.9
    assert not covered[:, :8].any() and not covered[:, -8:].any()


def test_every_projection_agrees_with_blender(blender, markers):
    points = list(MARKERS.values())
    blender("add(path); look((2, -4, 3))", path=markers)
    assert_markers_at(blender, points)
    blender("ops('view3d.view_persportho')")
    assert_markers_at(blender, points)
    blender("""
        ops("object.camera_add", location=(0, -6, 1), rotation=(1.5, 0.2, 0))
        camera = window().scene.camera = window().view_layer.objects.active
        camera.scale, camera.data.lens, camera.data.shift_x, camera.data.shift_y = (2, 2, 2), 35, 0.1, -0.08
        ops("view3d.view_camera")
        regions()[0].data.view_camera_offset = (0.03, 0.02)
        regions()[0].data.view_camera_zoom = 20
    """)
    assert_markers_at(blender, points)
    blender("camera.data.type = 'ORTHO'")
    assert_markers_at(blender, points)
    blender("ops('view3d.view_camera'); camera.location = (0.5, 0, 0.5); space().lock_object = camera")
    assert_markers_at(blender, points)


def test_splats_follow_a_mirrored_stretched_animated_object(blender, markers):
    blender("obj = add(path); look((2, -5, 3)); obj.keyframe_insert('location', frame=1)", path=markers)
    blender("obj.scale, obj.rotation_euler.z = (-1.5, 1, 0.7), 0.5")
    blender("obj.location.z = 0.5; obj.keyframe_insert('location', frame=9)")
    for frame in (1, 9):
        blender("window().scene.frame_set(frame)", frame=frame)
        moved = blender("[(obj.matrix_world @ Vector(p))[:] for p in points]", points=list(MARKERS.values()))
        assert_markers_at(blender, moved)


def test_the_picture_is_the_same_100_km_out(blender, markers):
    blender("obj = add(path); look((0.7, -2.9, 1.3))", path=markers)
    at_home = blender.picture()
    assert inner(at_home).max() > 0.5
    blender("obj.location = regions()[0].data.view_location = (100_000, -100_000, 500)")
    assert_close(blender.picture(), at_home, 60)


def test_two_scenes_sort_together(blender, tmp_path):
    paths = [
        write_sog(tmp_path / f"{n}.sog", sheet((-3, -3, 0), 6, 60, c)) for n, c in enumerate((RED, BLUE))
    ]
    blender("add(first); add(second).rotation_euler.y = 0.5", first=paths[0], second=paths[1])
    assert blender.colours_at((2, 0, 0), (-2, 0, 0)) == colours(RED, BLUE)


def test_colours_are_as_captured_under_any_view_transform(blender, ground):
    blender("add(path); window().scene.render.engine = 'BLENDER_WORKBENCH'", path=ground)
    blender("space().shading.type = 'RENDERED'; settings = window().scene.view_settings")
    for transform in ("AgX", "Standard", "False Color"):
        blender("settings.view_transform, settings.exposure = name, 2", name=transform)
        assert blender.colours_at((0, 0, 0)) == colours(GREEN, within=0.01)


def test_the_panel_settings_reach_the_picture(blender, ground):
    def centre_and_edge(source):
        blender(source)
        return blender.colours_at((0, 0, 0), (3.6, 0, 0))

    blender("obj = add(path); settings = obj.splat_stream", path=ground)
    assert centre_and_edge("settings.tint = (1, 0, 1)")[0] == colours(GREEN[0], 0, GREEN[2])
    assert centre_and_edge("settings.tint, settings.finest_level = (1, 1, 1), 2") == colours(RED, RED)
    assert centre_and_edge("settings.finest_level = 0; ops('splat_stream.add_crop')") == colours(GREEN, BLACK)
    assert centre_and_edge("settings.crops[0].keep = 'OUTSIDE'") == colours(BLACK, GREEN)
    assert centre_and_edge("settings.crops[0].object.location.x = 5") == colours(GREEN, BLACK)
    overlaid = centre_and_edge("settings.crops.clear(); window().scene.splat_stream.overlay = 'LEVEL'")
    assert overlaid[0] != colours(*GREEN)
    blender("window().scene.splat_stream.overlay, settings.display = 'NONE', 'BOUNDS'")
    blender("space().shading.background_color = (1, 1, 1)")
    assert 0 < (inner(blender.picture()).max(axis=2) < 0.8).mean() < 0.03
    assert blender("state().status") is None


def test_hiding_local_view_and_instances(blender, tmp_path):
    tile = write_sog(tmp_path / "tile.sog", sheet((-1, -1, 0), 2, 20, YELLOW))
    blender("obj = add(path)", path=tile)
    blender("""
        collection = bpy.data.collections.new("Set")
        collection.objects.link(obj)
        ops("object.collection_instance_add", collection="Set", location=(3, 0, 0))
        copy = window().view_layer.objects.active
    """)
    for source, expected in (
        ("None", (YELLOW, YELLOW)),
        ("obj.hide_set(True)", (BLACK, YELLOW)),
        ("obj.hide_set(False); copy.hide_viewport = True", (YELLOW, BLACK)),
        ("copy.hide_viewport = False; copy.select_set(True)", (YELLOW, YELLOW)),
        ("ops('view3d.localview', frame_selected=False)", (BLACK, YELLOW)),
    ):
        blender(source)
        assert blender.colours_at((0, 0, 0), (3, 0, 0)) == colours(*expected), source


def test_the_only_scene_comes_back_however_it_was_hidden(blender, ground):
    blender("""
        collection = bpy.data.collections.new("Set")
        window().scene.collection.children.link(collection)
        layer = window().view_layer.active_layer_collection = window().view_layer.layer_collection.children[0]
    """)
    blender("obj = add(path)", path=ground)
    for switch in ("layer.exclude", "collection.hide_viewport", "obj.hide_viewport"):
        blender(f"{switch} = True")
        assert blender.colours_at((1, 1, 0)) == colours(BLACK), switch
        blender(f"{switch} = False")
        assert blender.colours_at((1, 1, 0)) == colours(GREEN), switch


def test_quad_view_shows_each_side(blender, markers):
    blender("add(path); look((2, -4, 3)); ops('screen.region_quadview')", path=markers)
    blender("for region in regions(): region.data.view_distance = 5")
    assert blender("len(regions())") == 4
    for index in range(4):
        assert_markers_at(blender, list(MARKERS.values()), index)
