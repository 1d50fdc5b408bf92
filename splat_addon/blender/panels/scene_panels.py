"""The budgets and the allocator, which all of a Blender scene's splat objects share."""

import bpy

from .. import anchors, preferences, running
from ..objects import is_splat_object
from ..viewport import state
from ..widgets import Section, bar, count, sentence

_MOST_MESSAGES = 4


def _regions(context: bpy.types.Context) -> list[state.RegionState]:
    """Those of the sidebar's own viewport; elsewhere, all."""
    if context.area.type != "VIEW_3D":
        return list(state.regions.values())
    keys = {region.as_pointer() for region in context.area.regions}
    return [region for key, region in state.regions.items() if key in keys]


class StreamingPanel(Section):
    name = "scene"
    bl_label = "Splat Streaming"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return context.area.type == "VIEW_3D" or bool(state.regions) or is_splat_object(context.object)

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.form(animated=False), context.scene.splat_stream
        if regions := _regions(context):
            self._draw_use(context, regions)
        elif not is_splat_object(context.object):
            row = layout.row(align=True)
            row.operator("splat_stream.import_scene", text="Import", icon="IMPORT")
            row.operator("splat_stream.import_scene", text="From URL", icon="URL").ask_for_url = True
        layout.prop(settings, "splat_budget")
        if chosen := preferences.stored():
            chosen.draw_vram_budget(layout)

    def _draw_use(self, context: bpy.types.Context, regions: list[state.RegionState]) -> None:
        settings, engine = context.scene.splat_stream, running.engine()
        statuses = [region.status for region in regions if region.status]
        messages = [message for status in statuses for message in status.messages]
        column = self.layout.column(align=True)
        if any(region.opening for region in regions):
            bar(column, 0, "Opening...")
        elif statuses:
            progress = min(status.progress for status in statuses)
            settled = all(status.settled for status in statuses)
            text = "Partial" if any(status.partial for status in statuses) else "Loaded"
            text = "Failed" if any(status.failed for status in statuses) else text
            bar(column, progress, text if settled else f"Streaming {progress:.0%}")
        drawn = max((status.splats_drawn for status in statuses), default=0)
        bar(column, drawn / settings.splat_budget, f"{count(drawn)} of {count(settings.splat_budget)} splats")
        if engine:
            usage = engine.usage()
            used, budget = (
                size / preferences.MEGABYTE for size in (usage.gpu_bytes, usage.vram_budget_bytes)
            )
            bar(column, used / max(budget, 1), f"{used:,.0f} of {budget:,.0f} MB VRAM")
            messages += usage.notices
        # The active object's own panel is already saying what is wrong with it.
        if not (context.area.type == "VIEW_3D" and is_splat_object(context.object)):
            messages = [problem for region in regions for problem in region.problems] + messages
        for message in list(dict.fromkeys(messages))[:_MOST_MESSAGES]:
            sentence(context, self.layout, message)


class AllocationPanel(Section):
    name = "allocation"
    bl_label = "Allocation"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        column = self.form().column()
        for name in ("allocator", "max_error_pixels"):
            column.prop(context.scene.splat_stream, name)


class NavigationPanel(Section):
    name = "navigation"
    bl_label = "While Navigating"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        column = self.form(animated=False).column()
        column.prop(context.scene.splat_stream, "navigation_share", text="Splat Budget")
        column.prop(context.scene.splat_stream, "target_fps", text="Frame Rate")


class FoveationPanel(Section):
    name = "foveation"
    bl_label = "Foveation"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_header(self, context: bpy.types.Context) -> None:
        self.layout.prop(context.scene.splat_stream, "use_foveation", text="")

    def draw(self, context: bpy.types.Context) -> None:
        column, settings = self.form().column(), context.scene.splat_stream
        column.active = settings.use_foveation
        for name in ("foveation_strength", "foveation_radius", "foveation_object"):
            column.prop(settings, name)
        if not settings.foveation_object:
            column.prop(settings, "foveation_centre")


class AnchorPanel(Section):
    name = "anchor"
    bl_label = "Anchor"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(context.scene.splat_stream.anchor and anchors.of_scene(context.scene))

    def draw(self, context: bpy.types.Context) -> None:
        if anchor := anchors.of_scene(context.scene):
            column = self.layout.column(align=True)
            column.label(text=f"Latitude {anchor.latitude:.8f}°")
            column.label(text=f"Longitude {anchor.longitude:.8f}°")
            column.label(text=f"Height {anchor.height:.3f} m")


class InspectionPanel(Section):
    name = "inspection"
    bl_label = "Inspect"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        column = self.form(animated=False).column()
        column.prop(context.scene.splat_stream, "overlay")
        column.prop(context.scene.splat_stream, "freeze_selection")


SECTIONS = (StreamingPanel, AnchorPanel, AllocationPanel, NavigationPanel, FoveationPanel, InspectionPanel)
