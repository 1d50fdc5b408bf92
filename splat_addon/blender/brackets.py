"""The mesh that stands for a splat scene: a short bracket at each corner of its bounds, and a placeholder.

Blender can frame and select the brackets, and they hide nothing. The splats follow their vertices, so Apply
Transform and Set Origin work as usual. Each vertex carries a mark, by which it is found again after Edit
Mode or Join, and in the geometry that Geometry Nodes has copied.

The placeholder is a magenta box. A modifier masks it in viewports, and in renders only while the add-on is
drawing the splats, so a Blender without the add-on gives no plausible frame.
"""

import secrets
from itertools import product
from typing import Any

import bpy
import numpy as np

from ..core.arrays import Array
from ..core.placement import file_to_world

_CORNERS = np.array(list(product((0, 1), repeat=3)))
# The corner at the other end of each of a corner's three edges.
_NEIGHBOURS = np.arange(8)[:, None] ^ np.array([4, 2, 1])
_BRACKET_SHARE = 0.1
_VERTICES = 8 + _NEIGHBOURS.size
_BOX_FACES = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])
_PLACEHOLDER = "Splat Stream Placeholder"
_MAGENTA: Any = (1.0, 0.0, 1.0, 1.0)
# A mark is the scan's `brackets_id` above the number of the vertex. It fits a float, as Blender mixes it.
MARK = "splat_stream_bracket"
_NUMBER_BITS, _ID_BITS = 5, 19

BOX_EDGES = np.array([(a, b) for a in range(8) for b in _NEIGHBOURS[a] if a < b])
BRACKET_EDGES = np.column_stack([np.repeat(np.arange(8), 3), np.arange(8, _VERTICES)])


def set_bounds(obj: bpy.types.Object, low: Array, high: Array, fitted_to: str = "") -> None:
    """Fit the brackets to a box in file coordinates. The splats stay where they are."""
    obj.splat_stream.bounds_for = fitted_to
    edit = _finish_editing(obj)
    # The corners must span a volume, also in float32 and when the scene is flat or empty.
    least = max(float(np.max(high - low)) * 0.01, float(np.abs([low, high]).max()) * 1e-6) or 1.0
    padding = np.maximum(least - (high - low), 0) / 2
    obj.splat_stream.bounds_low = low - padding
    obj.splat_stream.bounds_high = high + padding
    _build(obj, edit)


def is_bare(obj: bpy.types.Object) -> bool:
    """Whether its mesh holds no more than the brackets and the placeholder."""
    return len(obj.data.vertices) <= _VERTICES + len(_CORNERS)


def follow_up_axis(obj: bpy.types.Object) -> None:
    _build(obj, _finish_editing(obj))


def _finish_editing(obj: bpy.types.Object) -> Array:
    if obj.mode == "EDIT":
        bpy.ops.object.mode_set(mode="OBJECT")
    return _edit(obj)


def _build(obj: bpy.types.Object, edit: Array) -> None:
    settings = obj.splat_stream
    if obj.data.users > 1 or not obj.data.is_editable:
        obj.data = bpy.data.meshes.new(obj.data.name)
    settings.proxy_up_axis = settings.up_axis
    settings.brackets_id = 1 + secrets.randbelow((1 << _ID_BITS) - 1)
    _fill(obj, edit)


def _fill(obj: bpy.types.Object, edit: Array) -> None:
    mesh, corners = obj.data, _upright_corners(obj) @ edit[:3, :3].T + edit[:3, 3]
    mesh.clear_geometry()
    vertices = np.vstack([bracket_vertices(corners), corners])
    mesh.from_pydata(vertices.tolist(), BRACKET_EDGES.tolist(), (_BOX_FACES + _VERTICES).tolist())
    marks = [obj.splat_stream.brackets_id << _NUMBER_BITS | number for number in range(_VERTICES)]
    mesh.attributes.new(MARK, "INT", "POINT").data.foreach_set("value", marks + [0] * 8)
    group = obj.vertex_groups.get(_PLACEHOLDER) or obj.vertex_groups.new(name=_PLACEHOLDER)
    group.add(range(_VERTICES, len(vertices)), 1, "REPLACE")
    mesh.materials.clear()
    mesh.materials.append(_placeholder_material())
    mesh.update()
    obj.splat_stream.applied_transform = edit[:3].ravel()
    _add_mask(obj)


def _add_mask(obj: bpy.types.Object) -> None:
    if _PLACEHOLDER not in obj.modifiers:
        mask: Any = obj.modifiers.new(_PLACEHOLDER, "MASK")
        mask.vertex_group, mask.invert_vertex_group = _PLACEHOLDER, True
        mask.show_render, mask.show_in_editmode, mask.show_expanded = False, True, False
        obj.modifiers.move(len(obj.modifiers) - 1, 0)


def _placeholder_material() -> bpy.types.Material:
    material = bpy.data.materials.get((_PLACEHOLDER, None))
    if not material:
        material = bpy.data.materials.new(_PLACEHOLDER)
        material.diffuse_color = _MAGENTA
        light_nothing(material)
        nodes = material.node_tree.nodes
        glow, output = nodes.new("ShaderNodeEmission"), material.node_tree.get_output_node("ALL")
        glow.inputs["Color"].default_value = _MAGENTA
        material.node_tree.links.new(glow.outputs[0], output.inputs[0])
    return material


def light_nothing(material: bpy.types.Material) -> None:
    """Or Cycles counts it among the lights, and the noise of the whole frame changes."""
    if hasattr(material, "cycles"):
        material.cycles.emission_sampling = "NONE"


def hide_placeholder(obj: bpy.types.Object, is_hidden: bool) -> None:
    """From renders. It also brings the mesh of a file from version 0.1.0 up to date."""
    if not obj.splat_stream.brackets_id:
        _upgrade(obj)
    if _PLACEHOLDER in obj.vertex_groups:
        _add_mask(obj)
        if (mask := obj.modifiers[_PLACEHOLDER]).show_render != is_hidden:
            mask.show_render = is_hidden


def _upgrade(obj: bpy.types.Object) -> None:
    """Its vertices had no marks, and stood for the scan only while there were just these."""
    mesh = obj.data
    ids = {mark >> _NUMBER_BITS for mark in _marked(mesh)[0].tolist()}
    # A linked duplicate has done it already.
    obj.splat_stream.brackets_id = ids.pop() if ids else 1 + secrets.randbelow((1 << _ID_BITS) - 1)
    if MARK not in mesh.attributes and len(mesh.vertices) == _VERTICES and not mesh.is_editmode:
        edit = _fitted(obj, np.arange(8), _positions(mesh)[:8], least_share=1)
        _fill(obj, np.eye(4) if edit is None else edit)


def remember_transform(obj: bpy.types.Object) -> None:
    """For when too few of the vertices are left to tell it."""
    edit = _edit(obj)[:3].astype(np.float32).ravel()
    if obj.is_editable and not np.array_equal(edit, obj.splat_stream.applied_transform):
        obj.splat_stream.applied_transform = edit


def ids_in(mesh: bpy.types.Mesh) -> set[int]:
    """The `brackets_id` of each scan whose vertices it holds."""
    return set(np.unique(_marked(mesh)[0] >> _NUMBER_BITS).tolist())


def copies_in(mesh: bpy.types.Mesh, obj: bpy.types.Object) -> list[Array | None]:
    """File-to-mesh matrices, for each copy of the scan's brackets. None is one that is bent or broken up."""
    marks, positions = _marked(mesh)
    own = (marks >> _NUMBER_BITS == obj.splat_stream.brackets_id) & (marks % _VERTICES < 8)
    numbers, positions = marks[own] % _VERTICES, positions[own]
    starts = np.flatnonzero(np.diff(numbers) <= 0) + 1
    edits = (
        _fitted(obj, *copy, least_share=1)
        for copy in zip(np.split(numbers, starts), np.split(positions, starts), strict=True)
    )
    return [None if edit is None else edit @ _upright(obj) for edit in edits]


def bracket_vertices(corners: Array) -> Array:
    tips = corners[:, None] + (corners[_NEIGHBOURS] - corners[:, None]) * _BRACKET_SHARE
    return np.concatenate([corners, tips.reshape(-1, 3)])


def file_to_object(obj: bpy.types.Object) -> Array:
    return _edit(obj) @ _upright(obj)


def _upright(obj: bpy.types.Object) -> Array:
    matrix = file_to_world(obj.splat_stream.up_axis)
    matrix[:3, 3] = matrix[:3, :3] @ obj.splat_stream.origin_rest[:]
    return matrix


def file_corners(obj: bpy.types.Object) -> Array:
    low, high = np.array(obj.splat_stream.bounds_low), np.array(obj.splat_stream.bounds_high)
    return np.where(_CORNERS, high, low)


def object_corners(obj: bpy.types.Object) -> Array:
    matrix = file_to_object(obj)
    return file_corners(obj) @ matrix[:3, :3].T + matrix[:3, 3]


def _upright_corners(obj: bpy.types.Object) -> Array:
    return file_corners(obj) @ file_to_world(obj.splat_stream.proxy_up_axis)[:3, :3].T


def _edit(obj: bpy.types.Object) -> Array:
    """The transform that has been applied to the mesh."""
    marks, positions = _marked(obj.data)
    own = np.flatnonzero(marks >> _NUMBER_BITS == obj.splat_stream.brackets_id)
    numbers, firsts = np.unique(marks[own] % _VERTICES, return_index=True)
    edit = _fitted(obj, numbers[numbers < 8], positions[own[firsts]][numbers < 8], least_share=1)
    # The tips are rounded, so they count only once a corner is moved or missing.
    if edit is None:
        edit = _fitted(obj, numbers, positions[own[firsts]], least_share=0.7)
    if edit is None:
        edit = np.vstack([np.reshape(obj.splat_stream.applied_transform, (3, 4)), np.eye(4)[3]])
    return edit


def _marked(mesh: bpy.types.Mesh) -> tuple[Array, Array]:
    """The marks and positions of the vertices that have one. In Edit Mode, Python sees none."""
    attribute: Any = mesh.attributes.get(MARK)
    if not attribute or (attribute.domain, attribute.data_type) != ("POINT", "INT") or not attribute.data:
        return np.zeros(0, np.int32), np.zeros((0, 3))
    marks = np.empty(len(attribute.data), np.int32)
    attribute.data.foreach_get("value", marks)
    return marks[marks > 0], _positions(mesh)[marks > 0]


def _positions(mesh: bpy.types.Mesh) -> Array:
    positions = np.empty(len(mesh.vertices) * 3, np.float32)
    mesh.vertices.foreach_get("co", positions)
    return positions.reshape(-1, 3).astype(np.float64)


def _fitted(obj: bpy.types.Object, numbers: Array, found: Array, least_share: float) -> Array | None:
    """The transform on which at least this share of the vertices agree, if there is one."""
    built, edit = bracket_vertices(_upright_corners(obj))[numbers], np.eye(4)
    kept: Any = np.isfinite(found).all(axis=1)
    while kept.sum() >= max(least_share * len(numbers), 8):
        if np.array_equal(built[kept].astype(np.float32), found[kept]):
            return edit
        built_middle, found_middle = built[kept].mean(axis=0), found[kept].mean(axis=0)
        linear, _, rank, _ = np.linalg.lstsq((built - built_middle)[kept], (found - found_middle)[kept])
        errors = np.where(kept, np.abs((built - built_middle) @ linear + found_middle - found).max(axis=1), 0)
        if rank == 3 and errors.max() <= np.abs(found[kept]).max() * 1e-5:
            edit[:3, :3], edit[:3, 3] = linear.T, found_middle - built_middle @ linear
            return edit
        kept[np.flatnonzero(kept)[errors[kept].argmax()]] = False
    return None
