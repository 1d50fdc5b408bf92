"""Coarser levels: pairs of splats are merged with matched moments, those first that change the least.

A splat weighs its opacity times its mean silhouette, which is the light that it stops. A merge costs its
weights times how much their silhouettes grow, plus the colour that it blurs. Partners are sought along a
Z curve, which is shifted in each round so that no border between its cells lasts.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.arrays import Array, spread_points
from ..core.chunk import SH_C0, Splats
from ..core.geometry import covariances, ellipsoids
from ..core.partition import in_cubes, morton_order
from ..formats.flat.scan import MOST_OPACITY

# The rows of the working table. Lengths are in sides of the leaf's cube.
_POSITION, _COVARIANCE, _COLOUR, _WEIGHT, _LOG_AREA = slice(0, 3), slice(3, 9), slice(9, 12), 12, 13
_ROW, _COLUMN = np.array([(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)])
_WHOLE = np.array([(0, 3, 4), (3, 1, 5), (4, 5, 2)])
_REACH = 8
_ROUNDS, _SPARE_ROUNDS = 4, 4
# A step from black to white in one channel costs as much as this many e-folds of area.
_COLOUR_COST = np.float32(16)
_TINY = np.float32(1e-30)
# A floater may be thousands of times larger than a leaf, but its area must still fit a float.
_LARGEST_SCALE = 1e6
_BLOCK = 2048
_NO_PAIR = np.iinfo(np.int32).max


def coarser_levels(splats: Splats, counts: Array, levels: int) -> Iterator[tuple[Splats, Array, Array]]:
    """`counts` are of the leaves' runs. Gives each level's splats and counts, and its leaves' mean costs."""
    leaves = _Leaves(splats, counts)
    for _ in range(levels):
        target = (leaves.counts + 1) // 2
        for left in range(_ROUNDS, -_SPARE_ROUNDS, -1):
            goal = np.floor(leaves.counts * (target / leaves.counts) ** (1 / max(left, 1)))
            if (excess := leaves.counts - np.maximum(goal, target).astype(np.intp)).any():
                leaves.merge(excess)
        yield leaves.splats(), leaves.counts, leaves.errors / leaves.weights


class _Leaves:
    def __init__(self, splats: Splats, counts: Array) -> None:
        self.counts, self.errors = counts, np.zeros(len(counts))
        # A merged splat takes the place of the first of its two here.
        self._splats, self._rows = splats[np.arange(len(splats))], np.arange(len(splats))
        self._is_merged = np.zeros(len(splats), bool)
        self._round = 0
        shares, self._corner, self._side = in_cubes(splats.position, counts)
        scale = np.minimum(splats.scale / self._side.repeat(counts, axis=0), _LARGEST_SCALE).astype(
            np.float32
        )
        table = self._table = np.empty((_LOG_AREA + 1, len(splats)), np.float32)
        table[_POSITION], table[_COLOUR] = shares.T, SH_C0 * splats.f_dc.T
        table[_COVARIANCE] = covariances(splats.rotation_wxyz, scale)[_ROW, _COLUMN]
        table[_LOG_AREA] = _log_area(table[_COVARIANCE])
        table[_WEIGHT] = splats.opacity * np.exp(table[_LOG_AREA]) + _TINY
        self.weights = np.add.reduceat(table[_WEIGHT], np.cumsum(counts) - counts, dtype=np.float64)

    def merge(self, excess: Array) -> None:
        """Up to `excess` pairs in each leaf."""
        leaf = np.arange(len(self.counts)).repeat(self.counts)
        self._round += 1
        order = morton_order(
            self._table[_POSITION] / 2 + spread_points(np.array([self._round])).T.astype(np.float32) / 2, leaf
        )
        table, rows = self._table.take(order, axis=1), self._rows.take(order)
        costs = _costs(table)
        first, second = _matching(costs, np.cumsum(self.counts).repeat(self.counts) - np.arange(len(leaf)))
        cost = costs[second - first - 1, first]
        cheapest = np.sort(
            leaf.take(first) << 52 | (cost.view(np.int32) >> 4).astype(np.int64) << 24 | np.arange(len(first))
        )
        owner, cheapest = cheapest >> 52, cheapest & 0xFF_FFFF
        found = np.bincount(owner, minlength=len(excess))
        is_taken = np.arange(len(owner)) < (np.cumsum(found) - found + excess).take(owner)
        taken = np.sort(cheapest[is_taken])
        first, second = first.take(taken), second.take(taken)

        self.errors += np.bincount(leaf.take(first), cost.take(taken), len(excess))
        table[:, first], share = _merged(table.take(first, axis=1), table.take(second, axis=1))
        sh, kept = self._splats.sh, rows.take(first)
        own = sh.take(kept, axis=0)
        sh[kept] = own + (sh.take(rows.take(second), axis=0) - own) * share[:, None, None]
        self._is_merged[kept] = True
        staying = np.delete(np.arange(len(leaf)), second)
        self._table, self._rows = table.take(staying, axis=1), rows.take(staying)
        self.counts = self.counts - np.minimum(found, excess)

    def splats(self) -> Splats:
        columns = np.flatnonzero(self._is_merged.take(self._rows))
        table, rows, splats = self._table.take(columns, axis=1), self._rows.take(columns), self._splats
        leaf = np.arange(len(self.counts)).repeat(self.counts).take(columns)
        splats.rotation_wxyz[rows], scale = ellipsoids(table[_COVARIANCE][_WHOLE])
        splats.scale[rows] = scale * self._side[leaf]
        splats.position[rows] = self._corner[leaf] + table[_POSITION].T * self._side[leaf]
        splats.f_dc[rows] = table[_COLOUR].T / SH_C0
        splats.opacity[rows] = np.minimum(table[_WEIGHT] * np.exp(-table[_LOG_AREA]), MOST_OPACITY)
        self._is_merged[:] = False
        return splats[self._rows]


def _log_area(covariance: Array) -> Array:
    """The product of the two longest axes, nearly. The small term keeps a needle's from cancelling."""
    xx, yy, zz, xy, xz, yz = covariance
    trace = xx + yy + zz
    squared = xx * yy + zz * (xx + yy) - xy * xy - xz * xz - yz * yz
    return np.float32(0.5) * np.log(np.maximum(squared, np.float32(1e-5) * trace * trace + _TINY))


def _covariance(first: Array, second: Array, share: Array) -> Array:
    """Of both together, where `share` of the weight is the second's."""
    step = second[_POSITION] - first[_POSITION]
    spread = step * (1 - share)
    mixed = second[_COVARIANCE] - first[_COVARIANCE]
    for index, (row, column) in enumerate(zip(_ROW, _COLUMN, strict=True)):
        mixed[index] += spread[row] * step[column]
    mixed *= share
    mixed += first[_COVARIANCE]
    return mixed


def _merged(first: Array, second: Array) -> tuple[Array, Array]:
    weight = first[_WEIGHT] + second[_WEIGHT]
    share = second[_WEIGHT] / weight
    merged = first + (second - first) * share
    merged[_COVARIANCE], merged[_WEIGHT] = _covariance(first, second, share), weight
    merged[_LOG_AREA] = _log_area(merged[_COVARIANCE])
    return merged, share


def _costs(table: Array) -> Array:
    """(_REACH, n): of merging each splat with each of those that follow it."""
    count = table.shape[1]
    shifted = sliding_window_view(np.pad(table, ((0, 0), (0, _REACH)), mode="edge"), count, axis=1)
    costs = np.empty((_REACH, count), np.float32)
    # In blocks, so that the temporaries stay in the processor's cache.
    for start in range(0, count, _BLOCK):
        first, second = shifted[:, :1, start : start + _BLOCK], shifted[:, 1:, start : start + _BLOCK]
        share = second[_WEIGHT] / (first[_WEIGHT] + second[_WEIGHT])
        log_area = _log_area(_covariance(first, second, share))
        colour = second[_COLOUR] - first[_COLOUR]
        colour *= colour
        own = np.abs(log_area - first[_LOG_AREA]) + _COLOUR_COST * share * colour.sum(axis=0)
        costs[:, start : start + _BLOCK] = first[_WEIGHT] * own + second[_WEIGHT] * np.abs(
            log_area - second[_LOG_AREA]
        )
    return costs


def _matching(costs: Array, to_end: Array) -> tuple[Array, Array]:
    """Pairs that are each other's cheapest; then the same among the rest. No pair crosses a leaf's end."""
    count = len(to_end)
    place = np.arange(count, dtype=np.int32)
    # A pair's key is its cost to within an eighth, so that a smooth gradient makes no chain of which only
    # the end can pair; then noise; and what tells it from the other pairs of its two splats.
    noise = (place * np.int32(40503) >> 3 & 0x3FFF) << 6
    keys = np.full((_REACH, count + _REACH), _NO_PAIR, np.int32)
    for row, offset in zip(keys, range(1, _REACH + 1), strict=True):
        own = costs[offset - 1].view(np.int32) & 0x7FF0_0000 | noise | (place // offset & 1) << 5 | offset
        np.copyto(row[:count], own, where=to_end > offset)
    firsts, seconds = [], []
    for is_last in (False, True):
        ahead = keys.min(axis=0)
        best = ahead.copy()
        for row, offset in zip(keys, range(1, _REACH + 1), strict=True):
            np.minimum(best[offset:], row[:-offset], out=best[offset:])
        first = np.flatnonzero((best == ahead) & (best != _NO_PAIR))
        second = first + (best.take(first) & 31)
        is_mutual = best.take(first) == best.take(second)
        firsts.append(first[is_mutual])
        seconds.append(second[is_mutual])
        if not is_last:
            blocked = np.zeros(count + 2 * _REACH, np.int32)
            blocked[firsts[0]] = blocked[seconds[0]] = _NO_PAIR
            keys |= blocked[:-_REACH]
            keys |= sliding_window_view(blocked, count + _REACH)[1:]
    return np.concatenate(firsts), np.concatenate(seconds)
