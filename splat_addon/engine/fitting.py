"""Selects within a view's share of the memory.

Selectors estimate what shared pages and palettes cost. Here their limits are corrected by the exact cost.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.chunk_index import Indexes
from ..core.errors import SplatError
from ..core.placement import Placement
from ..core.quality import Quality
from ..core.selection import Capacity, Selection
from ..core.view import Occluder, View, Window
from ..lod.motion import Motion
from ..lod.pixel_mask import PixelMask
from ..lod.planner import Planner
from ..lod.selector import Stage
from ..streaming.memory_plan import MOST_CHUNKS, MemoryPlan, page_overflow

# In a viewport, old levels stay until their replacements are resident, so it leaves room for both.
_LIVE_POOL_SHARE = 0.9
_SURROUND_SHARE = 0.45
_FITTING_TRIES = 40

# A view, and where the placements stand for it.
type Viewpoint = tuple[View, Sequence[Placement]]


@dataclass(frozen=True, eq=False)
class ViewInputs:
    placements: Sequence[Placement]
    view: View
    quality: Quality
    memory: MemoryPlan | None = None  # None is no limit
    occluder: Occluder | None = None
    window: Window | None = None
    others: Sequence[Viewpoint] = ()  # that the selection must serve too, in a blurred frame
    is_still: bool = True
    viewports: int = 1  # that share the memory
    most_splats: int = 0  # rather than leave holes, a viewport's budget grows up to this
    occluder_version: int = 0  # a viewport's occluder stays in Blender's process
    step: int = 0  # counts its redraws
    motion: Motion = field(default_factory=Motion)
    only: PixelMask | None = None  # all of the budget goes to these pixels

    @cached_property
    def content(self) -> tuple[Hashable, ...]:
        return self.quality, *(placement.selection_signature for placement in self.placements)


class MemoryFit:
    def __init__(self, planner: Planner, is_live: bool) -> None:
        self.surround = Selection(complete=True)
        self.surround_keys = np.zeros(0, np.int64)  # as many of its pages as there is room for
        self.capacity = Capacity()  # that the planner was last given
        self._planner = planner
        self._is_live = is_live
        self._surround_for: tuple[int, Indexes, set[Hashable]] | None = None
        # What worked last time, for each stage: the shares of the pages and of the sort to offer.
        self._scales = dict.fromkeys(Stage, (1.0, 1.0))

    def select(
        self, inputs: ViewInputs, indexes: Indexes, stage: Stage, beside: Selection | None = None
    ) -> Selection:
        """`beside` stays resident too."""
        budget, memory = inputs.quality.splat_budget, inputs.memory
        if budget is None or memory is None:
            return self._planner.select(indexes, Capacity(budget or math.inf), stage)
        if self._is_live and stage in (Stage.UNMEASURED, Stage.CARRIED):
            self._keep_surround(inputs, indexes, int(memory.pages * _LIVE_POOL_SHARE * _SURROUND_SHARE))
        while True:
            selection = self._fitted(inputs, memory, indexes, stage, budget, beside)
            if stage == Stage.CARRIED:
                return selection
            if selection.partial and budget < min(inputs.most_splats, memory.splats):
                budget = min(2 * budget, inputs.most_splats)
            elif (
                selection.partial
                and stage == Stage.UNMEASURED
                and not self.surround.complete
                and self.surround.parts
            ):
                # What is in view comes before the surround.
                self.surround, self.surround_keys = Selection(), self.surround_keys[:0]
            else:
                return selection

    def whole_coarsest(self, inputs: ViewInputs, indexes: Indexes, beside: Selection) -> Selection | None:
        """All that is in view, whatever the splat budget, if a viewport has the memory to measure it."""
        assert inputs.memory
        whole = self._planner.select(indexes, Capacity(), Stage.COARSEST)
        keys = np.concatenate([self.surround_keys, beside.with_ancestors.cost.keys, whole.cost.keys])
        pages = inputs.memory.pages * _LIVE_POOL_SHARE / inputs.viewports
        fits = page_overflow(keys, pages, MOST_CHUNKS / inputs.viewports) <= 1 and inputs.memory.fits(whole)
        return whole if fits else None

    def _keep_surround(self, inputs: ViewInputs, indexes: Indexes, most_pages: int) -> None:
        """When all of it fits, it is the same for every view and every viewport."""
        surround_for = (most_pages, indexes, {placement.content_signature for placement in inputs.placements})
        if not (self.surround.complete and surround_for == self._surround_for):
            own_pages = most_pages // inputs.viewports
            surround = self._planner.surround(indexes, most_pages, own_pages)
            keys = surround.cost.keys
            keys = keys[np.sort(np.unique(keys, return_index=True)[1])]
            # Only now are its palettes counted.
            self.surround = Selection(surround.parts, complete=surround.complete and len(keys) <= most_pages)
            self.surround_keys = keys if self.surround.complete else keys[:own_pages]
            self._surround_for = surround_for

    def _fitted(
        self,
        inputs: ViewInputs,
        memory: MemoryPlan,
        indexes: Indexes,
        stage: Stage,
        budget: int,
        beside: Selection | None,
    ) -> Selection:
        pool = int(memory.pages * _LIVE_POOL_SHARE) if self._is_live else memory.pages
        shared = len(self.surround_keys) if self.surround.complete else 0
        pages = shared + (pool - shared) / inputs.viewports
        kept = np.concatenate([self.surround_keys, (beside or Selection()).with_ancestors.cost.keys])
        # What is kept anyway is taken off both sides, since a smaller selection cannot reduce it.
        fixed = page_overflow(kept, pages, math.inf)

        page_scale, splat_scale = self._scales[stage]
        roomy: Selection | None = None
        for attempt in range(_FITTING_TRIES):
            splats = min(budget, memory.splats * splat_scale)
            self.capacity = capacity = Capacity(
                math.floor(splats), math.floor((pages - len(self.surround_keys) / 2) * page_scale)
            )
            selection = self._planner.select(indexes, capacity, stage)
            keys = np.concatenate([kept, *self._keys_of(selection, indexes)])
            of_pages = (page_overflow(keys, pages, MOST_CHUNKS / inputs.viewports) - fixed) / max(
                1 - fixed, 0.02
            )
            of_sort = memory.sort_overflow(selection)
            if stage == Stage.EXPLORING:
                # Candidates outnumber the splat budget, so only the page limit can fit them to the sort.
                of_pages, of_sort = max(of_pages, of_sort), 0.0
            if of_pages <= 1 and of_sort <= 1:
                may_grow = selection.short_of_pages and of_pages < 0.9 and page_scale < 64
                if not (may_grow and not selection.missing and attempt < 3):
                    self._scales[stage] = page_scale, min(1.0, splat_scale * (1.02 if of_sort < 0.9 else 1))
                    return selection
                roomy, page_scale = selection, page_scale * min(4.0, 0.95 / max(of_pages, 0.01))
                continue
            eagerness = 1 + attempt / 2
            if of_pages > 1:
                page_scale *= (0.99 / of_pages) ** eagerness
            if of_sort > 1:
                splat_scale = min(splat_scale, splats / memory.splats) * (0.99 / of_sort) ** eagerness
            if roomy is not None:
                self._scales[stage] = page_scale, splat_scale
                return roomy
        raise SplatError("the VRAM budget is too small to draw anything of this scene")

    def _keys_of(self, selection: Selection, indexes: Indexes) -> list[Array]:
        """The pages that it keeps resident."""
        if not self._is_live:
            return [selection.cost.keys]
        under = Selection() if self.surround.complete else self._planner.coarsest_under(selection, indexes)
        return [selection.with_ancestors.cost.keys, under.cost.keys]
