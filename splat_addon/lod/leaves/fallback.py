"""From the selection that is wanted to one that can be drawn now, with no holes and within the budget."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...core.arrays import Array
from ...core.chunk_index import ChunkIndex
from ...core.placement import Placement
from ...core.selection import Part, Plan, in_row_order
from .greedy import NOTHING

_NO_ROWS = np.uint64(0)

type Holds = Callable[[Placement, Array, Array], Array]


@dataclass(frozen=True)
class _Option:
    """For each column of a survey, one way to draw it."""

    levels: Array
    masks: Array  # for each of the survey's slices: the rows to draw, if they are resident
    whole: Array
    splats: Array


class Showing:
    """A leaf shows its target once all of that is resident; until then what it showed, or else its floor."""

    def __init__(self) -> None:
        self._levels: dict[Hashable, Array] = {}
        # Pages left out as hidden. The old level can go on without them while the new one loads.
        self._hidden: dict[Hashable, Array] = {}

    def previous_levels(self, part: Part) -> Array:
        levels = self._levels.get(part.survey.name)
        return np.full(len(part.levels), NOTHING) if levels is None else levels[part.survey.leaves]

    def prepare(self, target: Plan, knowledge: list[ChunkIndex]) -> None:
        """Cut the runs that may have to stand in."""
        for part, known in zip(target.parts, knowledge, strict=True):
            part.survey.slice_runs(part.survey.coarsest, known)
            part.survey.slice_runs(self.previous_levels(part), known)

    def stand_ins(self, part: Part) -> Array:
        """The slices in sight of the levels on screen, where the target is another."""
        previous = self.previous_levels(part)
        return np.flatnonzero(part.survey.within(np.where(previous != part.levels, previous, NOTHING)))

    def show(self, target: Plan, holds: Holds, splat_limit: float, give_way: bool) -> tuple[Plan, bool]:
        """Also returns whether all of the target is shown. `give_way` frees the pages of old levels."""
        options = [self._options(part, holds, give_way) for part in target.parts]
        rows = [
            part.cut.drawable(partial(holds, part.placement)) if part.cut else None for part in target.parts
        ]
        room = splat_limit - sum(spans.splats for spans in rows if spans)
        choices = _choose(options, [part.worth for part in target.parts], room)

        parts, complete, levels_shown, hidden = [], True, {}, {}
        for part, own, choice, tree in zip(target.parts, options, choices, rows, strict=True):
            survey = part.survey
            complete &= bool((choice == 0).all() and own[0].whole.all()) and tree is part.rows
            levels = np.choose(choice, [*(option.levels for option in own), NOTHING])
            if (choice == 0).all() and own[0].whole.all():
                slices, masks = part.slices, part.masks
            else:
                masks = np.choose(
                    choice.take(survey.slice_column), [*(option.masks for option in own), _NO_ROWS]
                )
                slices = in_row_order(survey, np.flatnonzero(masks))
                masks = masks.take(slices)
            parts.append(replace(part, levels=levels, slices=slices, masks=masks, rows=tree))

            name = part.survey.name
            levels_shown[name] = np.full(survey.table.size, NOTHING)
            levels_shown[name][survey.leaves] = levels
            if slices is part.slices:
                hidden[name] = survey.slices.page_numbers(survey.within(levels) & (own[0].masks == 0))
            elif name in self._hidden:
                hidden[name] = self._hidden[name]
        self._levels, self._hidden = levels_shown, hidden
        return Plan(parts, target.partial), complete

    def _options(self, part: Part, holds: Holds, give_way: bool) -> tuple[_Option, _Option, _Option]:
        survey = part.survey

        def option(levels: Array, which: Array, masks: Array, hidden: Array | None = None) -> _Option:
            held = holds(part.placement, survey.slices.chunk.take(which), survey.slices.page.take(which))
            resident = np.zeros(len(survey.slices), np.uint64)
            resident[which[held]] = masks[held]
            absent = which[~held]
            if hidden is not None and len(hidden):
                absent = absent[~np.isin(survey.slices.page_numbers(absent), hidden)]
            whole = ~survey.lacks(levels)
            whole[survey.slice_column.take(absent)] = False
            splats = np.bincount(survey.slice_column, np.bitwise_count(resident), len(levels))
            return _Option(levels, resident, whole, splats)

        def in_full(levels: Array, hidden: Array | None = None) -> _Option:
            which = np.flatnonzero(survey.within(levels))
            return option(levels, which, survey.slices.mask.take(which), hidden)

        target = option(part.levels, part.slices, part.masks)
        if target.whole.all():
            return target, target, target
        previous = self.previous_levels(part)
        old = in_full(previous, self._hidden.get(part.survey.name))
        old = replace(old, whole=old.whole & (old.splats > 0) & (not give_way))
        return target, old, in_full(survey.coarsest)


def _choose(options: list[tuple[_Option, _Option, _Option]], worths: list[Array], room: float) -> list[Array]:
    """For each column: 0 for its target, 1 for its old level, 2 for its floor, 3 for nothing."""
    if not options:
        return []
    whole = np.hstack([[option.whole for option in own] for own in options])
    splats = np.hstack([[*(option.splats for option in own), 0 * own[0].splats] for own in options])
    worth, columns = np.concatenate(worths), np.arange(whole.shape[1])
    # With nothing whole, part of something is better than a hole.
    fallback = np.where(whole[1], 1, np.where(whole[2], 2, splats[:3].argmax(axis=0)))
    choice = np.where(whole[0], 0, fallback)

    # Old and new together can exceed the budget. The least valuable leaves wait, then fall back.
    for cheaper in (fallback, np.where(whole[2], 2, choice), np.zeros_like(choice), np.full_like(choice, 3)):
        excess = splats[choice, columns].sum() - room
        if excess <= 0:
            break
        saving = splats[choice, columns] - splats[cheaper, columns]
        able = np.flatnonzero(saving > 0)
        able = able[np.argsort(worth[able] / saving[able])]
        able = able[: np.searchsorted(saving[able].cumsum(), excess) + 1]
        choice[able] = cheaper[able]
    return np.split(choice, np.cumsum([len(own) for own in worths])[:-1])
