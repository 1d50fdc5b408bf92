"""Fits a look-up table of at most 256 entries to a set of values."""

import numpy as np

from ...arrays import Array

ENTRIES = 256
_RELAXATIONS = 12


def fit_table(levels: Array, uses: Array, entries: int = ENTRIES) -> tuple[Array, Array]:
    """A table, and each level's nearest entry as uint8. Exact when the levels in use fit."""
    used = uses > 0
    values, which = np.unique(levels[used], return_inverse=True)
    if len(values) > entries:
        values = _cluster(values, np.bincount(which, uses[used]), entries)
    elif not len(values):
        values = np.zeros(1)
    nearest = np.searchsorted((values[:-1] + values[1:]) / 2, levels).astype(np.uint8)
    return np.pad(values, (0, ENTRIES - len(values)), mode="edge"), nearest


def _cluster(values: Array, weights: Array, entries: int) -> Array:
    """k-means on sorted values. Splitting the worst cells first gives each outlier an entry of its own."""
    # Dampened, or a rare value would count for nothing beside one that half the rows share.
    weights = np.sqrt(weights)
    sums = np.zeros((3, len(values) + 1))
    np.cumsum([weights, weights * values, weights * values**2], axis=1, out=sums[:, 1:])

    def cells(edges: Array) -> tuple[Array, Array]:
        weight, first, second = np.diff(sums[:, edges], axis=1)
        means = np.clip(first / weight, values[edges[:-1]], values[edges[1:] - 1])
        return means, second - first * means

    edges = np.array([0, len(values)])
    while (count := len(edges) - 1) < entries:
        means, errors = cells(edges)
        divisible = np.flatnonzero(np.diff(edges) > 1)
        worst = divisible[np.argsort(-errors[divisible])[: min(count // 8 + 1, entries - count)]]
        cuts = np.searchsorted(values, means[worst]).clip(edges[worst] + 1, edges[worst + 1] - 1)
        edges = np.union1d(edges, cuts)
    for _ in range(_RELAXATIONS):
        means = cells(edges)[0]
        edges = np.union1d(edges[[0, -1]], np.searchsorted(values, (means[:-1] + means[1:]) / 2))
    return cells(edges)[0]
