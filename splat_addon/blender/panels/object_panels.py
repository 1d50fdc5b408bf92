"""The settings of one splat object."""

from typing import Any

import bpy

from ...core.asset import Asset
from ...core.errors import SplatError
from ...formats.opening import is_url
from .. import paths, preferences, timer
from ..objects import is_deleted, is_splat_object
from ..widgets import Section, bar, building, count, sentence
from .editing_panels import AlignPanel, EditPanel, draw_crop
from .integration_panel import IntegrationPanel


def _opened(obj: bpy.types.Object) -> tuple[Asset | None, str]:
    """The scene, or why it cannot be opened; neither while it is being opened."""
    try:
        return preferences.configure_engine().try_open(paths.location_of(obj)), ""
    except SplatError as error:
        return None, str(error)
    finally:
        timer.wake_if_needed()


def _summary(asset: Asset) -> str:
    facts = asset.layout.facts
    if "splats" not in facts:
        return f"{asset.format}, {count(facts['rows'])} rows" if "rows" in facts else asset.format
    return f"{count(facts['splats'])} splats" + f", {facts['levels']} levels" * (facts["levels"] > 1)


def _draw_build(context: bpy.types.Context, layout: bpy.types.UILayout) -> bool:
    """Returns whether its levels are unfinished."""
    build = preferences.configure_engine().build_of(paths.location_if_known(context.object))
    if not build or build.is_complete:
        return False
    if build.is_over:
        sentence(context, layout, build.error or "Its levels are not built, so this is only a preview.")
        layout.operator("splat_stream.build_levels", icon="PLAY")
    else:
        row = layout.row(align=True)
        bar(row, build.share, building(build))
        row.operator("splat_stream.build_levels", text="", icon="X").cancel_build = True
    return True


class SourcePanel(Section):
    name = "object"
    bl_label = "Splat Scene"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return is_splat_object(context.object)

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.form(), context.object.splat_stream
        asset, problem = _opened(context.object)
        row = layout.row(align=True)
        remote = is_url(settings.filepath)
        # Not a text field: that would put a signed URL's token on the screen.
        field = row.box()
        field.scale_y = 0.5
        field.label(text=paths.shown(settings.filepath), translate=False)
        row.operator("splat_stream.relink", text="", icon="FILEBROWSER")
        row.operator("splat_stream.relink", text="", icon="URL").ask_for_url = True
        row.operator("splat_stream.reload", text="", icon="FILE_REFRESH")
        if problem:
            sentence(context, layout, problem)
            if remote and not bpy.app.online_access:
                layout.operator(
                    "screen.userpref_show", text="Online Access...", icon="INTERNET"
                ).section = "SYSTEM"
            else:
                layout.operator("splat_stream.relink", text="Relink...", icon="LINKED").ask_for_url = remote
        elif not _draw_build(context, layout):
            layout.label(text=_summary(asset) if asset else "Opening...", translate=False)
        row = layout.row(align=True)
        row.prop(settings, "up_axis")
        row.operator("splat_stream.flip", text="", icon="ARROW_LEFTRIGHT")
        layout.prop(settings, "display")
        if asset and asset.environment and not asset.environment.named:
            if not settings.use_unnamed_environment:
                offer = "An environment.sog lies beside this scene. It may be its sky."
                sentence(context, layout, offer, "WORLD")
            layout.prop(settings, "use_unnamed_environment")


class LookPanel(Section):
    name = "look"
    bl_label = "Look"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.form()
        for names in (
            ("exposure", "tint", "temperature"),
            ("black_point", "white_point", "contrast", "saturation"),
            ("opacity", "splat_size", "sh_bands"),
        ):
            column = layout.column(align=True)
            for name in names:
                column.prop(context.object.splat_stream, name)


class LevelsPanel(Section):
    name = "levels"
    bl_label = "Levels of Detail"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.form(), context.object.splat_stream
        asset, _ = _opened(context.object)
        has_levels = bool(asset and asset.layout.facts.get("levels", 1) > 1)
        column = layout.column(align=True)
        column.active = has_levels
        column.prop(settings, "finest_level", text="Finest")
        column.prop(settings, "coarsest_level", text="Coarsest")


class SPLAT_STREAM_UL_crops(bpy.types.UIList):
    def draw_item(
        self,
        _context: bpy.types.Context,
        layout: bpy.types.UILayout,
        _data: Any,
        crop: Any,
        _icon: int,
        _active_data: Any,
        _active_property: str,
    ) -> None:
        icon = crop.bl_rna.properties["shape"].enum_items[crop.shape].icon
        name = crop.object.name if crop.object and not is_deleted(crop.object) else "No object"
        layout.label(text=name, icon=icon, translate=False)
        layout.prop(crop, "enabled", text="")


class CropsPanel(Section):
    name = "crops"
    bl_label = "Crop"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.form(), context.object.splat_stream
        row = layout.row()
        row.template_list("SPLAT_STREAM_UL_crops", "", settings, "crops", settings, "active_crop", rows=2)
        buttons = row.column(align=True)
        buttons.operator_menu_enum("splat_stream.add_crop", "shape", text="", icon="ADD")
        buttons.operator("splat_stream.remove_crop", text="", icon="REMOVE")
        if settings.active_crop < len(settings.crops):
            crop = settings.crops[settings.active_crop]
            column = layout.column()
            column.prop(crop, "object")
            draw_crop(context, column, crop)


SECTIONS = (SourcePanel, AlignPanel, EditPanel, CropsPanel, LookPanel, IntegrationPanel, LevelsPanel)
