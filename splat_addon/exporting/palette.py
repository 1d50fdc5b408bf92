"""SOG's palette of SH, by k-means in two tiers: a few hundred groups, each with a few hundred entries.

Finding a splat's entry then takes some 500 distances, where one tier would take 65,536.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array

_MOST_ENTRIES, _EXACT_ROWS = 1 << 16, 4096
_ROUNDS, _SAMPLES_PER_GROUP = 4, 64
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Palette:
    groups: Array
    ends: Array  # of each group's entries
    entries: Array

    @classmethod
    def of(cls, points: Array) -> "Palette":
        count = min(_MOST_ENTRIES, max(len(points) // 2, min(len(points), _EXACT_ROWS)))
        # Splats that came from a palette repeat, and may all fit again.
        signatures = np.einsum("ij,j->i", points, np.sqrt(np.arange(2, points.shape[1] + 2)) % 1 + 1 / np.pi)
        points = points[np.sort(np.unique(signatures, return_index=True)[1])]
        count = min(count, len(points))
        groups = math.isqrt(count)
        centres = _means(points[:: max(len(points) // (groups * _SAMPLES_PER_GROUP), 1)], groups)
        members = _members(points, centres)
        used = np.flatnonzero(sizes := np.array(list(map(len, members))))
        shares = 1 + (sizes[used] - 1) * (count - len(used)) // max(len(points) - len(used), 1)
        entries = [_means(points[members[group]], share) for group, share in zip(used, shares, strict=True)]
        return cls(centres[used], np.cumsum(shares), np.vstack(entries))

    def labels(self, points: Array) -> Array:
        labels = np.empty(len(points), np.uint32)
        for rows, first, end in zip(_members(points, self.groups), (0, *self.ends), self.ends, strict=False):
            labels[rows] = first + _nearest(points[rows], self.entries[first:end])
        return labels


def _means(points: Array, count: int) -> Array:
    centres = points[np.arange(count) * len(points) // count]
    for _ in range(_ROUNDS if count < len(points) else 0):
        nearest = _nearest(points, centres)
        sizes = np.bincount(nearest, minlength=count)
        used = np.flatnonzero(sizes)
        sums = np.add.reduceat(points[np.argsort(nearest)], (np.cumsum(sizes) - sizes)[used])
        centres[used] = sums / sizes[used, None]
    return centres


def _members(points: Array, centres: Array) -> list[Array]:
    nearest = _nearest(points, centres)
    ends = np.cumsum(np.bincount(nearest, minlength=len(centres)))
    return np.split(np.argsort(nearest, kind="stable"), ends[:-1])


def _nearest(points: Array, centres: Array) -> Array:
    nearest, halves = np.empty(len(points), np.uint16), np.einsum("ij,ij->i", centres, centres) / 2
    for start in range(0, len(points), _BLOCK_ROWS):
        closeness = points[start : start + _BLOCK_ROWS] @ centres.T
        closeness -= halves
        nearest[start : start + _BLOCK_ROWS] = closeness.argmax(axis=1)
    return nearest.astype(np.intp)
