"""The triangles of a depsgraph's meshes, kept until they change."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import bpy
import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ..meshes import triangles_of

# Past these, drawing the meshes again costs more than reading Blender's depth back.
_MOST_ENTRIES, _MOST_MESHES, _MOST_TRIANGLES = 4096, 256, 1_000_000


@dataclass(eq=False)
class Geometry:
    positions: Array
    triangles: Array
    batch: Any = None  # see `mesh_depth`


class MeshList(NamedTuple):
    """By the objects that decide what is visible."""

    meshes: dict[bpy.types.Object, list[tuple[Geometry, Matrix]]]
    others: set[bpy.types.Object]  # that have surfaces, but no triangles


# By the address of the evaluated mesh.
_geometries: dict[int, Geometry] = {}
# The session ids of the objects whose geometry has changed since it was read.
_changed: set[int] = set()
# By depsgraph.
_lists: dict[int, MeshList] = {}
_is_light: dict[int, bool] = {}


def is_light(depsgraph: bpy.types.Depsgraph) -> bool:
    """Whether it has few enough meshes to draw them again in every frame. Finding out is quick."""
    key = depsgraph.as_pointer()
    if key not in _is_light:
        counts = [
            len(entry.object.data.loops) - 2 * len(entry.object.data.polygons) if _is_solid_mesh(entry) else 0
            for entry in islice(depsgraph.object_instances, _MOST_ENTRIES)
        ]
        is_few = len(counts) < _MOST_ENTRIES and np.count_nonzero(counts) <= _MOST_MESHES
        _is_light[key] = bool(is_few and sum(counts) <= _MOST_TRIANGLES)
    return _is_light[key]


def of(depsgraph: bpy.types.Depsgraph) -> MeshList:
    if depsgraph.as_pointer() in _lists:
        return _lists[depsgraph.as_pointer()]
    listed, used = MeshList({}, set()), dict[int, Geometry]()
    # Curves, text and metaballs appear here a second time, as instances of meshes.
    for entry in depsgraph.object_instances:
        obj = entry.object
        if not _is_solid(obj):
            continue
        owner = (entry.parent if entry.is_instance else obj).original
        has_hair = any(system.settings.render_type == "PATH" for system in obj.particle_systems)
        if has_hair or obj.type in ("CURVES", "POINTCLOUD", "GREASEPENCIL"):
            listed.others.add(owner)
        if not _is_solid_mesh(entry):
            continue
        key = obj.data.as_pointer()
        if key not in used:
            is_current = key in _geometries and obj.original.session_uid not in _changed
            used[key] = _geometries[key] if is_current else Geometry(*triangles_of(obj.data))
        if len(used[key].triangles):
            listed.meshes.setdefault(owner, []).append((used[key], entry.matrix_world.copy()))
    _changed.clear()
    _geometries.clear()
    _geometries.update(used)
    _lists[depsgraph.as_pointer()] = listed
    return listed


def _is_solid(obj: bpy.types.Object) -> bool:
    return obj.display_type not in ("WIRE", "BOUNDS") and obj.visible_camera


def _is_solid_mesh(entry: bpy.types.DepsgraphObjectInstance) -> bool:
    return entry.object.type == "MESH" and entry.show_self and _is_solid(entry.object)


def note_changes(depsgraph: bpy.types.Depsgraph) -> None:
    _lists.clear()
    _is_light.clear()
    if _geometries:
        _changed.update(
            change.id.original.session_uid for change in depsgraph.updates if change.is_updated_geometry
        )


def free_batches() -> None:
    for geometry in _geometries.values():
        geometry.batch = None


def free() -> None:
    for cache in (_lists, _is_light, _geometries, _changed):
        cache.clear()
