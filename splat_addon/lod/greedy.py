"""The one greedy engine. Allocators differ only in the steps that they offer it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array

NOTHING = -1  # the level of a leaf that is not drawn
_FILL_ROUNDS = 6
_MANY_STEPS = 1 << 14
_SAMPLE = 1021


@dataclass(frozen=True)
class Offer:
    """One placement's leaves. A leaf's steps come in order, and their priorities never rise."""

    start: Array  # each leaf's level before anything is bought
    start_splats: float
    start_pages: float
    leaf: Array
    level: Array  # where the step leads
    priority: Array  # non-negative
    splats: Array  # added by the step
    pages: Array


@dataclass(frozen=True)
class Purchase:
    levels: list[Array]
    # The priority of the best step that did not fit; 0 when everything was bought.
    price: float
    short_of_pages: bool


def buy(offers: Sequence[Offer], splat_limit: float, page_limit: float, fill: bool = True) -> Purchase:
    """Buy steps best first until one does not fit. With `fill`, go on with the leaves that still can."""
    if not offers:
        return Purchase([], 0.0, False)
    priority, splats, pages = (
        _joined([getattr(o, name) for o in offers]) for name in ("priority", "splats", "pages")
    )
    splats_left = splat_limit - sum(offer.start_splats for offer in offers)
    pages_left = page_limit - sum(offer.start_pages for offer in offers)
    bought = np.zeros(len(priority), bool)
    price, short_of_pages = 0.0, False

    queue = _queue(priority, (splats, splats_left), (pages, pages_left))
    for attempt in range(_FILL_ROUNDS if fill else 1):
        spent_splats, spent_pages = splats.take(queue).cumsum(), pages.take(queue).cumsum()
        over = (spent_splats > splats_left) | (spent_pages > pages_left)
        stop = int(over.argmax()) if over.any() else len(queue)
        bought[queue[:stop]] = True
        if stop == len(queue):
            break
        if attempt == 0:
            price, short_of_pages = float(priority[queue[stop]]), bool(spent_splats[stop] <= splats_left)
        if stop:
            splats_left -= spent_splats[stop - 1]
            pages_left -= spent_pages[stop - 1]
        # Filling is for large steps. It is not worth its time for the last few splats.
        if not fill or splats_left < 0.005 * splat_limit or pages_left < 0.005 * page_limit:
            break
        queue = queue[stop:]
        queue = _still_affordable(offers, queue, (splats[queue] > splats_left) | (pages[queue] > pages_left))

    levels, first = [], 0
    for offer in offers:
        own = np.flatnonzero(bought[first : first + len(offer.leaf)])
        level = offer.start.copy()
        level[offer.leaf.take(own)] = offer.level.take(own)  # the last of a leaf's steps wins
        levels.append(level)
        first += len(offer.leaf)
    return Purchase(levels, price, short_of_pages)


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


def _still_affordable(offers: Sequence[Offer], queue: Array, too_dear: Array) -> Array:
    """The queue without the steps that are too dear, and without the later steps of their leaves."""
    firsts = np.cumsum([0] + [len(offer.start) for offer in offers])
    leaf = _joined([offer.leaf + first for offer, first in zip(offers, firsts, strict=False)])[queue]
    blocked_from = np.full(firsts[-1], np.iinfo(np.intp).max)
    np.minimum.at(blocked_from, leaf[too_dear], queue[too_dear])
    return queue[queue < blocked_from[leaf]]
