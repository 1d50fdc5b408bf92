"""Blender's overlays, which are drawn before the splats. Some must be lifted and put back on top."""

from dataclasses import dataclass
from typing import Any

import bpy
import gpu
import numpy as np
from bpy_extras.view3d_utils import location_3d_to_region_2d
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix

from ...core.arrays import Array
from ...core.view import Window

_CURSOR_RADIUS = 22
_ORIGIN_RADIUS = 5
# Of 255. The grid is grey, and never opaque.
_FAINT, _OPAQUE, _COLOURFUL = 60, 230, 60


@dataclass(frozen=True)
class Lifted:
    pixels: Array  # (n, 2): column and row
    colours: Array  # uint8 (n, 4)


def read(window: Window) -> Array:
    """The bound target holds only the overlays; the viewport's background has no alpha there."""
    colours: Array = np.empty((window.height, window.width, 4), np.uint8)
    target = gpu.types.Buffer("UBYTE", colours.size, colours)
    framebuffer = gpu.state.active_framebuffer_get()
    framebuffer.read_color(window.x, window.y, window.width, window.height, 4, 0, "UBYTE", data=target)
    return colours


def lift_wires(context: bpy.types.Context, window: Window) -> Lifted:
    """Everything but the grid."""
    colours = read(window)
    rows, columns = np.nonzero(colours[..., 3] > _FAINT)
    colours = colours[rows, columns]
    red, green, blue, alpha = colours.T
    most, least = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    dark = np.array(context.preferences.themes[0].view_3d.grid)[:3].min() * 255 / 2
    is_wire = (alpha > _OPAQUE) | (most - least > _COLOURFUL) | (most < dark)
    return Lifted(np.column_stack([columns + window.x, rows + window.y])[is_wire], colours[is_wire])


def lift_markers(context: bpy.types.Context) -> list[Lifted]:
    """The 3D cursor and the active object's origin, which show through everything."""
    overlay, region, active = context.space_data.overlay, context.region, context.active_object
    markers = [(context.scene.cursor.location, _CURSOR_RADIUS)] if overlay.show_cursor else []
    if overlay.show_object_origins and active and active.select_get(view_layer=context.view_layer):
        markers.append((active.matrix_world.translation, _ORIGIN_RADIUS))
    lifted = []
    for point, radius in markers:
        if (centre := location_3d_to_region_2d(region, context.region_data, point)) is not None:
            reach = radius * context.preferences.system.ui_scale * np.array([[-1], [1]])
            corners = np.nan_to_num(np.array(centre) + reach).clip(0, (region.width, region.height))
            (left, bottom), (right, top) = corners.round().astype(int).tolist()
            if left < right and bottom < top:
                lifted.append(lift_wires(context, Window(left, bottom, right - left, top - bottom)))
    return lifted


def put_back(context: bpy.types.Context, lifted: Lifted) -> None:
    if not len(lifted.pixels):
        return
    positions: Array = np.zeros((len(lifted.pixels), 3), np.float32)
    positions[:, :2] = (lifted.pixels + 0.5) / (context.region.width, context.region.height) * 2 - 1
    shader = gpu.shader.from_builtin("POINT_FLAT_COLOR")
    points: dict[str, Any] = {"pos": positions, "color": lifted.colours / np.float32(255)}
    batch = batch_for_shader(shader, "POINTS", points)
    gpu.state.blend_set("ALPHA")
    gpu.state.point_size_set(1)
    with gpu.matrix.push_pop(), gpu.matrix.push_pop_projection():
        gpu.matrix.load_identity()
        gpu.matrix.load_projection_matrix(Matrix.Identity(4))
        batch.draw(shader)
    gpu.state.blend_set("NONE")
