"""What callers tell the engine, and what it tells them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ..core.arrays import Array
from ..core.asset import ReadOptions
from ..core.lighting import Lighting
from ..core.placement import Placement
from ..core.quality import Quality
from ..core.view import MeshOccluder, Occluder, View


class OnGpu(Protocol):
    """Does work wherever a GPU context is current, and waits for it."""

    def __call__[T](self, work: Callable[[], T], /) -> T: ...


@dataclass(frozen=True)
class Settings:
    vram_budget_bytes: int | None = None  # None is automatic
    reported_vram_bytes: int | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    has_window: bool = False


@dataclass(frozen=True)
class Redraw:
    """What a viewport is to show."""

    placements: Sequence[Placement]
    view: View
    quality: Quality
    occluder: Occluder | MeshOccluder | None = None
    navigating: bool = False
    navigation_budget: int | None = None
    target_fps: float = 0
    frozen: bool = False  # the selection stays as it is
    has_depth_buffer: bool = False  # it is laid over one, so any step may bring a `MeshOccluder`
    lighting: Lighting | None = None


@dataclass(frozen=True)
class Status:
    """Of a viewport, after a step."""

    redraw: bool = False  # another step at once would make progress
    settled: bool = False
    progress: float = 0.0
    splats_drawn: int = 0
    splats_processed: int = 0  # sorted or drawn in this step, measuring included
    allocator: str = "auto"
    partial: bool = False
    failed: bool = False  # nothing can be drawn
    messages: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Usage:
    gpu_bytes: int
    vram_budget_bytes: int
    notices: list[str]


class Picture(NamedTuple):
    # float32 (height, width, 4), bottom row first: premultiplied display values, not clamped.
    color: Array
    # float32 (height, width): the alpha-weighted depth, infinite where there is nothing.
    depth: Array | None


@dataclass(frozen=True)
class Report:
    """Of a final frame."""

    allocator: str  # the one really used
    splats_drawn: int  # submitted to the sort
    gpu_bytes_peak: int
    vram_budget_bytes: int
    seconds: dict[str, float]
    warnings: list[str]
    passes: int  # tiles times depth slabs
    device: str


@dataclass(frozen=True)
class Frame:
    color: Array  # see `Picture`
    depth: Array | None
    report: Report


class Stopwatch:
    """Seconds for each stage. A stage inside another is not counted twice."""

    def __init__(self, *stages: str) -> None:
        self.seconds = dict.fromkeys(stages, 0.0)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started, inner = time.perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            own = time.perf_counter() - started - (sum(self.seconds.values()) - inner)
            self.seconds[stage] = self.seconds.get(stage, 0.0) + own


def totals(reports: Sequence[dict[str, Any]], **seconds: float) -> dict[str, Any]:
    """Of several reports as dictionaries: the largest figures, and the times summed with `seconds`."""
    summed = Counter(seconds)
    for report in reports:
        summed.update(report["seconds"])
    figures = ("splats_drawn", "gpu_bytes_peak", "vram_budget_bytes")
    largest = {name: max((report[name] for report in reports), default=0) for name in figures}
    names = {name: reports[-1][name] if reports else None for name in ("allocator", "device")}
    return {**names, **largest, "seconds": dict(summed)}
