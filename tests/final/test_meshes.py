"""Splats among the meshes of Blender's own engines."""

import numpy as np
import pytest

from tests.final.checks import check_half_buried_cube, check_meshes_around_a_veil, read_passes
from tests.support.pictures import assert_close
from tests.support.sog_writer import Splats, write_sog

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
    stage.new_shot(world=stage.BLACK, samples=4)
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


def test_a_leg_on_a_scanned_floor_touches_it(stage, picture, tmp_path):
    """A few large splats, whose centres are far nearer or farther than the leg."""
    position = [(x, y, 0) for x in (-1, 0, 1) for y in (-1.5, 1.5)] * 6
    floor = write_sog(tmp_path / "floor.sog", Splats(position, (1.5, 1.5, 0.001), stage.CARD_COLOR))
    pictures = []
    for add_floor in (
        lambda: stage.add_splats(floor),
        lambda: stage.add_mesh_card(rotation_euler=(np.pi / 2, 0, 0), scale=(5, 5, 5)),
    ):
        camera = stage.new_shot().camera
        camera.location.z, camera.rotation_euler.x = 2, 1.25
        add_floor()
        stage.add_cube(scale=(0.4, 0.4, 2))
        pictures.append(picture())
    feet = [np.flatnonzero(each[:, 48, 0] > 0.8).max() for each in pictures]
    assert abs(feet[0] - feet[1]) <= 1


@pytest.mark.parametrize("engine", ENGINES)
def test_a_mesh_stands_between_two_layers_of_one_scan(stage, card, veil, picture, engine):
    stage.new_shot(engine)
    stage.add_splats(veil, location=(0, -1, 0))
    stage.add_splats(card, location=(0, 1, 0), scale=(3, 3, 3))
    stage.add_mesh_card(stage.RED, location=(-0.6, 0, 0), scale=(0.5, 0.5, 0.5))
    red, green, blue = picture()[32, 40]
    assert (0.5 < red < 0.8, 0.4 < green < 0.7, blue < 0.02) == (True, True, True)


def test_a_multilayer_exr_has_each_scan_in_every_pass(stage, card, tmp_path):
    renders = []
    for add_card in (lambda **place: stage.add_splats(card, **place), stage.add_unlit_card):
        scene = stage.new_shot(samples=4)
        for name, x in (("Left", -1), ("Right", 1)):
            obj = add_card(name=name, rotation_euler=(0.3, 0, 0.5 * x), scale=(0.8, 0.8, 0.8))
            stage.keyframe(obj, "location", {0: (x, 0, -0.1 * x), 2: (x, 0, 0.1 * x)})
        scene.frame_set(1)
        for name in ("z", "mist", "position", "normal", "vector", "cryptomatte_object"):
            setattr(scene.view_layers[0], f"use_pass_{name}", True)
        output = scene.render.image_settings
        output.media_type, output.color_depth = "MULTI_LAYER_IMAGE", "32"
        passes = read_passes(stage.render_to(tmp_path / "frame.exr"))
        renders.append({name: pixels[32, (26, 70)] for name, pixels in passes.items()})
    splats, mesh = renders
    assert np.abs(mesh["ViewLayer.Vector.Y"]).min() > 1
    for name in (name for name in mesh if "Crypto" not in name):
        np.testing.assert_allclose(splats[name], mesh[name], atol=0.05, err_msg=name)
    assert len({0, *splats["ViewLayer.CryptoObject00.r"]}) == 3
    np.testing.assert_allclose(splats["ViewLayer.CryptoObject00.g"], 1, atol=0.02)


def test_a_shadow_catcher_on_transparent_film_keeps_the_scan(stage, card, picture):
    stage.new_shot(world=(1, 1, 1)).render.film_transparent = True
    stage.add_splats(card, location=(0, 1, 0))
    stage.add_mesh_card(scale=(3, 3, 3), is_shadow_catcher=True).data.materials.clear()
    np.testing.assert_allclose(
        picture("RGBA")[32, (48, 2)], [(*stage.CARD_COLOR, 1), (0, 0, 0, 0)], atol=0.04
    )


def test_a_material_override_leaves_the_scan_as_it_is(stage, card, picture):
    layer = stage.new_shot().view_layers[0]
    stage.add_splats(card)
    stage.add_cube(location=(1, -1, 0))
    layer.material_override = stage.add_mesh_card(stage.YELLOW, hide_render=True).data.materials[0]
    np.testing.assert_allclose(picture()[32, (40, 68)], (stage.CARD_COLOR, stage.YELLOW), atol=0.01)


@pytest.mark.parametrize(
    ("engine", "path", "value", "cause"),
    [
        ("CYCLES", "render.use_freestyle", True, "Freestyle"),
        ("CYCLES", "objects['card'].is_shadow_catcher", True, "cannot be a Shadow Catcher"),
        ("BLENDER_WORKBENCH", "display.shading.show_xray", True, "cannot show splats through it"),
        ("BLENDER_WORKBENCH", "render.image_settings.media_type", "MULTI_LAYER_IMAGE", "Multi-Layer EXR"),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(stage, card, tmp_path, capfd, engine, path, value, cause):
    scene = stage.new_shot(engine, samples=1)
    stage.half_buried_cube(lambda scale: stage.add_splats(card))
    owner, _, name = path.replace("'", '"').rpartition(".")
    setattr(scene.path_resolve(owner), name, value)
    stage.render_to(tmp_path / "frame")
    assert not list(tmp_path.glob("frame*"))
    assert cause in capfd.readouterr().err


@pytest.mark.parametrize("is_full_detail", [True, False])
def test_a_ply_is_built_for_its_frame_and_never_shows_its_preview(stage, picture, tmp_path, is_full_detail):
    from benchmarks.ply_writer import write_ply
    from splat_addon.blender import running
    from tests.flat.helpers import exact
    from tests.flat.test_survey import box

    scene = stage.new_shot(samples=1)
    scene.splat_stream_render.use_full_detail, scene.splat_stream_render.splat_budget = is_full_detail, 1000
    wall = box((-1, 0, -1), (1, 0.1, 1), 0.03, (0.2, 0.8, 0.4), "y")
    stage.add_splats(write_ply(tmp_path / "wall.ply", exact(wall)))
    np.testing.assert_allclose(picture()[32, 48], (0.2, 0.8, 0.4), atol=0.02)
    (opened,) = (each for name, each in running.engine().assets.by_location.items() if "wall.ply" in name)
    assert opened.latest.stage.name == ("FINEST" if is_full_detail else "COMPLETE")
