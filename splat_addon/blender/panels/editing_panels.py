"""Aligning a scan, and editing its splats."""

from typing import Any

import bpy

from .. import native
from ..editing.cropping import scan_cropped_by
from ..editing.marks import TOOL_PREFIX, active_tool, is_editing
from ..meshes import closed_mesh
from ..widgets import Section, sentence

_TOOLS = ("box", "lasso", "brush", "sphere")
_FILTERS = {
    "use_floaters": ("floater_distance", "floater_neighbours"),
    "use_size": ("size_min", "size_max"),
    "use_opacity": ("opacity_min", "opacity_max"),
    "use_color": ("color", "color_tolerance"),
}


class AlignPanel(Section):
    name = "align"
    bl_label = "Align"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, _context: bpy.types.Context) -> None:
        column = self.layout.column(align=True)
        for operator in ("level_automatically", "level", "set_scale", "set_origin"):
            column.operator(f"splat_stream.{operator}")


class EditPanel(Section):
    name = "edit"
    bl_label = "Edit"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, context.object.splat_stream
        layout.operator("splat_stream.edit", icon="EDITMODE_HLT", depress=is_editing(context))
        if is_editing(context):
            _draw_selecting(context, layout)
            _draw_filters(layout, settings.filters)
            row = layout.row(align=True)
            for operator in ("erase", "restore", "separate"):
                row.operator(f"splat_stream.{operator}", text=operator.title())
        if count := len(settings.edits):
            row = layout.row()
            row.label(text=f"{count:,} edit{'s' * (count > 1)}", translate=False)
            row.operator("splat_stream.restore_all", text="Restore All")
        column = layout.column(align=True)
        column.operator("splat_stream.export_scene", text="Export...", icon="EXPORT")
        if native.IS_AVAILABLE:
            column.operator("splat_stream.to_point_cloud", icon="POINTCLOUD_DATA")


def _draw_selecting(context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
    column = layout.column(align=True)
    if context.area.type == "VIEW_3D":
        row = column.row(align=True)
        for name in _TOOLS:
            is_active = active_tool(context) == TOOL_PREFIX + name
            row.operator("wm.tool_set_by_id", text=name.title(), depress=is_active).name = TOOL_PREFIX + name
    row = column.row(align=True)
    for action, text in (("SELECT", "All"), ("DESELECT", "None"), ("INVERT", "Invert")):
        row.operator("splat_stream.select_all", text=text).action = action
    column = layout.column(align=True)
    for name in ("use_through", "show_erased"):
        column.prop(context.window_manager.splat_stream, name)


def _draw_filters(layout: bpy.types.UILayout, filters: Any) -> None:
    column = layout.box().column(align=True)
    for switch, names in _FILTERS.items():
        column.prop(filters, switch)
        for name in names if getattr(filters, switch) else ():
            column.prop(filters, name, text="" if name == "color" else None)


class CropObjectPanel(Section):
    """A new crop is the active object, so its scan's panel is out of sight."""

    name = "crop_object"
    bl_label = "Splat Crop"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return scan_cropped_by(context.object) is not None

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.form()
        for crop in scan_cropped_by(context.object).splat_stream.crops:
            if crop.object == context.object:
                draw_crop(context, layout, crop)
                layout.prop(crop, "enabled")


def draw_crop(context: bpy.types.Context, layout: bpy.types.UILayout, crop: Any) -> None:
    layout.prop(crop, "shape")
    layout.row().prop(crop, "keep", expand=True)
    obj = crop.object
    if crop.shape == "MESH" and obj and not closed_mesh(obj.evaluated_get(context.evaluated_depsgraph_get())):
        sentence(context, layout, "It is not a closed mesh, so it crops by its box.")
