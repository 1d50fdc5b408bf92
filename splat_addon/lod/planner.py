"""One selection for all placements of a view, whatever their formats, within one budget."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..core.asset import Leaves
from ..core.chunk_index import ChunkIndex
from ..core.placement import Placement
from ..core.quality import Quality
from ..core.selection import Capacity, Part, Plan, in_row_order
from ..core.view import View, Window
from . import selector
from .culling import EXACT, Culler, Margin
from .leaves import simple_allocators
from .leaves.auto import AutoLeaves, Pruning, Stage
from .leaves.greedy import NOTHING, Allocation
from .leaves.hysteresis import LeafHistory
from .leaves.table import leaf_table
from .leaves.threshold_search import ThresholdSearch
from .leaves.visible import VisibleLeaves
from .rows.cut import RowCut
from .rows.selector import RowSelector

# How many times a still view explores and measures before it settles.
ROUNDS = 2
# A picture that has lost more of its measured pixels than this has holes.
_MOST_THINNING = 0.3


class Planner:
    """`aim` at a view, then `plan` as often as data and measurements arrive."""

    def __init__(self, surround: bool) -> None:
        self.quality = Quality()
        self.allocator = "auto"
        self.warnings: list[str] = []
        self.surveys: list[VisibleLeaves] = []
        self._surround = surround
        self._autos: list[AutoLeaves] = []
        self._names: list[Hashable] = []
        self._memories: list[tuple[LeafHistory, RowSelector]] = []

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
        is_auto = self.allocator == "auto" or quality.splat_budget is None
        self.surveys = [
            VisibleLeaves(leaf_table(p), Culler(p, view, window, margin), cull=is_auto) for p in placements
        ]
        earlier = dict(zip(self._names, self._memories, strict=True))
        self._names = [survey.name for survey in self.surveys]
        self._memories = [
            earlier.pop(s.name) if s.name in earlier else (LeafHistory(s.table.size), RowSelector())
            for s in self.surveys
        ]
        pairs = zip(self.surveys, self._memories, strict=True)
        self._autos = (
            [AutoLeaves(survey, memory, quality) for survey, (memory, _) in pairs] if is_auto else []
        )

    @property
    def covers_all_directions(self) -> bool:
        """True when nothing that is out of view is left out."""
        return self._surround and not (self._autos and any(survey.table.size for survey in self.surveys))

    def measures(self, splats: float) -> bool:
        """Whether measuring what is seen could change a selection of this many splats."""
        if self.allocator != "auto" or not any(survey.table.own_leaves for survey in self.surveys):
            return False
        return (
            selector.tree_share(self._claimants()) > 0
            or sum(int(s.count[0].sum()) for s in self.surveys) > splats
        )

    def floor(self, knowledge: Sequence[ChunkIndex], capacity: Capacity) -> Plan:
        """The coarsest of everything in sight."""
        cuts = self._cuts(knowledge, capacity.share(selector.LEAST_SHARE))
        return Plan(self._parts([survey.coarsest for survey in self.surveys], cuts, knowledge, Pruning()))

    def plan(self, knowledge: Sequence[ChunkIndex], capacity: Capacity, stage: Stage = Stage.MOVING) -> Plan:
        share = selector.tree_share(self._claimants())
        plan = self._plan(knowledge, capacity, stage, share)
        if 0 < share < 1 and plan.partial:
            return self._plan(knowledge, capacity, stage, share * selector.LEAST_SHARE)
        return plan

    def adopt(self, plan: Plan) -> None:
        """Later plans will lean towards this one."""
        for part, (memory, _) in zip(plan.parts, self._memories, strict=True):
            memory.remember(part.survey.leaves, part.levels)

    def forget_changes(self) -> None:
        for memory, _ in self._memories:
            memory.forget_changes()

    def _plan(
        self, knowledge: Sequence[ChunkIndex], capacity: Capacity, stage: Stage, tree_share: float
    ) -> Plan:
        for_trees = capacity.share(tree_share or 1)
        cuts = self._cuts(knowledge, for_trees)
        rest = capacity.less(sum(c.spans.splats for c in cuts if c), sum(len(c.resident) for c in cuts if c))
        purchase, thinning = self._buy(knowledge, rest, stage)

        if purchase.cutoff == 0 and tree_share < 1 and any(cut.limited for cut in cuts if cut):
            # The leaves have all that they can use, so the trees get the rest.
            pairs = list(zip(self.surveys, purchase.levels, strict=True))
            splats = sum(s.at(np.where(s.is_sliced, s.splats, s.count), levels).sum() for s, levels in pairs)
            spare = capacity.less(splats, sum(s.at(s.whole_pages, levels).sum() for s, levels in pairs))
            if spare.splats > for_trees.splats:
                cuts = self._cuts(knowledge, replace(spare, pages=max(spare.pages, for_trees.pages)))

        parts = self._parts(purchase.levels, cuts, knowledge, thinning)
        if stage == Stage.SETTLED and thinning.page:
            # Leaving out single splats saves no bytes, so they come back as far as the splat budget allows.
            for leniency in (0, 1 / 16, 1 / 4):
                lenient = replace(thinning, splat=thinning.splat * leniency)
                fuller = self._parts(purchase.levels, cuts, knowledge, lenient)
                if Plan(fuller).splats <= capacity.splats:
                    parts, thinning = fuller, lenient
                    break
        is_thinned = bool(thinning.splat or thinning.page)
        partial = any(map(_leaves_a_hole, parts, knowledge))
        if is_thinned:
            losses = [
                leaves.losses(levels, thinning)
                for leaves, levels in zip(self._autos, purchase.levels, strict=True)
            ]
            partial |= sum(lost for lost, _ in losses) > _MOST_THINNING * sum(whole for _, whole in losses)
        is_cut_short = purchase.cutoff > 0 or is_thinned or any(cut.limited for cut in cuts if cut)
        short_of_pages = purchase.short_of_pages or any(cut.short_of_pages for cut in cuts if cut)
        return Plan(parts, partial, stage != Stage.SETTLED and not is_cut_short, short_of_pages)

    def _buy(
        self, knowledge: Sequence[ChunkIndex], capacity: Capacity, stage: Stage
    ) -> tuple[Allocation, Pruning]:
        if not self._autos:
            return simple_allocators.choose(
                self.allocator, self.surveys, capacity.splats, capacity.pages
            ), Pruning()
        if math.isinf(capacity.splats) and math.isinf(capacity.pages):
            finest_allowed = [np.isfinite(leaves.errors).argmax(axis=0) for leaves in self._autos]
            return Allocation(finest_allowed, 0.0, False), Pruning()
        return ThresholdSearch(self._autos, knowledge, capacity, stage).settle()

    def _parts(
        self,
        levels: Sequence[Array],
        cuts: Sequence[RowCut | None],
        knowledge: Sequence[ChunkIndex],
        thinning: Pruning,
    ) -> list[Part]:
        parts = []
        for index, (survey, cut) in enumerate(zip(self.surveys, cuts, strict=True)):
            leaves = self._autos[index] if self._autos else None
            survey.slice_runs(levels[index], knowledge[index])
            slices = in_row_order(survey, np.flatnonzero(survey.within(levels[index])))
            masks = survey.slices.mask.take(slices)
            if leaves and (thinning.splat or thinning.page):
                masks = leaves.masks(slices, thinning)
                slices, masks = slices[masks != 0], masks[masks != 0]
            parts.append(Part(survey, leaves, levels[index], slices, masks, cut, cut.spans if cut else None))
        return parts

    def _claimants(self) -> list[selector.Claimant]:
        pairs = zip(self.surveys, self._memories, strict=True)
        return [
            selector.Claimant(survey.culler, rows, memory.contributions) for survey, (memory, rows) in pairs
        ]

    def _cuts(self, knowledge: Sequence[ChunkIndex], capacity: Capacity) -> list[RowCut | None]:
        return selector.cut_trees(self._claimants(), knowledge, self.quality, capacity, self._surround)


def _leaves_a_hole(part: Part, known: ChunkIndex) -> bool:
    survey, table = part.survey, part.survey.table
    left_out = (part.levels == NOTHING) & survey.has_splats[-1]
    if not left_out.any():
        return False
    leaves = survey.leaves[left_out & ~known.failed[survey.chunk[-1]]]
    return bool(
        (
            survey.culler.sees_leaves(table.middle[leaves], table.half[leaves]) | table.never_culled[leaves]
        ).any()
    )


def _usable_allocator(placements: Sequence[Placement], asked: str) -> tuple[str, list[str]]:
    if asked != "error":
        return asked, []
    assets = {p.asset: p.asset.layout for p in placements if isinstance(p.asset.layout, Leaves)}
    # A scene with one level offers no choice, so it need not hold back those that do.
    warnings = [
        f"{asset.name}: allocating by distance, because {leaves.errors_problem or 'it has no errors'}"
        for asset, leaves in assets.items()
        if leaves.errors is None and leaves.count.shape[1] > 1
    ]
    return ("distance" if warnings else "error"), warnings
