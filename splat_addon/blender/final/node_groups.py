"""The compositor node groups that join the splats to a render. `layer_passes` explains their inputs."""

from collections.abc import Callable
from typing import Any

import bpy

# A custom property that marks the trees and nodes that are ours, and says what each is for.
ROLE = "splat_stream_role"
JOIN, BLEND, TO_DISPLAY, FROM_DISPLAY = "join", "blend", "to_display", "from_display"

type Socket = bpy.types.NodeSocket
_SOCKET_TYPES = {"color": "NodeSocketColor", "vector": "NodeSocketVector", "value": "NodeSocketFloat"}


def with_role(role: str) -> list[bpy.types.NodeTree]:
    return [tree for tree in bpy.data.node_groups if tree.get(ROLE) == role]


def group(role: str) -> bpy.types.NodeTree:
    """The file's own group for `role`, made on first use."""
    for existing in with_role(role):
        if not existing.library:
            return existing
    name, build = _RECIPES[role]
    tree: Any = bpy.data.node_groups.new(name, "CompositorNodeTree")
    tree[ROLE] = role
    build(_Builder(tree))
    return tree


def remove_unused() -> None:
    # Each group comes before those that it uses.
    for role in _RECIPES:
        for tree in with_role(role):
            if tree.users == tree.use_fake_user:
                bpy.data.node_groups.remove(tree)


class _Builder:
    """Adds nodes like function calls, each to the right of its inputs."""

    def __init__(self, tree: bpy.types.NodeTree) -> None:
        self.tree = tree
        self._rows: dict[int, int] = {}

    def inputs(self, kinds: dict[str, str]) -> list[Socket]:
        for name, kind in kinds.items():
            socket = self.tree.interface.new_socket(name, socket_type=_SOCKET_TYPES[kind])
            socket.hide_value = True
            if kind == "color":
                socket.default_value = (0, 0, 0, 0)
        return list(self.node("NodeGroupInput").outputs)[: len(kinds)]

    def outputs(self, sockets: dict[str, tuple[str, Socket]]) -> None:
        for name, (kind, _) in sockets.items():
            self.tree.interface.new_socket(name, in_out="OUTPUT", socket_type=_SOCKET_TYPES[kind])
        self.node("NodeGroupOutput", *(socket for _, socket in sockets.values()))

    def node(self, kind: str, /, *arguments: Any, **properties: Any) -> bpy.types.Node:
        node = self.tree.nodes.new(kind)
        for name, value in properties.items():
            setattr(node, name, value)
        column = 0
        for socket, argument in zip([s for s in node.inputs if s.enabled], arguments, strict=False):
            if isinstance(argument, bpy.types.NodeSocket):
                self.tree.links.new(argument, socket)
                column = max(column, round(argument.node.location.x / 220) + 1)
            else:
                socket.default_value = argument
        row = self._rows[column] = self._rows.get(column, -1) + 1
        node.location = (220 * column, -240 * row)
        return node

    def value(self, name: str, value: float) -> Socket:
        socket = self.node("ShaderNodeValue", name=name, label=name).outputs[0]
        socket.default_value = value
        return socket

    def math(self, operation: str, *arguments: Any) -> Socket:
        return self.node("ShaderNodeMath", *arguments, operation=operation).outputs[0]

    def vector(self, operation: str, *arguments: Any) -> Socket:
        return self.node("ShaderNodeVectorMath", *arguments, operation=operation).outputs[0]

    def alpha(self, color: Socket) -> Socket:
        return self.node("CompositorNodeSeparateColor", color).outputs["Alpha"]

    def color(self, rgb: Socket, alpha: Socket) -> Socket:
        return self.node("CompositorNodeSetAlpha", rgb, alpha, "Replace Alpha").outputs[0]

    def call(self, role: str, *arguments: Socket) -> list[Socket]:
        return list(self.node("CompositorNodeGroup", *arguments, node_tree=group(role)).outputs)

    def white_balance(self, color: Socket) -> Socket:
        node = self.node("CompositorNodeColorBalance", color, name="White Balance", mute=True)
        node.inputs["Type"].default_value = "White Point"
        return node.outputs[0]


def _to_display(add: _Builder) -> None:
    (color,) = add.inputs({"Color": "vector"})
    gain = add.math("POWER", 2.0, add.value("Exposure", 0))
    exposed = add.vector("SCALE", add.white_balance(color), gain)
    shown = add.node("CompositorNodeConvertToDisplay", exposed, False, name="View").outputs[0]
    clipped = add.vector("MINIMUM", add.vector("MAXIMUM", shown, (0, 0, 0)), (1, 1, 1))
    exponent = add.math("DIVIDE", 1.0, add.value("Gamma", 1))
    add.outputs({"Color": ("vector", add.node("ShaderNodeGamma", clipped, exponent).outputs[0])})


def _from_display(add: _Builder) -> None:
    (color,) = add.inputs({"Color": "vector"})
    clipped = add.vector("MINIMUM", add.vector("MAXIMUM", color, (0, 0, 0)), add.value("Ceiling", 1))
    shown = add.node("ShaderNodeGamma", clipped, add.value("Gamma", 1)).outputs[0]
    exposed = add.node("CompositorNodeConvertToDisplay", shown, True, name="View").outputs[0]
    gain = add.math("POWER", 0.5, add.value("Exposure", 0))
    add.outputs({"Color": ("vector", add.white_balance(add.vector("SCALE", exposed, gain)))})


def _blend(add: _Builder) -> None:
    """Splats over light. They are blended as display values, as they were when the capture was trained."""
    splats, opacity, light, light_alpha = add.inputs(
        {"Splats": "color", "Opacity": "value", "Light": "vector", "Light Alpha": "value"}
    )
    through = add.math("SUBTRACT", 1.0, opacity)
    seen = add.math("MULTIPLY", through, light_alpha)
    alpha = add.math("ADD", add.alpha(splats), seen)
    (shown,) = add.call(TO_DISPLAY, add.vector("DIVIDE", light, light_alpha))
    mixed = add.vector("DIVIDE", add.vector("MULTIPLY_ADD", shown, seen, splats), alpha)
    blended = add.vector("SCALE", add.call(FROM_DISPLAY, mixed)[0], alpha)
    # Light that the display cannot show, too bright or too saturated, passes through linearly.
    displayable = add.vector("SCALE", add.call(FROM_DISPLAY, shown)[0], seen)
    change = add.vector("SUBTRACT", blended, displayable)
    # Where there are no splats the light stays the same to the last bit.
    change = add.vector("SCALE", change, add.math("GREATER_THAN", opacity, 0.0))
    result = add.vector("MULTIPLY_ADD", light, through, change)
    add.outputs({"Light": ("vector", result), "Alpha": ("value", alpha)})


def _join(add: _Builder) -> None:
    add.tree.description = "Joins the splats to a render. Mute it to leave them out"
    image, depth, far, near, backdrop, weights, splat_depth = add.inputs(
        {
            "Image": "color",
            "Depth": "value",
            "Far": "color",
            "Near": "color",
            "Backdrop": "color",
            "Weights": "color",
            "Splat Depth": "value",
        }
    )
    near_opacity, far_opacity, within_image, moved = add.node("CompositorNodeSeparateColor", weights).outputs
    image_alpha, backdrop_alpha = add.alpha(image), add.alpha(backdrop)
    kept = add.math("SUBTRACT", 1.0, moved)
    taken = add.math("MULTIPLY", within_image, -1.0)
    front, front_alpha = add.call(
        BLEND,
        near,
        near_opacity,
        add.vector("MULTIPLY_ADD", backdrop, taken, add.vector("SCALE", image, kept)),
        add.math("MULTIPLY_ADD", backdrop_alpha, taken, add.math("MULTIPLY", image_alpha, kept)),
    )
    back, back_alpha = add.call(
        BLEND,
        far,
        far_opacity,
        add.vector("MULTIPLY_ADD", image, moved, backdrop),
        add.math("MULTIPLY_ADD", image_alpha, moved, backdrop_alpha),
    )
    alpha = add.math("ADD", front_alpha, back_alpha)
    no_splats = add.math("COMPARE", splat_depth, 0.0, 0.0)
    add.outputs(
        {
            "Image": ("color", add.color(add.vector("ADD", front, back), alpha)),
            "Alpha": ("value", alpha),
            "Depth": ("value", add.math("MULTIPLY_ADD", depth, no_splats, splat_depth)),
        }
    )


# A leading dot keeps a group out of Blender's menus.
_RECIPES: dict[str, tuple[str, Callable[[_Builder], None]]] = {
    JOIN: ("Splat Stream", _join),
    BLEND: (".Splat Stream Blend", _blend),
    TO_DISPLAY: (".Splat Stream To Display", _to_display),
    FROM_DISPLAY: (".Splat Stream From Display", _from_display),
}
