"""Making a splat object from a file, a folder or a URL."""

import math

import bpy
import numpy as np
from bpy.props import BoolProperty, EnumProperty

from ..core.arrays import Array
from ..formats.registry import EXTENSIONS
from . import brackets, paths
from .opening import ChoosesScene
from .properties import UP_AXIS_ITEMS

# A viewport's lens is stated for this sensor width, in millimetres.
_SENSOR = 72.0
# Skies and backdrops lie far outside the main part of a capture.
_FAR_RADII = 100
_NEAR_RADII = 0.01
# Past this ratio of far to near, the depth buffer no longer separates meshes from splats.
_DEPTH_RANGE = 1e6


def _is_open(collection: bpy.types.Collection) -> bool:
    return collection.is_editable and not collection.override_library


class SPLAT_STREAM_OT_import_scene(ChoosesScene, bpy.types.Operator):
    """Add a Gaussian-splat scene that streams from its files: Streamed SOG, SOG or RAD"""

    bl_idname = "splat_stream.import_scene"
    bl_label = "Import Splat Scene"
    # Not REGISTER: the Info editor would log the call, and with it the token of a signed URL.
    bl_options = {"UNDO"}

    up_axis: EnumProperty(
        name="Up Axis", description="The direction in the file that points up", items=UP_AXIS_ITEMS
    )
    frame_view: BoolProperty(
        name="Frame in Viewport",
        description="Point the viewport at the scene and fit its clip range",
        default=True,
    )

    def draw(self, _context: bpy.types.Context) -> None:
        self.layout.use_property_split = True
        self.layout.use_property_decorate = False
        self.draw_source(self.layout)
        self.layout.prop(self, "up_axis")
        self.layout.prop(self, "frame_view")

    def finish(self, context: bpy.types.Context, location: str, bounds: Array) -> None:
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        name = paths.object_name(location)
        obj = bpy.data.objects.new(name, bpy.data.meshes.new(name))
        obj.splat_stream.filepath = self.stored_path(context, location)
        obj.splat_stream.up_axis = self.up_axis
        brackets.set_bounds(obj, *bounds)
        obj.splat_stream.is_scene = True
        (context.collection if _is_open(context.collection) else context.scene.collection).objects.link(obj)
        for other in context.selected_objects:
            other.select_set(False)
        obj.select_set(True)
        context.view_layer.objects.active = obj
        if self.frame_view:
            frame(context, brackets.object_corners(obj))


class SPLAT_STREAM_FH_scene(bpy.types.FileHandler):
    bl_label = "Splat Scene"
    bl_import_operator = SPLAT_STREAM_OT_import_scene.bl_idname
    # Not .zip: dropping one of those installs an extension.
    bl_file_extensions = ";".join(EXTENSIONS)

    @classmethod
    def poll_drop(cls, context: bpy.types.Context) -> bool:
        return context.area is not None and context.area.type in ("VIEW_3D", "OUTLINER")


def _draw_menu(menu: bpy.types.Menu, _context: bpy.types.Context) -> None:
    operator = SPLAT_STREAM_OT_import_scene.bl_idname
    menu.layout.operator(operator, text="Streamed SOG (lod-meta.json, .sog, .rad)")
    menu.layout.operator(operator, text="Streamed SOG from URL").ask_for_url = True


classes = (SPLAT_STREAM_OT_import_scene, SPLAT_STREAM_FH_scene)


def register() -> None:
    bpy.types.TOPBAR_MT_file_import.append(_draw_menu)


def unregister() -> None:
    bpy.types.TOPBAR_MT_file_import.remove(_draw_menu)


def frame(context: bpy.types.Context, corners: Array) -> None:
    area = _viewport(context)
    if area is None:
        return
    space = area.spaces.active
    radius = float(np.linalg.norm(np.ptp(corners, axis=0))) / 2
    space.clip_end = max(space.clip_end, radius * _FAR_RADII)
    space.clip_start = max(min(space.clip_start, radius * _NEAR_RADII), space.clip_end / _DEPTH_RANGE)
    half_angle = math.atan(
        _SENSOR / 2 / space.lens * min(area.width, area.height) / max(area.width, area.height)
    )
    for view in space.region_quadviews or [space.region_3d]:
        if view.view_perspective == "CAMERA":
            view.view_perspective = "PERSP"
        view.view_location = corners.mean(axis=0)
        view.view_distance = radius / math.tan(half_angle)
    area.tag_redraw()


def _viewport(context: bpy.types.Context) -> bpy.types.Area | None:
    if context.area and context.area.type == "VIEW_3D":
        return context.area
    viewports = [area for area in context.screen.areas if area.type == "VIEW_3D"] if context.screen else []
    return max(viewports, key=lambda area: area.width * area.height, default=None)
