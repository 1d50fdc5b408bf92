"""Blender 5.3's own splats: a point cloud with their attributes."""

from dataclasses import replace
from typing import Any

import bpy
import numpy as np
from bpy.props import IntProperty
from mathutils import Matrix

from ..core.arrays import Array
from ..core.chunk import SH_COEFFICIENTS, Splats
from ..core.errors import SplatError
from ..core.placement import Look, Placement
from ..core.quality import Quality
from ..core.view import View
from . import crops, placements, preferences
from .objects import is_splat_object, select_only

IS_AVAILABLE = bpy.app.version >= (5, 3)
_NATIVE_BANDS = 3
# Seen from this many diagonals away, all of a scan is about equally near, and gets an even share.
_DISTANCE, _PANORAMA_PIXELS = 20, (1 << 21, 1 << 20)


def fill(obj: bpy.types.Object, rows: Splats, placement: Placement) -> None:
    """`rows` are in file coordinates."""
    # Blender keeps single precision, which survey coordinates would use up.
    to_file = np.eye(4)
    to_file[:3, 3] = np.median(rows.position, axis=0) if len(rows.position) else 0
    _fill(obj.data, replace(rows, position=rows.position - to_file[:3, 3]), placement.look)
    obj.matrix_world = Matrix(placement.matrix @ to_file)


def _fill(data: bpy.types.PointCloud, rows: Splats, look: Look) -> None:
    rows = look.grade.applied_to(rows, is_linear=False)
    opacity = (rows.opacity * look.opacity).clip(0, 1)
    attributes: dict[str, tuple[str, str, Array]] = {
        "position": ("FLOAT_VECTOR", "vector", rows.position),
        "scale": ("FLOAT_VECTOR", "vector", rows.scale * look.splat_size),
        "rotation": ("QUATERNION", "value", rows.rotation_wxyz),
        "radiance:base": ("FLOAT4", "vector", np.column_stack([rows.f_dc, opacity])),
    }
    for index in range(min(rows.sh.shape[1], SH_COEFFICIENTS[min(look.sh_bands, _NATIVE_BANDS)])):
        attributes[f"radiance:sh_{index}"] = ("FLOAT_VECTOR", "vector", rows.sh[:, index])
    data.type = "GAUSSIAN_SPLAT"
    data.resize(len(rows.position))
    for name, (kind, field, values) in attributes.items():
        attribute = data.attributes.get(name) or data.attributes.new(name, kind, "POINT")
        attribute.data.foreach_set(field, np.ravel(values).astype(np.float32))


class SPLAT_STREAM_OT_to_point_cloud(bpy.types.Operator):
    """Make Blender's own splats of what is left of the scan, for Geometry Nodes, and hide the scan"""

    bl_idname = "splat_stream.to_point_cloud"
    bl_label = "Convert to Point Cloud"
    bl_options = {"REGISTER", "UNDO"}

    count: IntProperty(
        name="Most Splats",
        description="A larger scan is taken at a coarser level of detail",
        default=1_000_000,
        min=1,
        max=100_000_000,
    )

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if not IS_AVAILABLE:
            cls.poll_message_set("It needs Blender 5.3 or later")
        return IS_AVAILABLE and is_splat_object(context.object) and context.mode == "OBJECT"

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[Any]:
        return context.window_manager.invoke_props_dialog(self)

    def execute(self, context: bpy.types.Context) -> set[Any]:
        scan, engine = context.object, preferences.configure_engine()
        try:
            instance = placements.own_instance(context.evaluated_depsgraph_get(), scan)
            (placement,) = placements.place([instance], True, self.count).placements
            # As a rule, what is cropped away takes nothing from the count.
            rule = instance.whole_rule
            placement = replace(placement, crops=(), kept=rule if rule.is_selective else None)
            pose = np.eye(4)
            pose[:3, 3] = instance.corners.mean(axis=0) + _DISTANCE * np.ptp(instance.corners, axis=0)
            found = engine.extract(
                [placement], View.equirectangular(pose, _PANORAMA_PIXELS), Quality(self.count)
            )
        except SplatError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        cloud = bpy.data.objects.new(f"{scan.name} Points", bpy.data.pointclouds.new(f"{scan.name} Points"))
        fill(cloud, found[0], placement)
        crops.link_beside(cloud, scan)
        select_only(context, cloud)
        scan.hide_set(True)
        scan.hide_render = scan.is_editable or scan.hide_render
        self.report({"INFO"}, f"Made {len(found[0]):,} splats")
        return {"FINISHED"}


classes = (SPLAT_STREAM_OT_to_point_cloud,)
