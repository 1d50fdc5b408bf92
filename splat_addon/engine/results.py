"""What the engine tells its callers."""

from dataclasses import dataclass, field

from ..core.arrays import Array


@dataclass(frozen=True)
class Report:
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
    # float32 (height, width, 4), bottom row first: premultiplied display values, not clamped.
    color: Array
    # float32 (height, width): the alpha-weighted depth, infinite where there is nothing.
    depth: Array | None
    report: Report


@dataclass(frozen=True)
class Status:
    """Of a viewport, after a step."""

    redraw: bool = False  # another step at once would make progress
    settled: bool = False
    progress: float = 0.0
    splats_drawn: int = 0
    allocator: str = "auto"
    partial: bool = False
    failed: bool = False  # nothing can be drawn
    messages: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Usage:
    gpu_bytes: int
    gpu_bytes_peak: int
    vram_budget_bytes: int
    resident_splats: int
    notices: list[str]
