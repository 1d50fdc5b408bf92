"""A scene's compositor trees. Blender 5.2 has one tree; 5.3 has a stack of effects."""

from collections.abc import Iterator
from typing import Any

import bpy

from . import overrides
from .node_groups import ROLE

_HAS_EFFECTS = bpy.app.version >= (5, 3)
_OURS, _STAND_IN = "compositor", "stand_in"
_DEVICE = "splat_stream_previous_device"


def of(scene: bpy.types.Scene) -> list[bpy.types.NodeTree]:
    """The trees that a render runs, in order."""
    if _HAS_EFFECTS:
        return [e.node_group for e in scene.compositor_effects if e.enable_for_render and e.node_group]
    return [scene.compositing_node_group] if scene.compositing_node_group else []


def with_nested(tree: bpy.types.NodeTree) -> Iterator[bpy.types.NodeTree]:
    """The tree and the user's groups within it."""
    yield tree
    for inner in {node.node_tree for node in tree.nodes if node.type == "GROUP" and node.node_tree}:
        if ROLE not in inner:
            yield from with_nested(inner)


def ensure(scene: bpy.types.Scene) -> None:
    """Give a scene without a compositor one that passes its render through."""
    if not of(scene):
        tree = _attach_new(scene, _OURS)
        # On the GPU it would take memory outside the budget, and refuse frames wider than 8192.
        tree[_DEVICE] = scene.render.compositor_device
        scene.render.compositor_device = "CPU"
    for tree in filter(_is_untouched, of(scene)):
        (node,) = (node for node in tree.nodes if node.type == "R_LAYERS" and not node.get(ROLE))
        # A copy of a scene shares the original's compositor, and would render the original.
        if node.scene != scene and tree.users > 1:
            _detach(scene, tree)
            _attach_new(scene, _OURS)[_DEVICE] = tree[_DEVICE]
        elif node.scene and not node.scene.view_layers[node.layer].use:
            node.layer = _first_layer(node.scene)


def remove_ours(scene: bpy.types.Scene) -> None:
    """Undo `ensure`, unless the user has built on it."""
    for tree in filter(_is_untouched, of(scene)):
        if scene.render.compositor_device == "CPU":
            scene.render.compositor_device = tree[_DEVICE]
        _detach(scene, tree)


def stand_in(scene: bpy.types.Scene) -> None:
    """With Compositing switched off, run a pass-through tree in place of the user's, for one render."""
    overrides.change(scene, "render.use_compositing", True)
    if _HAS_EFFECTS:
        for index in range(len(scene.compositor_effects)):
            overrides.change(scene, f"compositor_effects[{index}].enable_for_render", False)
    else:
        scene.splat_stream_render.suspended_compositor = scene.compositing_node_group
    _attach_new(scene, _STAND_IN)


def remove_stand_in(scene: bpy.types.Scene) -> None:
    for tree in of(scene):
        if tree.get(ROLE) == _STAND_IN:
            _detach(scene, tree)
            if not _HAS_EFFECTS:
                scene.compositing_node_group = scene.splat_stream_render.suspended_compositor
                scene.splat_stream_render.suspended_compositor = None


def _is_untouched(tree: bpy.types.NodeTree) -> bool:
    kinds = sorted(node.type for node in tree.nodes if not node.get(ROLE))
    return tree.get(ROLE) == _OURS and kinds == ["GROUP_OUTPUT", "R_LAYERS"]


def _first_layer(scene: bpy.types.Scene) -> str:
    return next((layer for layer in scene.view_layers if layer.use), scene.view_layers[0]).name


def _attach_new(scene: bpy.types.Scene, role: str) -> bpy.types.NodeTree:
    tree: Any = bpy.data.node_groups.new("Compositor Nodes", "CompositorNodeTree")
    tree[ROLE] = role
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    layers, output = tree.nodes.new("CompositorNodeRLayers"), tree.nodes.new("NodeGroupOutput")
    layers.scene = scene
    layers.layer = _first_layer(scene)
    layers.location, output.location = (-400, 0), (400, 0)
    tree.links.new(layers.outputs["Image"], output.inputs[0])
    if _HAS_EFFECTS:
        scene.compositor_effects.new("Splat Stream").node_group = tree
    else:
        scene.compositing_node_group = tree
    return tree


def _detach(scene: bpy.types.Scene, tree: bpy.types.NodeTree) -> None:
    if _HAS_EFFECTS:
        scene.compositor_effects.remove(next(e for e in scene.compositor_effects if e.node_group == tree))
    else:
        scene.compositing_node_group = None
    if tree.users == tree.use_fake_user:
        bpy.data.node_groups.remove(tree)
