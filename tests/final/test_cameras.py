"""A card of splats must cover the pixels that Blender's own mesh card covers."""

import numpy as np
import pytest

from tests.support.pictures import assert_close, load_picture

pytestmark = pytest.mark.gpu


def off_centre(scene, add_card):
    scene.render.film_transparent = True
    return add_card(location=(0.5, 0, 0.3), rotation_euler=(0.3, 0.4, 0.2), scale=(0.8, 0.8, 0.6))


def shifted_and_squeezed(scene, stage):
    scene.render.resolution_x, scene.render.resolution_y, scene.render.resolution_percentage = 131, 171, 55
    scene.render.pixel_aspect_x = 1.6
    scene.camera.data.shift_x, scene.camera.data.shift_y = 0.12, -0.07


def border(scene, stage):
    render = scene.render
    render.use_border = True
    render.border_min_x, render.border_max_x, render.border_min_y, render.border_max_y = 0.3, 0.7, 0.41, 0.9


def cropped_border(scene, stage):
    border(scene, stage)
    scene.render.use_crop_to_border = True


def orthographic(scene, stage):
    scene.camera.data.type, scene.camera.data.ortho_scale, scene.camera.data.shift_x = "ORTHO", 4.5, 0.1


def marked_camera(scene, stage):
    other = stage.add_camera((1.2, -4, 0))
    other.scale = (2, 3, 0.5)
    scene.timeline_markers.new("first", frame=1).camera = scene.camera
    scene.timeline_markers.new("second", frame=5).camera = other
    scene.frame_current = 7


def part_of_a_panorama(scene, stage):
    data = scene.camera.data
    data.type, data.panorama_type, data.shift_x, data.shift_y = "PANO", "EQUIRECTANGULAR", 0.05, 0.1
    data.longitude_min, data.longitude_max, data.latitude_min, data.latitude_max = -0.5, 1.1, -0.7, 0.4
    scene.camera.location.y = -3


def fisheye(kind, fov):
    def arrange(scene, stage):
        data = scene.camera.data
        data.type, data.panorama_type, data.fisheye_fov = "PANO", kind, fov
        scene.camera.location.y, scene.camera.rotation_euler.z = -1.6, 0.5

    return pytest.param(arrange, id=kind)


FISHEYES = [
    fisheye("FISHEYE_EQUIDISTANT", 4),
    fisheye("FISHEYE_EQUISOLID", 3.14),
    fisheye("FISHEYE_LENS_POLYNOMIAL", 3),
]


@pytest.mark.parametrize(
    "arrange",
    [
        *FISHEYES,
        shifted_and_squeezed,
        border,
        cropped_border,
        orthographic,
        marked_camera,
        part_of_a_panorama,
    ],
)
def test_framing(stage, both_cards, arrange):
    def build(scene, add_card):
        off_centre(scene, add_card)
        arrange(scene, stage)

    splats, mesh = (picture[..., 3] for picture in both_cards(build, mode="RGBA"))
    assert mesh.mean() > 0.03
    assert_close(splats, mesh, 29)
    assert np.abs(_centroid(splats) - _centroid(mesh)).max() < 0.25


def _centroid(alpha):
    return (np.indices(alpha.shape) * alpha).sum(axis=(1, 2)) / alpha.sum()


def near_focus(scene, card, stage):
    dof = scene.camera.data.dof
    dof.use_dof, dof.aperture_fstop = True, 0.15
    dof.focus_object = stage.add_camera((0.3, -3.5, 0))


def anamorphic_triangle(scene, card, stage):
    near_focus(scene, card, stage)
    dof = scene.camera.data.dof
    dof.aperture_fstop, dof.aperture_blades, dof.aperture_rotation, dof.aperture_ratio = 0.05, 3, 0.4, 1.5
    card.scale = (0.3, 0.3, 0.3)


def orthographic_focus(scene, card, stage):
    orthographic(scene, stage)
    near_focus(scene, card, stage)
    scene.camera.data.dof.aperture_fstop = 2.5


def moving_card(scene, card, stage):
    scene.render.use_motion_blur, scene.render.motion_blur_position = True, "START"
    stage.keyframe(card, "location", {1: (-1, 0, 0), 2: (2, 0, 0.5)})


def turning_camera(scene, card, stage):
    scene.render.use_motion_blur = True
    stage.keyframe(scene.camera, "rotation_euler", {0: (1.57, 0, 0.3), 2: (1.57, 0, -0.3)})


@pytest.mark.parametrize(
    ("engine", "arrange"),
    [
        ("CYCLES", near_focus),
        ("CYCLES", anamorphic_triangle),
        ("CYCLES", orthographic_focus),
        ("CYCLES", moving_card),
        ("CYCLES", turning_camera),
        ("SPLAT_STREAM", moving_card),
    ],
)
def test_blur(stage, both_cards, engine, arrange):
    def build(scene, add_card):
        scene.splat_stream_render.blur_samples = 16
        arrange(scene, off_centre(scene, add_card), stage)

    splats, mesh = (picture[..., 3] for picture in both_cards(build, engine, "RGBA", samples=128))
    assert ((mesh > 0.05) & (mesh < 0.95)).sum() > 0.6 * (mesh > 0.05).sum(), "the card is not blurred"
    assert_close(splats, mesh, 35)


@pytest.mark.parametrize(
    ("kind", "panorama", "name"),
    [("PANO", "MIRRORBALL", "Mirror Ball"), ("CUSTOM", "EQUIRECTANGULAR", "Custom")],
)
def test_other_cameras_are_refused_by_name(stage, card, tmp_path, capfd, kind, panorama, name):
    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    scene.camera.data.type, scene.camera.data.panorama_type = kind, panorama
    assert not stage.render_to(tmp_path / "frame.png").exists()
    assert f'camera "Camera" is of type {name};' in capfd.readouterr().err


def test_a_blurred_frame_with_a_mesh_selects_once(stage, card, picture, monkeypatch):
    from splat_addon.engine.frame import FinalFrame

    calls = []
    for name in ("select", "draw"):

        def counted(*arguments, name=name, real=getattr(FinalFrame, name)):  # noqa: B008
            calls.append(name)
            return real(*arguments)

        monkeypatch.setattr(FinalFrame, name, counted)
    scene = stage.new_shot(samples=1)
    stage.half_buried_cube(lambda scale: stage.add_splats(card))
    scene.camera.data.dof.use_dof, scene.splat_stream_render.blur_samples = True, 4
    picture()
    assert (calls.count("select"), calls.count("draw") > 4) == (1, True)


@pytest.mark.parametrize("engine", ["CYCLES", "BLENDER_WORKBENCH", "SPLAT_STREAM"])
@pytest.mark.parametrize(
    ("mode", "pivot"), [("OFFAXIS", "LEFT"), ("TOE", "CENTER"), ("TOE", "RIGHT"), ("MULTIVIEW", "LEFT")]
)
def test_each_eye_sees_the_card_where_it_sees_a_mesh(stage, card, tmp_path, engine, mode, pivot):
    alphas = []
    for add_card in (lambda **place: stage.add_splats(card, **place), stage.add_mesh_card):
        scene = stage.new_shot("CYCLES" if alphas and engine == "SPLAT_STREAM" else engine)
        off_centre(scene, add_card)
        stage.add_cube(location=(0, 2, 90), scale=(300, 1, 1))
        stereo, scene.render.use_multiview = scene.camera.data.stereo, True
        stereo.pivot, stereo.interocular_distance, stereo.convergence_distance = pivot, 0.6, 4
        if mode == "MULTIVIEW":
            scene.render.views_format, scene.camera.name = mode, "Eye_L"
            stage.add_camera((0.7, -5, 0.2)).name = "Eye_R"
        else:
            stereo.convergence_mode = mode
        stage.render_to(tmp_path / "frame.png")
        alphas.append([load_picture(tmp_path / f"frame_{eye}.png", "RGBA")[..., 3] for eye in "LR"])
    assert np.abs(_centroid(alphas[1][0]) - _centroid(alphas[1][1])).max() > 2
    for splats, mesh in zip(*alphas, strict=True):
        assert np.abs(_centroid(splats) - _centroid(mesh)).max() < 0.25


def test_a_strip_is_seen_from_its_own_camera(stage, card, tmp_path, capfd):
    import bpy

    shot = stage.new_shot(samples=1)
    stage.add_splats(card)
    edit = bpy.data.scenes.new("Edit")
    edit.render.resolution_x, edit.render.resolution_y = stage.SIZE
    edit.view_settings.view_transform, edit.render.filepath = "Standard", str(tmp_path / "#")
    strips = edit.sequence_editor_create().strips
    aside, own = (strips.new_scene("Shot", shot, channel, channel) for channel in (1, 2))
    aside.scene_camera, aside.right_handle, edit.frame_end = stage.add_camera((1.5, -6, 0)), 2, 2
    bpy.ops.render.render(animation=True, scene="Edit")
    rows = [load_picture(tmp_path / f"{frame}.png")[32, (10, 48)] for frame in (1, 2)]
    np.testing.assert_allclose(
        rows, [(stage.CARD_COLOR, stage.BLUE), (stage.BLUE, stage.CARD_COLOR)], atol=0.01
    )

    aside.right_handle, own.blend_alpha, shot.frame_current = 3, 0.5, 2
    edit.render.filepath = str(tmp_path / "both.png")
    bpy.ops.render.render(write_still=True, scene="Edit")
    assert not (tmp_path / "both.png").exists()
    assert "overlapping strips with different cameras" in capfd.readouterr().err


@pytest.mark.parametrize("blur", ["defocus", "motion"])
def test_a_blur_keeps_the_light_of_a_translucent_splat(stage, veil, picture, blur):
    scene = stage.new_shot(world=stage.BLACK, samples=1)
    scene.splat_stream_render.blur_samples, lens = 8, scene.camera.data.dof
    splats = stage.add_splats(veil, scale=(0.2, 0.2, 0.2))
    stage.keyframe(splats, "location", {0: (-2, 0, 0), 2: (2, 0, 0)})
    scene.frame_set(1)
    sharp = stage.linear(picture())
    scene.render.use_motion_blur, lens.use_dof = blur == "motion", blur == "defocus"
    lens.focus_distance, lens.aperture_fstop = 3, 0.05
    blurred = stage.linear(picture())
    assert blurred.max() < 0.7 * sharp.max()
    assert blurred.sum() == pytest.approx(sharp.sum(), rel=0.03)
