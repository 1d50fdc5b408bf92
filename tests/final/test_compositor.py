"""The file is the user's: a render leaves nothing in it, and the user's own nodes see the scan."""

from itertools import pairwise

import numpy as np
import pytest

from tests.final.checks import read_passes
from tests.support.pictures import assert_close, load_picture

pytestmark = pytest.mark.gpu


@pytest.fixture
def bpy(stage):
    import bpy

    return bpy


def inventory(bpy):
    """Everything that a render or an import might change."""
    scene = bpy.context.scene
    owners = [
        scene.render,
        scene.cycles,
        *scene.view_layers,
        scene.world.mist_settings,
        bpy.context.preferences.filepaths,
    ]
    settings = [
        (p.identifier, getattr(owner, p.identifier))
        for owner in owners
        for p in owner.bl_rna.properties
        if p.type in ("BOOLEAN", "ENUM", "STRING", "FLOAT")
        and not getattr(p, "is_array", False)
        and p.identifier != "filepath"
    ]
    trees = {
        tree.name: (
            sorted(node.name for node in tree.nodes),
            sorted(
                (k.from_node.name, k.from_socket.name, k.to_node.name, k.to_socket.name) for k in tree.links
            ),
        )
        for tree in bpy.data.node_groups
    }
    scenes = {
        scene.name: [(layer.name, layer.use) for layer in scene.view_layers] for scene in bpy.data.scenes
    }
    kinds = ("objects", "meshes", "materials", "worlds", "images")
    names = [set(getattr(bpy.data, kind).keys()) - {"Render Result", "Viewer Node"} for kind in kinds]
    layers = [(layer.aovs.keys(), layer.world_override) for layer in scene.view_layers]
    masks = [modifier.show_render for obj in scene.objects for modifier in obj.modifiers]
    return settings, trees, scenes, layers, names, masks


def users_tree(bpy, *kinds):
    """The render, through one node of each kind."""
    scene = bpy.context.scene
    tree = bpy.data.node_groups.new("Mine", "CompositorNodeTree")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    nodes = [tree.nodes.new(kind) for kind in ("CompositorNodeRLayers", *kinds, "NodeGroupOutput")]
    for before, after in pairwise(nodes):
        tree.links.new(before.outputs[0], after.inputs[0])
    if bpy.app.version >= (5, 3):
        scene.compositor_effects.clear()
        scene.compositor_effects.new("Mine").node_group = tree
    else:
        scene.compositing_node_group = tree
    return tree


@pytest.mark.parametrize("engine", ["CYCLES", "BLENDER_WORKBENCH"])
@pytest.mark.parametrize("has_own_nodes", [False, True])
def test_importing_and_rendering_leave_nothing_behind(bpy, stage, card, picture, engine, has_own_nodes):
    stage.new_shot(engine, samples=1).cycles.transparent_max_bounces = 0
    stage.add_cube(is_shadow_catcher=True)
    if has_own_nodes:
        tree = users_tree(bpy, "CompositorNodeSetAlpha")
        tree.links.new(tree.nodes["Render Layers"].outputs["Alpha"], tree.nodes["Set Alpha"].inputs["Alpha"])
    before = inventory(bpy)
    stage.add_splats(card)
    imported = inventory(bpy)
    assert imported[:4] == before[:4]
    np.testing.assert_allclose(picture()[32, 30], stage.CARD_COLOR, atol=0.03)
    assert inventory(bpy) == imported


def test_the_users_nodes_see_the_splats(bpy, stage, card, picture):
    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    users_tree(bpy, "CompositorNodeInvert")
    inverted = stage.linear(picture()[32, 48])
    np.testing.assert_allclose(inverted, 1 - stage.linear(stage.CARD_COLOR), atol=0.02)

    scene.render.use_compositing = False
    before = inventory(bpy)
    np.testing.assert_allclose(picture()[32, 48], stage.CARD_COLOR, atol=0.01)
    assert inventory(bpy) == before

    scene.render.use_compositing, scene.view_layers[0].splat_stream_render.use_splats = True, False
    np.testing.assert_allclose(picture()[32, 48], stage.YELLOW, atol=0.01)


def test_the_users_denoiser_does_not_smear_the_scan(bpy, stage, row, picture):
    stage.new_shot(samples=1).view_layers[0].use_pass_z = True
    stage.add_splats(row)
    plain = picture()
    users_tree(bpy, "CompositorNodeDenoise")
    assert_close(picture()[10:-10], plain[10:-10], 55)


@pytest.mark.parametrize("engine", ["CYCLES", "BLENDER_WORKBENCH"])
def test_the_compositor_gets_the_depth_of_splats_and_meshes(bpy, stage, card, tmp_path, engine):
    scene = stage.new_shot(engine, samples=1)
    stage.add_splats(card)
    stage.add_cube(location=(1, -1, 0))
    scene.view_layers[0].use_pass_z = True
    tree = users_tree(bpy)
    tree.links.new(tree.nodes["Render Layers"].outputs["Depth"], tree.nodes["Group Output"].inputs[0])
    scene.render.image_settings.file_format, scene.render.image_settings.color_depth = "OPEN_EXR", "32"
    depth = read_passes(stage.render_to(tmp_path / "depth.exr"))["R"]
    np.testing.assert_allclose(depth[32, (2, 40, 68)], (1e10, 6, 4.5), rtol=1e-3)


def test_a_single_layer_render_is_of_that_layer(bpy, stage, card, tmp_path):
    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    scene.view_layers[0].splat_stream_render.use_splats = False
    scene.view_layers.new("Scan")

    def by_keyword(layer):
        bpy.ops.render.render(write_still=True, layer=layer)

    for layer, color in (("Scan", stage.CARD_COLOR), ("", stage.BLUE), ("Scan", stage.CARD_COLOR)):
        scene.render.filepath = str(tmp_path / "frame.png")
        for render in (lambda **options: bpy.ops.render.render(write_still=True, **options), by_keyword):
            render(layer=layer)
            np.testing.assert_allclose(load_picture(tmp_path / "frame.png")[32, 48], color, atol=0.01)


def test_persistent_data_gives_each_frame_its_own_splats(bpy, stage, row, tmp_path):
    scene = stage.fly_past(row)
    scene.frame_end, scene.view_layers[0].use_pass_z = 3, True
    for is_kept in (False, True):
        scene.render.use_persistent_data, scene.render.filepath = is_kept, str(tmp_path / f"{is_kept}#")
        bpy.ops.render.render(animation=True)
    assert_close(load_picture(tmp_path / "True3.png"), load_picture(tmp_path / "False3.png"), 45)


def test_a_copy_of_the_scene_renders_its_own_splats(bpy, stage, card, picture):
    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    bpy.ops.scene.new(type="LINK_COPY")
    assert bpy.context.scene != scene
    bpy.context.scene.camera = stage.add_camera((1.5, -6, 0))
    result = picture()
    np.testing.assert_allclose(result[32, (10, 48), :], (stage.CARD_COLOR, stage.BLUE), atol=0.01)


def test_a_failed_frame_is_not_written_and_changes_nothing(bpy, stage, card, picture, tmp_path, capfd):
    stage.new_shot(samples=1)
    splats = stage.add_splats(card)
    splats.splat_stream.filepath = str(tmp_path / "gone.sog")
    before = inventory(bpy)
    assert not stage.render_to(tmp_path / "frame.png").exists()
    assert "gone.sog" in capfd.readouterr().err
    assert inventory(bpy) == before
    splats.splat_stream.filepath = str(card)
    np.testing.assert_allclose(picture()[32, 48], stage.CARD_COLOR, atol=0.01)


@pytest.mark.parametrize("use_compositing", [False, True])
def test_a_file_saved_in_mid_render_is_put_right(bpy, stage, card, picture, tmp_path, use_compositing):
    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    stage.add_cube()
    users_tree(bpy, "CompositorNodeInvert")
    scene.render.use_compositing = use_compositing
    before = inventory(bpy)

    def save(*_):
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "busy.blend"), copy=True)

    bpy.app.handlers.render_post.append(save)
    picture()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "busy.blend"))
    assert inventory(bpy) == before


def test_a_linked_scan_in_a_collection_instance_renders(bpy, stage, card, picture, tmp_path):
    stage.new_shot()
    collection = bpy.data.collections.new("Scan")
    collection.objects.link(stage.add_splats(card))
    bpy.data.libraries.write(str(tmp_path / "library.blend"), {collection})

    scene = stage.new_shot(samples=1)
    with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=True) as (_, linked):
        linked.collections = ["Scan"]
    instance = bpy.data.objects.new("Instance", None)
    instance.instance_type, instance.instance_collection = "COLLECTION", linked.collections[0]
    scene.collection.objects.link(instance)
    np.testing.assert_allclose(picture()[32, 48], stage.CARD_COLOR, atol=0.01)


def test_a_scene_strip_holds_its_splats(bpy, stage, card, tmp_path):
    shot = stage.new_shot(samples=1)
    stage.add_splats(card)
    edit = bpy.data.scenes.new("Edit")
    edit.render.resolution_x, edit.render.resolution_y = stage.SIZE
    edit.view_settings.view_transform, edit.render.filepath = "Standard", str(tmp_path / "edit.png")
    edit.sequence_editor_create().strips.new_scene("Shot", shot, 1, 1)
    before = inventory(bpy)
    bpy.ops.render.render(write_still=True, scene="Edit")
    np.testing.assert_allclose(load_picture(tmp_path / "edit.png")[32, 48], stage.CARD_COLOR, atol=0.01)
    assert inventory(bpy) == before


def test_an_animation_that_cannot_start_leaves_nothing_behind(bpy, stage, card, picture):
    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    before = inventory(bpy)
    scene.render.resolution_percentage = 1
    with pytest.raises(RuntimeError, match="too small"):
        bpy.ops.render.render(animation=True)
    scene.render.resolution_percentage = 100
    np.testing.assert_allclose(picture()[32, 48], stage.CARD_COLOR, atol=0.01)
    assert inventory(bpy) == before
