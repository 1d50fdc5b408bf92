"""One placement's leaves in one view: which runs have been cut into slices."""

from functools import cached_property

import numpy as np

from ..arrays import Array
from .greedy import NOTHING
from .leaf_table import LeafTable, Slices
from .pages import Known
from .sight import Sight


class Survey:
    """A *column* is a leaf that is in sight. Run `level * columns + column` is one of its levels."""

    def __init__(self, table: LeafTable, sight: Sight, cull: bool) -> None:
        self.table = table
        self.sight = sight
        self._cull = cull
        if cull:
            seen = sight.sees_leaves(table.middle, table.half) | table.never_culled
        else:
            seen = sight.survives_crops(table.middle, table.half) | table.never_culled
        self.leaves = np.flatnonzero(seen)
        self.columns = np.arange(len(self.leaves))
        self.count = table.count.take(self.leaves, axis=1)
        self.chunk = table.chunk.take(self.leaves, axis=1)
        self.floor = table.floor.take(self.leaves)
        self.is_cut = self.count == 0
        # Of the slices in sight, for the runs that have been cut.
        self.splats = np.zeros(self.count.shape, np.float32)
        self.pages = np.zeros(self.count.shape, np.float32)
        self.slices = table.slices(self.leaves[:0], self.leaves[:0])
        self.slice_run = self.slice_column = np.zeros(0, np.intp)
        self.slice_splats = np.zeros(0, np.float32)

    @cached_property
    def magnification(self) -> Array:
        return self.sight.magnification(self.table.middle[self.leaves], self.table.half[self.leaves])

    @cached_property
    def box_pixels(self) -> Array:
        """The area of each box on screen, were the screen endless."""
        return (self.table.area[self.leaves] * self.magnification**2).clip(1e-6, 1e12).astype(np.float32)

    def at(self, values: Array, levels: Array) -> Array:
        """Each column's value at its level; zero where it has none."""
        return np.where(levels == NOTHING, values.dtype.type(0), values[levels, self.columns])

    def lacks(self, levels: Array) -> Array:
        """The columns whose run at `levels` has not been cut."""
        return self.at(~self.is_cut, levels)

    def cut(self, levels: Array, known: Known) -> bool:
        """Cut those of these runs whose chunks are decoded. Returns whether any was new."""
        columns = np.flatnonzero(self.lacks(levels))
        columns = columns[known.decoded[self.chunk[levels[columns], columns]]]
        if not len(columns):
            return False
        self.is_cut[levels[columns], columns] = True
        slices = self.table.slices(self.leaves[columns], levels[columns])
        if self._cull:
            slices = slices[self.sight.sees_pages(known.page_bounds(slices.chunk, slices.page))]
        elif self.sight.placement.crops:
            bounds = known.page_bounds(slices.chunk, slices.page)
            slices = slices[self.sight.survives_crops(bounds[:, :3], bounds[:, 3:6])]
        column_of = np.empty(self.table.size, np.intp)
        column_of[self.leaves] = self.columns
        column = column_of.take(slices.leaf)
        run = slices.level * len(self.leaves) + column
        splats = slices.counts.astype(np.float32)
        self.splats += self.per_run(splats, run)
        self.pages += self.per_run(None, run)
        self.slices = Slices.join([self.slices, slices])
        self.slice_run = np.concatenate([self.slice_run, run])
        self.slice_column = np.concatenate([self.slice_column, column])
        self.slice_splats = np.concatenate([self.slice_splats, splats])
        return True

    def per_run(self, values: Array | None, run: Array | None = None) -> Array:
        """Sums of one value for each slice, or counts of slices, as (levels, columns)."""
        sums = np.bincount(self.slice_run if run is None else run, values, self.count.size)
        return sums.reshape(self.count.shape).astype(np.float32)

    def within(self, levels: Array) -> Array:
        """Which slices belong to the runs at `levels`."""
        return (np.arange(len(self.count))[:, None] == levels).ravel().take(self.slice_run)
