"""Making a splat object from a file, a folder or a URL."""

from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ..core.arrays import Array
from ..core.errors import SplatError
from ..formats.bounds import robust_bounds
from ..formats.registry import is_url
from . import brackets, framing, paths, preferences, timer
from .properties import UP_AXIS_ITEMS


def measure(location: str) -> tuple[Array, Array]:
    """Read the scene afresh and find its bulk. This is all that can fail, and it leaves the .blend alone."""
    engine = preferences.configure_engine()
    engine.forget(location)
    try:
        return robust_bounds(engine.open(location), preferences.read_options())
    finally:
        # No object may come of it.
        timer.tidy_soon()


def _is_open(collection: bpy.types.Collection) -> bool:
    return collection.is_editable and not collection.override_library


class ChoosesScene:
    """An operator that asks for a scene, in the file browser or as a URL."""

    filepath: StringProperty(
        name="File Path",
        description="A lod-meta.json, meta.json, .sog, .zip or .rad file, a folder that holds one, or a URL",
        subtype="FILE_PATH",
        options={"SKIP_SAVE", "PATH_SUPPORTS_BLEND_RELATIVE"},
    )
    filter_glob: StringProperty(default="*.json;*.sog;*.zip;*.rad", options={"HIDDEN"})
    use_relative_path: BoolProperty(
        name="Relative Path",
        description="Store the path relative to the .blend file",
        default=True,
        options={"SKIP_SAVE"},
    )
    ask_for_url: BoolProperty(description="Ask for a URL in place of a file", options={"HIDDEN", "SKIP_SAVE"})
    url: StringProperty(
        name="URL",
        description="The http or https address of a lod-meta.json, meta.json, .sog or .rad file",
        options={"SKIP_SAVE"},
    )

    def invoke(self: Any, context: Any, event: Any) -> set[Any]:
        # A dropped file arrives with its path set.
        if self.filepath:
            return self.execute(context)
        if self.ask_for_url:
            return context.window_manager.invoke_props_dialog(self, width=520, confirm_text="Open")
        self.use_relative_path = context.preferences.filepaths.use_relative_paths
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def draw_source(self: Any, layout: bpy.types.UILayout) -> None:
        if not self.ask_for_url:
            layout.prop(self, "use_relative_path")
            return
        row = layout.row()
        row.use_property_split = False
        row.activate_init = True
        row.prop(self, "url", text="", icon="URL", placeholder="https://example.com/scene/lod-meta.json")
        if not bpy.app.online_access:
            layout.label(text="Allow Online Access is off, in Preferences > System > Network", icon="ERROR")

    def take_location(self: Any) -> str:
        given = self.url or self.filepath
        if is_url(given):
            return given.strip()
        if self.ask_for_url or self.url:
            raise SplatError("A URL must begin with http:// or https://")
        if not given:
            raise SplatError("No file, folder or URL was given")
        return paths.resolve(given)

    def stored_path(self: Any, context: bpy.types.Context, location: str) -> str:
        chosen = self.properties.is_property_set("use_relative_path")
        relative = self.use_relative_path if chosen else context.preferences.filepaths.use_relative_paths
        return paths.relative_to(location, bpy.data.filepath) if relative else location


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

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            location = self.take_location()
            low, high = measure(location)
        except SplatError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        name = paths.object_name(location)
        obj = bpy.data.objects.new(name, bpy.data.meshes.new(name))
        obj.splat_stream.filepath = self.stored_path(context, location)
        obj.splat_stream.up_axis = self.up_axis
        brackets.set_bounds(obj, low, high)
        obj.splat_stream.is_scene = True
        (context.collection if _is_open(context.collection) else context.scene.collection).objects.link(obj)
        for other in context.selected_objects:
            other.select_set(False)
        obj.select_set(True)
        context.view_layer.objects.active = obj
        if self.frame_view:
            framing.frame(context, brackets.object_corners(obj))
        return {"FINISHED"}


class SPLAT_STREAM_FH_scene(bpy.types.FileHandler):
    bl_label = "Splat Scene"
    bl_import_operator = SPLAT_STREAM_OT_import_scene.bl_idname
    # Not .zip: dropping one of those installs an extension.
    bl_file_extensions = ".json;.sog;.rad"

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
