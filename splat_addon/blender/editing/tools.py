"""The selecting tools of the toolbar, their keys, and Tab, which takes one up and puts it down."""

from itertools import pairwise
from typing import Any

import bpy
import numpy as np
from bpy import props

from ..objects import EditsSplatObject, is_splat_object
from ..redraw import redraw_viewports
from .marks import TOOL_PREFIX, active_tool, is_editing
from .sketch import circle, draw_lines

_GESTURES = {
    "BOX": ("ops.generic.select_box", "Select splats by dragging a box"),
    "LASSO": ("ops.generic.select_lasso", "Select splats by drawing around them"),
    "BRUSH": ("ops.generic.select_circle", "Select splats by painting over them"),
    "SPHERE": (
        "ops.mesh.primitive_sphere_add_gizmo",
        "Select splats by dragging a sphere out from a point on them",
    ),
}
_MODES = {
    "SET": {},
    "ADD": {"shift": True},
    "SUBTRACT": {"ctrl": True},
    "INTERSECT": {"shift": True, "ctrl": True},
}
_bindings: list[tuple[bpy.types.KeyMap, bpy.types.KeyMapItem]] = []


class SplatStreamEditing(bpy.types.PropertyGroup):
    use_through: props.BoolProperty(
        name="Select Through", description="Also select the splats that others hide, as with X-ray on"
    )
    show_erased: props.BoolProperty(
        name="Show Erased",
        description="While editing, show the erased splats in red, so that they can be restored",
        update=lambda _self, _context: redraw_viewports(),
    )
    brush_radius: props.IntProperty(
        name="Radius", description="The size of the brush", subtype="PIXEL", default=25, min=3, max=500
    )
    own_tool: props.StringProperty(
        name="Own Tool", description="The tool that Tab takes up", default=TOOL_PREFIX + "lasso"
    )
    other_tool: props.StringProperty(
        name="Other Tool", description="The tool that Tab goes back to", default="builtin.select_box"
    )


class SPLAT_STREAM_OT_edit(bpy.types.Operator):
    """Start or stop selecting and erasing the splats of the active scan"""

    bl_idname = "splat_stream.edit"
    bl_label = "Edit Splats"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        objects = (context.object, *context.selected_objects) if context.mode == "OBJECT" else ()
        return bool(context.workspace) and any(map(is_splat_object, objects))

    def execute(self, context: bpy.types.Context) -> set[str]:
        if not is_splat_object(context.object):
            # Or its brackets would enter Edit Mode along with the active mesh.
            for scan in filter(is_splat_object, context.selected_objects):
                scan.select_set(False)
            return {"PASS_THROUGH"}
        if not EditsSplatObject.poll(context):
            self.report({"ERROR"}, "A linked scan cannot be edited: make it local, or a library override")
            return {"CANCELLED"}
        if is_editing(context):
            leave(context)
        else:
            settings = context.window_manager.splat_stream
            settings.other_tool = active_tool(context) or settings.other_tool
            _take_up(context, settings.own_tool)
        return {"FINISHED"}


def leave(context: bpy.types.Context) -> None:
    settings = context.window_manager.splat_stream
    settings.own_tool = active_tool(context)
    _take_up(context, settings.other_tool)


def _take_up(context: bpy.types.Context, tool: str) -> None:
    """Also from the Properties editor."""
    for area in [area for area in context.screen.areas if area.type == "VIEW_3D"][:1]:
        with context.temp_override(area=area, region=area.regions[-1]):
            bpy.ops.wm.tool_set_by_id(name=tool)
    redraw_viewports()


def _key(operator: str, key: str, modifiers: dict[str, bool], **properties: Any) -> tuple[Any, ...]:
    return operator, {"type": key, "value": "PRESS", **modifiers}, {"properties": list(properties.items())}


def _keys(gesture: str) -> tuple[Any, ...]:
    drags = (
        _key("splat_stream.select_gesture", "LEFTMOUSE", modifiers, gesture=gesture, mode=mode)
        for mode, modifiers in _MODES.items()
    )
    return (
        *drags,
        _key("splat_stream.select_all", "A", {}, action="SELECT"),
        _key("splat_stream.select_all", "A", {"alt": True}, action="DESELECT"),
        _key("splat_stream.select_all", "I", {"ctrl": True}, action="INVERT"),
        _key("splat_stream.erase", "X", {}),
        _key("splat_stream.erase", "DEL", {}),
        _key("splat_stream.separate", "P", {}),
        _key("wm.tool_set_by_id", "B", {}, name=TOOL_PREFIX + "box"),
        _key("wm.tool_set_by_id", "L", {}, name=TOOL_PREFIX + "lasso"),
        _key("wm.tool_set_by_id", "C", {}, name=TOOL_PREFIX + "brush"),
        _key("wm.context_toggle", "H", {"alt": True}, data_path="window_manager.splat_stream.show_erased"),
    )


def _draw_settings(context: bpy.types.Context, layout: bpy.types.UILayout, tool: Any) -> None:
    settings = context.window_manager.splat_stream
    if tool.idname.endswith("brush"):
        layout.prop(settings, "brush_radius")
    if not tool.idname.endswith("sphere"):
        layout.prop(settings, "use_through")
    layout.prop(settings, "show_erased")


def _draw_brush(context: bpy.types.Context, _tool: Any, xy: tuple[int, int]) -> None:
    draw_lines([circle(np.array(xy), context.window_manager.splat_stream.brush_radius)])


def _tool(gesture: str) -> Any:
    icon, description = _GESTURES[gesture]
    attributes = {
        "bl_space_type": "VIEW_3D",
        "bl_context_mode": "OBJECT",
        "bl_idname": TOOL_PREFIX + gesture.lower(),
        "bl_label": f"Splat {gesture.title()}",
        "bl_description": description,
        "bl_icon": icon,
        "bl_cursor": "CROSSHAIR",
        "bl_keymap": _keys(gesture),
        "draw_settings": _draw_settings,
    }
    if gesture == "BRUSH":
        attributes["draw_cursor"] = _draw_brush
    return type(f"SplatStream{gesture.title()}Tool", (bpy.types.WorkSpaceTool,), attributes)


_TOOLS = [_tool(gesture) for gesture in _GESTURES]
classes = (SplatStreamEditing, SPLAT_STREAM_OT_edit)


def register() -> None:
    bpy.types.WindowManager.splat_stream = props.PointerProperty(type=SplatStreamEditing)
    if bpy.app.background:
        return
    bpy.utils.register_tool(_TOOLS[0], separator=True, group=True)
    for before, tool in pairwise(_TOOLS):
        bpy.utils.register_tool(tool, after={before.bl_idname})
    keymap = bpy.context.window_manager.keyconfigs.addon.keymaps.new(name="Object Non-modal")
    _bindings.append((keymap, keymap.keymap_items.new(SPLAT_STREAM_OT_edit.bl_idname, "TAB", "PRESS")))


def unregister() -> None:
    del bpy.types.WindowManager.splat_stream
    while _bindings:
        keymap, item = _bindings.pop()
        keymap.keymap_items.remove(item)
        for tool in reversed(_TOOLS):
            bpy.utils.unregister_tool(tool)
