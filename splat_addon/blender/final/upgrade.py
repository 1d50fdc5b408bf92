"""Takes out of a file what version 0.1.0 kept in it between renders: nodes, node groups and scenes."""

import bpy

from . import compositors, joins, temporary
from .temporary import ROLE

_COMPOSITOR = "compositor"
_DEVICE = "splat_stream_previous_device"


def note_muted_joins() -> None:
    """Muting its node was the way to render a view layer without splats."""
    is_muted: dict[bpy.types.ViewLayer, bool] = {}
    for tree in bpy.data.node_groups:
        for node in (node for node in tree.nodes if node.get(ROLE) == joins.JOIN):
            source = joins.origin(node)
            if source.type == "R_LAYERS" and source.scene and source.layer in source.scene.view_layers:
                layers = [source.scene.view_layers[source.layer]]
            else:
                layers = [scene.view_layers[0] for scene in bpy.data.scenes if tree in compositors.of(scene)]
            is_muted |= {layer: is_muted.get(layer, True) and node.mute for layer in layers}
    for layer in filter(is_muted.get, is_muted):
        layer.splat_stream_render.use_splats = False


def remove_helpers() -> None:
    """Once its nodes are gone. A tree that it made stays if the user has built on it."""
    temporary.remove(joins.JOIN, "blend")
    for scene in list(bpy.data.scenes):
        if scene.is_property_set("splat_stream_render") and scene.splat_stream_render.role != "USER":
            bpy.data.scenes.remove(scene)
    for scene in bpy.data.scenes:
        for tree in (tree for tree in compositors.of(scene) if tree.get(ROLE) == _COMPOSITOR):
            if sorted(node.type for node in tree.nodes) == ["GROUP_OUTPUT", "R_LAYERS"] and _is_plain(
                tree, scene
            ):
                if scene.render.compositor_device == "CPU":
                    scene.render.compositor_device = tree[_DEVICE]
                compositors.detach(scene, tree)
    for tree in bpy.data.node_groups:
        if tree.get(ROLE) == _COMPOSITOR:
            del tree[ROLE], tree[_DEVICE]


def _is_plain(tree: bpy.types.NodeTree, scene: bpy.types.Scene) -> bool:
    """Whether it gives the picture that the scene would without it."""
    first = next((layer.name for layer in scene.view_layers if layer.use), "")
    return all(k.from_socket == k.from_node.outputs[0] and k.from_node.layer == first for k in tree.links)
