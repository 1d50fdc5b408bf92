"""Asking Blender to redraw what shows splats or their state."""

from collections.abc import Iterator

import bpy


def areas(kind: str) -> Iterator[bpy.types.Area]:
    for manager in bpy.data.window_managers:
        for window in manager.windows:
            yield from (area for area in window.screen.areas if area.type == kind)


def redraw_viewports() -> None:
    for area in areas("VIEW_3D"):
        area.tag_redraw()


def redraw_panels() -> None:
    for kind, region_type in (("VIEW_3D", "UI"), ("PROPERTIES", "WINDOW")):
        for area in areas(kind):
            for region in area.regions:
                if region.type == region_type:
                    region.tag_redraw()
