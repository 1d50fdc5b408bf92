"""Builds shader and compositor nodes from arithmetic, so that a formula reads as one."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import bpy

type Operand = Term | float


@dataclass(frozen=True)
class Term:
    """A number, a vector or a colour for each pixel. Arithmetic on a colour leaves its alpha out."""

    graph: "Graph"
    socket: bpy.types.NodeSocket

    def __add__(self, other: Operand) -> "Term":
        return self.graph.math("ADD", self, other)

    def __sub__(self, other: Operand) -> "Term":
        return self.graph.math("SUBTRACT", self, other)

    def __rsub__(self, other: Operand) -> "Term":
        return self.graph.math("SUBTRACT", other, self)

    def __mul__(self, other: Operand) -> "Term":
        return self.graph.math("MULTIPLY", self, other)

    def __truediv__(self, other: Operand) -> "Term":
        """Zero where `other` is."""
        return self.graph.math("DIVIDE", self, other)

    def __gt__(self, other: Operand) -> "Term":
        return self.graph.math("GREATER_THAN", self, other)

    def at_least(self, other: Operand) -> "Term":
        return self.graph.math("MAXIMUM", self, other)

    def at_most(self, other: Operand) -> "Term":
        return self.graph.math("MINIMUM", self, other)

    def clamped(self, most: Operand = 1.0) -> "Term":
        return self.at_least(0.0).at_most(most)

    def towards(self, other: "Term", share: Operand) -> "Term":
        return self + (other - self) * share

    def dot(self, other: Any) -> "Term":
        return self.graph.outputs("ShaderNodeVectorMath", self, other, operation="DOT_PRODUCT")[-1]

    def length(self) -> "Term":
        return self.graph.outputs("ShaderNodeVectorMath", self, operation="LENGTH")[-1]


class Graph:
    def __init__(self, tree: Any) -> None:
        self.tree = tree

    def node(self, kind: str, /, *arguments: Any, **properties: Any) -> bpy.types.Node:
        """`arguments` go to its inputs in order. None leaves one as it is."""
        node = self.tree.nodes.new(kind)
        for name, value in properties.items():
            setattr(node, name, value)
        for socket, argument in zip([s for s in node.inputs if s.enabled], arguments, strict=False):
            if isinstance(argument, Term):
                self.tree.links.new(argument.socket, socket)
            elif isinstance(argument, float) and socket.type == "VECTOR":
                socket.default_value = [argument] * len(socket.default_value)
            elif argument is not None:
                socket.default_value = argument
        return node

    def outputs(self, kind: str, /, *arguments: Any, **properties: Any) -> list[Term]:
        return [Term(self, s) for s in self.node(kind, *arguments, **properties).outputs if s.enabled]

    def __call__(self, kind: str, /, *arguments: Any, **properties: Any) -> Term:
        return self.outputs(kind, *arguments, **properties)[0]

    def named(self, kind: str, output: str) -> Term:
        return Term(self, self.node(kind).outputs[output])

    def lay_out(self) -> None:
        """In columns by their distance from the output, for a tree that users will see."""
        column = dict.fromkeys(self.tree.nodes, 0)
        for _ in self.tree.nodes:
            for link in self.tree.links:
                column[link.from_node] = max(column[link.from_node], column[link.to_node] + 1)
        rows = Counter[int]()
        for node, own in column.items():
            node.location, node.select = (-300 * own, -260 * rows[own]), False
            rows[own] += 1

    def math(self, operation: str, *operands: Operand) -> Term:
        is_vector = any(isinstance(each, Term) and each.socket.type != "VALUE" for each in operands)
        return self("ShaderNodeVectorMath" if is_vector else "ShaderNodeMath", *operands, operation=operation)


class CompositorGraph(Graph):
    def render_layers(self, scene: bpy.types.Scene, layer: str) -> bpy.types.Node:
        # A new node of this kind adds a user to the context's scene that Blender never takes back.
        spare = bpy.data.scenes.new("Splat Stream")
        with bpy.context.temp_override(scene=spare):
            node = self.node("CompositorNodeRLayers", scene=scene, layer=layer)
        bpy.data.scenes.remove(spare)
        return node

    def inputs(self, colors: tuple[str, ...], numbers: tuple[str, ...] = ()) -> list[Term]:
        for name in (*colors, *numbers):
            self.tree.interface.new_socket(
                name, socket_type=f"NodeSocket{'Color' if name in colors else 'Float'}"
            )
        return self.outputs("NodeGroupInput")[:-1]

    def results(self, **terms: Term) -> None:
        for name, term in terms.items():
            kind = "Float" if term.socket.type == "VALUE" else "Color"
            self.tree.interface.new_socket(name, in_out="OUTPUT", socket_type=f"NodeSocket{kind}")
        self.node("NodeGroupOutput", *terms.values())

    def channels(self, color: Term) -> list[Term]:
        return self.outputs("CompositorNodeSeparateColor", color)

    def alpha(self, color: Term) -> Term:
        return self.channels(color)[3]

    def color(self, rgb: Term, alpha: Term) -> Term:
        return self("CompositorNodeSetAlpha", rgb, alpha, "Replace Alpha")

    def mean_around(self, image: Term, pixels: float) -> Term:
        mean = self("CompositorNodeBlur", image, pixels, "Flat")
        return self.channels(mean)[0] if image.socket.type == "VALUE" else mean

    def eroded(self, mask: Term) -> Term:
        return self("CompositorNodeDilateErode", mask, -1)
