"""Divides the budget between targets, scratch, the pool and the sort, and says whether a selection fits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, distinct
from ..core.chunk import PAGE_ROWS
from ..core.chunk_index import chunk_of
from ..core.errors import SplatError
from ..core.placement import Placement
from ..core.selection import Selection
from . import sizes
from .budget import MB

SMALLEST_BUDGET = MB
MOST_CHUNKS = 4096
TARGET_SHARE = 1 / 3
_SCRATCH_SHARE = 1 / 32
_SCRATCH_RANGE = (64 << 10, 8 * MB)
_WORK_PER_PAGE = PAGE_ROWS * sizes.WORK_PER_SPLAT + sizes.WORK_PER_SPAN
_MOST_SHARING = 4.0


@dataclass(frozen=True)
class MemoryPlan:
    scratch_bytes: int  # for footprints, and as much again for staging
    work_bytes: int  # for the sort and the draw list
    pages: int

    @property
    def splats(self) -> int:
        """About as many as can be sorted at once."""
        return int(
            min((self.work_bytes - sizes.WORK_ROUNDING) / _WORK_PER_PAGE, sizes.MOST_SPANS) * PAGE_ROWS
        )

    def holds_pools(self, slots: int, copied_slots: int) -> bool:
        """A pool that is being copied may take the sort's place."""
        return (
            slots <= self.pages and (slots + copied_slots - self.pages) * sizes.PAGE_BYTES <= self.work_bytes
        )

    def sort_overflow(self, selection: Selection) -> float:
        """Above 1 when it cannot be sorted in one go."""
        cost, texels = selection.cost, sum(sizes.placement_texels(part.placement) for part in selection.parts)
        work_bytes = sizes.work_bytes(selection.splats, cost.spans, cost.chunks, cost.directory_words, texels)
        return max(work_bytes / self.work_bytes, cost.spans / sizes.MOST_SPANS)

    def fits(self, selection: Selection) -> bool:
        return self.sort_overflow(selection) <= 1 and page_overflow(selection.cost.keys, self.pages) <= 1


def sharing(placements: Sequence[Placement]) -> float:
    """Copies of an asset share pages, but each is sorted."""
    return max(1.0, len(placements) / max(1, len({placement.asset for placement in placements})))


def divide(budget_bytes: int, target_bytes: int, copies: float) -> MemoryPlan:
    if budget_bytes < SMALLEST_BUDGET:
        raise SplatError(f"a VRAM budget of {budget_bytes / MB:.2g} MB is too small: the least is 1 MB")
    scratch = int(np.clip(budget_bytes * _SCRATCH_SHARE, *_SCRATCH_RANGE)) >> 14 << 14
    rest = budget_bytes - target_bytes - 2 * scratch - sizes.WORK_ROUNDING
    work_per_page = 1.04 * _WORK_PER_PAGE * min(copies, _MOST_SHARING)
    pages = sizes.whole_rows(int(rest / (sizes.PAGE_BYTES + work_per_page)))
    return MemoryPlan(scratch, rest + sizes.WORK_ROUNDING - pages * sizes.PAGE_BYTES, pages)


def page_overflow(keys: Array, pages: float, chunks: float = MOST_CHUNKS) -> float:
    """Above 1 when these pages cannot be resident together."""
    keys = distinct(keys)
    return max(len(keys) / max(pages, 1), np.count_nonzero(np.diff(chunk_of(keys), prepend=-1)) / chunks)
