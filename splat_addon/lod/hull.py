"""From each leaf's options to the steps along the lower convex hull of error against cost."""

import numpy as np

from ..arrays import Array
from .greedy import NOTHING, Offer

# A finer level may have fewer splats. It then costs next to nothing rather than less than nothing.
_SMALLEST_COST = 0.25


def hull_offer(error: Array, empty_error: Array, cost: Array, splats: Array, pages: Array) -> Offer:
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
        here_error, here_cost, here_splats, here_pages = (
            error.take(option),
            cost.take(option),
            next_splats,
            next_pages,
        )
    leaf, level, rate, added_splats, added_pages = (
        np.concatenate(column) for column in zip(*steps, strict=True)
    )
    return Offer(
        np.full(count, NOTHING),
        0,
        0,
        leaf,
        level,
        rate,
        added_splats.astype(np.float64),
        added_pages.astype(np.float64),
    )
