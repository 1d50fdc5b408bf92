"""Each panel appears twice: in the viewport's sidebar, and in its tab of the Properties editor."""

import bpy

from ..widgets import Section
from . import editing_panels, object_panels, scene_panels

_SIDEBAR = {"bl_space_type": "VIEW_3D", "bl_region_type": "UI", "bl_category": "Splat Stream"}
_PROPERTIES = {"bl_space_type": "PROPERTIES", "bl_region_type": "WINDOW"}


def _family(sections: tuple[type[Section], ...], prefix: str, place: dict[str, str]) -> list[type]:
    """The first section is the parent of the others."""
    panels: list[type] = []
    for section in sections:
        attributes = {**place, "__doc__": section.__doc__}
        if panels:
            attributes["bl_parent_id"] = panels[0].__name__
        panels.append(type(f"{prefix}_{section.name}", (section, bpy.types.Panel), attributes))
    return panels


classes = (
    object_panels.SPLAT_STREAM_UL_crops,
    *_family(object_panels.SECTIONS, "SPLAT_STREAM_PT_sidebar", _SIDEBAR),
    *_family((editing_panels.CropObjectPanel,), "SPLAT_STREAM_PT_sidebar", _SIDEBAR),
    *_family(scene_panels.SECTIONS, "SPLAT_STREAM_PT_sidebar", _SIDEBAR),
    *_family(object_panels.SECTIONS, "SPLAT_STREAM_PT", {**_PROPERTIES, "bl_context": "object"}),
    *_family(scene_panels.SECTIONS, "SPLAT_STREAM_PT", {**_PROPERTIES, "bl_context": "render"}),
)
