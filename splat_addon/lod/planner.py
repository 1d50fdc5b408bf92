"""One selection for all placements of a view, whatever their formats, within one budget."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Array
from ..formats.chunk import PAGE_ROWS
from ..formats.scene import Leaves, RowTree
from . import auto, level_errors, published
from .auto import AutoLeaves, LeafMemory, Prices, Stage
from .greedy import NOTHING, Purchase, buy
from .leaf_table import leaf_table
from .pages import Known
from .placement import Placement
from .plan import Capacity, Part, Plan, in_row_order
from .quality import Quality
from .row_cut import RowCut
from .row_selector import RowSelector
from .sight import EXACT, Margin, Sight
from .survey import Survey
from .view import View, Window

# How many times a still view explores and measures before it settles.
ROUNDS = 2
# Exploring buys somewhat more than the budget, so that the settled selection has runs to choose from.
OVERBUY = 1.2
MOST_CANDIDATES = 4
# However tight the budget, a slice stays if it supplies this share of what the mean splat does.
MOST_PRUNING = 0.5
# A picture that has lost more of its measured pixels than this has holes.
_MOST_THINNING = 0.3
_PRICE_ROUNDS = 8
_PRICE_RANGE = 4096
_CUT_ROUNDS = 3
_LEAST_TREE_SHARE = 0.1


@dataclass
class _Remembered:
    leaves: LeafMemory
    rows: RowSelector = field(default_factory=RowSelector)


class Planner:
    """`aim` at a view, then `plan` as often as data and measurements arrive."""

    def __init__(self, surround: bool) -> None:
        self._surround = surround
        self._memories: dict[Hashable, _Remembered] = {}
        self._remembered: list[_Remembered] = []
        self.quality = Quality()
        self.allocator = "auto"
        self.warnings: list[str] = []
        self.surveys: list[Survey] = []
        self.autos: list[AutoLeaves] = []

    def aim(
        self,
        placements: Sequence[Placement],
        view: View,
        quality: Quality,
        margin: Margin = EXACT,
        window: Window | None = None,
    ) -> None:
        self.quality = quality
        self.allocator, self.warnings = _usable_allocator(placements, quality.allocator)
        cull = self.allocator == "auto" or quality.splat_budget is None
        self.surveys = [Survey(leaf_table(p), Sight(p, view, window, margin), cull) for p in placements]
        before, self._memories, self._remembered = self._memories, {}, []
        for placement, survey in zip(placements, self.surveys, strict=True):
            memory = before.pop((placement.key, survey.table), None) or _Remembered(LeafMemory(survey.table))
            self._memories[placement.key, survey.table] = memory
            self._remembered.append(memory)
        pairs = zip(self.surveys, self._remembered, strict=True)
        self.autos = [AutoLeaves(survey, memory.leaves, quality) for survey, memory in pairs] if cull else []

    def measures(self, splat_budget: int) -> bool:
        """Whether measuring what is seen could change the selection."""
        if self.allocator != "auto" or not any(survey.table.own_leaves for survey in self.surveys):
            return False
        return bool(self._trees().any() or sum(int(s.count[0].sum()) for s in self.surveys) > splat_budget)

    def floor(self, knowledge: Sequence[Known], capacity: Capacity) -> Plan:
        """The coarsest of everything in sight."""
        trees = self._cuts(knowledge, Capacity(capacity.splats * _LEAST_TREE_SHARE, capacity.pages / 4))
        return self._assemble([survey.floor for survey in self.surveys], trees, knowledge, 0.0)

    def plan(self, knowledge: Sequence[Known], capacity: Capacity, stage: Stage = Stage.MOVING) -> Plan:
        for leaves, known in zip(self.autos, knowledge, strict=False):
            leaves.learn(known.measured)
        share = self._tree_share()
        plan = self._plan(knowledge, capacity, stage, share)
        if 0 < share < 1 and plan.partial:
            return self._plan(knowledge, capacity, stage, share * _LEAST_TREE_SHARE)
        return plan

    def adopt(self, plan: Plan) -> None:
        """Later plans will lean towards this one."""
        for part, memory in zip(plan.parts, self._remembered, strict=True):
            memory.leaves.remember(part.survey.leaves, part.levels)

    def forget_changes(self) -> None:
        for memory in self._remembered:
            memory.leaves.forget_changes()

    def _plan(self, knowledge: Sequence[Known], capacity: Capacity, stage: Stage, tree_share: float) -> Plan:
        def left_by(splats: float, pages: float) -> Capacity:
            return Capacity(capacity.splats - splats, capacity.pages - pages)

        shared = (
            Capacity(capacity.splats * tree_share, capacity.pages * tree_share) if tree_share else capacity
        )
        cuts = self._cuts(knowledge, shared)
        trees = [cut for cut in cuts if cut]
        rest = left_by(sum(cut.spans.splats for cut in trees), sum(len(cut.resident) for cut in trees))
        if not self.autos:
            purchase, least_supply = self._buy_published(rest), 0.0
        elif math.isinf(rest.splats) and math.isinf(rest.pages):
            purchase, least_supply = Purchase([a.errors.argmin(axis=0) for a in self.autos], 0.0, False), 0.0
        else:
            purchase, least_supply = self._buy_auto(knowledge, rest, stage)
        if stage == Stage.EXPLORING:
            least_supply /= auto.SECOND_CHANCE
        plan = self._assemble(purchase.levels, cuts, knowledge, least_supply)

        if purchase.price == 0 and tree_share < 1 and any(cut.limited for cut in trees):
            # The leaves have all that they can use, so the trees get the rest.
            splats = sum(part.survey.at(part.survey.count, part.levels).sum() for part in plan.parts)
            pages = sum(
                p.survey.at(p.survey.table.pages[:, p.survey.leaves], p.levels).sum() for p in plan.parts
            )
            if (spare := left_by(splats, pages)).splats > shared.splats:
                cuts = self._cuts(knowledge, replace(spare, pages=max(spare.pages, shared.pages)))
                plan = self._assemble(purchase.levels, cuts, knowledge, least_supply)
        partial = any(map(_leaves_a_hole, plan.parts, knowledge))
        if least_supply:
            pairs = zip(self.autos, purchase.levels, strict=True)
            lost, supplied = np.sum([leaves.thinning(levels, least_supply) for leaves, levels in pairs], axis=0)
            partial |= bool(lost > _MOST_THINNING * supplied)
        is_cut_short = purchase.price > 0 or least_supply > 0 or any(c.limited for c in cuts if c)
        complete = stage != Stage.SETTLED and not is_cut_short
        short_of_pages = purchase.short_of_pages or any(c.short_of_pages for c in cuts if c)
        return Plan(plan.parts, partial, complete, short_of_pages)

    def _buy_published(self, capacity: Capacity) -> Purchase:
        by_error = self.allocator == "error"
        make = published.error_offer if by_error else published.distance_offer
        offers = [make(survey.table, survey.sight) for survey in self.surveys]
        offers = [published.among(o, s) for o, s in zip(offers, self.surveys, strict=True)]
        if (
            sum(o.start_splats for o in offers) > capacity.splats
            or sum(o.start_pages for o in offers) > capacity.pages
        ):
            offers = [published.starts_only(o, s) for o, s in zip(offers, self.surveys, strict=True)]
            return buy(offers, capacity.splats, capacity.pages)
        return buy(offers, capacity.splats, capacity.pages, fill=by_error)

    def _buy_auto(
        self, knowledge: Sequence[Known], capacity: Capacity, stage: Stage
    ) -> tuple[Purchase, float]:
        """Returns the purchase and the supply per splat below which its slices are left out."""
        splats = capacity.splats * (OVERBUY if stage == Stage.EXPLORING else 1)
        prices = Prices()
        # Measuring takes time in proportion to the candidates.
        pages = min(capacity.pages, MOST_CANDIDATES * splats / PAGE_ROWS) if stage == Stage.EXPLORING else capacity.pages

        def attempt(cautious: bool = False) -> Purchase:
            nonlocal prices
            pairs = zip(self.autos, knowledge, strict=True)
            purchase = buy(
                [a.offer(stage, prices, known, cautious) for a, known in pairs], splats, pages
            )
            if purchase.short_of_pages and not prices.page and pages == capacity.pages:
                # Bytes are what runs out, so they count for most of a step's cost.
                prices = replace(prices, page=4.0 * PAGE_ROWS)
                return attempt(cautious)
            return purchase

        for survey, known in zip(self.surveys, knowledge, strict=True):
            survey.cut(survey.floor, known)
        purchase = attempt()
        if stage != Stage.MOVING and purchase.price:
            # Single splats and whole levels compete for one budget, so both must go at one price.
            view = self.surveys[0].sight.view
            high = MOST_PRUNING * view.width * view.height / max(min(splats, capacity.pages * PAGE_ROWS), 1)
            low = high / _PRICE_RANGE
            for _ in range(_PRICE_ROUNDS):
                prices = replace(prices, least_supply=math.sqrt(low * high))
                price = attempt().price * (1 + prices.page / PAGE_ROWS) / level_errors.THINNING_ERROR
                low, high = (prices.least_supply, high) if price > prices.least_supply else (low, prices.least_supply)
            prices = replace(prices, least_supply=high)
            purchase = attempt()
        for round_ in range(_CUT_ROUNDS):
            triples = zip(self.surveys, purchase.levels, knowledge, strict=True)
            if not any([survey.cut(levels, known) for survey, levels, known in triples]):
                break
            purchase = attempt(cautious=round_ == _CUT_ROUNDS - 1)
        return purchase, prices.least_supply

    def _assemble(
        self,
        levels: Sequence[Array],
        cuts: Sequence[RowCut | None],
        knowledge: Sequence[Known],
        least_supply: float,
    ) -> Plan:
        parts = []
        for index, survey in enumerate(self.surveys):
            survey.cut(levels[index], knowledge[index])
            slices = in_row_order(survey, np.flatnonzero(survey.within(levels[index])))
            masks = survey.slices.mask.take(slices)
            if self.autos:
                leaves = self.autos[index]
                if least_supply:
                    masks = leaves.masks(slices, least_supply)
                    slices, masks = slices[masks != 0], masks[masks != 0]
                pixels, errors = leaves.weights(), leaves.errors
            else:
                pixels = survey.box_pixels
                errors = level_errors.level_errors(survey, None).errors
            view = survey.sight.view
            worth = np.clip(pixels / (view.width * view.height), 0, 1).astype(np.float32)
            shown_errors = np.clip(errors / level_errors.HOLE_ERROR * 2, 0, 1)
            cut, scorer = cuts[index], self.autos[index] if self.autos else None
            rows = cut.spans if cut else None
            parts.append(Part(survey, scorer, levels[index], slices, masks, cut, rows, worth, shown_errors))
        return Plan(parts)

    def _tree_share(self) -> float:
        """Trees and leaves share the budget as they share the picture, or evenly until that is measured."""
        supplies, is_tree = self._supplies(), self._trees()
        if is_tree.all() or not is_tree.any():
            return float(is_tree.any())
        return float(
            np.clip(supplies[is_tree].sum() / supplies.sum(), _LEAST_TREE_SHARE, 1 - _LEAST_TREE_SHARE)
        )

    def _supplies(self) -> Array:
        measured = [memory.leaves.supply for memory in self._remembered]
        if None in measured:
            return np.ones(len(measured))
        supplies = np.array(measured, np.float64) + 1
        return supplies + _LEAST_TREE_SHARE * supplies.mean()

    def _trees(self) -> Array:
        return np.array([isinstance(s.sight.placement.scene.layout, RowTree) for s in self.surveys], bool)

    def _cuts(self, knowledge: Sequence[Known], capacity: Capacity) -> list[RowCut | None]:
        """What one tree leaves unspent goes to those after it, smallest share first."""
        cuts: list[RowCut | None] = [None] * len(self.surveys)
        trees = np.flatnonzero(self._trees())
        shares = self._supplies()[trees]
        splats, pages, unshared = capacity.splats, capacity.pages, shares.sum()
        for order in np.argsort(shares, kind="stable"):
            index, share = trees[order], shares[order] / unshared
            sight = self.surveys[index].sight
            cut = cuts[index] = self._remembered[index].rows.select(
                sight.placement,
                sight.view,
                self.quality,
                knowledge[index].links,
                None if math.isinf(splats) else max(1, int(splats * share)),
                None if math.isinf(pages) else max(1, int(pages * share)),
                self._surround,
            )
            splats, pages, unshared = (
                splats - cut.spans.splats,
                pages - len(cut.resident),
                unshared - shares[order],
            )
        return cuts


def _leaves_a_hole(part: Part, known: Known) -> bool:
    survey = part.survey
    left_out = (part.levels == NOTHING) & (survey.count[-1] > 0) & ~known.failed[survey.chunk[-1]]
    leaves = survey.leaves[left_out]
    table = survey.table
    return bool(
        (
            survey.sight.sees_leaves(table.middle[leaves], table.half[leaves]) | table.never_culled[leaves]
        ).any()
    )


def _usable_allocator(placements: Sequence[Placement], asked: str) -> tuple[str, list[str]]:
    if asked != "error":
        return asked, []
    scenes = {p.scene: p.scene.layout for p in placements if isinstance(p.scene.layout, Leaves)}
    # A scene with one level offers no choice, so it need not hold back those that do.
    scenes = {scene: leaves for scene, leaves in scenes.items() if leaves.count.shape[1] > 1} or scenes
    warnings = [
        f"{scene.name}: allocating by distance, because {leaves.errors_problem or 'it has no errors'}"
        for scene, leaves in scenes.items()
        if leaves.errors is None
    ]
    return ("distance" if warnings else "error"), warnings
