"""The mesh that stands for a splat scene: a short bracket at each corner of its bounds.

Having no faces, it never renders and hides nothing, yet Blender can frame it and select it. The
splats follow its corners, so Apply Transform and Set Origin, which move vertices, work as usual.
"""

from itertools import product

import bpy
import numpy as np

from ..core.arrays import Array
from ..core.placement import file_to_world

_CORNERS = np.array(list(product((0, 1), repeat=3)))
# The corner at the other end of each of a corner's three edges.
_NEIGHBOURS = np.arange(8)[:, None] ^ np.array([4, 2, 1])
_BRACKET_SHARE = 0.1
_VERTICES = 8 + _NEIGHBOURS.size

BOX_EDGES = np.array([(a, b) for a in range(8) for b in _NEIGHBOURS[a] if a < b])
BRACKET_EDGES = np.column_stack([np.repeat(np.arange(8), 3), np.arange(8, _VERTICES)])


def set_bounds(obj: bpy.types.Object, low: Array, high: Array) -> None:
    """Fit the brackets to a box in file coordinates. The splats stay where they are."""
    edit = _finish_editing(obj)
    # The corners must span a volume, also in float32 and when the scene is flat or empty.
    least = max(float(np.max(high - low)) * 0.01, float(np.abs([low, high]).max()) * 1e-6) or 1.0
    padding = np.maximum(least - (high - low), 0) / 2
    obj.splat_stream.bounds_low = low - padding
    obj.splat_stream.bounds_high = high + padding
    _build(obj, edit)


def follow_up_axis(obj: bpy.types.Object) -> None:
    _build(obj, _finish_editing(obj))


def _finish_editing(obj: bpy.types.Object) -> Array:
    if obj.mode == "EDIT":
        bpy.ops.object.mode_set(mode="OBJECT")
    return _edit(obj)


def _build(obj: bpy.types.Object, edit: Array) -> None:
    if obj.data.users > 1 or not obj.data.is_editable:
        obj.data = bpy.data.meshes.new(obj.data.name)
    obj.splat_stream.proxy_up_axis = obj.splat_stream.up_axis
    corners = _upright_corners(obj) @ edit[:3, :3].T + edit[:3, 3]
    obj.data.clear_geometry()
    obj.data.from_pydata(bracket_vertices(corners).tolist(), BRACKET_EDGES.tolist(), [])
    obj.data.update()


def bracket_vertices(corners: Array) -> Array:
    tips = corners[:, None] + (corners[_NEIGHBOURS] - corners[:, None]) * _BRACKET_SHARE
    return np.concatenate([corners, tips.reshape(-1, 3)])


def file_to_object(obj: bpy.types.Object) -> Array:
    return _edit(obj) @ file_to_world(obj.splat_stream.up_axis)


def file_corners(obj: bpy.types.Object) -> Array:
    low, high = np.array(obj.splat_stream.bounds_low), np.array(obj.splat_stream.bounds_high)
    return np.where(_CORNERS, high, low)


def object_corners(obj: bpy.types.Object) -> Array:
    matrix = file_to_object(obj)
    return file_corners(obj) @ matrix[:3, :3].T + matrix[:3, 3]


def _upright_corners(obj: bpy.types.Object) -> Array:
    return file_corners(obj) @ file_to_world(obj.splat_stream.proxy_up_axis)[:3, :3].T


def _edit(obj: bpy.types.Object) -> Array:
    """The transform that has been applied to the mesh; none if it has been remodelled instead."""
    edit = np.eye(4)
    if len(obj.data.vertices) != _VERTICES:
        return edit
    vertices = np.empty(_VERTICES * 3, np.float32)
    obj.data.vertices.foreach_get("co", vertices)
    built, found = _upright_corners(obj), vertices[:24].reshape(8, 3).astype(np.float64)
    if np.array_equal(built, found) or not np.isfinite(found).all():
        return edit
    built_offsets, found_offsets = built - built.mean(axis=0), found - found.mean(axis=0)
    linear = np.linalg.lstsq(built_offsets, found_offsets)[0]
    if np.abs(built_offsets @ linear - found_offsets).max() <= np.abs(found).max() * 1e-5:
        edit[:3, :3] = linear.T
        edit[:3, 3] = found.mean(axis=0) - built.mean(axis=0) @ linear
    return edit
