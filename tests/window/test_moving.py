"""A moving view reads nothing back, and still has the picture of a resting one."""

import numpy as np
import pytest
from PIL import Image

from tests.window.test_occlusion import is_ground

pytestmark = pytest.mark.program

WATCH = """
import math
overlays, occlusion = module("blender.viewport.overlays"), module("blender.viewport.occlusion")
Pacer, reads = module("engine.pacing").Pacer, []
real = overlays.read, occlusion._depth, Pacer.scale
overlays.read = lambda *given: reads.append("colour") or real[0](*given)
occlusion._depth = lambda *given: reads.append("depth") or real[1](*given)
"""


@pytest.fixture
def stage(blender, ground):
    """A cube that reaches through the floor and into a scan below it, a ball, a thin rod and a camera."""
    blender("obj = add(path); obj.location.z = -0.5; cube = add_cube((0, 0, 0))", path=ground)
    blender("ops('mesh.primitive_uv_sphere_add', radius=0.7, location=(2.2, -1, 0.5))")
    blender("ops('mesh.primitive_cylinder_add', radius=0.03, depth=2, location=(-2, -1.5, 1))")
    blender(
        "ops('object.camera_add', location=(-2.5, 0.5, 1.5)); ops('object.select_all', action='DESELECT')"
    )
    blender("overlay = space().overlay; overlay.show_text = False; look((2, -9, 7))")
    blender(WATCH)
    yield blender
    blender("overlays.read, occlusion._depth, Pacer.scale = real")


def moving_picture(blender, scale):
    """The view counts as moving, though it stays where it is."""
    blender(
        "Pacer.scale = lambda *_: scale; state().rests_at = math.inf; reads.clear(); redraw_now()",
        scale=scale,
    )
    blender.until("area().tag_redraw() or state().status.settled")
    blender("None")
    assert blender("next(iter(engine().viewports.values())).layer.texture.width") == round(
        blender("regions()[0].width") * scale
    )
    return blender.snapshot()


@pytest.mark.parametrize("scale", [1, 0.35])
@pytest.mark.parametrize(
    "setting",
    [
        "overlay.show_overlays = True; overlay.show_cursor = False",
        "overlay.show_overlays = True; overlay.show_cursor = False; ops('view3d.view_persportho')",
        "None",
        "scene = window().scene; scene.cycles.preview_samples = 1; scene.render.engine = 'CYCLES'\n"
        "space().shading.type = 'RENDERED'",
    ],
    ids=["overlays", "orthographic", "bare", "cycles"],
)
def test_edges_and_wires_are_those_of_a_resting_view(stage, tmp_path, setting, scale):
    stage(setting)
    stage.wait(lambda: not is_ground(stage.colours_at((0, 0, 1))).any(), "the cube shows")
    resting = stage.picture()
    moving = moving_picture(stage, scale)
    assert stage("reads") == []
    Image.fromarray((255 * np.hstack([resting, moving])).astype(np.uint8)).save(tmp_path / "both.png")
    # The scan's own rim is softer at a lower resolution.
    corners = stage("[pixel_of(point) for point in ((-2.9, -2.5, -0.5), (2.5, 3.3, -0.5))]")
    (left, bottom), (right, top) = np.rint(corners).astype(int)
    before, after = (is_ground(picture[::-1][bottom:top, left:right]) for picture in (resting, moving))
    assert 0.4 < before.mean() < 0.9
    assert (before != after).mean() < (0.004 if scale == 1 else 0.012)


def test_a_wire_between_the_floor_and_a_scan_below_it_shows_while_moving(stage):
    stage("overlay.show_overlays = True; overlay.show_cursor = False; obj.location.z = -1")
    stage("ops('object.empty_add', type='CUBE', radius=0.3, location=(0, -2, -0.5))")
    x, y = map(int, stage("pixel_of((0, -2, -0.5))"))
    pictures = stage.picture(), moving_picture(stage, 1)
    around = (picture[::-1][y - 20 : y + 20, x - 20 : x + 20] for picture in pictures)
    resting, moving = ((each[..., 0] > 0.7) & (each[..., 2] < 0.4) for each in around)
    assert resting.sum() > 50
    assert moving[resting].mean() > 0.8
    assert stage("reads") == []


def test_the_cursor_shows_while_moving(stage):
    stage("overlay.show_overlays = True; window().scene.cursor.location = (1, -2, -1)")
    stage.settle()
    x, y = map(int, stage("pixel_of((1, -2, -1))"))
    around = moving_picture(stage, 1)[::-1][y - 15 : y + 15, x - 15 : x + 15]
    assert ((around[..., 0] > 0.7) & (around[..., 1] < 0.4)).sum() > 10
    assert stage("reads") == []


def test_a_mesh_that_is_being_edited_is_read_back(stage):
    stage("window().view_layer.objects.active = cube; ops('object.mode_set', mode='EDIT')")
    stage.settle()
    moving_picture(stage, 1)
    assert "depth" in stage("reads")
    stage("ops('object.mode_set', mode='OBJECT')")


def test_playback_reads_nothing_back_and_keeps_its_resolution(stage):
    stage("""
        scene = window().scene
        scene.render.fps, scene.frame_end, scene.splat_stream.target_fps = 2, 40, 30
        for frame, x in ((1, 0), (40, 1)):
            obj.location.x = x
            obj.keyframe_insert("location", frame=frame)
        asked = []
        Pacer.scale = lambda *given: asked.append((given[2], real[2](*given))) or asked[-1][1]
    """)
    stage.settle()
    stage("ops('screen.animation_play'); reads.clear(); asked.clear()")
    stage.until("scene.frame_current > 9")
    reads, asked = stage("reads[:], asked[:]")
    stage("ops('screen.animation_cancel')")
    assert reads == []
    assert {target for target, _ in asked} - {0} == {2}
    assert asked[-1][1] == 1
