"""Making a splat object from a file, a folder or a URL."""

from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ..arrays import Array
from ..errors import SplatError
from ..formats.bulk import bulk_bounds
from ..formats.opening import is_url
from . import framing, locations, preferences, proxy
from .properties import UP_AXIS_ITEMS

EXTENSIONS = (".json", ".sog", ".zip", ".rad")


def measure(location: str) -> tuple[Array, Array]:
    """Read the scene afresh and find its bulk. This is all that can fail, and it changes nothing."""
    from ..formats.opening import open_scene

    access = preferences.access()
    return bulk_bounds(open_scene(location, access), access)


class ChoosesScene:
    """The file browser's side of an operator that takes a scene."""

    filepath: StringProperty(
        name="File Path",
        description="A lod-meta.json, meta.json, .sog, .zip or .rad file, a folder that holds one, or a URL",
        subtype="FILE_PATH",
        options={"SKIP_SAVE", "PATH_SUPPORTS_BLEND_RELATIVE"},
    )
    filter_glob: StringProperty(default=";".join("*" + ending for ending in EXTENSIONS), options={"HIDDEN"})
    relative_path: BoolProperty(
        name="Relative Path",
        description="Store the path relative to the .blend file",
        default=True,
        options={"SKIP_SAVE"},
    )

    def take_location(self: Any) -> str:
        location = locations.resolve(
            self.filepath.strip() if is_url(self.filepath.strip()) else self.filepath
        )
        if not location:
            raise SplatError("no file or URL is given")
        return location

    def stored_path(self: Any, context: bpy.types.Context, location: str) -> str:
        chosen = self.properties.is_property_set("relative_path")
        relative = self.relative_path if chosen else context.preferences.filepaths.use_relative_paths
        return locations.relative_to(location, bpy.data.filepath) if relative else location

    def browse(self: Any, context: bpy.types.Context) -> set[str]:
        self.relative_path = context.preferences.filepaths.use_relative_paths
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}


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
        for name in ("up_axis", "frame_view", "relative_path"):
            self.layout.prop(self, name)

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[str]:
        # A dropped file arrives with its path set.
        return self.execute(context) if self.filepath else self.browse(context)

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            location = self.take_location()
            low, high = measure(location)
        except SplatError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        name = locations.object_name(location)
        obj = bpy.data.objects.new(name, bpy.data.meshes.new(name))
        obj.splat_stream.filepath = self.stored_path(context, location)
        obj.splat_stream.up_axis = self.up_axis
        proxy.set_bounds(obj, low, high)
        obj.splat_stream.is_scene = True
        context.collection.objects.link(obj)
        for other in context.selected_objects:
            other.select_set(False)
        obj.select_set(True)
        context.view_layer.objects.active = obj
        if self.frame_view:
            framing.frame(context, proxy.file_corners(obj) @ proxy.file_to_object(obj)[:3, :3].T)
        return {"FINISHED"}


classes = (SPLAT_STREAM_OT_import_scene,)
