"""What is remembered between redraws. It holds no Blender data, so it survives undo."""

from dataclasses import dataclass, field

import bpy

from ...core.arrays import Array
from ...core.lighting import Lighting
from ...core.view import Occluder, View
from ...engine.messages import Status
from ..redraw import areas


@dataclass
class RegionState:
    view: View | None = None
    occluder: Occluder | None = None
    # `scene_lighting.updates` when that was read, and when the lighting was gathered.
    updates_read: tuple[int, ...] = (0, 0)
    lighting: tuple[object, Lighting | None] = (None, None)
    # (n, 2): the pixels of the wires that were drawn over the splats.
    wires: Array | None = None
    # None while no splats are drawn here.
    status: Status | None = None
    # Why scenes that should be seen here are not.
    problems: list[str] = field(default_factory=list)
    opening: bool = False
    # The view and the objects' places at the last redraw.
    pose: object = None
    # While navigating: the monotonic time at which the view counts as at rest.
    rests_at: float | None = None
    # False in a viewport that has opened frozen, until it has a selection worth keeping.
    can_freeze: bool = False
    wants_redraw: bool = False
    # Drawn while a render may have held the engine.
    is_stale: bool = False


# By the region's address, which also names its viewport in the engine.
regions: dict[int, RegionState] = {}


def open_regions() -> dict[int, bpy.types.Region]:
    return {
        region.as_pointer(): region
        for area in areas("VIEW_3D")
        for region in area.regions
        if region.type == "WINDOW"
    }


def forget_closed_regions() -> bool:
    closed = regions.keys() - open_regions().keys()
    for key in closed:
        del regions[key]
    return bool(closed)


def drawing_regions() -> list[int]:
    return [key for key, state in regions.items() if state.status]
