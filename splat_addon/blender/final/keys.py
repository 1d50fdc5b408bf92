"""What a render's handlers cannot see for themselves: where it was started, and Esc."""

from typing import Any

import bpy

from . import render_camera

is_escaped = False
_items: list[tuple[bpy.types.KeyMap, bpy.types.KeyMapItem]] = []


class SPLAT_STREAM_OT_note_render(bpy.types.Operator):
    """Note the editor from which a render is about to start"""

    bl_idname = "splat_stream.note_render"
    bl_label = "Note Render"
    bl_options = {"INTERNAL"}

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[Any]:
        render_camera.note_request(context)
        return {"PASS_THROUGH"}


class SPLAT_STREAM_OT_watch_escape(bpy.types.Operator):
    """Stop loading the splats of a frame when Esc is pressed"""

    bl_idname = "splat_stream.watch_escape"
    bl_label = "Watch for Esc"
    bl_options = {"INTERNAL"}

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[Any]:
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, _context: bpy.types.Context, event: bpy.types.Event) -> set[Any]:
        global is_escaped
        is_escaped |= event.type == "ESC" and event.value == "PRESS"
        return {"PASS_THROUGH"} if bpy.app.is_job_running("RENDER") else {"CANCELLED", "PASS_THROUGH"}


def watch_escape() -> None:
    global is_escaped
    is_escaped = False
    for window in bpy.context.window_manager.windows if bpy.app.is_job_running("RENDER") else ():
        with bpy.context.temp_override(window=window):
            bpy.ops.splat_stream.watch_escape("INVOKE_DEFAULT")


def _note_menu(_menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    render_camera.note_request(context)


def register() -> None:
    bpy.utils.register_class(SPLAT_STREAM_OT_note_render)
    bpy.utils.register_class(SPLAT_STREAM_OT_watch_escape)
    bpy.types.TOPBAR_MT_render.append(_note_menu)
    if config := bpy.context.window_manager.keyconfigs.addon:
        keymap = config.keymaps.new(name="Screen")
        _items.append(
            (keymap, keymap.keymap_items.new(SPLAT_STREAM_OT_note_render.bl_idname, "F12", "PRESS", any=True))
        )


def unregister() -> None:
    while _items:
        keymap, item = _items.pop()
        keymap.keymap_items.remove(item)
    bpy.types.TOPBAR_MT_render.remove(_note_menu)
    bpy.utils.unregister_class(SPLAT_STREAM_OT_watch_escape)
    bpy.utils.unregister_class(SPLAT_STREAM_OT_note_render)
