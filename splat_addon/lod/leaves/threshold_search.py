"""The `auto` allocator's search for one cutoff at which levels, pages and single splats all fit."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ...core.chunk import PAGE_ROWS
from ...core.chunk_index import ChunkIndex
from ...core.selection import Capacity
from ..selector import Stage
from .auto import PRUNING_ERROR, AutoLeaves, Pruning
from .greedy import Allocation, allocate

# Exploring takes somewhat more than the budget, so that the settled selection has runs to choose from.
_EXPLORING_EXCESS = 1.2
# Measuring takes time in proportion to the candidates, so they are at most this many times as many.
_MOST_CANDIDATES = 4
# What is hidden now may show once its neighbours change, so it is measured again unless it is this
# many times too poor. Where bytes run out there is no room for that.
_SECOND_CHANCE = 16.0
_SECOND_CHANCE_IF_SHORT_OF_BYTES = 2.0
# A splat always stays if it contributes this share of what the budget's mean splat does, or this many
# pixels. Larger gaps may cost little PSNR, but the eye sees them as holes.
_CEILING_SHARE = 0.5
_CEILING_PIXELS = 0.5
_SEARCH_RANGE = 4096
_SEARCH_ROUNDS = 8
_SLICING_ROUNDS = 3
# Where bytes are what runs out, they count for most of a step's cost.
_PAGE_COST = 4.0 * PAGE_ROWS


class ThresholdSearch:
    def __init__(
        self, autos: Sequence[AutoLeaves], indexes: Sequence[ChunkIndex], capacity: Capacity, stage: Stage
    ):
        self._placements = list(zip(autos, indexes, strict=True))
        self._stage = stage
        self._capacity = self._limits = capacity
        if stage == Stage.EXPLORING:
            splats = capacity.splats * _EXPLORING_EXCESS
            self._limits = Capacity(splats, min(capacity.pages, _MOST_CANDIDATES * splats / PAGE_ROWS))
        self._page_cost = 0.0
        self._pruning = Pruning()
        for leaves, index in self._placements:
            leaves.visible.slice_runs(leaves.visible.coarsest, index)
        self._estimate_costs(cautious=False)

    def settle(self) -> tuple[Allocation, Pruning]:
        allocation = self._attempt()
        if self._stage != Stage.UNMEASURED and allocation.cutoff:
            allocation = self._find_pruning()
        # A run's cost is an estimate until it is cut, and the last round takes no chances.
        for round_ in range(_SLICING_ROUNDS):
            is_new = [
                a.visible.slice_runs(levels, index)
                for (a, index), levels in zip(self._placements, allocation.levels, strict=True)
            ]
            if not any(is_new):
                break
            self._estimate_costs(cautious=round_ == _SLICING_ROUNDS - 1)
            allocation = self._attempt()
        pruning, chance = self._pruning, self._second_chance
        return allocation, replace(
            pruning,
            splat=pruning.splat / chance,
            page=pruning.page / chance,
            ceiling=pruning.ceiling / chance,
        )

    @property
    def _second_chance(self) -> float:
        if self._stage != Stage.EXPLORING:
            return 1.0
        return _SECOND_CHANCE_IF_SHORT_OF_BYTES if self._page_cost else _SECOND_CHANCE

    def _estimate_costs(self, cautious: bool) -> None:
        self._costs = [leaves.costs(index, cautious) for leaves, index in self._placements]

    def _attempt(self) -> Allocation:
        all_upgrades = [
            leaves.upgrades(self._stage, costs, self._pruning, self._second_chance, self._page_cost, index)
            for (leaves, index), costs in zip(self._placements, self._costs, strict=True)
        ]
        allocation = allocate(all_upgrades, self._limits.splats, self._limits.pages)
        if allocation.short_of_pages and not self._page_cost and self._limits.pages == self._capacity.pages:
            self._page_cost = _PAGE_COST
            return self._attempt()
        return allocation

    def _find_pruning(self) -> Allocation:
        """Pruning frees splats for levels, which lowers their cutoff. Bisect for where the two meet."""
        contributed = sum(leaves.history.pixels for leaves, _ in self._placements)
        mean = max(contributed, 1) / max(min(self._limits.splats, self._limits.pages * PAGE_ROWS), 1)
        high = ceiling = min(_CEILING_SHARE * mean, _CEILING_PIXELS)
        low = high / _SEARCH_RANGE

        def attempt_at(least: float) -> Allocation:
            self._pruning = Pruning(least, least if self._page_cost else 0.0, ceiling)
            return self._attempt()

        for _ in range(_SEARCH_ROUNDS):
            least = math.sqrt(low * high)
            cutoff = attempt_at(least).cutoff * (1 + self._page_cost / PAGE_ROWS) / PRUNING_ERROR
            low, high = (least, high) if cutoff > least else (low, least)
        return attempt_at(high)
