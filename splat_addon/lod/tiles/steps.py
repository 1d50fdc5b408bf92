"""The steps by which a picture of tiles is refined, best first, and the cut that a budget makes in them.

With n nodes, step i brings in node i by itself: it is at the top, or adds to its parent. Step n + i replaces
node i by all its children in view. No step comes before the one that brought its node's parent.
"""

import numpy as np

from ...core.arrays import Array
from .reach import NO_PARENT, Nodes

# Above any screen-space error.
_FIRST = 1e9


class TileSteps:
    def __init__(self, nodes: Nodes, adds: Array, failed: Array, entering: Array, refining: Array) -> None:
        """`entering` and `refining` are each node's priorities for its two steps."""
        count, numbers = len(nodes), np.arange(len(nodes))
        self._nodes, self.is_top = nodes, nodes.parent == NO_PARENT
        is_alone = self.is_top | adds[nodes.parent]
        self.of_node = np.where(is_alone, numbers, count + nodes.parent)  # the step that brings it in
        self._generations = _generations(nodes)
        priority = np.append(entering.clip(max=_FIRST) + _FIRST * self.is_top, refining.clip(max=_FIRST))
        priority[~np.append(is_alone & nodes.is_seen, nodes.is_opened & ~adds)] = -1
        priority[self.of_node[failed & nodes.is_seen]] = -1
        self.priority = self._downward(priority)
        order = np.lexsort((np.append(2 * nodes.generation, 2 * nodes.generation + 1), -self.priority))
        self.order = order[self.priority[order] >= 0]

    def costs(self, of_nodes: Array, frees_parents: bool = True) -> Array:
        of_nodes, count = of_nodes * self._nodes.is_seen, len(self._nodes)
        costs = np.bincount(self.of_node, of_nodes, 2 * count).astype(float)
        costs[count:] -= of_nodes * frees_parents
        return costs

    def ready(self, is_there: Array, taken: Array | None = None) -> Array:
        """The steps that leave no hole. A node that is not there is not missed if `taken` replaces it."""
        count, is_seen = len(is_there), self._nodes.is_seen
        ready = np.ones(2 * count, bool) if taken is None else taken.copy()
        for own in reversed(self._generations):
            is_covered = is_there[own] | (ready[count + own] if taken is not None else False)
            ready[self.of_node[own[is_seen[own] & ~is_covered]]] = False
        return self._downward(ready)

    def cut(self, among: Array, *limited: tuple[Array, float]) -> Array:
        """The longest run of these steps that fits each cost's limit. A step may also give some back."""
        order = self.order[among[self.order]]
        fits = np.all([costs[order].cumsum() <= limit for costs, limit in limited], axis=0)
        taken = np.zeros(len(self.priority), bool)
        taken[order[: np.flatnonzero(fits).max(initial=-1) + 1]] = True
        return taken

    def brought(self, taken: Array) -> Array:
        return np.asarray(taken[self.of_node] & self._nodes.is_seen)

    def drawn(self, taken: Array) -> Array:
        return np.asarray(self.brought(taken) & ~taken[len(self._nodes) :])

    def _downward(self, values: Array) -> Array:
        """None is greater than that of the step which it must follow."""
        count, parent = len(self._nodes), self._nodes.parent
        for own in self._generations:
            below = own[~self.is_top[own]]
            values[below] = np.minimum(values[below], values[self.of_node[parent[below]]])
            values[count + own] = np.minimum(values[count + own], values[self.of_node[own]])
        return values


def inherited(nodes: Nodes, values: Array, default: float) -> Array:
    """Each NaN becomes its parent's value."""
    filled = np.append(values, default)
    for own in _generations(nodes):
        filled[own] = np.where(np.isnan(filled[own]), filled[nodes.parent[own]], filled[own])
    return filled[:-1]


def with_descendants(nodes: Nodes, values: Array) -> Array:
    sums = np.append(values, 0.0)
    for own in reversed(_generations(nodes)):
        np.add.at(sums, nodes.parent[own], sums[own])
    return sums[:-1]


def _generations(nodes: Nodes) -> list[Array]:
    return np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(nodes.generation)) + 1)
