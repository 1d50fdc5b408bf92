"""A card of splats must cover the pixels that Blender's own mesh card covers."""

import numpy as np
import pytest

from tests.support.pictures import assert_close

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


@pytest.mark.parametrize(
    "arrange",
    [shifted_and_squeezed, border, cropped_border, orthographic, marked_camera, part_of_a_panorama],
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
    [("PANO", "FISHEYE_EQUIDISTANT", "Fisheye Equidistant"), ("CUSTOM", "EQUIRECTANGULAR", "Custom")],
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
    assert calls == ["select"] + ["draw"] * 8
