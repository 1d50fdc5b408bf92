"""The one greedy engine. Allocators differ only in the steps that they offer it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array

NOTHING = -1  # the level of a leaf that is not drawn
_FILL_ROUNDS = 6
_MANY_STEPS = 1 << 14
_SAMPLE = 1021
# A finer level may have fewer splats. It then costs next to nothing rather than less than nothing.
_SMALLEST_COST = 0.25


@dataclass(frozen=True)
class Upgrades:
    """One placement's leaves. A leaf's steps come in order, and their priorities never rise."""

    start: Array  # each leaf's level before any step is taken
    start_splats: float
    start_pages: float
    leaf: Array
    level: Array  # where the step leads
    priority: Array  # non-negative
    splats: Array  # added by the step
    pages: Array


@dataclass(frozen=True)
class Allocation:
    levels: list[Array]
    # The priority of the best step that did not fit; 0 when every step was taken.
    cutoff: float = 0.0
    short_of_pages: bool = False


def allocate(
    all_upgrades: Sequence[Upgrades], splat_limit: float, page_limit: float, fill: bool = True
) -> Allocation:
    """Take steps best first until one does not fit. With `fill`, go on with the leaves that still can."""
    priority, splats, pages = (
        _joined([getattr(o, name) for o in all_upgrades]) for name in ("priority", "splats", "pages")
    )
    splats_left = splat_limit - sum(upgrades.start_splats for upgrades in all_upgrades)
    pages_left = page_limit - sum(upgrades.start_pages for upgrades in all_upgrades)
    taken = np.zeros(len(priority), bool)
    cutoff, short_of_pages = 0.0, False

    queue = _queue(priority, (splats, splats_left), (pages, pages_left))
    for attempt in range(_FILL_ROUNDS if fill else 1):
        spent_splats, spent_pages = splats.take(queue).cumsum(), pages.take(queue).cumsum()
        over = (spent_splats > splats_left) | (spent_pages > pages_left)
        stop = int(over.argmax()) if over.any() else len(queue)
        taken[queue[:stop]] = True
        if stop == len(queue):
            break
        if attempt == 0:
            cutoff, short_of_pages = float(priority[queue[stop]]), bool(spent_splats[stop] <= splats_left)
        if stop:
            splats_left -= spent_splats[stop - 1]
            pages_left -= spent_pages[stop - 1]
        # Filling is for large steps. It is not worth its time for the last few splats.
        if not fill or splats_left < 0.005 * splat_limit or pages_left < 0.005 * page_limit:
            break
        queue = queue[stop:]
        queue = _still_affordable(
            all_upgrades, queue, (splats[queue] > splats_left) | (pages[queue] > pages_left)
        )

    levels, first = [], 0
    for upgrades in all_upgrades:
        own = np.flatnonzero(taken[first : first + len(upgrades.leaf)])
        level = upgrades.start.copy()
        level[upgrades.leaf.take(own)] = upgrades.level.take(own)  # the last of a leaf's steps wins
        levels.append(level)
        first += len(upgrades.leaf)
    return Allocation(levels, cutoff, short_of_pages)


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _queue(priority: Array, *resources: tuple[Array, float]) -> Array:
    """The steps in order. Of many, only enough to overspend: a sample says how far down that is."""
    if len(priority) > _MANY_STEPS:
        stride = len(priority) // _SAMPLE | 1
        sample = _best_first(priority[::stride]) * stride
        over = np.any([cost[sample].cumsum() * stride > 1.25 * left for cost, left in resources], axis=0)
        if over.any():
            cutoff = priority[sample[min(int(over.argmax()) + 16, len(sample) - 1)]]
            contenders = np.flatnonzero(priority >= cutoff)
            if any(cost.take(contenders).sum() > left for cost, left in resources):
                return contenders.take(_best_first(priority.take(contenders)))
    return _best_first(priority)


def _best_first(priority: Array) -> Array:
    """A stable descending order. Sorting packed integers is several times faster than a stable argsort."""
    pairs = np.empty((len(priority), 2), np.uint32)
    pairs[:, 0] = np.arange(len(priority), dtype=np.uint32)
    pairs[:, 1] = ~priority.astype(np.float32, copy=False).view(np.uint32)
    pairs.view(np.uint64).ravel().sort()
    return pairs[:, 0].astype(np.intp)


def _still_affordable(all_upgrades: Sequence[Upgrades], queue: Array, too_costly: Array) -> Array:
    """The queue without the steps that are too costly, and without the later steps of their leaves."""
    firsts = np.cumsum([0] + [len(upgrades.start) for upgrades in all_upgrades])
    leaf = _joined([upgrades.leaf + first for upgrades, first in zip(all_upgrades, firsts, strict=False)])[
        queue
    ]
    blocked_from = np.full(firsts[-1], np.iinfo(np.intp).max)
    np.minimum.at(blocked_from, leaf[too_costly], queue[too_costly])
    return queue[queue < blocked_from[leaf]]


def hull_upgrades(error: Array, empty_error: Array, cost: Array, splats: Array, pages: Array) -> Upgrades:
    """Arrays are (levels, leaves), and an infinite error rules a level out. Leaves start as nothing.

    A step's priority is the error that it removes over the cost that it adds.
    """
    count = error.shape[1]
    leaf = np.arange(count)
    here_error, rate = empty_error, np.full(count, np.inf, np.float32)
    here_cost = here_splats = here_pages = np.zeros(count, np.float32)
    steps = [(leaf[:0], leaf[:0], rate[:0], rate[:0], rate[:0])]
    remaining_error, remaining_cost = error, cost
    for _ in range(len(error)):
        slopes = (here_error - remaining_error) / np.maximum(remaining_cost - here_cost, _SMALLEST_COST)
        level, best = slopes.argmax(axis=0), slopes.max(axis=0)
        going = np.flatnonzero(best > 0)
        if len(going) == 0:
            break
        if len(going) < len(leaf):
            remaining_error, remaining_cost = remaining_error.take(going, 1), remaining_cost.take(going, 1)
            leaf, level, best, rate = leaf[going], level[going], best[going], rate[going]
            here_splats, here_pages = here_splats[going], here_pages[going]
        rate = np.minimum(rate, best)
        option = level * count + leaf
        next_splats, next_pages = splats.take(option), pages.take(option)
        steps.append((leaf, level, rate, next_splats - here_splats, next_pages - here_pages))
        here_error = error.take(option)
        here_cost = cost.take(option)
        here_splats = next_splats
        here_pages = next_pages
    leaf, level, rate, added_splats, added_pages = (
        np.concatenate(column) for column in zip(*steps, strict=True)
    )
    return Upgrades(
        np.full(count, NOTHING),
        0,
        0,
        leaf,
        level,
        rate,
        added_splats.astype(np.float64),
        added_pages.astype(np.float64),
    )
