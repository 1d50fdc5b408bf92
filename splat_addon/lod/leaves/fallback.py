"""What a viewport draws of leaves whose selected levels are not resident yet."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.chunk import PAGE_ROWS
from ...core.chunk_index import ChunkIndex, Indexes
from ...core.selection import Part, Selection
from ...core.spans import Spans
from ..culling import lengths
from ..selector import Holds
from .choice import LeafChoice
from .greedy import NOTHING
from .table import VisibleLeaves

_NO_ROWS = np.uint64(0)


@dataclass(frozen=True)
class _Option:
    """For each visible leaf, one way to draw it."""

    levels: Array
    masks: Array  # for each visible slice: the rows to draw, if they are resident
    whole: Array
    splats: Array


class OnScreen:
    """A leaf shows its target once all of that is resident; until then what it showed, or its coarsest."""

    def __init__(self) -> None:
        self._levels: dict[Hashable, Array] = {}
        # Pages that were pruned. The old level can go on without them while the new one loads.
        self._pruned: dict[Hashable, Array] = {}

    def standing_in(self, choice: LeafChoice, index: ChunkIndex) -> Part:
        shown = self._shown_levels(choice)
        return choice.whole(np.where(shown != choice.levels, shown, NOTHING), index).part(index)

    def update(self, parts: Sequence[Part], holds: Holds, splat_limit: float, give_way: bool) -> list[Part]:
        options = [self._options(part, holds, give_way) for part in parts]
        picks = _pick(options, [part.choice.worth for part in parts], splat_limit)
        shown, levels_shown, pruned = [], {}, {}
        for part, own, pick in zip(parts, options, picks, strict=True):
            visible, name = part.choice.visible, part.choice.visible.name
            levels = np.choose(pick, [*(option.levels for option in own), NOTHING])
            levels_shown[name] = np.full(visible.table.size, NOTHING)
            levels_shown[name][visible.leaves] = levels
            if (pick == 0).all() and own[0].whole.all():
                shown.append(part)
                pruned[name] = visible.slices.page_numbers(visible.within(levels) & (own[0].masks == 0))
            else:
                masks = np.choose(pick.take(visible.slice_column), [*(o.masks for o in own), _NO_ROWS])
                shown.append(replace(part.choice, levels=levels).masked(masks, part.index))
                pruned[name] = self._pruned.get(name, np.zeros(0))
        self._levels, self._pruned = levels_shown, pruned
        return shown

    def _shown_levels(self, choice: LeafChoice) -> Array:
        levels = self._levels.get(choice.visible.name)
        return np.full(len(choice.levels), NOTHING) if levels is None else levels[choice.visible.leaves]

    def _options(self, part: Part, holds: Holds, give_way: bool) -> tuple[_Option, _Option, _Option]:
        visible: VisibleLeaves = part.choice.visible

        def option(levels: Array, which: Array, masks: Array, pruned: Array | None = None) -> _Option:
            held = holds(part.placement, visible.slices.chunk.take(which), visible.slices.page.take(which))
            resident = np.zeros(len(visible.slices), np.uint64)
            resident[which[held]] = masks[held]
            absent = which[~held]
            if pruned is not None and len(pruned):
                absent = absent[~np.isin(visible.slices.page_numbers(absent), pruned)]
            whole = ~visible.lacks(levels)
            whole[visible.slice_column.take(absent)] = False
            splats = np.bincount(visible.slice_column, np.bitwise_count(resident), len(levels))
            return _Option(levels, resident, whole, splats)

        def in_full(levels: Array, pruned: Array | None = None) -> _Option:
            which = np.flatnonzero(visible.within(levels))
            return option(levels, which, visible.slices.mask.take(which), pruned)

        target = option(part.choice.levels, part.choice.slices, part.spans.mask)
        if target.whole.all() and not part.missing:
            return target, target, target
        old = in_full(self._shown_levels(part.choice), self._pruned.get(visible.name))
        has_old = (
            old.whole & (old.levels != NOTHING) & ((old.splats > 0) | visible.is_backdrop) & (not give_way)
        )
        # A backdrop's leaves change together.
        for whole in (target.whole, has_old):
            whole[visible.is_backdrop] = whole[visible.is_backdrop & (target.levels != NOTHING)].all()
        return target, replace(old, whole=has_old), in_full(visible.coarsest)


def _pick(options: list[tuple[_Option, _Option, _Option]], worths: list[Array], room: float) -> list[Array]:
    """For each visible leaf: 0 for its target, 1 for its old level, 2 for its coarsest, 3 for nothing."""
    if not options:
        return []
    whole = np.hstack([[option.whole for option in own] for own in options])
    splats = np.hstack([[*(option.splats for option in own), 0 * own[0].splats] for own in options])
    worth, columns = np.concatenate(worths), np.arange(whole.shape[1])
    # With nothing whole, part of something is better than a hole.
    fallback = np.where(whole[1], 1, np.where(whole[2], 2, splats[:3].argmax(axis=0)))
    pick = np.where(whole[0], 0, fallback)

    # Old and new together can exceed the budget. The least valuable leaves wait, then fall back.
    for cheaper in (fallback, np.where(whole[2], 2, pick), np.zeros_like(pick), np.full_like(pick, 3)):
        excess = splats[pick, columns].sum() - room
        if excess <= 0:
            break
        saving = splats[pick, columns] - splats[cheaper, columns]
        able = np.flatnonzero(saving > 0)
        able = able[np.argsort(worth[able] / saving[able])]
        able = able[: np.searchsorted(saving[able].cumsum(), excess) + 1]
        pick[able] = cheaper[able]
    return np.split(pick, np.cumsum([len(own) for own in worths])[:-1])


def coarsest_under(choice: LeafChoice, index: ChunkIndex) -> Part:
    levels = np.where(choice.levels == NOTHING, NOTHING, choice.visible.coarsest)
    if choice.sampled is not None:
        levels[choice.sampled] = NOTHING
    return choice.whole(levels, index).part(index)


def surround(
    visibles: Sequence[VisibleLeaves], indexes: Indexes, most_pages: int, own_pages: int
) -> Selection:
    """The coarsest level of every leaf, so that no turn shows a void; or of those that would look largest."""
    cullers = {(each.table, each.culler.placement.look.sh_bands > 0): each.culler for each in visibles}
    is_whole = sum(int(table.coarsest_count.sum()) for table, _ in cullers) <= most_pages * PAGE_ROWS
    parts = []
    for (table, _), culler in cullers.items():
        index, leaves = indexes[culler.placement.asset], table.numbers
        if not is_whole:
            distance = lengths(culler.nearest(table.middle, table.half))
            pixels = table.area * culler.magnification(table.middle, distance) ** 2
            leaves = np.argsort(-pixels / table.coarsest_count.clip(1))
            pages = (table.coarsest_count[leaves] / PAGE_ROWS + 1).cumsum()
            leaves = leaves[: np.searchsorted(pages, own_pages / len(cullers))]
        leaves = leaves[table.coarsest[leaves] != NOTHING]
        chunks = table.chunk[table.coarsest[leaves], leaves]
        decoded = leaves[index.decoded[chunks]]
        slices = table.slices(decoded, table.coarsest[decoded])
        zeros = np.zeros(len(slices), np.float32)
        spans = Spans(slices.chunk, slices.page, slices.mask, zeros, slices.level, zeros)
        parts.append(Part(culler.placement, index, spans, dict.fromkeys(np.unique(chunks).tolist(), 0.0)))
    return Selection(parts, complete=is_whole)
