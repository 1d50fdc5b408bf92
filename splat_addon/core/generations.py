"""The links within one chunk of a row tree, in the order in which sums pass from children to parents."""

import numpy as np

from .arrays import Array, expand_ranges
from .asset import MAX_GENERATIONS
from .errors import SplatError


def deepest_first(row_count: int, rows: Array, starts: Array, counts: Array) -> list[tuple[Array, Array]]:
    """For each generation, every child's parent and the child. `rows` have these runs of children."""
    first_child, child_count = np.zeros((2, row_count), np.int64)
    first_child[rows], child_count[rows] = starts, counts
    is_top = child_count > 0
    is_top[expand_ranges(starts, counts)[0]] = False
    parents = np.flatnonzero(is_top)
    generations: list[tuple[Array, Array]] = []
    while len(parents):
        if len(generations) == MAX_GENERATIONS:
            raise SplatError(f"the tree is more than {MAX_GENERATIONS} generations deep")
        children, owner = expand_ranges(first_child[parents], child_count[parents])
        generations.append((parents[owner], children))
        parents = children[child_count[children] > 0]
    return generations[::-1]
