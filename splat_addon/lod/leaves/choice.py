"""A level for each visible leaf of one placement, and the `Part` that follows from it."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.chunk_index import ChunkIndex
from ...core.selection import Part
from ...core.spans import Spans
from .auto import AutoLeaves
from .table import VisibleLeaves

# The overlay shows this error, and any more, as red.
_HOTTEST_ERROR = 3.0


@dataclass(frozen=True, eq=False)
class LeafChoice:
    leaves: AutoLeaves
    worth: Array  # for each visible leaf, its share of the picture
    levels: Array
    slices: Array  # which of the visible ones are selected, in the order of their rows
    sampled: int | None = None  # a leaf of which only a sample fits

    @property
    def visible(self) -> VisibleLeaves:
        return self.leaves.visible

    def whole(self, levels: Array, index: ChunkIndex) -> "LeafChoice":
        """All that is in view of the runs at other levels."""
        self.visible.slice_runs(levels, index)
        return replace(self, levels=levels, slices=self.visible.in_row_order(self.visible.within(levels)))

    def masked(self, masks: Array, index: ChunkIndex) -> Part:
        """`masks` has one for each visible slice, selected or not."""
        slices = self.visible.in_row_order(masks)
        return replace(self, slices=slices).part(index, masks.take(slices))

    def part(self, index: ChunkIndex, masks: Array | None = None) -> Part:
        visible, spans = self.visible, Spans.empty()
        if len(self.slices):
            slices = visible.slices[self.slices]
            spans = Spans(
                slices.chunk,
                slices.page,
                slices.mask if masks is None else masks,
                self.worth.take(visible.slice_column.take(self.slices)),
                slices.level + visible.table.finest,
                np.minimum(self.leaves.errors.take(visible.slice_run.take(self.slices)) / _HOTTEST_ERROR, 1),
            )
        lacking = visible.lacks(self.levels)
        worth = np.bincount(visible.at(visible.chunk, self.levels)[lacking], self.worth[lacking] + 1e-30)
        chunks = np.flatnonzero(worth)
        missing = dict(zip(chunks.tolist(), (worth / (worth + 1))[chunks].tolist(), strict=True))
        return Part(visible.culler.placement, index, spans, missing, choice=self)
