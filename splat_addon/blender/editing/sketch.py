"""Lines over one viewport, for as long as a gesture lasts."""

import math

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ...core.arrays import Array

_CIRCLE = np.exp(1j * np.linspace(0, math.tau, 49)).view(np.float64).reshape(-1, 2)


class Sketch:
    def __init__(self, region: bpy.types.Region) -> None:
        self._region, self._lines = region.as_pointer(), list[Array]()
        self._handle = bpy.types.SpaceView3D.draw_handler_add(self._draw, (), "WINDOW", "POST_PIXEL")

    def show(self, context: bpy.types.Context, lines: list[Array]) -> None:
        self._lines = lines
        context.area.tag_redraw()

    def close(self, context: bpy.types.Context) -> None:
        bpy.types.SpaceView3D.draw_handler_remove(self._handle, "WINDOW")
        if context.area:
            context.area.tag_redraw()

    def _draw(self) -> None:
        if bpy.context.region.as_pointer() == self._region:
            draw_lines(self._lines)


def circle(centre: Array, radius: float) -> Array:
    return np.asarray(centre + radius * _CIRCLE)


def draw_lines(lines: list[Array]) -> None:
    """White on black, to show on any scan."""
    if not (pairs := [np.repeat(line, 2, axis=0)[1:-1] for line in lines if len(line) > 1]):
        return
    shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
    batch = batch_for_shader(shader, "LINES", {"pos": np.pad(np.vstack(pairs), ((0, 0), (0, 1))).tolist()})
    gpu.state.blend_set("ALPHA")
    for width, colour in ((3, (0, 0, 0, 0.6)), (1, (1, 1, 1, 1))):
        shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
        shader.uniform_float("lineWidth", width * bpy.context.preferences.system.pixel_size)
        shader.uniform_float("color", colour)
        batch.draw(shader)
    gpu.state.blend_set("NONE")
