"""Adding and removing crops."""

from typing import Any

import bpy
import numpy as np
from bpy.props import EnumProperty
from mathutils import Matrix

from .. import brackets, crops
from ..meshes import closed_mesh
from ..objects import is_splat_object, select_only

# A new crop's half-size, as a share of the scan's longest side and of the distance to the eye.
_SHARE_OF_SCAN, _SHARE_OF_VIEW = 0.25, 0.2


class SPLAT_STREAM_OT_add_crop(bpy.types.Operator):
    """Crop the scene. Move, rotate and scale the crop to choose what remains"""

    bl_idname = "splat_stream.add_crop"
    bl_label = "Add Crop"
    bl_options = {"REGISTER", "UNDO"}

    shape: EnumProperty(
        name="Shape",
        description="The shape of the crop",
        items=(
            ("BOX", "Box", "Crop by a new box at the 3D cursor", "MESH_CUBE", 0),
            ("ELLIPSOID", "Ellipsoid", "Crop by a new ellipsoid at the 3D cursor", "SPHERE", 1),
            ("MESH", "Selected Mesh", "Crop by a closed mesh that is selected too", "MESH_DATA", 2),
        ),
    )

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return _scan(context) is not None

    def execute(self, context: bpy.types.Context) -> set[str]:
        scan = _scan(context)
        obj = _selected_mesh(context, scan) if self.shape == "MESH" else _new_empty(context, scan, self.shape)
        if obj is None:
            self.report({"ERROR"}, "Select a closed mesh, and then the scan with Shift")
            return {"CANCELLED"}
        crop = scan.splat_stream.crops.add()
        crop.object = obj
        crop.shape, crop.follows_scan = self.shape, True
        scan.splat_stream.active_crop = len(scan.splat_stream.crops) - 1
        if obj.name in context.view_layer.objects:
            select_only(context, obj)
        return {"FINISHED"}


def _scan(context: bpy.types.Context) -> Any:
    scan = context.object if is_splat_object(context.object) else scan_cropped_by(context.object)
    return scan if scan and scan.is_editable else None


def _new_empty(context: bpy.types.Context, scan: bpy.types.Object, shape: str) -> bpy.types.Object:
    context.view_layer.update()
    world = np.array(scan.matrix_world, np.float64)
    corners = brackets.object_corners(scan) @ world[:3, :3].T + world[:3, 3]
    low, high, middle = corners.min(axis=0), corners.max(axis=0), np.array(context.scene.cursor.location)
    half = _SHARE_OF_SCAN * (high - low).max()
    # A cursor that was never placed may lie far from the scan, where the crop would leave nothing.
    if (np.abs(middle - middle.clip(low, high)) > half / 2).any():
        middle = (low + high) / 2
    elif view := context.region_data:
        distance = np.linalg.norm(middle - view.view_matrix.inverted().translation)
        half = min(half, _SHARE_OF_VIEW * (distance if view.is_perspective else view.view_distance)) or half
    empty = bpy.data.objects.new(f"{scan.name} Crop", None)
    empty.empty_display_type = "CUBE" if shape == "BOX" else "SPHERE"
    empty.parent = scan
    empty.matrix_basis = scan.matrix_world.inverted_safe() @ Matrix.LocRotScale(middle, None, (half,) * 3)
    crops.link_beside(empty, scan)
    return empty


def _selected_mesh(context: bpy.types.Context, scan: bpy.types.Object) -> bpy.types.Object | None:
    depsgraph = context.evaluated_depsgraph_get()
    for obj in context.selected_objects:
        if not is_splat_object(obj) and obj.is_editable and closed_mesh(obj.evaluated_get(depsgraph)):
            obj.display_type, obj.hide_render = "WIRE", True
            for kind in ("camera", "diffuse", "glossy", "transmission", "volume_scatter", "shadow"):
                setattr(obj, f"visible_{kind}", False)
            if not obj.parent and scan not in obj.children_recursive:
                obj.parent, obj.matrix_parent_inverse = scan, scan.matrix_world.inverted_safe()
            return obj
    return None


def scan_cropped_by(obj: bpy.types.Object | None) -> Any:
    """Its parent, if that is a scan that it crops."""
    scan: Any = obj and obj.parent
    return scan if is_splat_object(scan) and any(c.object == obj for c in scan.splat_stream.crops) else None


class SPLAT_STREAM_OT_remove_crop(bpy.types.Operator):
    """Remove the crop from the list. Its object stays in the scene"""

    bl_idname = "splat_stream.remove_crop"
    bl_label = "Remove Crop"
    bl_options = {"REGISTER", "UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        scan = _scan(context)
        return bool(scan) and scan.splat_stream.active_crop < len(scan.splat_stream.crops)

    def execute(self, context: bpy.types.Context) -> set[str]:
        settings = _scan(context).splat_stream
        try:
            settings.crops.remove(settings.active_crop)
        except TypeError:
            self.report({"ERROR"}, "This crop comes from a linked library: it can only be disabled")
            return {"CANCELLED"}
        crops.keep_evaluated(settings.id_data)
        settings.active_crop = max(0, min(settings.active_crop, len(settings.crops) - 1))
        return {"FINISHED"}


classes = (SPLAT_STREAM_OT_add_crop, SPLAT_STREAM_OT_remove_crop)
