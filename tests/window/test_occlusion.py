"""Splats and Blender's own drawing hide each other as solid things would."""

import numpy as np
import pytest

from tests.blender.scenes import GREEN

pytestmark = pytest.mark.program

# On a cube of side 2 at the origin, seen from the front and above. The ground is at z = 0.
ABOVE_GROUND, BURIED, BESIDE = (0.45, -1, 0.6), (0.45, -1, -0.6), (2.5, -0.5, 0)


def is_ground(colours):
    return np.abs(colours - GREEN).max(axis=-1) < 0.03


def shows_a_half_buried_cube(blender):
    return is_ground(blender.colours_at(ABOVE_GROUND, BURIED, BESIDE)).tolist() == [False, True, True]


@pytest.fixture
def buried_cube(blender, ground):
    blender("obj = add(path); cube = add_cube((0, 0, 0)); shading = space().shading", path=ground)


@pytest.mark.usefixtures("buried_cube")
@pytest.mark.parametrize(
    "mode",
    [
        "shading.type = 'SOLID'",
        "shading.type, shading.show_xray_wireframe = 'WIREFRAME', False",
        "window().scene.eevee.taa_samples = 1; shading.type = 'MATERIAL'",
        "scene = window().scene; scene.cycles.preview_samples = 1; scene.render.engine = 'CYCLES'\n"
        "shading.type = 'RENDERED'",
    ],
    ids=["solid", "hidden lines", "eevee", "cycles"],
)
def test_a_half_buried_cube(blender, mode):
    blender(mode)
    for overlays in (False, True):
        blender("space().overlay.show_overlays = shown", shown=overlays)
        # EEVEE shows nothing until its shaders have compiled.
        blender.wait(lambda: shows_a_half_buried_cube(blender), f"a half-buried cube, {overlays=}")
    blender("space().overlay.show_overlays = False; cube.location.z = -1.5")
    assert is_ground(blender.colours_at(ABOVE_GROUND)).all()
    blender("cube.data.transform(Matrix.Translation((0, 0, 1.5))); cube.data.update()")
    blender.wait(lambda: shows_a_half_buried_cube(blender), "the edited cube")


@pytest.mark.usefixtures("buried_cube")
def test_a_half_buried_cube_in_orthographic(blender):
    blender("ops('view3d.view_persportho')")
    assert shows_a_half_buried_cube(blender)


@pytest.mark.parametrize(
    "view",
    [
        "look((1, -9, 7))",
        "look((1, -9, 1))",
        "look((1, -9, 7)); ops('view3d.view_persportho'); obj.scale = (2, 2, 1)",
    ],
    ids=["from above", "grazing", "orthographic"],
)
def test_the_grid_does_not_score_a_scan_below_the_floor(blender, ground, view):
    blender("obj = add(path); obj.location.z, obj.scale = -1, (40, 40, 1); add_cube((-2, 0, 1))", path=ground)
    blender("ops('mesh.primitive_plane_add', size=3, location=(2, 0, 0))")
    blender("ops('object.select_all', action='DESELECT'); window().view_layer.objects.active = None")
    blender(view)
    without = blender.picture()[12:-12, 12:-12]
    blender("overlay = space().overlay; overlay.show_overlays = True")
    blender("overlay.show_text = overlay.show_cursor = False")
    changed = np.abs(blender.picture()[12:-12, 12:-12] - without).max(axis=2) > 0.3
    assert is_ground(without).mean() > 0.2
    # The grid covers about a tenth of the picture.
    assert changed.mean() < 0.002


def orange_pixels_near(blender, point):
    picture = blender.picture()[::-1]
    x, y = map(int, blender("pixel_of(point)", point=point))
    red, _, blue = picture[y - 3 : y + 4, x - 3 : x + 4].reshape(-1, 3).T
    return int(((red > 0.7) & (blue < 0.5)).sum())


@pytest.mark.usefixtures("buried_cube")
def test_outlines_show_over_the_splats_and_x_ray_shows_buried_wires(blender):
    top_edge, buried_edge = (0, 1, 1), (0, -1, -1)
    blender("space().overlay.show_overlays = True")
    assert orange_pixels_near(blender, top_edge) >= 4
    assert orange_pixels_near(blender, buried_edge) == 0

    blender("shading.show_xray = True")
    assert orange_pixels_near(blender, buried_edge) >= 4
    through, beside = blender.colours_at(BURIED, BESIDE)
    assert is_ground(beside) and not is_ground(through)
    assert through[1] > through[0] + 0.1

    blender("shading.type = 'WIREFRAME'")
    assert orange_pixels_near(blender, buried_edge) >= 4
    assert is_ground(blender.colours_at(BURIED)).all()

    x, y = map(int, blender("pixel_of((2.5, -2, 0))"))
    assert is_ground(blender.picture()[::-1][y - 15 : y + 15, x - 15 : x + 15]).all(), (
        "the grid shows through"
    )

    blender("shading.type, shading.show_xray = 'SOLID', False")
    blender("cube.display_type, cube.show_in_front = 'WIRE', True")
    assert orange_pixels_near(blender, buried_edge) >= 4


@pytest.mark.usefixtures("buried_cube")
@pytest.mark.parametrize("display", ["SOLID", "WIRE"])
@pytest.mark.parametrize("other_display", ["SOLID", "WIRE"])
def test_only_the_wires_of_what_is_in_front_show_through(blender, display, other_display):
    blender("other = add_cube((2.6, 0, 0), 1.6); other.display_type = display", display=other_display)
    blender("cube.display_type, cube.show_in_front = display, True", display=display)
    blender("cube.select_set(True); window().view_layer.objects.active = cube")
    blender("space().overlay.show_overlays = True")
    picture = blender.picture()[::-1]
    expected = {(0.4, -1, -1): True, (2.6, -0.8, 0.8): True}
    # The other cube's buried edge, and the X axis.
    for point, is_seen in (expected | {(2.6, -0.8, -0.8): False, (-2.5, 0, 0): False}).items():
        x, y = map(int, blender("pixel_of(point)", point=point))
        assert (not is_ground(picture[y - 2 : y + 3, x]).all()) == is_seen, point


@pytest.mark.parametrize("view", ["None", "ops('view3d.view_persportho')"])
def test_a_clipping_region_clips_splats(blender, ground, view):
    blender("add(path)", path=ground)
    blender(view)
    (left, bottom), (right, top) = (map(int, blender(f"pixel_of({p})")) for p in ((-1, -1, 0), (2, 1, 0)))
    points = ((0.5, 0, 0), (-2, 0, 0), (3, 0, 0), (0, -2, 0), (0, 2.4, 0))
    assert is_ground(blender.colours_at(*points)).all()
    blender(f"ops('view3d.clip_border', xmin={left}, xmax={right}, ymin={bottom}, ymax={top})")
    blender("area().tag_redraw()")
    assert is_ground(blender.colours_at(*points)).tolist() == [True, False, False, False, False]


@pytest.mark.usefixtures("buried_cube")
def test_what_a_rendered_viewport_cannot_show_is_refused_by_name(blender):
    blender("scene = window().scene; scene.cycles.preview_samples = 1; scene.render.engine = 'CYCLES'")
    blender("shading.type = 'RENDERED'; ops('object.grease_pencil_add', type='MONKEY')")
    blender.until("'Suzanne' in str(state().problems) and not state().status")
    blender("space().overlay.show_overlays = True")
    blender.until("not state().problems and bool(state().status)")
    blender("ops('object.camera_add'); scene.camera = window().view_layer.objects.active")
    blender("scene.camera.data.type = 'PANO'; ops('view3d.view_camera')")
    blender.until("'panoramic' in str(state().problems) and not state().status")


def test_the_depth_is_not_read_when_nothing_could_hide_a_splat(blender, ground):
    blender("add(path); space().overlay.show_overlays = True", path=ground)
    blender.settle()
    assert blender("state().occluder is None and state().status.splats_drawn > 0")


def test_the_cursor_shows_through_the_splats(blender, ground):
    blender("add(path); space().overlay.show_overlays = True", path=ground)
    blender("window().scene.cursor.location = (2, 1, -1)")
    x, y = map(int, blender("pixel_of((2, 1, -1))"))
    around = blender.picture()[::-1][y - 15 : y + 15, x - 15 : x + 15]
    assert ((around[..., 0] > 0.7) & (around[..., 1] < 0.4)).sum() > 10
    assert is_ground(around).mean() > 0.6
