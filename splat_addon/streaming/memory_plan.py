"""Divides the budget between targets, scratch, the pool and the sort, and says whether a selection fits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, distinct
from ..core.chunk import PAGE_ROWS
from ..core.errors import SplatError
from ..core.placement import Placement
from ..core.selection import Capacity, Plan
from ..core.spans import Spans
from ..render.draw_list import placement_texels
from . import sizes
from .budget import MB
from .chunk_store import ChunkStore
from .residency import chunk_of

SMALLEST_BUDGET = MB
MOST_CHUNKS = 4096
TARGET_SHARE = 1 / 3
_SCRATCH_SHARE = 1 / 32
_SCRATCH_RANGE = (64 << 10, 8 * MB)
_WORK_PER_PAGE = PAGE_ROWS * sizes.WORK_PER_SPLAT + sizes.WORK_PER_SPAN
_MOST_SHARING = 4.0
_FITTING_TRIES = 40

type Selection = Sequence[tuple[Placement, Spans]]


@dataclass(frozen=True)
class MemoryPlan:
    scratch_bytes: int  # for footprints, and as much again for staging
    work_bytes: int
    pages: int

    @property
    def splats(self) -> int:
        """About as many as can be sorted at once."""
        return int(
            min((self.work_bytes - sizes.WORK_ROUNDING) / _WORK_PER_PAGE, sizes.MOST_SPANS) * PAGE_ROWS
        )


def sharing(placements: Sequence[Placement]) -> float:
    """Copies of a scene share pages, but each is sorted."""
    return max(1.0, len(placements) / max(1, len({placement.asset for placement in placements})))


def divide(budget_bytes: int, target_bytes: int, copies: float) -> MemoryPlan:
    if budget_bytes < SMALLEST_BUDGET:
        raise SplatError(f"a VRAM budget of {budget_bytes / MB:.2g} MB is too small: the least is 1 MB")
    scratch = int(np.clip(budget_bytes * _SCRATCH_SHARE, *_SCRATCH_RANGE)) >> 14 << 14
    rest = budget_bytes - target_bytes - 2 * scratch - sizes.WORK_ROUNDING
    work_per_page = 1.04 * _WORK_PER_PAGE * min(copies, _MOST_SHARING)
    pages = sizes.whole_rows(int(rest / (sizes.PAGE_BYTES + work_per_page)))
    return MemoryPlan(scratch, rest + sizes.WORK_ROUNDING - pages * sizes.PAGE_BYTES, pages)


@dataclass(frozen=True)
class MemoryCost:
    """What drawing a selection takes."""

    keys: Array  # of its pages and palettes, with repeats
    priorities: Array
    splats: int
    spans: int
    work_bytes: int

    def overflow(self, allowance: MemoryPlan) -> float:
        """Above 1 when it cannot be sorted in one go."""
        return max(self.work_bytes / allowance.work_bytes, self.spans / sizes.MOST_SPANS)

    def fits(self, allowance: MemoryPlan) -> bool:
        return self.overflow(allowance) <= 1 and page_overflow(self.keys, allowance.pages) <= 1


def demand(library: ChunkStore, selection: Selection) -> MemoryCost:
    keys, priorities = [np.zeros(0, np.int64)], [np.zeros(0, np.float32)]
    directory = 0
    chunks: set[tuple[int, int]] = set()
    for placement, spans in selection:
        shelf = library.shelf(placement.asset)
        keys.append(shelf.row_keys(spans.chunk, spans.page))
        priorities.append(spans.priority)
        chunks.update((shelf.number, chunk) for chunk in np.flatnonzero(np.bincount(spans.chunk)).tolist())
        if placement.look.sh_bands and len(spans):
            palette, first, count = shelf.palette_keys(spans.chunk, spans.page)
            if len(palette):
                # A palette is as urgent as the most urgent page that needs it.
                urgency = np.zeros(len(palette), spans.priority.dtype)
                np.maximum.at(urgency, first[count > 0], spans.priority[count > 0])
                starts = np.unique(first[count > 0])
                keys.append(palette)
                priorities.append(np.repeat(urgency[starts], np.diff(starts, append=len(palette))))
                directory += len(palette)
    splats, spans_count = (
        sum(spans.splats for _, spans in selection),
        sum(len(spans) for _, spans in selection),
    )
    texels = sum(placement_texels(placement) for placement, _ in selection)
    work = sizes.work_bytes(splats, spans_count, len(chunks), directory, texels)
    return MemoryCost(np.concatenate(keys), np.concatenate(priorities), splats, spans_count, work)


def page_overflow(keys: Array, pages: float, chunks: float = MOST_CHUNKS) -> float:
    """Above 1 when these pages cannot be resident together."""
    keys = distinct(keys)
    return max(len(keys) / max(pages, 1), np.count_nonzero(np.diff(chunk_of(keys), prepend=-1)) / chunks)


def selection_of(plan: Plan) -> Selection:
    return [(part.placement, part.spans) for part in plan.parts]


class Fitter:
    """Allocators price shared pages and palettes by estimate. This corrects their limits to fit."""

    def __init__(self) -> None:
        self._page_scale = 1.0
        self._splat_scale = 1.0

    def fit(
        self,
        make: Callable[[Capacity], Plan],
        overflows: Callable[[Plan], tuple[float, float]],
        splat_budget: float,
        sortable: float,
        pages: float,
    ) -> Plan:
        """`overflows` gives a plan's real use of the pages and of the sort, as shares of their limits."""
        roomy: Plan | None = None
        for attempt in range(_FITTING_TRIES):
            splats = min(splat_budget, sortable * self._splat_scale)
            plan = make(Capacity(math.floor(splats), math.floor(pages * self._page_scale)))
            of_pages, of_sort = overflows(plan)
            if of_pages <= 1 and of_sort <= 1:
                is_whole = not any(part.missing for part in plan.parts)
                may_grow = plan.short_of_pages and of_pages < 0.9 and self._page_scale < 64
                if not (may_grow and is_whole and attempt < 3):
                    self._splat_scale = min(1.0, self._splat_scale * (1.02 if of_sort < 0.9 else 1))
                    return plan
                roomy = plan
                self._page_scale *= min(4.0, 0.95 / max(of_pages, 0.01))
                continue
            eagerness = 1 + attempt / 2
            if of_pages > 1:
                self._page_scale *= (0.99 / of_pages) ** eagerness
            if of_sort > 1:
                self._splat_scale = min(self._splat_scale, splats / sortable) * (0.99 / of_sort) ** eagerness
            if roomy is not None:
                return roomy
        self._page_scale = self._splat_scale = 1.0
        raise SplatError("the VRAM budget is too small to draw anything of this scene")
