"""All that importing a scan, or framing it, needs to know."""

from dataclasses import dataclass

from ..core.arrays import Array
from ..core.asset import Upright
from ..core.globe import Anchor
from ..core.placement import file_to_world
from . import rooms, upright
from .bounds import robust_bounds
from .first_view import FirstView, view_within
from .sample import Sample, thinned


@dataclass(frozen=True)
class Outline:
    bounds: Array  # in file coordinates
    up_axis: str
    view_within: FirstView | None
    anchor: Anchor | None = None


def outline_of(sample: Sample, told: Upright, with_view: bool = True) -> Outline:
    bounds, sample = robust_bounds(sample), thinned(sample)
    is_room = (with_view or not told.is_stated) and rooms.is_room(sample, bounds)
    up_axis = upright.up_axis(sample, told, is_room)
    view = view_within(sample, bounds, file_to_world(up_axis)[:3, :3], is_room) if with_view else None
    return Outline(bounds, up_axis, view)
