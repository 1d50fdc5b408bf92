"""Puts the join node after each render in a compositor tree, and takes it out again."""

from collections.abc import Callable
from dataclasses import dataclass

import bpy

from . import layer_scenes, node_groups
from .node_groups import JOIN, ROLE

_LAYER, _TRIGGER = "layer", "trigger"
# The layer node's outputs, and the join node's inputs that take them.
_WIRES = {"Image": "Far"} | {name: name for name in ("Near", "Backdrop", "Weights", "Splat Depth")}


@dataclass(frozen=True)
class RenderSource:
    """A node that gives a render."""

    node: bpy.types.Node
    scene: bpy.types.Scene
    layer: str


@dataclass(frozen=True)
class Join:
    node: bpy.types.Node
    source: RenderSource

    @property
    def is_active(self) -> bool:
        return not self.node.mute and not self.source.node.mute

    @property
    def wants_depth(self) -> bool:
        return self.node.outputs["Depth"].is_linked


def sources(tree: bpy.types.NodeTree, scene: bpy.types.Scene, is_first: bool) -> list[RenderSource]:
    """From Blender 5.3 on, the group input of a scene's first tree is a render too."""
    takes_render = is_first and bpy.app.version >= (5, 3)
    found = []
    for node in tree.nodes:
        if node.type == "R_LAYERS" and node.scene and layer_scenes.role(node.scene) == "USER":
            found.append(RenderSource(node, node.scene, node.layer))
        elif node.type == "GROUP_INPUT" and takes_render and node.outputs[0].type == "RGBA":
            found.append(RenderSource(node, scene, scene.view_layers[0].name))
    return found


def update(
    tree: bpy.types.NodeTree,
    wanted: list[RenderSource],
    layer_scene: Callable[[bpy.types.Scene], bpy.types.Scene],
) -> list[Join]:
    """Leave one join after each of `wanted`, and no other."""
    for node in _with_role(tree, JOIN):
        if not _source_of(node, wanted) or not any(output.is_linked for output in node.outputs):
            _dissolve(tree, node)
    joined = [_source_of(node, wanted) for node in _with_role(tree, JOIN)]
    for source in wanted:
        if source not in joined:
            for outlet in _outlets(source.node):
                _insert(tree, outlet, source.node)
    joins = [Join(node, found) for node in _with_role(tree, JOIN) if (found := _source_of(node, wanted))]
    for join in joins:
        _wire(tree, join, layer_scene(join.source.scene))
    for node in _with_role(tree, _LAYER):
        if not any(output.is_linked for output in node.outputs):
            tree.nodes.remove(node)
    return joins


def add_triggers(tree: bpy.types.NodeTree, scenes: list[bpy.types.Scene]) -> None:
    """Have `scenes` rendered, in order, after those that the tree names already. The last is temporary."""
    for scene in scenes:
        # Each new node adds a user to the context's scene that Blender never takes back.
        with bpy.context.temp_override(scene=scenes[-1]):
            node = tree.nodes.new("CompositorNodeRLayers")
        node[ROLE], node.scene, node.hide, node.select = _TRIGGER, scene, True, False
        node.location = (min(n.location.x for n in tree.nodes), max(n.location.y for n in tree.nodes) + 60)


def remove_triggers(tree: bpy.types.NodeTree) -> None:
    for node in _with_role(tree, _TRIGGER):
        tree.nodes.remove(node)


def _with_role(tree: bpy.types.NodeTree, role: str) -> list[bpy.types.Node]:
    return [node for node in tree.nodes if node.get(ROLE) == role]


def _feed(socket: bpy.types.NodeSocket) -> bpy.types.NodeSocket | None:
    return next((link.from_socket for link in socket.links), None)


def _origin(node: bpy.types.Node) -> bpy.types.Node:
    """Follows the first input upstream."""
    passed = set()
    while node not in passed and node.inputs and (feed := _feed(node.inputs[0])) and feed.node:
        passed.add(node)
        node = feed.node
    return node


def _source_of(node: bpy.types.Node, among: list[RenderSource]) -> RenderSource | None:
    origin = _origin(node)
    return next((source for source in among if source.node == origin), None)


def _outlets(source: bpy.types.Node) -> list[bpy.types.NodeSocket]:
    """Where the render's picture leaves for the user's nodes: after a denoiser, which would smear splats."""
    outlets: list[bpy.types.NodeSocket] = []
    for socket in (source.outputs[0], source.outputs.get("Noisy Image")):
        for link in socket.links if socket else ():
            outlet = link.to_node.outputs[0] if _is_denoised(link) else socket
            if outlet and outlet.is_linked and outlet not in outlets:
                outlets.append(outlet)
    return outlets


def _is_denoised(link: bpy.types.NodeLink) -> bool:
    return link.to_node.bl_idname == "CompositorNodeDenoise" and link.to_socket == link.to_node.inputs[0]


def _insert(tree: bpy.types.NodeTree, outlet: bpy.types.NodeSocket, source: bpy.types.Node) -> None:
    node = tree.nodes.new("CompositorNodeGroup")
    node[ROLE], node.node_tree, node.name = JOIN, node_groups.group(JOIN), "Splat Stream"
    node.select = False
    x, y = outlet.node.location_absolute[:]
    node.location = (x + outlet.node.width + 80, y + 320)
    passes = {name: source.outputs.get(name) for name in ("Alpha", "Depth") if source.type == "R_LAYERS"}
    for name, socket in {"Image": outlet, **passes}.items():
        targets = [link.to_socket for link in socket.links if not _is_denoised(link)] if socket else []
        for target in targets:
            if target.node.get(ROLE) != JOIN:
                tree.links.new(node.outputs[name], target)
        if targets and name in node.inputs:
            tree.links.new(socket, node.inputs[name])


def _wire(tree: bpy.types.NodeTree, join: Join, scene: bpy.types.Scene) -> None:
    """A Blender without the add-on drops these links, and a user may delete the layer node or scene."""
    feed = _feed(join.node.inputs["Far"])
    node = feed.node if feed else None
    if not node or node.get(ROLE) != _LAYER:
        node = tree.nodes.new("CompositorNodeRLayers")
        node[ROLE], node.name, node.label, node.select = _LAYER, "Splat Layer", "Splat Layer", False
        node.show_preview = False
        x, y = join.node.location_absolute[:]
        node.location = (x - node.width - 80, y + 140)
    layer = layer_scenes.layer_for(scene, join.source.layer).name
    if node.scene != scene or node.layer != layer:
        node.scene = scene
        node.layer = layer
    for output, name in _WIRES.items():
        if not join.node.inputs[name].is_linked:
            tree.links.new(node.outputs[output], join.node.inputs[name])


def _dissolve(tree: bpy.types.NodeTree, node: bpy.types.Node) -> None:
    """Remove a join, and give its users back what it took from them."""
    if node.node_tree:
        feeds = {socket.name: _feed(socket) for socket in node.inputs}
        origin = _origin(node)
        feeds["Alpha"] = origin.outputs.get("Alpha") if origin != node else None
        for output in node.outputs:
            if feed := feeds.get(output.name):
                for target in [link.to_socket for link in output.links]:
                    tree.links.new(feed, target)
    tree.nodes.remove(node)
