"""Triangles in a hierarchy of boxes, as shaders/tracing.glsl walks it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .arrays import Array

_LEAST_LEAF = 3
# A triangle is three texels, leaves are padded by up to a third, and each has four texels of boxes.
MOST_BYTES_PER_TRIANGLE = 16 * (4 + 4 / _LEAST_LEAF)


@dataclass(frozen=True, eq=False)
class Bvh:
    """A complete binary tree, whose root is node 1. It is built when its texels are first asked for."""

    positions: Array
    triangles: Array
    tints: Array  # (3,), or one for each triangle: see `Caster`
    _simpler: dict[int, "Bvh"] = field(default_factory=dict, repr=False)

    @property
    def leaves(self) -> int:
        return 1 << max(len(self.triangles) // _LEAST_LEAF, 1).bit_length() - 1

    @property
    def leaf_size(self) -> int:
        return -(-len(self.triangles) // self.leaves)

    @property
    def texel_count(self) -> int:
        return self.leaves * (4 + 3 * self.leaf_size)

    @cached_property
    def texels(self) -> Array:
        """The low and high corner of each node; then each triangle's corners, with its tint beside them."""
        corners = self.positions.astype(np.float32)[self.triangles]
        middles = corners.mean(axis=1).T.copy()
        order = np.arange(count := self.leaves * self.leaf_size) * len(corners) // count
        for depth in range(self.leaves.bit_length() - 1):
            order = order.reshape(1 << depth, -1)
            own = middles[:, order]
            longest = np.ptp(own[..., :: own.shape[2] // 64 + 1], axis=2).argmax(axis=0)
            halves = np.argpartition(own[longest, np.arange(len(order))], order.shape[1] // 2)
            order = np.take_along_axis(order, halves, axis=1).ravel()
        texels = np.zeros((self.texel_count, 4), np.float32)
        boxes, stored = (
            texels[: 4 * self.leaves].reshape(-1, 2, 4),
            texels[4 * self.leaves :].reshape(-1, 3, 4),
        )
        stored[..., :3], stored[..., 3] = (
            corners[order],
            np.broadcast_to(self.tints, (len(corners), 3))[order],
        )
        first, by_leaf = self.leaves, stored.reshape(self.leaves, -1, 4)
        boxes[first:, 0], boxes[first:, 1] = by_leaf.min(axis=1), by_leaf.max(axis=1)
        while first := first // 2:
            children = boxes[2 * first : 4 * first].reshape(-1, 2, 2, 4)
            boxes[first : 2 * first, 0], boxes[first : 2 * first, 1] = (
                children[:, :, 0].min(axis=1),
                children[:, :, 1].max(axis=1),
            )
        return texels

    def within(self, most: int) -> "Bvh":
        """With no more triangles than this: vertices are merged in ever larger cells."""
        if len(self.triangles) <= most:
            return self
        most = 1 << max(most, 64).bit_length() - 1
        if most not in self._simpler:
            low, side = self.positions.min(axis=0), float(np.ptp(self.positions, axis=0).max()) or 1.0
            cells, kept = 2.0 * most**0.5, np.arange(len(self.triangles))
            merged = np.arange(len(self.positions))
            while len(kept) > most:
                keys = ((self.positions - low) * (cells / side)).astype(np.int64) @ (1 << 40, 1 << 20, 1)
                merged, cells = np.unique(keys, return_inverse=True)[1], cells / 1.4
                ordered = np.sort(merged[self.triangles], axis=1)
                kept = np.flatnonzero(np.diff(ordered, axis=1).all(axis=1))
                kept = kept[np.unique(ordered[kept] @ (1 << 42, 1 << 21, 1), return_index=True)[1]]
            sums = np.column_stack([np.bincount(merged, axis) for axis in self.positions.T])
            kept = kept if len(kept) else np.zeros(1, np.intp)
            tints = self.tints if self.tints.ndim == 1 else self.tints[kept]
            self._simpler[most] = Bvh(
                sums / np.bincount(merged)[:, None], merged[self.triangles[kept]], tints
            )
        return self._simpler[most]
