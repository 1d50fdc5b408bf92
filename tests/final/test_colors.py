"""The capture keeps its colours, whatever the view transform."""

import json
import math

import numpy as np
import pytest

from splat_addon.core.view import look_at
from tests.support.pictures import assert_close, load_picture
from tests.support.sog_writer import Splats, write_sog

pytestmark = pytest.mark.gpu


def reference_shot(stage, shared_data, name, engine):
    """Sets up one of the shared views, and gives its picture."""
    from mathutils import Matrix

    (view,) = (v for v in json.loads((shared_data / "views.json").read_text()) if v["name"] == name)
    scene = stage.new_shot(engine, world=stage.BLACK, samples=1)
    stage.add_splats(shared_data / view["scene"])
    scene.render.resolution_x, scene.render.resolution_y = view["resolution"]
    scene.camera.matrix_world = Matrix(look_at(view["eye"], view["target"], view["up"]))
    data = scene.camera.data
    data.clip_start, data.clip_end, data.sensor_fit = 0.2, 1e5, "VERTICAL"
    if view.get("equirect"):
        data.type, data.panorama_type = "PANO", "EQUIRECTANGULAR"
    else:
        data.angle = math.radians(view["fov_y"])
    return scene, load_picture(shared_data / view["picture"])


@pytest.mark.parametrize("engine", ["CYCLES", "SPLAT_STREAM"])
def test_splats_alone_match_their_reference(stage, shared_data, picture, engine):
    scene, reference = reference_shot(stage, shared_data, "v2-angel", engine)
    assert_close(picture(), reference, 60)
    scene.view_settings.view_transform = "AgX"
    assert_close(picture(), reference, 55)


def test_the_pixel_filter_and_the_denoiser_leave_an_impostor_sharp(stage, shared_data, picture):
    scene, reference = reference_shot(stage, shared_data, "v2-angel", "CYCLES")
    # With a further pass, the engine traces the impostor everywhere.
    scene.view_layers[0].use_pass_z = scene.cycles.use_denoising = True
    assert_close(picture(), reference, 50)


def test_saturated_colours_keep_their_luma_and_hue_under_agx(stage, picture, tmp_path):
    shades = np.linspace(0.55, 1, 12)
    colors = np.vstack(
        [np.outer(shades, hue) for hue in ((1, 0.85, 0), (1, 0, 0.1), (0, 1, 0.2), (0.1, 0.2, 1))]
    )
    x, z = np.meshgrid(np.linspace(-1.8, 1.8, 12), np.linspace(-1, 1, 4))
    position = np.column_stack([x.ravel(), np.zeros(x.size), z.ravel()]).repeat(4, axis=0)
    petals = write_sog(tmp_path / "petals.sog", Splats(position, (0.2, 0.001, 0.3), colors.repeat(4, axis=0)))
    scene = stage.new_shot(world=stage.BLACK, samples=1)
    stage.add_splats(petals)
    captured = picture()
    scene.view_settings.view_transform = "AgX"
    shown, luma = picture(), np.array([0.2126, 0.7152, 0.0722])
    assert_close(shown @ luma, captured @ luma, 35)
    chromas = [(each - (each @ luma)[..., None])[captured.max(axis=2) > 0.5] for each in (shown, captured)]
    cosines = (chromas[0] * chromas[1]).sum(axis=1) / np.linalg.norm(chromas, axis=2).prod(axis=0)
    assert np.median(cosines) > 0.98


def test_a_panorama_matches_its_reference(stage, shared_data, picture):
    _, reference = reference_shot(stage, shared_data, "v2-room-sh3-equirect", "CYCLES")
    assert_close(picture(), reference, 55)


def test_looks_exposure_gamma_and_white_balance_are_undone(stage, card, picture):
    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    stage.add_mesh_card((0.18, 0.18, 0.18), location=(2, 0, 0))
    plain = picture()
    for changes in (
        {"view_transform": "Filmic", "look": "High Contrast"},
        {"exposure": 1.5, "gamma": 1.3},
        {"view_transform": "ACES 2.0", "use_white_balance": True, "white_balance_temperature": 4000},
    ):
        for name, value in changes.items():
            setattr(scene.view_settings, name, value)
        result = picture()
        np.testing.assert_allclose(result[32, 48], stage.CARD_COLOR, atol=0.015, err_msg=str(changes))
        assert np.abs(result[32, 90] - plain[32, 90]).max() > 0.02, "the mesh is not graded"


def test_animated_exposure_and_an_output_override_are_followed(stage, card, picture, tmp_path):
    import bpy

    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    stage.keyframe(scene.view_settings, "exposure", {1: 0, 2: -2})
    scene.frame_end, scene.render.filepath = 2, str(tmp_path / "#")
    bpy.ops.render.render(animation=True)
    first, second = (load_picture(tmp_path / f"{number}.png") for number in (1, 2))
    assert second[0, 0, 2] < first[0, 0, 2] - 0.3
    np.testing.assert_allclose([first[32, 48], second[32, 48]], [stage.CARD_COLOR] * 2, atol=0.01)

    scene.render.image_settings.color_management = "OVERRIDE"
    scene.render.image_settings.view_settings.view_transform = "Filmic"
    np.testing.assert_allclose(picture()[32, 48], stage.CARD_COLOR, atol=0.01)


def test_scene_linear_splats_are_graded_like_a_glowing_mesh(stage, both_cards):
    def build(scene, add_card):
        scene.view_settings.view_transform, scene.view_settings.exposure = "AgX", 1
        scene.splat_stream_render.color_mode = "LINEAR"
        add_card(scale=(2.6, 2.6, 2.6))

    splats, mesh = both_cards(build, samples=1)
    assert np.abs(mesh[32, 48] - stage.CARD_COLOR).max() > 0.1
    assert_close(splats, mesh, 45)


@pytest.mark.parametrize("view", ["Standard", "AgX", "Filmic"])
def test_where_there_is_no_splat_an_impostor_has_nothing_to_trace(stage, view):
    from splat_addon.blender.final.colors import Colors

    scene = stage.new_shot()
    scene.view_settings.view_transform = view
    emitted = Colors.of(scene, False).emitted(np.array([[(0, 0, 0, 0), (0.1, 0.1, 0.1, 0.2)]], np.float32))
    assert not emitted[0, 0].any()
    assert emitted[0, 1].all()


def test_filmic_shows_strong_colours_as_captured(stage, picture, tmp_path):
    colors = np.random.default_rng(1).uniform(0, 0.85, (20 * 12, 3)) * np.array([0.25, 0.7, 1])
    x, z = np.meshgrid(np.linspace(-1.8, 1.8, 20), np.linspace(-1, 1, 12))
    position = np.column_stack([x.ravel(), np.zeros(x.size), z.ravel()]).repeat(4, axis=0)
    patches = Splats(position, (0.1, 0.001, 0.1), colors.repeat(4, axis=0))
    scene = stage.new_shot(world=stage.BLACK, samples=1)
    stage.add_splats(write_sog(tmp_path / "patches.sog", patches))
    captured = picture()
    scene.view_settings.view_transform = "Filmic"
    assert np.abs(picture() - captured).max() < 8 / 255
