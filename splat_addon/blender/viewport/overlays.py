"""What is drawn over the splats so that the scene stays workable: Blender's overlays, and our own."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import blf
import bpy
import gpu
import numpy as np
from bpy_extras.view3d_utils import location_3d_to_region_2d
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix

from ...core.arrays import Array
from ...core.view import View, Window
from .. import brackets
from ..placements import Instance

_RING_RADIUS, _RING_POINTS, _RING_DASHES = 10, 96, 12
# Of 255. The grid is grey, and never opaque.
_FAINT, _OPAQUE, _COLOURFUL = 60, 230, 60
_XRAY_GREY = 0.5
# The target blends in linear light, where a little grey goes a long way.
_XRAY_STRENGTH = 0.7
# Just short of the far plane, so that only pixels with a face in them pass the depth test.
_BEHIND_EVERYTHING = 1 - 1e-6
_MOST_MESSAGES = 3
_WIRE_PIXELS, _AXIS_PIXELS, _DEPTH_STEP = 3, 1.5, 5e-7
# Blender gives a solid that is In Front this depth, or less.
_IN_FRONT_DEPTH = 0.01


class _Marker(IntEnum):
    """What shows through everything. The values are radii."""

    CURSOR = 22
    ACTIVE_ORIGIN = 5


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


def in_front(wires: Lifted, depth: Array) -> Lifted:
    """Those of objects that are In Front. The others' wires and outlines leave a step in the depth."""
    columns, rows = wires.pixels.T
    steps = np.arange(-_WIRE_PIXELS, _WIRE_PIXELS + 1)[:, None]
    across = depth[rows, (columns + steps).clip(0, depth.shape[1] - 1)]
    along = depth[(rows + steps).clip(0, depth.shape[0] - 1), columns]
    lines = np.stack([across, along])
    is_flat = np.abs(np.diff(lines, 2, axis=1)).max(axis=(0, 1)) < _DEPTH_STEP
    is_kept = is_flat | (lines.min(axis=(0, 1)) < _IN_FRONT_DEPTH)
    return Lifted(wires.pixels[is_kept], wires.colours[is_kept])


def without_axes(context: bpy.types.Context, wires: Lifted) -> Lifted:
    """They belong to the grid, but are as colourful as a wire."""
    region, overlay = context.region, context.space_data.overlay
    to_screen = np.array(context.region_data.perspective_matrix, np.float64)[[0, 1, 3]]
    to_pixels = np.array([(region.width, 0, region.width), (0, region.height, region.height), (0, 0, 2)])
    *directions, origin = (to_pixels @ to_screen).T
    is_kept = np.ones(len(wires.pixels), bool)
    for name, direction in zip("xyz", directions, strict=True):
        if getattr(overlay, f"show_axis_{name}"):
            line = np.cross(origin, direction)
            is_kept &= np.abs((wires.pixels + 0.5) @ line[:2] + line[2]) >= _AXIS_PIXELS * np.hypot(*line[:2])
    return Lifted(wires.pixels[is_kept], wires.colours[is_kept])


def _markers(context: bpy.types.Context) -> Iterator[tuple[_Marker, Array]]:
    """With their pixels."""
    overlay, active = context.space_data.overlay, context.active_object
    markers = [(context.scene.cursor.location, _Marker.CURSOR)] if overlay.show_cursor else []
    if overlay.show_object_origins and active and active.select_get(view_layer=context.view_layer):
        markers.append((active.matrix_world.translation, _Marker.ACTIVE_ORIGIN))
    for point, marker in markers if overlay.show_overlays else ():
        if (centre := location_3d_to_region_2d(context.region, context.region_data, point)) is not None:
            yield marker, np.nan_to_num(np.array(centre))


def lift_markers(context: bpy.types.Context) -> list[Lifted]:
    region, lifted = context.region, []
    for marker, centre in _markers(context):
        reach = marker.value * context.preferences.system.ui_scale * np.array([[-1], [1]])
        corners = (centre + reach).clip(0, (region.width, region.height))
        (left, bottom), (right, top) = corners.round().astype(int).tolist()
        if left < right and bottom < top:
            lifted.append(lift_wires(context, Window(left, bottom, right - left, top - bottom)))
    return lifted


def sketch_markers(context: bpy.types.Context) -> list[Lifted]:
    """Likenesses of them, for a moving view, which must not read pixels back."""
    scale, theme, sketches = context.preferences.system.ui_scale, context.preferences.themes[0].view_3d, []
    for marker, centre in _markers(context):
        if marker == _Marker.CURSOR:
            turns = np.linspace(0, 1, round(_RING_POINTS * scale), endpoint=False)
            offsets = (
                _RING_RADIUS * scale * np.column_stack([np.cos(math.tau * turns), np.sin(math.tau * turns)])
            )
            colours = np.where((turns[:, None] * _RING_DASHES % 2) < 1, (255, 0, 0, 255), 255)
        else:
            reach = round(theme.object_origin_size * scale / 2)
            offsets = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
            offsets = offsets[np.hypot(*offsets.T) <= reach]
            colours = np.tile([*(255 * np.array(theme.object_active)[:3]), 255], (len(offsets), 1))
        sketches.append(Lifted(np.floor(centre + offsets), colours.astype(np.uint8)))
    return sketches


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


def draw_boxes(context: bpy.types.Context, instances: list[Instance], view: View) -> None:
    """A box for each scene shown as bounds, and the brackets of selected ones, which splats would hide."""
    theme = context.preferences.themes[0].view_3d
    overlays = context.space_data.overlay.show_overlays
    lines: dict[tuple[float, ...], list[Array]] = {}
    for instance in instances:
        selected = overlays and instance.owner.select_get(view_layer=context.view_layer)
        if instance.display == "BOUNDS":
            ends = instance.corners[brackets.BOX_EDGES]
        elif selected:
            ends = brackets.bracket_vertices(instance.corners)[brackets.BRACKET_EDGES]
        else:
            continue
        highlight = theme.object_active if instance.owner == context.active_object else theme.object_selected
        lines.setdefault(tuple(highlight if selected else theme.wire)[:3], []).append(ends.reshape(-1, 3))
    shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
    gpu.state.blend_set("ALPHA")
    with gpu.matrix.push_pop():
        gpu.matrix.load_identity()
        for colour, parts in lines.items():
            points = np.concatenate(parts) @ view.world_to_camera[:3, :3].T + view.world_to_camera[:3, 3]
            shader.uniform_float("viewportSize", (view.width, view.height))
            shader.uniform_float("lineWidth", context.preferences.system.pixel_size)
            shader.uniform_float("color", (*colour, 1))
            batch_for_shader(shader, "LINES", {"pos": points.astype(np.float32)}).draw(shader)
    gpu.state.blend_set("NONE")


def draw_xrayed_faces(opacity: float) -> None:
    """The splats have covered the meshes; a veil wherever the depth buffer holds one shows them again."""
    shader = gpu.shader.from_builtin("UNIFORM_COLOR")
    shader.uniform_float("color", (_XRAY_GREY, _XRAY_GREY, _XRAY_GREY, opacity * _XRAY_STRENGTH))
    screen = [(x, y, _BEHIND_EVERYTHING) for x, y in ((-1, -1), (3, -1), (-1, 3))]
    gpu.state.blend_set("ALPHA")
    gpu.state.depth_test_set("GREATER")
    gpu.state.depth_mask_set(False)
    with gpu.matrix.push_pop(), gpu.matrix.push_pop_projection():
        gpu.matrix.load_identity()
        gpu.matrix.load_projection_matrix(Matrix.Identity(4))
        batch_for_shader(shader, "TRIS", {"pos": screen}).draw(shader)
    gpu.state.depth_test_set("NONE")
    gpu.state.blend_set("NONE")


def draw_messages(context: bpy.types.Context, messages: list[str]) -> None:
    """At the bottom left: a scene that is missing must not pass for an empty one."""
    scale = context.preferences.system.ui_scale
    overlapping = context.area.regions if context.preferences.system.use_region_overlap else ()
    covered = {region.type: region.width for region in overlapping}
    left = covered.get("TOOLS", 0) + 16 * scale
    blf.size(0, context.preferences.ui_styles[0].widget.points * scale)
    room = context.region.width - left - covered.get("UI", 0) - 16 * scale
    columns = max(20, int(room / blf.dimensions(0, "n")[0]))
    lines = [line for message in messages[:_MOST_MESSAGES] for line in textwrap.wrap(message, columns)]
    blf.color(0, 1, 0.8, 0.3, 1)
    blf.enable(0, blf.SHADOW)
    blf.shadow(0, 6, 0, 0, 0, 1)
    blf.shadow_offset(0, 0, 0)
    for row, line in enumerate(reversed(lines)):
        blf.position(0, left, (row + 1) * 16 * scale, 0)
        blf.draw(0, line)
    blf.disable(0, blf.SHADOW)
