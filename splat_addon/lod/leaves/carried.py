"""Grades from recent views, brought into the present one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.chunk import PAGE_ROWS
from ...core.chunk_index import ChunkIndex
from .contributions import UNKNOWN
from .greedy import NOTHING
from .table import Slices, VisibleLeaves


class CarriedGrades(NamedTuple):
    slices: Slices
    grades: Array  # a row for each slice


def in_view(
    newest_first: Sequence[CarriedGrades], visible: VisibleLeaves, index: ChunkIndex
) -> tuple[Array, Array, Array, Array]:
    """The runs that have any, as (levels, columns); each leaf's latest; all their slices; and their grades.

    A splat that was not measured, as one that has just come into view, is UNKNOWN.
    """
    table = visible.table
    is_measured, latest = np.zeros(table.count.shape, bool), np.full(table.size, NOTHING)
    for each in reversed(newest_first):
        is_measured[each.slices.level, each.slices.leaf], latest[each.slices.leaf] = True, each.slices.level
    runs = is_measured[:, visible.leaves]
    for level, own in enumerate(runs):
        visible.slice_runs(np.where(own, level, NOTHING), index)
    runs &= visible.is_sliced
    slices = np.flatnonzero(runs.take(visible.slice_run))
    present = visible.slices[slices]

    grades, keys = np.zeros((len(slices), PAGE_ROWS), np.uint8), _keys(present)
    for each in reversed(newest_first):
        _, here, there = np.intersect1d(keys, _keys(each.slices), assume_unique=True, return_indices=True)
        old, new = grades[here], each.grades[there]
        # A grade falls only half of the way, so that a splat near the threshold does not blink.
        grades[here] = np.where(new > 0, np.maximum(new, (old + new + 1) >> 1), old)
    lanes = np.unpackbits(present.mask.view(np.uint8), bitorder="little").reshape(grades.shape)
    grades += (grades == 0) * lanes * np.uint8(UNKNOWN)
    return runs, latest[visible.leaves], slices, grades


def _keys(slices: Slices) -> Array:
    return (slices.leaf.astype(np.int64) << 8 | slices.level) << 24 | slices.page
