"""One placement's leaves in one view, and those of their runs that have been cut into slices."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from ...core.arrays import Array, spread_points
from ...core.chunk_index import ChunkIndex
from ..culling import Culler
from .greedy import NOTHING
from .table import LeafTable, Slices

_LEAST_COVERAGE = np.float32(0.02)
# A few coarse slices say little of how much of a leaf this large is in view, so its box is sampled too.
_LARGE_LEAF = 8192
_BOX_SAMPLES = spread_points(np.arange(1, 49)) * 2 - 1


class VisibleLeaves:
    """A *column* is a leaf that is in view. Run `level * columns + column` is one of its levels."""

    def __init__(self, table: LeafTable, culler: Culler, cull: bool) -> None:
        self.table = table
        self.culler = culler
        self._cull = cull
        self.leaves = table.numbers
        if cull or culler.placement.crops:
            test = culler.sees_leaves if cull else culler.survives_crops
            self.leaves = np.flatnonzero(test(table.middle, table.half) | table.never_culled)
        self.columns = table.numbers[: len(self.leaves)]
        self.count, self.chunk, self.coarsest = map(self._in_view, (table.count, table.chunk, table.coarsest))
        self.has_splats = self.count > 0
        self.is_sliced = ~self.has_splats
        # Of the slices in view, for the runs that have been cut.
        self.splats, self.pages = np.zeros((2, *self.count.shape), np.float32)
        self.slices = Slices.none()
        self.slice_run = self.slice_column = np.zeros(0, np.intp)

    @property
    def name(self) -> Hashable:
        """The same for this placement from one view to the next."""
        return self.culler.placement.key, self.table

    @cached_property
    def middle(self) -> Array:
        return self._in_view(self.table.middle.T).T

    @cached_property
    def half(self) -> Array:
        return self._in_view(self.table.half.T).T

    @cached_property
    def whole_splats(self) -> Array:
        return self.count.astype(np.float32)

    @cached_property
    def whole_pages(self) -> Array:
        return self._in_view(self.table.pages).astype(np.float32)

    @cached_property
    def magnification(self) -> Array:
        return self.culler.magnification(self.middle, self.half)

    @cached_property
    def box_pixels(self) -> Array:
        """The area of each box on screen, were the screen endless."""
        return (self._in_view(self.table.area) * self.magnification**2).clip(1e-6, 1e12).astype(np.float32)

    def covered_pixels(self) -> Array:
        """The pixels that each leaf's box would cover if it were solid."""
        covered = self.box_pixels.clip(1, self.culler.view.width * self.culler.view.height)
        if not len(self.slices):
            return covered
        share = self.at(self.splats, self.coarsest) / self.at(self.whole_splats, self.coarsest).clip(1)
        return covered * np.where(self.lacks(self.coarsest), 1, np.maximum(share, _LEAST_COVERAGE))

    def share_in_view(self) -> Array:
        """Of each leaf's splats. It errs low: a run that is underestimated is then cut and counted."""
        whole = (self.whole_splats * self.is_sliced).sum(axis=0)
        share = np.where(whole > 0, self.splats.sum(axis=0) / whole.clip(1), np.float32(1))
        large = np.flatnonzero((self.count[0] >= _LARGE_LEAF) & (whole > 0) & (whole < _LARGE_LEAF))
        large = large[self.table.is_bounded[self.leaves[large]]]
        if len(large):
            points = (self.middle[large, None] + self.half[large, None] * _BOX_SAMPLES).reshape(-1, 3)
            sampled = self.culler.sees(points, np.zeros_like(points)).reshape(len(large), -1).mean(axis=1)
            share[large] = np.minimum(share[large], sampled)
        return share

    def at(self, values: Array, levels: Array) -> Array:
        """Each column's value at its level; zero where it has none."""
        return np.where(
            levels == NOTHING, values.dtype.type(0), values.take(levels * len(levels) + self.columns)
        )

    def lacks(self, levels: Array) -> Array:
        """The columns whose run at `levels` has not been cut."""
        return (levels != NOTHING) & ~self.is_sliced.take(levels * len(levels) + self.columns)

    def slice_runs(self, levels: Array, index: ChunkIndex) -> bool:
        """Cut those of these runs whose chunks are decoded. Returns whether any was new."""
        if not index.decoded.any():
            return False
        columns = np.flatnonzero(self.lacks(levels))
        columns = columns[index.decoded[self.chunk[levels[columns], columns]]]
        if not len(columns):
            return False
        self.is_sliced[levels[columns], columns] = True
        slices = self.table.slices(self.leaves[columns], levels[columns])
        if self._cull:
            slices = slices[self.culler.sees_pages(index.page_bounds(slices.chunk, slices.page))]
        elif self.culler.placement.crops:
            bounds = index.page_bounds(slices.chunk, slices.page)
            slices = slices[self.culler.survives_crops(bounds[:, :3], bounds[:, 3:6])]
        column_of = np.empty(self.table.size, np.intp)
        column_of[self.leaves] = self.columns
        column = column_of.take(slices.leaf)
        run = slices.level * len(self.leaves) + column
        self.splats += self.per_run(slices.counts, run)
        self.pages += self.per_run(None, run)
        self.slices = Slices.join([self.slices, slices])
        self.slice_run = np.concatenate([self.slice_run, run])
        self.slice_column = np.concatenate([self.slice_column, column])
        return True

    def per_run(self, values: Array | None, run: Array) -> Array:
        """Sums of one value for each slice, or counts of slices, as (levels, columns)."""
        return np.bincount(run, values, self.count.size).reshape(self.count.shape).astype(np.float32)

    def within(self, levels: Array) -> Array:
        """Which slices belong to the runs at `levels`."""
        return self.slices.level == levels.take(self.slice_column)

    def cost_of(self, levels: Array) -> tuple[float, float]:
        """The splats and pages of the runs at `levels`, or more where they have not been sliced."""
        splats = self.at(np.where(self.is_sliced, self.splats, self.whole_splats), levels)
        return float(splats.sum()), float(self.at(self.whole_pages, levels).sum())

    def in_row_order(self, selected: Array) -> Array:
        """The slices marked non-zero. Ties in depth keep this order, so it must not depend on the slicing."""
        slices = np.flatnonzero(selected)
        # Two runs that share a page are told apart by the last lane of each.
        last_lane = np.frexp(self.slices.mask.take(slices).astype(np.float64))[1]
        return slices[np.argsort(self.slices.page_numbers(slices) << 7 | last_lane, kind="stable")]

    def _in_view(self, values: Array) -> Array:
        return values if len(self.leaves) == self.table.size else values.take(self.leaves, axis=-1)
