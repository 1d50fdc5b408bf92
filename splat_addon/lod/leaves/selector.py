"""The selector for leaves: one allocation across all their placements."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.chunk import PAGE_ROWS
from ...core.chunk_index import ChunkIndex, Indexes, index_of
from ...core.quality import Quality
from ...core.selection import Capacity, Part, Selection
from ...core.spans import Spans
from ..culling import Culler
from ..selector import Holds, Selector, Stage
from . import fallback, simple_allocators
from .auto import AutoLeaves, Pruning, ThresholdSearch, pruning_ceiling
from .carried import CarriedGrades
from .choice import LeafChoice
from .contributions import FAINTEST_PIXELS
from .greedy import NOTHING, Allocation
from .hysteresis import LeafHistory
from .table import VisibleLeaves, leaf_table

# A picture that has lost more of its measured pixels than this has holes.
_MOST_PRUNING = 0.3


class LeafSelector(Selector):
    def __init__(self, keeps_surround: bool) -> None:
        super().__init__(keeps_surround)
        self._placements: list[AutoLeaves] = []
        self._is_auto = True
        self._carried_pruning = Pruning()
        self._on_screen = fallback.OnScreen()

    def aim(self, cullers: Sequence[Culler], quality: Quality, step: int) -> None:
        self.allocator, self.warnings = simple_allocators.usable(cullers, quality.allocator)
        self._is_auto = self.allocator == "auto" or quality.splat_budget is None
        self.covers_all_directions = self.keeps_surround and not self._is_auto
        histories: dict[Hashable, LeafHistory] = {
            each.visible.name: each.history for each in self._placements
        }
        self._placements = []
        for culler in cullers:
            visible = VisibleLeaves(leaf_table(culler.placement), culler, cull=self._is_auto)
            history = histories.pop(visible.name, None) or LeafHistory(visible.table.size)
            history.step = step
            self._placements.append(AutoLeaves(visible, history, quality if self._is_auto else Quality()))

    def gains_from_measuring(self, splats: float) -> bool:
        visibles = [each.visible for each in self._placements]
        has_leaves = self.allocator == "auto" and any(visible.table.own_leaves for visible in visibles)
        return has_leaves and sum(int(visible.count[0].sum()) for visible in visibles) > splats

    def select(
        self, indexes: Indexes, claims: Sequence[float], capacity: Capacity, stage: Stage
    ) -> Selection:
        own = [index_of(indexes, each.visible.culler.placement) for each in self._placements]
        allocation, pruning = self._allocate(own, capacity, stage)
        choices = list(map(self._choice, self._placements, allocation.levels, own))
        parts = _pruned(choices, own, pruning)
        if stage in (Stage.MEASURED, Stage.CARRIED) and pruning.page:
            # Pruning single splats saves no bytes, so they come back as far as the splat budget allows.
            for leniency in (0, 1 / 16, 1 / 4):
                lenient = replace(pruning, splat=pruning.splat * leniency)
                if Selection(fuller := _pruned(choices, own, lenient)).splats <= capacity.splats:
                    parts, pruning = fuller, lenient
                    break
        partial = any(map(_leaves_a_hole, parts))
        if pruning:
            lost, whole = np.sum([choice.leaves.losses(choice.levels, pruning) for choice in choices], axis=0)
            partial |= bool(lost > _MOST_PRUNING * whole)
        is_held_back = any(each.history.is_holding_back for each in self._placements)
        complete = stage != Stage.COARSEST and not (allocation.cutoff or pruning or is_held_back)
        if partial and stage == Stage.UNMEASURED and self.keeps_surround:
            parts = _with_sample(parts, capacity)
            complete = any(part.choice.sampled is not None for part in parts)
        reserved = np.sum([choice.visible.cost_of(choice.levels) for choice in choices], axis=0).tolist()
        unmeasured = sum(choice.leaves.unmeasured(choice.levels) for choice in choices)
        if stage != Stage.RENEWING:
            self._carried_pruning = pruning if stage == Stage.CARRIED else Pruning()
        least = self._expected_pruning(capacity) if stage == Stage.RENEWING else 0.0
        return Selection(
            parts, partial, complete, allocation.short_of_pages, Capacity(*reserved), unmeasured, least
        )

    def observe(self, part: Part, grades: Array) -> None:
        part.choice.leaves.observe(part.choice.levels, part.choice.slices, grades)

    def pruned_from(self, part: Part) -> Spans:
        choice: LeafChoice = part.choice
        slices, masks = (
            choice.whole(choice.levels, part.index).slices,
            np.zeros(len(choice.visible.slices), np.uint64),
        )
        masks[slices] = choice.leaves.masks(slices, Pruning(FAINTEST_PIXELS))
        masks[choice.slices] &= ~part.spans.mask
        return choice.masked(masks, part.index).spans

    def weigh(self, part: Part, pixels: Array) -> None:
        part.choice.leaves.weigh(part.choice.levels, part.choice.slices, pixels)

    def carry(self, part: Part, grades: Array) -> None:
        earlier = part.choice.visible
        for each in self._placements:
            if each.visible.name == earlier.name:
                each.carried.append(CarriedGrades(earlier.slices[part.choice.slices], grades))

    def adopt(self, parts: Sequence[Part]) -> None:
        for part in parts:
            part.choice.leaves.history.remember(part.choice.visible.leaves, part.choice.levels)

    def note_shown(self, step: int) -> None:
        for each in self._placements:
            each.history.note_shown(step)

    def forget_changes(self) -> None:
        for each in self._placements:
            each.history.forget_changes()

    def resident(self, parts: Sequence[Part], holds: Holds, splat_limit: float, give_way: bool) -> list[Part]:
        return self._on_screen.update(parts, holds, splat_limit, give_way)

    def coarsest_under(self, parts: Sequence[Part], indexes: Indexes) -> list[Part]:
        return [fallback.coarsest_under(part.choice, index_of(indexes, part.placement)) for part in parts]

    def standing_in(self, parts: Sequence[Part], indexes: Indexes) -> list[Part]:
        return [self._on_screen.standing_in(p.choice, index_of(indexes, p.placement)) for p in parts]

    def surround(self, indexes: Indexes, most_pages: int, own_pages: int) -> Selection:
        return fallback.surround([each.visible for each in self._placements], indexes, most_pages, own_pages)

    def _expected_pruning(self, capacity: Capacity) -> float:
        """In pixels: as in the last selection from carried grades, or else the most that it can be."""
        if last := self._carried_pruning:
            return max(last.splat, last.page)
        return pruning_ceiling(sum(float(each.weights().sum()) for each in self._placements), capacity)

    def _allocate(
        self, indexes: list[ChunkIndex], capacity: Capacity, stage: Stage
    ) -> tuple[Allocation, Pruning]:
        visibles = [each.visible for each in self._placements]
        if stage == Stage.COARSEST:
            return Allocation([visible.coarsest for visible in visibles]), Pruning()
        if not self._is_auto:
            return simple_allocators.choose(
                self.allocator, visibles, capacity.splats, capacity.pages
            ), Pruning()
        if math.isinf(capacity.splats) and math.isinf(capacity.pages):
            return Allocation(
                [np.isfinite(each.errors).argmax(axis=0) for each in self._placements]
            ), Pruning()
        return ThresholdSearch(self._placements, indexes, capacity, stage).settle()

    def _choice(self, leaves: AutoLeaves, levels: Array, index: ChunkIndex) -> LeafChoice:
        leaves.visible.slice_runs(levels, index)
        view = leaves.visible.culler.view
        pixels = leaves.weights() if self._is_auto else leaves.visible.box_pixels
        worth = np.minimum(pixels / (view.width * view.height), 1)
        return LeafChoice(leaves, worth, levels, leaves.visible.in_row_order(leaves.visible.within(levels)))


def _pruned(choices: list[LeafChoice], indexes: list[ChunkIndex], pruning: Pruning) -> list[Part]:
    if not pruning:
        return list(map(LeafChoice.part, choices, indexes))
    parts = []
    for choice, index in zip(choices, indexes, strict=True):
        masks = choice.leaves.masks(choice.slices, pruning)
        parts.append(replace(choice, slices=choice.slices[masks != 0]).part(index, masks[masks != 0]))
    return parts


def _left_out(choice: LeafChoice) -> Array:
    return (choice.levels == NOTHING) & choice.visible.has_splats[-1]


def _leaves_a_hole(part: Part) -> bool:
    visible, table, left_out = part.choice.visible, part.choice.visible.table, _left_out(part.choice)
    if not left_out.any():
        return False
    leaves = visible.leaves[left_out & ~part.index.failed[visible.chunk[-1]]]
    return bool(
        (
            visible.culler.sees_leaves(table.middle[leaves], table.half[leaves]) | table.never_culled[leaves]
        ).any()
    )


def _with_sample(parts: list[Part], capacity: Capacity) -> list[Part]:
    """Spend what is left on an even sample of the most valuable leaf that does not fit at any level."""
    worths = [np.where(_left_out(part.choice), part.choice.worth, 0) for part in parts]
    number = int(np.argmax([worth.max(initial=0) for worth in worths]))
    if not worths[number].any() or any(part.missing for part in parts):
        return parts
    part, column = parts[number], int(worths[number].argmax())
    visible, index, levels = part.choice.visible, part.index, part.choice.levels.copy()
    levels[column] = visible.coarsest[column]
    visible.slice_runs(levels, index)

    left = capacity.less(Capacity(Selection(parts).splats, sum(len(each.spans) for each in parts)))
    chunk, with_sh = visible.chunk[levels[column], column], part.placement.look.sh_bands > 0
    pages = (left.pages - with_sh * index.palette_pages[chunk]) / (
        1 + with_sh * index.row_palette_pages[chunk]
    )
    own = np.flatnonzero(visible.within(levels) & (visible.slice_column == column))
    own = own[_evenly(len(own), min(pages, left.splats))]
    lanes = _evenly(PAGE_ROWS, left.splats / max(1, len(own))).astype(np.uint64)

    masks = np.zeros(len(visible.slices), np.uint64)
    masks[part.choice.slices] = part.spans.mask
    masks[own] = visible.slices.mask[own] & (np.uint64(1) << lanes).sum()
    sampled = replace(part.choice, levels=levels, sampled=column).masked(masks, index)
    return [sampled if each is part else each for each in parts]


def _evenly(count: int, most: float) -> Array:
    kept = int(np.clip(most, 0, count))
    return np.arange(kept) * count // max(1, kept)
