"""What passes between Blender's process and the planning worker."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...core.arrays import Array
from ...core.asset import Asset
from ...core.selection import ChunkId
from ...lod.leaves.contributions import Totals
from ...lod.motion import Coverage
from ...render.draw_list import DrawList
from ...streaming.decoding import DecodedChunk
from ..fitting import ViewInputs
from ..renewal import Vantage


class ChunkNews(NamedTuple):
    asset: Asset
    added: Mapping[int, DecodedChunk]  # without their payloads
    removed: Collection[int]
    failed: Collection[int]
    with_payloads: Collection[int]
    masks: Mapping[str, Mapping[int, Array]]  # the new ones, for each rule in use


class ViewRequest(NamedTuple):
    inputs: ViewInputs
    is_frozen: bool
    has_list: bool
    measured: Mapping[int, Totals | None]  # by ticket; None for one that was lost


class PlanRequest(NamedTuple):
    views: Mapping[int, ViewRequest]  # by the viewports' numbers
    open_views: Collection[int]
    chunks: Sequence[ChunkNews]
    slots: Array | None  # what the pool holds, if that is not what the last plan left
    is_urgent: bool  # a redraw waits for it


class Resize(NamedTuple):
    slots: int
    keeps_pages: bool


class Store(NamedTuple):
    keys: Array
    slots: Array


class MeasuringOrder(NamedTuple):
    draw_list: DrawList | None  # None is the list on screen
    vantage: Vantage | None  # None in a still view


@dataclass(frozen=True)
class ViewPlan:
    draw_list: DrawList | None = None  # None if it has not changed
    coverage: Coverage | None = None  # None serves any view
    orders: Mapping[int, MeasuringOrder] = field(default_factory=dict)  # the new ones, by ticket
    tickets: Collection[int] = ()  # of all orders that are still wanted
    chunks: Mapping[ChunkId, float] = field(default_factory=dict)
    payloads: Mapping[ChunkId, float] = field(default_factory=dict)
    has_work: bool = False  # another plan would achieve something without new data
    has_picture: bool = False  # of all that is in view, however coarse
    progress: float = 0.0
    allocator: str = "auto"
    partial: bool = False
    warnings: Sequence[str] = ()
    error: str = ""


class Plan(NamedTuple):
    """Its lists can be drawn once its commands have been carried out. Until then, the last ones can."""

    commands: Sequence[Resize | Store]
    views: Mapping[int, ViewPlan]
    seconds: float  # that it took to make
