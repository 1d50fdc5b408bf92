"""The `auto` allocator's search for one price at which levels, pages and single splats all fit."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..formats.chunk import PAGE_ROWS
from .auto import AutoLeaves, Stage, Thinning
from .greedy import Purchase, buy
from .level_errors import THINNING_ERROR
from .pages import Known
from .plan import Capacity

# Exploring buys somewhat more than the budget, so that the settled selection has runs to choose from.
_OVERBUY = 1.2
# Measuring takes time in proportion to the candidates, so they are at most this many times as many.
_MOST_CANDIDATES = 4
# What is hidden now may show once its neighbours change, so it is measured again unless it is this
# many times too poor. Where bytes run out there is no room for that.
_SECOND_CHANCE = 16.0
_SECOND_CHANCE_IF_SHORT_OF_BYTES = 2.0
# A splat always stays if it supplies this share of what the budget's mean splat does, or this many
# pixels. Larger gaps may cost little PSNR, but the eye sees them as holes.
_CEILING_SHARE = 0.5
_CEILING_PIXELS = 0.5
_PRICE_RANGE = 4096
_PRICE_ROUNDS = 8
_CUT_ROUNDS = 3
# Where bytes are what runs out, they count for most of a step's cost.
_PAGE_PRICE = 4.0 * PAGE_ROWS


class Bidding:
    def __init__(
        self, autos: Sequence[AutoLeaves], knowledge: Sequence[Known], capacity: Capacity, stage: Stage
    ):
        self._bidders = list(zip(autos, knowledge, strict=True))
        self._stage = stage
        self._capacity = self._limits = capacity
        if stage == Stage.EXPLORING:
            splats = capacity.splats * _OVERBUY
            self._limits = Capacity(splats, min(capacity.pages, _MOST_CANDIDATES * splats / PAGE_ROWS))
        self._page_price = 0.0
        self._thinning = Thinning()
        for leaves, known in self._bidders:
            leaves.survey.cut(leaves.survey.floor, known)
        self._price_runs(cautious=False)

    def settle(self) -> tuple[Purchase, Thinning]:
        purchase = self._attempt()
        if self._stage != Stage.MOVING and purchase.price:
            purchase = self._find_thinning()
        # A run's cost is an estimate until it is cut, and the last round takes no chances.
        for round_ in range(_CUT_ROUNDS):
            cut = [
                a.survey.cut(levels, known)
                for (a, known), levels in zip(self._bidders, purchase.levels, strict=True)
            ]
            if not any(cut):
                break
            self._price_runs(cautious=round_ == _CUT_ROUNDS - 1)
            purchase = self._attempt()
        thinning, chance = self._thinning, self._second_chance
        return purchase, replace(
            thinning,
            splat=thinning.splat / chance,
            page=thinning.page / chance,
            ceiling=thinning.ceiling / chance,
        )

    @property
    def _second_chance(self) -> float:
        if self._stage != Stage.EXPLORING:
            return 1.0
        return _SECOND_CHANCE_IF_SHORT_OF_BYTES if self._page_price else _SECOND_CHANCE

    def _price_runs(self, cautious: bool) -> None:
        self._costs = [leaves.costs(known, cautious) for leaves, known in self._bidders]

    def _attempt(self) -> Purchase:
        offers = [
            leaves.offer(self._stage, costs, self._thinning, self._second_chance, self._page_price, known)
            for (leaves, known), costs in zip(self._bidders, self._costs, strict=True)
        ]
        purchase = buy(offers, self._limits.splats, self._limits.pages)
        if purchase.short_of_pages and not self._page_price and self._limits.pages == self._capacity.pages:
            self._page_price = _PAGE_PRICE
            return self._attempt()
        return purchase

    def _find_thinning(self) -> Purchase:
        """Thinning frees splats for levels, which lowers their price. Bisect for where the two meet."""
        supplied = sum(leaves.memory.supply or 0.0 for leaves, _ in self._bidders)
        mean = max(supplied, 1) / max(min(self._limits.splats, self._limits.pages * PAGE_ROWS), 1)
        high = ceiling = min(_CEILING_SHARE * mean, _CEILING_PIXELS)
        low = high / _PRICE_RANGE

        def attempt_at(least: float) -> Purchase:
            self._thinning = Thinning(least, least if self._page_price else 0.0, ceiling)
            return self._attempt()

        for _ in range(_PRICE_ROUNDS):
            least = math.sqrt(low * high)
            price = attempt_at(least).price * (1 + self._page_price / PAGE_ROWS) / THINNING_ERROR
            low, high = (least, high) if price > least else (low, least)
        return attempt_at(high)
