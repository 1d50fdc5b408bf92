"""Splats among the meshes of Blender's own engines."""

import numpy as np
import pytest

from tests.final.checks import check_half_buried_cube, check_meshes_around_a_veil
from tests.support.pictures import assert_close

pytestmark = pytest.mark.gpu

# EEVEE takes a software driver long to start, so the real program's tests cover it, once.
ENGINES = ["CYCLES", "BLENDER_WORKBENCH"]


@pytest.mark.parametrize("engine", ENGINES)
def test_half_buried_cube(stage, both_cards, engine):
    check_half_buried_cube(*both_cards(lambda scene, add_card: stage.half_buried_cube(add_card), engine))


@pytest.mark.parametrize("engine", ENGINES)
def test_meshes_behind_and_before_a_translucent_splat(stage, veil, picture, engine):
    stage.new_shot(engine)
    stage.meshes_around_a_veil(veil)
    check_meshes_around_a_veil(picture())


def cube_card_and_hidden_wall(stage, add_card):
    add_card(scale=(3.2, 3.2, 3.2))
    stage.add_cube(location=(0, -2, 0), rotation_euler=(0.6, 0.3, 0.7), scale=(0.7, 0.7, 0.7))
    stage.add_mesh_card(stage.BLUE, location=(0, 1, 0), scale=(5, 5, 5))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_mesh_behind_the_splats_leaves_no_halo(stage, both_cards, engine):
    splats, mesh = both_cards(lambda scene, add_card: cube_card_and_hidden_wall(stage, add_card), engine)
    assert_close(splats, mesh, 40)
    assert splats[..., 2].max() < 0.5


def test_a_blurred_mesh_between_camera_and_splats(stage, both_cards):
    def build(scene, add_card):
        cube_card_and_hidden_wall(stage, add_card)
        dof = scene.camera.data.dof
        dof.use_dof, dof.focus_distance, dof.aperture_fstop = True, stage.DISTANCE, 0.1
        scene.splat_stream_render.blur_samples = 2

    assert_close(*both_cards(build, samples=64), 32)


@pytest.mark.parametrize("transparent", [False, True])
def test_the_render_is_unchanged_where_there_are_no_splats(stage, card, picture, transparent):
    scene = stage.new_shot(world=(0.2, 0.4, 3.0))
    scene.render.film_transparent = transparent
    scene.view_settings.view_transform = "AgX"
    stage.add_cube((30, 2, 0), rotation_euler=(0.6, 0.3, 0.7))
    stage.add_mesh_card(stage.YELLOW, location=(-1, 1, 0))
    without = picture("RGBA")
    stage.add_splats(card, location=(0, 0, 50))
    np.testing.assert_allclose(picture("RGBA"), without, atol=1.01 / 255)


def test_transparent_film_keeps_the_colour_of_a_translucent_splat(stage, veil, picture):
    scene = stage.new_shot(samples=1)
    scene.render.film_transparent = True
    stage.add_splats(veil)
    np.testing.assert_allclose(picture("RGBA")[32, 48], (0, 1, 0, 0.5), atol=0.02)


def test_a_faint_mesh_is_sorted_among_the_splats(stage, card, picture):
    scene = stage.new_shot(world=stage.BLACK, samples=4)
    stage.add_splats(card, scale=(2.6, 2.6, 2.6))
    for x, y in ((-1.2, -1), (1.2, 1)):
        tree = stage.add_mesh_card(stage.RED, location=(x, y, 0)).data.materials[0].node_tree
        mix = tree.nodes.new("ShaderNodeMixShader")
        mix.inputs[0].default_value = 0.3
        tree.links.new(tree.nodes.new("ShaderNodeBsdfTransparent").outputs[0], mix.inputs[1])
        tree.links.new(tree.nodes["Emission"].outputs[0], mix.inputs[2])
        tree.links.new(mix.outputs[0], tree.nodes["Material Output"].inputs[0])
    result = stage.linear(picture())
    card_light = stage.linear(stage.CARD_COLOR)
    np.testing.assert_allclose(result[32, 20], 0.3 * np.array(stage.RED) + 0.7 * card_light, atol=0.02)
    np.testing.assert_allclose(result[32, 70], card_light, atol=0.02)
    assert not scene.view_layers[0].use_pass_mist


def test_a_shadow_catcher_darkens_the_splats(stage, card, picture):
    stage.new_shot(world=(1, 1, 1), samples=32)
    stage.add_splats(card, location=(0, 1, 0), scale=(2, 2, 2))
    plate = stage.add_mesh_card(scale=(3, 3, 3))
    plate.data.materials.clear()
    plate.is_shadow_catcher = True
    stage.add_cube(stage.BLACK, location=(-0.5, -0.5, 0))
    result = picture()
    np.testing.assert_allclose(result[4:8, 72:80].mean(axis=(0, 1)), stage.CARD_COLOR, atol=0.04)
    assert result[28:36, 49:51, 1].mean() < stage.CARD_COLOR[1] - 0.08, "no shadow beside the cube"
    assert result[:, :3].min() > 0.1, "the world is black behind the catcher"


def test_render_visibility_and_view_layers(stage, card, picture):
    import bpy

    scene = stage.new_shot(samples=1)
    hidden, unseen_in_viewport, excluded = (
        stage.add_splats(card, location=(x, 0, 0), scale=(0.5, 0.5, 0.5)) for x in (-1.3, 0, 1.3)
    )
    hidden.hide_render = unseen_in_viewport.hide_viewport = True
    collection = bpy.data.collections.new("Right")
    scene.collection.children.link(collection)
    scene.collection.objects.unlink(excluded)
    collection.objects.link(excluded)
    scene.view_layers[0].layer_collection.children["Right"].exclude = True

    def shown():
        return [bool(green > 0.5) for green in picture()[32, (19, 48, 77), 1]]

    assert shown() == [False, True, False]
    scene.view_layers.new("Everything")
    scene.view_layers[0].use = False
    assert shown() == [False, True, True]


def test_a_users_frame_handler_may_edit_the_scene(stage, card, picture):
    import bpy

    def stamp(scene, *_):
        scene.render.stamp_note_text += "."

    stage.new_shot(samples=4)
    cube_card_and_hidden_wall(stage, lambda scale: stage.add_splats(card))
    bpy.data.objects["Card"].location.x = -5
    plain = picture()
    bpy.app.handlers.frame_change_post.append(stamp)
    assert np.array_equal(picture(), plain)
