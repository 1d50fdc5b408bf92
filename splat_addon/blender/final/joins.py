"""Puts a join node after each render in a compositor tree, for one render, and takes it out again."""

from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from . import node_groups, overrides, temporary
from .camera import view_names, whole_window, window_of
from .graph import CompositorGraph, Term
from .impostor import COLOR_PASS, MATTE_PASS
from .temporary import ROLE

JOIN, IMAGE = "join", "join_image"
_FEED = "feed"


@dataclass(frozen=True)
class RenderSource:
    """A node that gives a render."""

    node: bpy.types.Node
    scene: bpy.types.Scene
    layer: bpy.types.ViewLayer


def needs_depth_test(scene: bpy.types.Scene, layer: bpy.types.ViewLayer) -> bool:
    return str(scene.render.engine) == "BLENDER_WORKBENCH" or bool(layer.material_override)


class Inputs:
    """The images through which the join nodes get one view layer's splats, for each view."""

    def __init__(self, scene: bpy.types.Scene, layer: bpy.types.ViewLayer, sized_by: bpy.types.Scene) -> None:
        self._render = sized_by.render
        self.is_depth_test = needs_depth_test(scene, layer)
        count = 5 if self.is_depth_test else 3
        self.images = {name: [temporary.new_image(IMAGE) for _ in range(count)] for name in view_names(scene)}
        if self.is_depth_test:
            overrides.change(scene, f"{layer.path_from_id()}.use_pass_z", True)
        else:
            if bpy.data.grease_pencils:
                overrides.change(scene, f"{layer.path_from_id()}.use_pass_grease_pencil", True)
            overrides.remember(scene, f"{layer.path_from_id()}.active_aov_index")
            for name, kind in ((COLOR_PASS, "COLOR"), (MATTE_PASS, "VALUE")):
                added: Any = layer.aovs.add()
                added.name, added.type = name, kind
        layer.update_render_passes()

    def fill(self, view: str, pictures: list[Array]) -> None:
        """`pictures` are of the border."""
        border = window_of(self._render)
        whole = border if self._render.use_crop_to_border else whole_window(self._render)
        for image, picture in zip(self.images[view], pictures, strict=True):
            pixels = np.zeros((whole.height, whole.width, 4), np.float32)
            pixels[border.within(whole)] = picture
            temporary.fill(image, pixels)

    def clear(self) -> None:
        """So that the joins leave the render as it is."""
        for view, images in self.images.items():
            self.fill(view, [np.zeros(1)] * len(images))


def sources(tree: bpy.types.NodeTree, scene: bpy.types.Scene, is_first: bool) -> list[RenderSource]:
    """From Blender 5.3 on, the group input of a scene's first tree is a render too."""
    takes_render = is_first and bpy.app.version >= (5, 3)
    found = []
    for node in (node for node in tree.nodes if not node.mute):
        if node.type == "R_LAYERS" and node.scene and node.layer in node.scene.view_layers:
            found.append(RenderSource(node, node.scene, node.scene.view_layers[node.layer]))
        elif node.type == "GROUP_INPUT" and takes_render and node.outputs[0].type == "RGBA":
            found.append(RenderSource(node, scene, scene.view_layers[0]))
    return found


def insert(tree: bpy.types.NodeTree, source: RenderSource, inputs: Inputs) -> None:
    add, before = CompositorGraph(tree), set(tree.nodes)
    passes = source.node
    if passes.type != "R_LAYERS":
        passes = add.render_layers(source.scene, source.layer.name)
    views = [[add("CompositorNodeImage", image=image) for image in own] for own in inputs.images.values()]
    images = views[0]
    if source.scene.render.use_multiview:
        with bpy.context.temp_override(scene=source.scene):
            images = [add("CompositorNodeSwitchView", *each) for each in zip(*views, strict=True)]
    is_transparent = float(source.scene.render.film_transparent)
    joins = []
    for outlet in _outlets(source.node) or [source.node.outputs[0]]:
        taken = {"Image": outlet, "Alpha": source.node.outputs.get("Alpha")}
        if inputs.is_depth_test:
            role, taken["Depth"] = node_groups.DEPTH_TEST, source.node.outputs.get("Depth")
            feeds: list[Any] = [*images, Term(add, passes.outputs["Depth"])]
        else:
            own = {socket.name: Term(add, socket) for socket in passes.outputs if socket.enabled}
            noisy, drawing = own.get("Noisy Image", own["Image"]), own.get("Grease Pencil", (0, 0, 0, 0))
            role, feeds = node_groups.SHARPEN, [noisy, own[COLOR_PASS], drawing, *images, own[MATTE_PASS]]
        links = [(name, link) for name, socket in taken.items() if socket for link in socket.links]
        targets = [
            (name, k.to_socket, k.is_muted)
            for name, k in links
            if k.to_node in before and not _is_denoised(k)
        ]
        arguments = (Term(add, outlet), *feeds, is_transparent)
        joins.append(add.node("CompositorNodeGroup", *arguments, node_tree=node_groups.group(role)))
        for name, target, is_muted in targets:
            tree.links.new(joins[-1].outputs[name], target).is_muted = is_muted
    for node in set(tree.nodes) - before:
        node[ROLE], node.select, node.hide = JOIN if node in joins else _FEED, False, True
        node.label, node.location = "Splat Stream", source.node.location_absolute


def add_trigger(tree: bpy.types.NodeTree, scene: bpy.types.Scene) -> None:
    """Have a temporary scene rendered after those that the tree names."""
    CompositorGraph(tree).render_layers(scene, scene.view_layers[0].name)[ROLE] = _FEED


def remove_all() -> None:
    """Give the user's nodes their links back."""
    for tree in bpy.data.node_groups:
        for node in [node for node in tree.nodes if node.get(ROLE) == JOIN]:
            _dissolve(tree, node)
        for node in [node for node in tree.nodes if temporary.is_ours(node)]:
            tree.nodes.remove(node)
    temporary.remove(IMAGE, *node_groups.RECIPES)
    for scene in bpy.data.scenes:
        for layer in scene.view_layers:
            for name in (COLOR_PASS, MATTE_PASS):
                if name in layer.aovs:
                    layer.aovs.remove(layer.aovs[name])


def origin(node: bpy.types.Node) -> bpy.types.Node:
    """Follows the first input upstream."""
    passed = set()
    while node not in passed and node.inputs and (feed := _feed(node.inputs[0])) and feed.node:
        passed.add(node)
        node = feed.node
    return node


def _feed(socket: bpy.types.NodeSocket) -> bpy.types.NodeSocket | None:
    return next((link.from_socket for link in socket.links), None)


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


def _dissolve(tree: bpy.types.NodeTree, node: bpy.types.Node) -> None:
    source = origin(node)
    for output in node.outputs if source != node else ():
        feed = _feed(node.inputs[0]) if output.name == "Image" else source.outputs.get(output.name)
        for target, is_muted in [(link.to_socket, link.is_muted) for link in output.links if feed]:
            tree.links.new(feed, target).is_muted = is_muted
    tree.nodes.remove(node)
