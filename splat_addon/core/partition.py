"""Dividing splats by their density, and ordering them so that neighbours stay together."""

import math
from dataclasses import dataclass

import numpy as np

from .arrays import Array

_CELLS = 65535
_SAMPLED_POINTS = 1 << 18
# Each 16-bit number with two zeros after every bit.
_SPREAD = sum((np.arange(_CELLS + 1, dtype=np.int64) >> bit & 1) << 3 * bit for bit in range(16))


@dataclass(frozen=True)
class Splits:
    """A complete k-d tree. Node n has the children 2n + 1 and 2n + 2."""

    axis: Array
    value: Array

    @classmethod
    def of(cls, points: Array, cells: float) -> "Splits":
        """At least this many cells, with as many of the points in each."""
        nodes = (1 << max(0, math.ceil(math.log2(max(cells, 1))))) - 1
        axis, value, parts = np.zeros(nodes, np.intp), np.zeros(nodes), {0: np.ascontiguousarray(points.T)}
        for node in range(nodes):
            own = parts.pop(node)
            if own.size:
                middle = np.partition(own, own.shape[1] // 2)[:, own.shape[1] // 2]
                # A box's longest side would follow the floaters.
                axis[node] = np.abs(own - middle[:, None]).clip(max=_reach(own, middle)).sum(axis=1).argmax()
                value[node] = middle[axis[node]]
            is_above = own[axis[node]] >= value[node]
            parts[2 * node + 1], parts[2 * node + 2] = own[:, ~is_above], own[:, is_above]
        return cls(axis, value)

    @property
    def cells(self) -> int:
        return len(self.axis) + 1

    def cell_of(self, points: Array) -> Array:
        node, firsts, flat = np.zeros(len(points), np.intp), 3 * np.arange(len(points)), points.ravel()
        for _ in range(len(self.axis).bit_length()):
            node = 2 * node + 1 + (flat.take(firsts + self.axis.take(node)) >= self.value.take(node))
        return node - len(self.axis)


def _reach(points: Array, middle: Array) -> float:
    return 4 * float(np.median(np.abs(points[:, ::4] - middle[:, None]).max(axis=0))) or math.inf


def morton_order(shares: Array, group: Array) -> Array:
    """By group, and then along a Z curve through (3, n) coordinates from 0 to 1. Ties keep their order."""
    x, y, z = np.take(_SPREAD, (shares * _CELLS).astype(np.intp), mode="clip")
    keys = group.astype(np.int64) << 48 | x | y << 1 | z << 2
    # Far quicker than a stable sort, whose order is then restored where it differs.
    order = np.argsort(keys)
    is_new = np.diff(keys.take(order), prepend=-1) != 0
    return order if is_new.all() else np.sort(np.cumsum(is_new) << 32 | order) & 0xFFFF_FFFF


def bounded_shares(points: Array) -> Array:
    """(3, n) from 0 to 1, of (n, 3) points. Floaters are drawn in, to leave a curve its resolution."""
    offsets = points - np.median(points[:: len(points) // _SAMPLED_POINTS + 1], axis=0)
    unit = np.median(np.abs(offsets[:: len(points) // _SAMPLED_POINTS + 1]).max(axis=1)) or 1.0
    return np.asarray(np.arctan(offsets.T / unit) / np.pi + 0.5)


def spatial_order(points: Array) -> Array:
    return morton_order(bounded_shares(points), np.zeros(len(points), int))


def boxes(low: Array, high: Array, counts: Array) -> tuple[Array, Array]:
    """Around each run of rows. No run is empty."""
    firsts = np.cumsum(counts) - counts
    return np.minimum.reduceat(low, firsts), np.maximum.reduceat(high, firsts)


def in_cubes(points: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Each run of (n, 3) points within its own unit cube; and the cubes' corners and sides."""
    low, high = boxes(points, points, counts)
    side = (high - low).max(axis=1, keepdims=True)
    side[side == 0] = 1
    return (points - low.repeat(counts, axis=0)) / side.repeat(counts, axis=0), low, side
