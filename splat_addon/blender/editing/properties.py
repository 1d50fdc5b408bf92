"""What a .blend stores of a scan's edits. The names are a file format."""

from typing import Any

import bpy
import numpy as np
from bpy import props

from .. import brackets
from ..redraw import redraw_viewports

# A filter's first length, as a share of the scan's diagonal.
_FIRST_SHARE = 0.01


def _changed(self: Any, _context: bpy.types.Context) -> None:
    obj = self.id_data
    corners = brackets.object_corners(obj) @ np.array(obj.matrix_world)[:3, :3].T
    for switch, name in (("use_size", "size_min"), ("use_floaters", "floater_distance")):
        if getattr(self, switch) and not self.is_property_set(name):
            setattr(self, name, _FIRST_SHARE * float(np.linalg.norm(corners[7] - corners[0])))
    redraw_viewports()


_FILTER: dict[str, Any] = {"update": _changed, "override": {"LIBRARY_OVERRIDABLE"}, "options": set()}
_LENGTH: dict[str, Any] = {"subtype": "DISTANCE", "precision": 3, "step": 0.1, **_FILTER}
_FACTOR: dict[str, Any] = {"subtype": "FACTOR", "min": 0, "max": 1, **_FILTER}


class SplatStreamText(bpy.types.PropertyGroup):
    text: props.StringProperty(
        name="Text", description="One step, as JSON", options={"HIDDEN"}, override={"LIBRARY_OVERRIDABLE"}
    )


class SplatStreamFilters(bpy.types.PropertyGroup):
    use_size: props.BoolProperty(name="Size", description="Select by the size of a splat", **_FILTER)
    size_min: props.FloatProperty(
        name="Larger Than", description="The least radius, along a splat's longest axis", min=0, **_LENGTH
    )
    size_max: props.FloatProperty(
        name="Smaller Than", description="The greatest radius. 0 is no limit", min=0, **_LENGTH
    )
    use_opacity: props.BoolProperty(name="Opacity", description="Select by the opacity of a splat", **_FILTER)
    opacity_min: props.FloatProperty(name="From", description="The least opacity", **_FACTOR)
    opacity_max: props.FloatProperty(name="To", description="The greatest opacity", default=0.1, **_FACTOR)
    use_color: props.BoolProperty(name="Color", description="Select by the colour of a splat", **_FILTER)
    color: props.FloatVectorProperty(
        name="Color",
        description="The colour as it is shown",
        default=(1, 1, 1),
        **{**_FACTOR, "subtype": "COLOR_GAMMA"},
    )
    color_tolerance: props.FloatProperty(
        name="Tolerance", description="How far red, green and blue may each differ", default=0.15, **_FACTOR
    )
    use_floaters: props.BoolProperty(
        name="Floaters", description="Select the splats that have few others near them", **_FILTER
    )
    floater_distance: props.FloatProperty(
        name="Distance", description="About how far away a splat's neighbours may be", min=1e-6, **_LENGTH
    )
    floater_neighbours: props.IntProperty(
        name="Neighbors",
        description="The most that a floater has. Raise it to find larger clumps",
        default=8,
        min=0,
        soft_max=200,
        **_FILTER,
    )
