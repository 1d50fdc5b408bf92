"""What is added to the user's file: it is added once, it goes again, and the user's own nodes work."""

from itertools import pairwise

import numpy as np
import pytest

from tests.support.pictures import load_picture

pytestmark = pytest.mark.gpu


@pytest.fixture
def bpy(stage):
    import bpy

    return bpy


def inventory(bpy):
    """Everything that a render or an import might change."""
    scene = bpy.context.scene
    owners = [scene.render, *scene.view_layers, scene.world.mist_settings, bpy.context.preferences.filepaths]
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
    return settings, trees, scenes, bpy.data.objects.keys()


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


def delete(bpy, obj):
    bpy.data.objects.remove(obj)
    bpy.context.view_layer.update()


@pytest.mark.parametrize("has_own_nodes", [False, True])
def test_added_once_and_removed_with_the_last_splat_object(bpy, stage, card, picture, has_own_nodes):
    stage.new_shot(samples=1)
    if has_own_nodes:
        tree = users_tree(bpy, "CompositorNodeSetAlpha")
        tree.links.new(tree.nodes["Render Layers"].outputs["Alpha"], tree.nodes["Set Alpha"].inputs["Alpha"])
    before = inventory(bpy)
    first = stage.add_splats(card)
    with_one = inventory(bpy)
    assert "Splat Stream Layer" in bpy.data.scenes
    assert sum("Splat Stream" in tree.nodes for tree in bpy.data.node_groups) == 1
    second = stage.add_splats(card)
    delete(bpy, first)
    picture()
    assert inventory(bpy)[:3] == with_one[:3]
    delete(bpy, second)
    assert inventory(bpy) == before


def test_the_users_nodes_see_the_splats(bpy, stage, card, picture):
    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    # Made after the import, in place of ours.
    tree = users_tree(bpy, "CompositorNodeInvert")
    inverted = stage.linear(picture()[32, 48])
    np.testing.assert_allclose(inverted, 1 - stage.linear(stage.CARD_COLOR), atol=0.02)

    scene.render.use_compositing = False
    before = inventory(bpy)
    np.testing.assert_allclose(picture()[32, 48], stage.CARD_COLOR, atol=0.01)
    assert inventory(bpy) == before

    scene.render.use_compositing = tree.nodes["Splat Stream"].mute = True
    np.testing.assert_allclose(picture()[32, 48], stage.YELLOW, atol=0.01)


def test_the_join_comes_after_a_denoiser(bpy, stage, card):
    stage.new_shot()
    tree = users_tree(bpy, "CompositorNodeDenoise")
    stage.add_splats(card)
    assert tree.nodes["Splat Stream"].inputs["Image"].links[0].from_node == tree.nodes["Denoise"]
    assert tree.nodes["Group Output"].inputs[0].links[0].from_node == tree.nodes["Splat Stream"]


def test_what_the_user_deletes_renames_or_bypasses_is_mended(bpy, stage, card, picture):
    from splat_addon.blender.final import compositors

    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    (tree,) = compositors.of(scene)
    nodes = tree.nodes
    for damage in (
        lambda: bpy.data.scenes.remove(bpy.data.scenes["Splat Stream Layer"]),
        lambda: nodes.remove(nodes["Splat Layer"]),
        lambda: tree.links.new(nodes["Render Layers"].outputs[0], nodes["Group Output"].inputs[0]),
        lambda: setattr(scene.view_layers[0], "name", "Splats"),
    ):
        damage()
        np.testing.assert_allclose(picture()[32, 48], stage.CARD_COLOR, atol=0.01)
        assert len(nodes) == 4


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


def test_a_file_saved_in_mid_render_is_put_right(bpy, stage, card, picture, tmp_path):
    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    scene.render.use_compositing = False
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
