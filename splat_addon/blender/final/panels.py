"""Panels for the settings of final frames."""

import bpy

from .. import native
from ..objects import is_splat_object
from ..widgets import Section, sentence
from . import outcome
from .camera import ENGINE


class _PropertiesPanel(Section, bpy.types.Panel):
    bl_space_type = "PROPERTIES"
    bl_region_type = "WINDOW"


class _OwnEnginePanel(_PropertiesPanel):
    """Settings that our engine honours, and whose usual panels belong to Cycles and EEVEE."""

    bl_context = "render"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return context.engine == ENGINE


class SPLAT_STREAM_PT_final(_PropertiesPanel):
    bl_label = "Splat Stream Render"
    bl_context = "render"

    def draw(self, context: bpy.types.Context) -> None:
        layout, scene = self.form(animated=False), context.scene
        settings = scene.splat_stream_render
        column = layout.column()
        column.prop(settings, "use_full_detail")
        row = column.row()
        row.active = not settings.use_full_detail
        row.prop(settings, "splat_budget")
        layout.prop(settings, "color_mode")
        layout.prop(settings, "blur_samples")
        if native.IS_AVAILABLE and context.engine == "CYCLES":
            layout.prop(settings, "ray_traced_budget")
        layout.column(heading="View Layer").prop(context.view_layer.splat_stream_render, "use_splats")
        if outcome.latest.failure:
            sentence(context, layout, f"The last render failed: {outcome.latest.failure}")


class SPLAT_STREAM_PT_final_film(_OwnEnginePanel):
    bl_label = "Film"

    def draw(self, context: bpy.types.Context) -> None:
        self.form(animated=False).prop(context.scene.render, "film_transparent", text="Transparent")


class SPLAT_STREAM_PT_final_motion_blur(_OwnEnginePanel):
    bl_label = "Motion Blur"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_header(self, context: bpy.types.Context) -> None:
        self.layout.prop(context.scene.render, "use_motion_blur", text="")

    def draw(self, context: bpy.types.Context) -> None:
        layout, render = self.form(animated=False), context.scene.render
        layout.active = render.use_motion_blur
        layout.prop(render, "motion_blur_position", text="Position")
        layout.prop(render, "motion_blur_shutter")
        layout.template_curve_mapping(render, "motion_blur_shutter_curve")


class SPLAT_STREAM_PT_final_panorama(_PropertiesPanel):
    bl_label = "Panorama"
    bl_context = "data"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return context.engine == ENGINE and bool(context.camera) and context.camera.type == "PANO"

    def draw(self, context: bpy.types.Context) -> None:
        layout, camera = self.form(animated=False), context.camera
        layout.prop(camera, "panorama_type", text="Type")
        if camera.panorama_type != "EQUIRECTANGULAR":
            sentence(context, layout, "This engine needs the Equirectangular type.")
            return
        for angle in ("latitude", "longitude"):
            column = layout.column(align=True)
            column.prop(camera, f"{angle}_min", text=f"{angle.title()} Min")
            column.prop(camera, f"{angle}_max", text="Max")


class SPLAT_STREAM_PT_final_object(bpy.types.Panel):
    bl_label = "Render"
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Splat Stream"
    bl_options = {"DEFAULT_CLOSED"}
    bl_order = 100

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return is_splat_object(context.object)

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings = self.layout, context.object.splat_stream_render
        layout.use_property_split = True
        layout.prop(settings, "use_ray_tracing")
        if settings.use_ray_tracing and not native.IS_AVAILABLE:
            sentence(context, layout, "Needs Blender 5.3 or later.")
        elif settings.use_ray_tracing and context.engine != "CYCLES":
            sentence(context, layout, "Only Cycles traces splats.", "INFO")


register, unregister = bpy.utils.register_classes_factory(
    (
        SPLAT_STREAM_PT_final,
        SPLAT_STREAM_PT_final_film,
        SPLAT_STREAM_PT_final_motion_blur,
        SPLAT_STREAM_PT_final_panorama,
        SPLAT_STREAM_PT_final_object,
    )
)
