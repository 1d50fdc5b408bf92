"""Putting meshes into a scan."""

from contextlib import suppress

import bpy

from ...core.errors import SplatError
from ..integration import integrating, surface
from ..widgets import Section, sentence


class IntegrationPanel(Section):
    name = "integration"
    bl_label = "Meshes and Light"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        layout, scan, record = self.form(), context.object, context.scene.splat_stream.integration
        column = layout.column(align=True)
        row = column.row(align=True)
        row.operator("splat_stream.integrate", icon="LIGHT_SUN")
        if record.light_for:
            row.operator("splat_stream.remove_integration", text="", icon="X")
        row = column.row(align=True)
        row.operator("splat_stream.build_surface", icon="MESH_GRID")
        row.operator("splat_stream.build_surface", text="", icon="PREFERENCES").ask = True
        column.operator("splat_stream.bake_panorama", text="Bake HDRI...", icon="WORLD")
        if record.light_for not in ("", integrating.light_name(context.scene)):
            sentence(
                context,
                layout,
                "The scan has moved, or the view transform has changed: press Integrate again.",
            )
        if own := surface.surface_of(scan):
            with suppress(SplatError):
                if not integrating.is_current(context, scan):
                    sentence(context, layout, "The splats have changed since the surface was built.")
            layout.prop(own, "show_instancer_for_viewport", text="Show Surface")
        layout.prop(scan.splat_stream, "use_shadows")
        layout.prop(scan.splat_stream, "relight")
