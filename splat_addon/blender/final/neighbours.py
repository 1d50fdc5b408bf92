"""What else a view layer holds: where in the picture it may be, and what it asks of an impostor."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import product
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.view import Mesh, Projection, View
from ..meshes import triangles_of
from ..objects import stands_for_scan
from .temporary import is_ours

_UNSEEN_TYPES = ("CAMERA", "EMPTY", "ARMATURE", "LATTICE", "SPEAKER", "LIGHT_PROBE")
_TRANSMITTING = ("BSDF_GLASS", "BSDF_REFRACTION", "BSDF_TRANSLUCENT", "BSDF_RAY_PORTAL", "SCRIPT")
_MOST_MESHES, _MOST_TRIANGLES = 5000, 20_000_000
_CORNERS = np.array(list(product((0, 1), repeat=3)))


class Neighbours:
    def __init__(self, depsgraph: bpy.types.Depsgraph) -> None:
        self.is_empty = True
        self.is_anywhere = False  # something has no bounds that can be trusted
        self.has_shadow_catcher = self.has_holdout = self.has_drawing = False
        self.see_through = ""  # an object to which Workbench gives no depth
        self.boxes: dict[Hashable, Array] = {}  # the corners of each, in the world
        self._materials: set[bpy.types.Material] = set()
        self._meshes: dict[tuple[int, bool], Mesh] = {}
        self._bounds: dict[tuple[int, bool], Array] = {}
        self._triangles = 0
        self._add_objects(depsgraph)
        world = depsgraph.view_layer_eval.world_override or depsgraph.scene_eval.world
        nodes = [node for owner in (world, *self._materials) if owner for node in _nodes(owner.node_tree)]
        self.transmits = any(map(_transmits, nodes))
        outputs = {(node.type, s.name) for node in nodes for s in node.inputs if s.is_linked}
        has_fog = ("OUTPUT_WORLD", "Volume") in outputs
        self.is_anywhere |= has_fog or ("OUTPUT_MATERIAL", "Displacement") in outputs
        self.is_empty &= not has_fog

    def meshes(self) -> tuple[list[Mesh], list[Mesh]]:
        """Those that look solid, and the others. They only say where to divide splats, so some may lack."""
        seen = [(is_clear, mesh) for (_, is_clear), mesh in self._meshes.items() if mesh.matrices]
        return [mesh for is_clear, mesh in seen if not is_clear], [
            mesh for is_clear, mesh in seen if is_clear
        ]

    def _add_objects(self, depsgraph: bpy.types.Depsgraph) -> None:
        is_cycles, shading = (
            str(depsgraph.scene.render.engine) == "CYCLES",
            depsgraph.scene_eval.display.shading,
        )
        entry: Any
        for entry in depsgraph.object_instances:
            obj = entry.object
            # Python cannot read a mesh that is in Edit Mode.
            is_mesh = obj.type == "MESH" and not obj.data.is_editmode
            is_unseen_lamp = obj.type == "LIGHT" and (
                obj.data.type == "SUN" or not (is_cycles and obj.visible_camera)
            )
            if (
                obj.type in _UNSEEN_TYPES
                or is_unseen_lamp
                or is_ours(obj.original)
                or stands_for_scan(obj.original)
            ):
                continue
            has_faces = is_mesh and obj.data.polygons and entry.show_self
            has_hair = any(system.settings.render_type == "PATH" for system in obj.particle_systems)
            if is_mesh and not (has_faces or has_hair):
                continue
            owner = (entry.parent or obj).original
            self.is_empty = False
            self._materials.update(slot.material for slot in obj.material_slots)
            self.has_shadow_catcher |= is_cycles and (obj.is_shadow_catcher or owner.is_shadow_catcher)
            self.has_drawing |= obj.type == "GREASEPENCIL"
            self.has_holdout |= obj.is_holdout or owner.holdout_get(view_layer=depsgraph.view_layer)
            if not self.see_through and _is_see_through(obj, shading):
                self.see_through = obj.name
            is_listed = has_faces and len(self.boxes) < _MOST_MESHES and self._triangles < _MOST_TRIANGLES
            self.is_anywhere |= has_hair or not is_listed
            if is_listed:
                self._add_mesh(
                    obj, np.array(entry.matrix_world), (obj.name, owner.session_uid, *entry.persistent_id)
                )

    def _add_mesh(self, obj: Any, matrix: Array, name: Hashable) -> None:
        trees = [slot.material.node_tree for slot in obj.material_slots if slot.material]
        key = (
            obj.data.as_pointer(),
            obj.is_shadow_catcher or any(_is_clear(node) for tree in trees for node in _nodes(tree)),
        )
        if key not in self._meshes:
            mesh = self._meshes[key] = Mesh(*triangles_of(obj.data), [])
            used = mesh.positions[np.bincount(mesh.triangles.ravel(), minlength=len(mesh.positions)) > 0]
            self._bounds[key] = np.nan_to_num(np.where(_CORNERS, used.max(axis=0), used.min(axis=0)))
        self.boxes[name] = self._bounds[key] @ matrix[:3, :3].T + matrix[:3, 3]
        self._triangles += len(self._meshes[key].triangles)
        if obj.visible_camera:
            self._meshes[key].matrices.append(matrix)


def reach(seen: Sequence[tuple[Neighbours, View]], margin: int) -> Array:
    """The pixels that they may touch from any of these views, which are all of one size, or between them."""
    view = seen[0][1]
    is_round = view.projection == Projection.EQUIRECTANGULAR
    touched = np.zeros((view.height, view.width), bool)
    if any(each.is_anywhere or (is_round and each.boxes) for each, _ in seen):
        return ~touched
    for key in {key for each, _ in seen for key in each.boxes}:
        boxes = [each.boxes[key] for each, _ in seen if key in each.boxes]
        views = [own for each, own in seen if key in each.boxes]
        points = np.array(
            [
                (v.world_to_camera[:3, :3] @ b.T).T + v.world_to_camera[:3, 3]
                for b, v in zip(boxes, views, strict=True)
            ]
        )
        depth = (
            -points[..., 2:] if view.projection == Projection.PERSPECTIVE else np.ones_like(points[..., 2:])
        )
        if depth.max() <= 0:
            continue
        if not depth.min() > 0:
            return np.ones_like(touched)
        pixels = points[..., :2] / depth * [[v.focal] for v in views] + [[v.centre] for v in views]
        low, high = pixels.min(axis=(0, 1)), pixels.max(axis=(0, 1))
        # Between two moments a thing that turns may swing further out.
        pad = margin + np.abs(pixels - pixels[0]).max() / 2
        (left, bottom), (right, top) = np.clip(
            [low - pad, high + pad + 1], 0, (view.width, view.height)
        ).astype(int)
        touched[bottom:top, left:right] = True
    return touched


def _nodes(tree: Any) -> Iterator[bpy.types.Node]:
    for node in tree.nodes if tree else ():
        yield node
        yield from _nodes(node.node_tree if node.type == "GROUP" else None)


def _transmits(node: bpy.types.Node) -> bool:
    weight = node.inputs.get("Transmission Weight")
    return node.type in _TRANSMITTING or bool(weight and (weight.is_linked or weight.default_value))


def _is_clear(node: Any) -> bool:
    alpha, volume = (
        node.inputs.get("Alpha") if node.type == "BSDF_PRINCIPLED" else None,
        node.inputs.get("Volume"),
    )
    is_faded = alpha and (alpha.is_linked or alpha.default_value < 1)
    return bool(
        node.type == "BSDF_TRANSPARENT" or is_faded or (volume and volume.is_linked) or _transmits(node)
    )


def _is_see_through(obj: Any, shading: bpy.types.View3DShading) -> bool:
    if obj.type == "VOLUME" or shading.show_xray:
        return True
    if shading.color_type in ("OBJECT", "VERTEX"):
        return bool(obj.color[3] < 1)
    materials = [slot.material for slot in obj.material_slots if slot.material]
    return shading.color_type in ("MATERIAL", "TEXTURE") and any(m.diffuse_color[3] < 1 for m in materials)
