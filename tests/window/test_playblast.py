import wave

import numpy as np
import pytest

from tests.support.pictures import load_picture, psnr
from tests.window.test_occlusion import is_ground

pytestmark = pytest.mark.program

_SHOT = """
    from bpy_extras.object_utils import world_to_camera_view
    scene = window().scene
    add(path)
    buried = add_cube((2, 0, -2.5), 1)
    cube = add_cube((-2, 0, 1), 1)
    for frame, x in ((1, -2), (3, 0)):
        cube.location.x = x
        cube.keyframe_insert("location", frame=frame)
    ops("object.camera_add", location=(0, -9, 7), rotation=(0.91, 0, 0))
    scene.camera = window().view_layer.objects.active
    scene.render.resolution_x, scene.render.resolution_y, scene.render.filepath = 160, 120, output
    scene.frame_start, scene.frame_end = 1, 3
    scene.eevee.taa_samples = scene.eevee.taa_render_samples = 1
    scene.frame_set(2)
    regions()[0].data.view_perspective = "CAMERA"
    def inventory():
        data, view = bpy.data, space()
        blocks = {*data.scenes.keys(), *data.objects.keys(), *data.images.keys()} - {"Render Result"}
        return blocks, scene.frame_current, view.shading.type, view.overlay.show_floor
"""


@pytest.fixture
def shot(blender, ground, tmp_path):
    """A white cube slides over the scanned ground, and another lies under it."""
    blender(_SHOT, path=ground, output=f"{tmp_path}/f#")
    blender.settle()

    def colour_at(picture, point):
        x, y = blender("tuple(world_to_camera_view(scene, scene.camera, Vector(point)))[:2]", point=point)
        return picture[int((1 - y) * 120), int(x * 160), :3]

    return colour_at


@pytest.mark.parametrize("shading", ["SOLID", "MATERIAL"])
def test_an_animation_has_meshes_and_splats_in_their_order_and_leaves_nothing(
    blender, shot, tmp_path, shading
):
    blender("space().shading.type = shading", shading=shading)
    before = blender("inventory()")
    blender("ops('splat_stream.render_viewport', 'INVOKE_DEFAULT', animation=True)")
    blender.until("not window().modal_operators")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f1.png", "f2.png", "f3.png"]
    for frame, here, there in ((1, -2, 0), (3, 0, -2)):
        picture = load_picture(tmp_path / f"f{frame}.png")
        assert picture.shape[:2] == (120, 160)
        cube = shot(picture, (here, 0, 1))
        assert cube.min() > 0.3 and np.ptp(cube) < 0.1
        assert is_ground(shot(picture, (there, 0, 1)))
        assert is_ground(shot(picture, (2, 0, -2.5)))
    assert blender("inventory()") == before


def test_a_still_is_the_viewport_s_own_picture_whatever_the_view_transform(blender, shot, tmp_path):
    blender("regions()[0].data.view_perspective = 'PERSP'; look((3, -8, 6))")
    blender("scene.view_settings.view_transform, scene.view_settings.exposure = 'AgX', 2")
    seen = blender.picture()
    blender("scene.render.resolution_y, scene.render.resolution_x = size", size=seen.shape[:2])
    blender("scene.display.render_aa = 'OFF'; scene.render.filepath = path", path=tmp_path / "still")
    blender("ops('splat_stream.render_viewport', write_still=True)")
    written = load_picture(tmp_path / "still.png")[..., :3]
    assert psnr(written[8:-8, 8:-8], seen[8:-8, 8:-8]) > 35
    pixels = np.array(blender("bpy.data.images['Viewport Render'].pixels[:]")).reshape(*seen.shape[:2], 4)
    assert np.abs(pixels[::-1, :, :3] - written).max() < 0.5 / 255


def test_a_still_from_the_menu_is_shown_in_an_editor(blender, shot):
    blender("bpy.context.preferences.view.render_display_type = 'AREA'; own = area()")
    blender("ops('splat_stream.render_viewport', 'INVOKE_DEFAULT')")
    shown = "[a.spaces.active.image.name for a in window().screen.areas if a.type == 'IMAGE_EDITOR']"
    assert blender(shown) == ["Viewport Render"]


def test_the_grid_scores_no_line_through_a_scan_below_it(blender, shot, tmp_path):
    blender("window().view_layer.objects['ground'].location.z = -0.5; scene.camera.select_set(False)")
    pictures = []
    for has_grid in (False, True):
        blender("space().overlay.show_overlays = has_grid", has_grid=has_grid)
        blender("scene.render.filepath = path", path=tmp_path / "still")
        blender("ops('splat_stream.render_viewport', write_still=True)")
        pictures.append(load_picture(tmp_path / "still.png")[70:90, 50:110, :3])
    assert is_ground(pictures[0]).all()
    assert np.abs(pictures[1] - pictures[0]).max() < 0.05


def test_a_video_has_every_frame_of_the_preview_range(blender, shot, tmp_path):
    blender("""
        scene.render.image_settings.media_type = "VIDEO"
        scene.render.filepath += "-{scene_name}"
        scene.use_preview_range, scene.frame_preview_start, scene.frame_preview_end = True, 2, 6
        ops("splat_stream.render_viewport", animation=True)
    """)
    (video,) = tmp_path.iterdir()
    assert video.stem.endswith("-Scene")
    blender("clip = bpy.data.images.load(path)", path=video)
    assert blender("clip.frame_duration, clip.size[:]") == (5, (160, 120))
    first = np.array(blender("clip.pixels[:]")).reshape(120, 160, 4)[::-1]
    assert shot(first, (-1, 0, 1)).min() > 0.9
    assert is_ground(shot(first, (2, 0, -2.5)))


def test_a_video_has_the_scene_s_sound(blender, shot, tmp_path):
    with wave.open(str(tmp_path / "tone.wav"), "wb") as tone:
        tone.setparams((1, 2, 48_000, 0, "NONE", ""))
        tone.writeframes((np.sin(np.arange(48_000) * 2 * np.pi * 440 / 48_000) * 16_000).astype("<i2"))
    blender("scene.sequence_editor_create().strips.new_sound('', path, 1, 1); 0", path=tmp_path / "tone.wav")
    blender("""
        scene.render.image_settings.media_type = "VIDEO"
        scene.render.ffmpeg.format, scene.render.ffmpeg.audio_codec, scene.frame_end = "MKV", "PCM", 6
        ops("splat_stream.render_viewport", animation=True)
    """)
    (video,) = tmp_path.glob("*.mkv")
    heard = np.array(blender("import aud; aud.Sound(path).data()[:, 0].tolist()", path=video))
    assert len(heard) >= 48_000 * 5 / 24
    assert np.abs(np.fft.rfft(heard, 48_000)).argmax() == 440


def test_keyframes_only_holds_each_picture_until_the_next_key(blender, shot, tmp_path):
    blender("cube.select_set(True)")
    blender("ops('splat_stream.render_viewport', animation=True, render_keyed_only=True)")
    first, second, third = (load_picture(tmp_path / f"f{frame}.png") for frame in (1, 2, 3))
    assert np.array_equal(first, second)
    assert psnr(second, third) < 30


def test_esc_keeps_the_frames_that_are_done(blender, shot, tmp_path):
    blender("scene.frame_end = 5000; ops('splat_stream.render_viewport', 'INVOKE_DEFAULT', animation=True)")
    blender.until("scene.frame_current > 2")
    blender("send('ESC', 'PRESS', (5, 5))")
    blender.until("not window().modal_operators")
    count = len(list(tmp_path.iterdir()))
    assert 2 < count < 5000
    assert is_ground(shot(load_picture(tmp_path / f"f{count}.png"), (2, 0, -2.5)))
    assert blender("scene.frame_current") == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("space().shading.show_xray = True", "X-ray"),
        ("scene.camera.data.type = 'PANO'", "panoramic"),
        ("scene.render.use_multiview = True", "stereo"),
        ("bpy.data.objects['ground'].splat_stream.filepath += '.gone'", "gone"),
        ("scene.render.filepath = '/dev/null/f'", "/dev/null"),
    ],
)
def test_what_cannot_be_drawn_or_written_is_refused_by_name(blender, shot, tmp_path, change, cause):
    blender(change)
    before = blender("inventory()")
    with pytest.raises(AssertionError, match=f"RuntimeError: Error: .*{cause}"):
        blender("ops('splat_stream.render_viewport', animation=True)")
    assert not list(tmp_path.iterdir())
    assert blender("inventory()") == before


def test_the_view_menu_has_our_operator_only_while_splats_are_visible(blender, ground):
    # The last of the three entries. UILayout.introspect would tell, but crashes Blender.
    entries = """
        def draw(menu, context):
            sys.setprofile(note)
            menu.layout.menu_contents("VIEW3D_MT_view")
            sys.setprofile(None)
        def note(frame, event, result):
            if event == "return" and frame.f_code.co_name == "draw" and "props" in frame.f_locals:
                found.append(frame.f_locals["props"].bl_rna.identifier)
        found = []
        with bpy.context.temp_override(window=window(), area=area(), region=regions()[0]):
            bpy.context.window_manager.popup_menu(draw)
        send("ESC", "PRESS", (5, 5))
        found
    """
    blender("obj = add(path)", path=ground)
    assert blender(entries) == ["SPLAT_STREAM_OT_render_viewport"]
    blender("obj.hide_set(True)")
    assert blender(entries) == ["RENDER_OT_opengl"]
