"""The surface, shadows and relighting in a real viewport."""

import numpy as np
import pytest

from tests.blender.scenes import GREEN

pytestmark = pytest.mark.program

HAS_SURFACE = "bool(scan.splat_stream.surface) and not window().modal_operators"


@pytest.fixture
def surfaced(blender, ground):
    blender("scan = add(path); ops('splat_stream.build_surface', resolution=32)", path=ground)
    blender.until(HAS_SURFACE)


@pytest.mark.usefixtures("surfaced")
def test_a_cube_snaps_to_the_surface_which_hides_no_splat(blender):
    blender("space().overlay.show_overlays = True; space().overlay.show_floor = False")
    assert np.abs(blender.colours_at((1, 1, 0), (-2, -1.3, 0)) - GREEN).max() < 0.03
    blender("""
        cube = add_cube((0, 0, 3), 0.5)
        tools = window().scene.tool_settings
        tools.use_snap, tools.snap_elements, tools.snap_target = True, {"FACE"}, "CENTER"
    """)
    blender.press("G", "g")
    pixel = blender("pixel_of((2, -2, 0))")
    for event in (
        ("MOUSEMOVE", "NOTHING"),
        ("MOUSEMOVE", "NOTHING"),
        ("LEFTMOUSE", "PRESS"),
        ("LEFTMOUSE", "RELEASE"),
    ):
        blender("send(*event, pixel)", event=event, pixel=pixel)
    assert blender("cube.location[:]") == pytest.approx((2, -2, 0), abs=0.1)


def test_escape_cancels_a_build(blender, ground):
    blender(
        "scan = add(path); ops('splat_stream.build_surface', 'INVOKE_DEFAULT', resolution=2000)", path=ground
    )
    assert blender("len(window().modal_operators)") == 1
    blender.press("ESC")
    blender.until("not window().modal_operators")
    assert blender("len(bpy.data.objects)") == 1


@pytest.mark.usefixtures("surfaced")
@pytest.mark.parametrize("engine", ["CYCLES", "BLENDER_EEVEE"])
def test_the_rendered_viewport_has_the_shadow_and_keeps_the_floor(blender, engine):
    blender(
        """
        add_cube((0, 0, 1.3), 1.4)
        window().view_layer.objects.active = scan
        ops("splat_stream.integrate")
        scene = window().scene
        scene.render.engine, scene.cycles.preview_samples, scene.eevee.taa_samples = chosen, 2, 1
        scene.eevee.gi_cubemap_resolution = scene.world.probe_resolution = "128"
        space().shading.type = "RENDERED"
        """,
        chosen=engine,
    )

    def is_right():
        beside, below, cube = blender.colours_at((3, -3, 0), (0, -0.3, 0), (0, -0.7, 1.4))
        is_lit = cube[1] > max(cube[0] + 0.02, 0.4)
        return np.abs(beside - GREEN).max() < 0.03 and 0.2 < below[1] < GREEN[1] - 0.08 and is_lit

    blender.wait(is_right, "a shadow on the floor, whose green lights the cube")


@pytest.mark.usefixtures("surfaced")
def test_moving_a_lamp_costs_no_sort_or_selection(blender):
    blender("""
        ops("object.light_add", type="POINT", location=(-2, 0, 1.5))
        lamp = window().view_layer.objects.active
        lamp.data.energy, scan.splat_stream.relight, window().scene.eevee.taa_samples = 90, 1, 1
        space().overlay.show_overlays, space().shading.type = True, "MATERIAL"
    """)
    places = (-2.1, -0.4, 0), (2.1, -0.4, 0)
    blender.wait(lambda: np.diff(blender.colours_at(*places)[:, 1]) < -0.3, "the lamp's light")
    blender("""
        calls, renderer = [], module("render.renderer").Renderer
        sort, renderer._sort = renderer._sort, lambda *given: calls.append(None) or sort(*given)
        listed = (viewport := next(iter(engine().viewports.values()))).draw_list
        lamp.location.x = 2
    """)
    try:
        blender.wait(lambda: np.diff(blender.colours_at(*places)[:, 1]) > 0.3, "the moved light")
        assert blender("viewport.draw_list is listed, len(calls)") == (True, 0)
    finally:
        blender("renderer._sort = sort")
