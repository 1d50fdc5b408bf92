"""The buttons of the panels and the preferences."""

from typing import TYPE_CHECKING

import bpy
from bpy.props import BoolProperty

from . import anchors, brackets, preferences, timer
from .objects import EditsSplatObject, is_splat_object, splat_objects
from .opening import ChoosesScene, OpensScene
from .paths import location_if_known, location_of
from .redraw import redraw_panels, redraw_viewports

if TYPE_CHECKING:
    from ..survey.outline import Outline


def _by_id(session_uid: int) -> list[bpy.types.Object]:
    """An object may be deleted, or replaced by undo, while its scene is being read."""
    return [obj for obj in splat_objects() if obj.session_uid == session_uid]


class SPLAT_STREAM_OT_relink(ChoosesScene, EditsSplatObject, bpy.types.Operator):
    """Point this object at a scene that has moved, or at another one. Its place and settings stay"""

    bl_idname = "splat_stream.relink"
    bl_label = "Relink Splat Scene"
    bl_options = {"UNDO"}

    def draw(self, _context: bpy.types.Context) -> None:
        self.draw_source(self.layout)

    def location(self, context: bpy.types.Context) -> str:
        self._object_id = context.object.session_uid
        return super().location(context)

    def finish(self, context: bpy.types.Context, location: str, outline: "Outline") -> None:
        for obj in _by_id(self._object_id):
            obj.splat_stream.filepath = self.stored_path(context, location)
            brackets.set_bounds(obj, *outline.bounds)
            anchors.follow(obj, outline.anchor)


class SPLAT_STREAM_OT_reload(OpensScene, bpy.types.Operator):
    """Read the scene again, after its files have changed"""

    bl_idname = "splat_stream.reload"
    bl_label = "Reload Splat Scene"
    bl_options = {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return is_splat_object(context.object)

    def location(self, context: bpy.types.Context) -> str:
        self._object_id = context.object.session_uid
        return location_of(context.object)

    def finish(self, _context: bpy.types.Context, _location: str, outline: "Outline") -> None:
        redraw_viewports()
        for obj in _by_id(self._object_id):
            if obj.is_editable and not obj.override_library:
                brackets.set_bounds(obj, *outline.bounds)
                anchors.follow(obj, outline.anchor)


class SPLAT_STREAM_OT_flip(EditsSplatObject, bpy.types.Operator):
    """Turn the scene over, if it stands on its head"""

    bl_idname = "splat_stream.flip"
    bl_label = "Flip Up Axis"
    bl_options = {"REGISTER", "UNDO"}

    def execute(self, context: bpy.types.Context) -> set[str]:
        settings = context.object.splat_stream
        settings.up_axis = "+-"[settings.up_axis[0] == "+"] + settings.up_axis[1]
        return {"FINISHED"}


class SPLAT_STREAM_OT_build_levels(bpy.types.Operator):
    """Stop building the scene's levels of detail, or go on with it. A render goes on by itself"""

    bl_idname = "splat_stream.build_levels"
    bl_label = "Build Levels"
    bl_options = {"INTERNAL"}

    cancel_build: BoolProperty(name="Cancel", options={"SKIP_SAVE"})

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return is_splat_object(context.object)

    def execute(self, context: bpy.types.Context) -> set[str]:
        preferences.configure_engine().set_building(location_if_known(context.object), not self.cancel_build)
        redraw_viewports()
        redraw_panels()
        timer.wake_if_needed()
        return {"FINISHED"}


class SPLAT_STREAM_OT_clear_cache(bpy.types.Operator):
    """Delete the cached chunks, downloads and built levels. They are made again when they are needed"""

    bl_idname = "splat_stream.clear_cache"
    bl_label = "Clear Cache"

    def execute(self, _context: bpy.types.Context) -> set[str]:
        cache = preferences.read_options().cache
        before = cache.size_bytes() + cache.build_bytes()
        cache.clear()
        freed = max(0, before - cache.size_bytes() - cache.build_bytes()) / preferences.MEGABYTE
        self.report({"INFO"}, f"Cleared {freed:,.1f} MB from the splat cache")
        return {"FINISHED"}


classes = (
    SPLAT_STREAM_OT_relink,
    SPLAT_STREAM_OT_reload,
    SPLAT_STREAM_OT_flip,
    SPLAT_STREAM_OT_build_levels,
    SPLAT_STREAM_OT_clear_cache,
)
