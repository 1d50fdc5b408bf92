"""What lights the scans of a depsgraph, and what casts shadows on them."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.bvh import Bvh
from ...core.errors import SplatError
from ...core.lighting import MOST_LAMPS, Caster, Lighting
from .. import brackets, crops
from ..meshes import triangles_of
from ..objects import is_deleted, is_splat_object, stands_for_scan
from ..placements import Instance
from .lights import lamp_of, sky_of

# Past this many, each ray would spend longer on trying them in turn than joining them takes.
_MOST_CASTERS, _MOST_JOINED_TRIANGLES = 12, 8_000_000
_GLASS_PASSES = 0.9
_BLACK = np.zeros(3)

# Trees are slow to build. These are by their contents, and last as long as each gathering finds them again.
_trees: dict[object, Bvh] = {}
# In viewports, by the mesh's address, until some geometry or material changes.
_by_address: dict[object, tuple[object, Bvh] | None] = {}
# Counts the updates that changed nothing but lamps, and the others.
updates = [0, 0]


def gather(
    depsgraph: bpy.types.Depsgraph,
    scans: Sequence[Instance],
    is_shown: Callable[[bpy.types.Object], bool] = lambda _: True,
) -> Lighting | None:
    if not any(scan.look.relight or scan.look.catches_shadows for scan in scans):
        return None
    known = _by_address if depsgraph.mode == "VIEWPORT" else {}
    lamps, meshes, used = [], [], dict[object, Bvh]()

    def tree_of(mesh: Any, tint: Callable[[], Array]) -> Bvh | None:
        if (address := mesh.as_pointer()) not in known:
            (positions, triangles), own = triangles_of(mesh), tint()
            key = (len(triangles), zlib.crc32(positions), zlib.crc32(triangles), own.tobytes())
            is_usable = len(triangles) and np.isfinite(positions).all()
            known[address] = (key, _trees.get(key) or Bvh(positions, triangles, own)) if is_usable else None
        return used.setdefault(*found) if (found := known[address]) else None

    for entry in depsgraph.object_instances:
        obj: Any = entry.object
        if (
            obj.type not in ("LIGHT", "MESH")
            or not entry.show_self
            or not is_shown((entry.parent or obj).original)
        ):
            continue
        matrix = np.array(entry.matrix_world, np.float64)
        if obj.type == "LIGHT":
            lamps += [lamp_of(obj.data, matrix)] * obj.visible_diffuse
        elif (
            _casts(obj) and crops.has_volume(matrix) and (tree := tree_of(_mesh_of(obj), partial(_tint, obj)))
        ):
            meshes.append(Caster(tree, matrix, _glass_share(_shader_of(obj)) > 0.5))
    if len(lamps) > MOST_LAMPS:
        raise SplatError(f"{len(lamps)} lamps are more than the limit of {MOST_LAMPS} that can shade a scan")
    surfaces = [
        Caster(tree, matrix)
        for scan in (scans if lamps else ())
        for surface, matrix in _surface_of(scan)
        if (tree := tree_of(surface.data, lambda: _BLACK))
    ]
    if len(meshes) > _MOST_CASTERS:
        key = tuple((caster.bvh, caster.matrix.tobytes()) for caster in meshes)
        meshes = [Caster(used.setdefault(key, _trees.get(key) or _joined(meshes)), _about(meshes[0].matrix))]
    _trees.clear()
    _trees.update(used)
    world = depsgraph.view_layer_eval.world_override or depsgraph.scene_eval.world
    return Lighting(lamps, sky_of(world) if meshes else None, meshes, surfaces)


def note_changes(depsgraph: bpy.types.Depsgraph) -> None:
    changes = [(change.id, change.is_updated_geometry) for change in depsgraph.updates]
    is_lamp = [isinstance(getattr(block, "data", block), bpy.types.Light) for block, _ in changes]
    others = [change for change, own in zip(changes, is_lamp, strict=True) if not own]
    others = [each for each in others if not isinstance(each[0], bpy.types.Scene | bpy.types.Collection)]
    updates[bool(others) or not any(is_lamp)] += 1
    if (
        any(is_geometry or not isinstance(block, bpy.types.Object) for block, is_geometry in others)
        or not changes
    ):
        _by_address.clear()


def forget() -> None:
    _trees.clear()
    _by_address.clear()
    updates[1] += 1


def _casts(obj: Any) -> bool:
    is_ours = is_splat_object(obj.original) or stands_for_scan(obj.original)
    return bool(obj.visible_shadow and not obj.is_shadow_catcher and not is_ours)


def _mesh_of(obj: Any) -> Any:
    """Python cannot read a mesh that is in Edit Mode."""
    return obj.to_mesh() if obj.data.is_editmode else obj.data


def _shader_of(obj: Any) -> Any:
    """An object is judged by its first material's first shader."""
    material = next((slot.material for slot in obj.material_slots if slot.material), None)
    nodes = material.node_tree.nodes if material and material.node_tree else ()
    return next((n for n in nodes if n.type.startswith("BSDF_") and n.outputs[0].is_linked), None)


def _input(shader: Any, name: str, absent: Any, if_linked: Any) -> Any:
    socket = shader and shader.inputs.get(name)
    return absent if socket is None else if_linked if socket.is_linked else socket.default_value


def _glass_share(shader: Any) -> float:
    is_glass = shader and shader.type in ("BSDF_GLASS", "BSDF_REFRACTION")
    return float(is_glass or _input(shader, "Transmission Weight", 0, 0.5))


def _tint(obj: Any) -> Array:
    """See `Caster`."""
    shader, plain, textured = _shader_of(obj), (0.8,) * 3, (0.4,) * 3
    color = _input(shader, "Base Color", _input(shader, "Color", plain, textured), textured)
    color = np.array(color[:3]).clip(0, 1)
    clear = 1 if shader and shader.type == "BSDF_TRANSPARENT" else 1 - _input(shader, "Alpha", 1, 0.6)
    passed = clear + (1 - clear) * _glass_share(shader) * _GLASS_PASSES * color
    return np.asarray(-passed.clip(1e-3, 1) if passed.max() > 0.02 else color)


def _surface_of(scan: Instance) -> list[tuple[Any, Array]]:
    """With its matrix. A duplicate or an instance of a scan has the surface of the original."""
    surface = scan.object.splat_stream.surface
    if not (surface and surface.type == "MESH" and not is_deleted(surface) and not surface.data.is_editmode):
        return []
    local = np.array(surface.matrix_parent_inverse, np.float64) @ np.array(surface.matrix_basis)
    matrix = np.array(surface.matrix_world, np.float64)
    if is_splat_object(surface.parent):
        matrix = scan.matrix @ np.linalg.pinv(brackets.file_to_object(surface.parent)) @ local
    return [(surface, matrix)] * crops.has_volume(matrix)


def _about(matrix: Array) -> Array:
    moved = np.eye(4)
    moved[:3, 3] = matrix[:3, 3]
    return moved


def _joined(casters: Sequence[Caster]) -> Bvh:
    origin, positions, triangles, tints, count = casters[0].matrix[:3, 3], [], [], [], 0
    for caster in casters:
        tree = caster.bvh.within(max(_MOST_JOINED_TRIANGLES // len(casters), 16))
        positions.append(
            (tree.positions @ caster.matrix[:3, :3].T + (caster.matrix[:3, 3] - origin)).astype(np.float32)
        )
        triangles.append(tree.triangles + count)
        tints.append(np.broadcast_to(tree.tints, (len(tree.triangles), 3)))
        count += len(tree.positions)
    return Bvh(np.vstack(positions), np.vstack(triangles), np.vstack(tints))
