"""Making a splat object from a file, a folder or a URL."""

import bpy
from bpy.props import BoolProperty, EnumProperty

from ..core.arrays import Array
from ..formats.registry import EXTENSIONS
from . import brackets, framing, paths
from .opening import ChoosesScene
from .properties import UP_AXIS_ITEMS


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
            framing.frame(context, brackets.object_corners(obj))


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
