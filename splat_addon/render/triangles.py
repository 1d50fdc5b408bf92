"""The depth of the nearest triangle in each pixel."""

from collections.abc import Iterable, Sequence

import gpu
import numpy as np

from ..core.arrays import Array
from ..core.view import Mesh, Projection, View, Window
from ..streaming.sizes import LIST_BITS
from . import device, programs, variants
from .programs import SPLATS_PER_INSTANCE, compiled
from .renderer import Renderer
from .textures import LARGEST_FLOAT, Texture

BYTES_PER_PIXEL = 4 + 4
_TRIANGLE_BYTES = 3 * 16
_FARTHEST = 1e9


class _Vertices:
    """A mesh's triangles, kept on the GPU from one frame to the next."""

    def __init__(self, mesh: Mesh, pieces: Iterable[Texture]) -> None:
        self.positions = mesh.positions  # whose id names it
        self.pieces = list(pieces)
        self.bytes = sum(piece.bytes for piece in self.pieces)

    def free(self) -> None:
        for piece in self.pieces:
            piece.free()

    give_way = free


def nearest_depth(renderer: Renderer, meshes: Sequence[Mesh], view: View, window: Window) -> Array:
    """Infinite where there is none. The view must not be a panorama."""
    memory, size = renderer.memory, (window.width, window.height)
    with (
        memory.texture("target", size, "R32F") as found,
        memory.texture("target", size, "DEPTH_COMPONENT32F") as order,
    ):
        draw_depth(renderer, meshes, view, window, found, order)
        depth = found.read()[..., 0]
    return np.where((depth > 0) & (depth < LARGEST_FLOAT / 2), depth, np.float32(np.inf))


def draw_depth(
    renderer: Renderer,
    meshes: Sequence[Mesh],
    view: View,
    window: Window,
    found: Texture,
    order: Texture,
    keep: bool = False,
) -> None:
    """Into `found`, with `order` as the depth buffer. `keep` the meshes for the next call."""
    spare, from_world = renderer.spare, _rows(view, window)
    framebuffer = found.framebuffer(depth=order)
    with device.drawing("NONE"), framebuffer.bind():
        framebuffer.clear(color=(LARGEST_FLOAT, 0, 0, 0), depth=1)
    names = {id(mesh.positions) for mesh in meshes}
    for name in [
        name for name, held in spare.held.items() if isinstance(held, _Vertices) and name not in names
    ]:
        spare.free(name)
    step = max(1, renderer.scratch_bytes // _TRIANGLE_BYTES // 2)
    for mesh in meshes:
        firsts, name = range(0, len(mesh.triangles), step), id(mesh.positions)
        pieces: Iterable[Texture] = (_uploaded(renderer, mesh, first, step) for first in firsts)
        byte_count = len(mesh.triangles) * _TRIANGLE_BYTES + len(firsts) * (16 << LIST_BITS)
        if keep and name not in spare.held and spare.has_room(byte_count):
            spare.held[name] = _Vertices(mesh, pieces)
        for first, vertices in zip(
            firsts, spare.held[name].pieces if name in spare.held else pieces, strict=True
        ):
            count = min(step, len(mesh.triangles) - first)
            with device.drawing("NONE", "LESS_EQUAL"), framebuffer.bind():
                gpu.state.depth_mask_set(True)
                for matrix in mesh.matrices:
                    _draw(vertices, count, from_world @ matrix)
            if name not in spare.held:
                vertices.free()


def _uploaded(renderer: Renderer, mesh: Mesh, first: int, count: int) -> Texture:
    corners = np.pad(mesh.positions[mesh.triangles[first : first + count].ravel()], ((0, 0), (0, 1)))
    return renderer.memory.array_of("staging", corners, LIST_BITS)


def _draw(vertices: Texture, count: int, matrix: Array) -> None:
    rows = dict(zip(variants.TRIANGLES.constants, matrix.tolist(), strict=False))
    call = compiled(variants.TRIANGLES).call(vertices=vertices, **rows)
    call.draw(programs.triangle_batch(), -(-count // SPLATS_PER_INSTANCE), count=count)


def _rows(view: View, window: Window) -> Array:
    """From the world to clip space's x, y, z and w, and to depth."""
    right, up, back, one = view.world_to_camera
    depth, far = -back, min(view.far, _FARTHEST)
    if view.projection == Projection.PERSPECTIVE:
        z, w = ((far + view.near) * depth - 2 * far * view.near * one) / (far - view.near), depth
    else:
        z, w = (2 * depth - (far + view.near) * one) / (far - view.near), one
    sides = zip(
        (right, up), view.focal, view.centre, (window.x, window.y), (window.width, window.height), strict=True
    )
    x, y = (
        2 * (axis * focal + (centre - start) * w) / size - w for axis, focal, centre, start, size in sides
    )
    return np.array([x, y, z, w, depth])
