"""A scene's compositor trees. Blender 5.2 has one tree; 5.3 has a stack of effects."""

from collections.abc import Iterator

import bpy
import numpy as np

from . import overrides, temporary
from .graph import CompositorGraph, Term
from .joins import IMAGE
from .temporary import ROLE

_HAS_EFFECTS = bpy.app.version >= (5, 3)
_STAND_IN = "stand_in"


def of(scene: bpy.types.Scene) -> list[bpy.types.NodeTree]:
    """The trees that a render runs, in order, if Compositing is on."""
    if _HAS_EFFECTS:
        return [e.node_group for e in scene.compositor_effects if e.enable_for_render and e.node_group]
    return [scene.compositing_node_group] if scene.compositing_node_group else []


def with_nested(tree: bpy.types.NodeTree) -> Iterator[bpy.types.NodeTree]:
    """The tree and the user's groups within it."""
    yield tree
    for inner in {node.node_tree for node in tree.nodes if node.type == "GROUP" and node.node_tree}:
        if ROLE not in inner:
            yield from with_nested(inner)


class StandIn:
    """For a render with no tree. It gives the view layer that Blender would: see `shown_layer`."""

    def __init__(self, scene: bpy.types.Scene) -> None:
        overrides.change(scene, "render.use_compositing", True)
        # On the GPU it would take memory outside the budget, and refuse frames wider than 8192.
        overrides.change(scene, "render.compositor_device", "CPU")
        tree = bpy.data.node_groups.new("Splat Stream", "CompositorNodeTree")
        add = CompositorGraph(temporary.marked(tree, _STAND_IN, is_saved=True))
        self._names = scene.view_layers.keys()
        layers = [Term(add, add.render_layers(scene, name).outputs[0]) for name in self._names]
        # Nothing says in advance which layer a single-layer render is of. A pixel tells the tree in time.
        self._choice = temporary.new_image(IMAGE)
        if len(layers) > 1:
            pixel = add("CompositorNodeImage", image=self._choice)
            number = add("CompositorNodeLevels", pixel, "Red")
            for index, layer in enumerate(layers[1:], 1):
                layers[0] = add("CompositorNodeSwitch", number > index - 0.5, layers[0], layer)
        add.results(Image=layers[0])
        if _HAS_EFFECTS:
            for index in range(len(scene.compositor_effects)):
                overrides.change(scene, f"compositor_effects[{index}].enable_for_render", False)
            scene.compositor_effects.new("Splat Stream").node_group = tree
        else:
            scene.splat_stream_render.suspended_compositor = scene.compositing_node_group
            scene.compositing_node_group = tree

    def choose(self, layer: str) -> None:
        temporary.fill(self._choice, np.full((1, 1, 4), self._names.index(layer)))


def remove_stand_in(scene: bpy.types.Scene) -> None:
    for tree in of(scene):
        if tree.get(ROLE) == _STAND_IN:
            detach(scene, tree)
            if not _HAS_EFFECTS:
                scene.compositing_node_group = scene.splat_stream_render.suspended_compositor
                scene.splat_stream_render.property_unset("suspended_compositor")


def detach(scene: bpy.types.Scene, tree: bpy.types.NodeTree) -> None:
    if _HAS_EFFECTS:
        scene.compositor_effects.remove(next(e for e in scene.compositor_effects if e.node_group == tree))
    else:
        scene.compositing_node_group = None
    if tree.users == tree.use_fake_user:
        bpy.data.node_groups.remove(tree)
