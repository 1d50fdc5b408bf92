"""The depth of the nearest triangle in each pixel."""

from collections.abc import Sequence
from typing import Any

import gpu
import numpy as np

from ..core.arrays import Array
from ..core.view import Mesh, Projection, View, Window
from ..streaming.sizes import LIST_BITS
from . import device, programs, variants
from .programs import SPLATS_PER_INSTANCE, compiled
from .renderer import Renderer

BYTES_PER_PIXEL = 4 + 4
_TRIANGLE_BYTES = 3 * 16
_FARTHEST = 1e9


def nearest_depth(renderer: Renderer, meshes: Sequence[Mesh], view: View, window: Window) -> Array:
    """Infinite where there is none. The view must not be a panorama."""
    memory, size, from_world = renderer.memory, (window.width, window.height), _rows(view, window)
    step, state = max(1, renderer.scratch_bytes // _TRIANGLE_BYTES // 2), gpu.state
    with (
        memory.texture("target", size, "R32F") as found,
        memory.texture("target", size, "DEPTH_COMPONENT32F") as order,
    ):
        framebuffer: Any = gpu.types.GPUFrameBuffer(color_slots=found.handle, depth_slot=order.handle)
        with device.drawing("NONE"), framebuffer.bind():
            framebuffer.clear(color=(0, 0, 0, 0), depth=1)
        for mesh, first in [(m, at) for m in meshes for at in range(0, len(m.triangles), step)]:
            corners = np.pad(mesh.positions[mesh.triangles[first : first + step].ravel()], ((0, 0), (0, 1)))
            count = len(corners) // 3
            with (
                memory.array_of("staging", corners, LIST_BITS) as vertices,
                device.drawing("NONE"),
                framebuffer.bind(),
            ):
                state.depth_test_set("LESS_EQUAL")
                state.depth_mask_set(True)
                for matrix in mesh.matrices:
                    rows = dict(
                        zip(variants.TRIANGLES.constants, (from_world @ matrix).tolist(), strict=False)
                    )
                    call = compiled(variants.TRIANGLES).call(vertices=vertices, **rows)
                    call.draw(programs.triangle_batch(), -(-count // SPLATS_PER_INSTANCE), count=count)
                # They hold textures, which must really go when the budget has them back.
                del call
        del framebuffer
        depth = found.read()[..., 0]
    return np.where(depth > 0, depth, np.float32(np.inf))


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
