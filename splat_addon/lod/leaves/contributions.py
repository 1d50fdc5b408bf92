"""The pixels that single splats contribute, as measured for one view.

A splat's contribution is kept as a *grade*, a byte on a logarithmic scale. Grade 0 is "not measured".
The highest is for a splat of which nothing is known: it always stays, and counts for no pixels.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.chunk import PAGE_ROWS
from .table import VisibleLeaves

GRADES = 128
UNKNOWN = GRADES - 1
GRADES_PER_OCTAVE = 4
ONE_PIXEL_GRADE = 56
# What is fainter than this does not show at all.
FAINTEST_PIXELS = 2**-9
FAINTEST_GRADE = ONE_PIXEL_GRADE - 9 * GRADES_PER_OCTAVE
# One splat's light is sampled at few points, so the rest of its span has a say.
NEIGHBOURS_PERCENT = 5
_PIXELS = (2.0 ** ((np.arange(GRADES) - ONE_PIXEL_GRADE) / GRADES_PER_OCTAVE)).astype(np.float32)
_PIXELS[[0, 1, UNKNOWN]] = 0


class Totals(NamedTuple):
    grades: Array  # a row of 64 for each span
    pixels: Array  # that each span really contributes


def grade_of(pixels: Array) -> Array:
    """The lowest grade that contributes this much."""
    with np.errstate(divide="ignore"):
        return np.clip(np.log2(pixels) * GRADES_PER_OCTAVE + ONE_PIXEL_GRADE + 0.5, 0, UNKNOWN).astype(
            np.intp
        )


def measured_grades(pixels: Array, masks: Array) -> Array:
    """As render/shaders/total.comp.glsl gives them. `pixels` has a row for each span, and is overwritten."""
    mean = pixels.sum(axis=1) / np.bitwise_count(masks).clip(1)
    pixels *= 1 - NEIGHBOURS_PERCENT / 100
    pixels += (mean * (NEIGHBOURS_PERCENT / 100) + 1e-9).astype(np.float32)[:, None]
    np.log2(pixels, out=pixels)
    pixels *= GRADES_PER_OCTAVE
    pixels += ONE_PIXEL_GRADE + 0.5
    lanes = np.unpackbits(masks.view(np.uint8), bitorder="little").reshape(pixels.shape)
    return np.asarray(pixels.clip(1, UNKNOWN - 1, out=pixels).astype(np.uint8) * lanes)


def showing(grades: Array) -> int:
    return int(np.count_nonzero(grades >= FAINTEST_GRADE))


def total_pixels(grades: Array) -> Array:
    """For each row."""
    return np.asarray(_PIXELS.take(grades).sum(axis=1))


class Contributions:
    def __init__(self, visible: VisibleLeaves) -> None:
        self._visible = visible
        self._grades = np.zeros((0, PAGE_ROWS), np.uint8)
        # Of each slice.
        self._best: Array = np.zeros(0, np.uint8)
        self._mean: Array = np.zeros(0, np.uint8)
        self._pixels: Array = np.zeros(0, np.float32)
        # Each measured run has a row in the tables below. Row 0 is for the others.
        self.row = np.zeros(visible.count.shape, np.intp)
        self._splats_from = np.zeros((1, GRADES + 1), np.float32)  # at this grade or above
        self._pixels_below = np.zeros((1, GRADES + 1), np.float32)

    @property
    def is_measured(self) -> Array:
        return self.row > 0

    def record(self, runs: Array, slices: Array, grades: Array) -> None:
        """`runs` marks those measured, by level and column. Splats that were left out keep earlier grades."""
        visible = self._visible
        added = len(visible.slices) - len(self._grades)
        self._grades = np.pad(self._grades, ((0, added), (0, 0)))
        self._best, self._mean, self._pixels = (
            np.pad(v, (0, added)) for v in (self._best, self._mean, self._pixels)
        )
        self._grades[slices] = merged = np.where(grades > 0, grades, self._grades[slices])
        self._best[slices], self._pixels[slices] = merged.max(axis=1, initial=0), total_pixels(merged)
        means = grade_of(self._pixels[slices] / PAGE_ROWS)
        self._mean[slices] = np.where(self._best[slices] == UNKNOWN, UNKNOWN, means)

        count = np.count_nonzero(runs)
        numbers = np.zeros(visible.count.shape, np.int32)
        numbers[runs] = np.arange(count)
        own = np.flatnonzero(runs.take(visible.slice_run))
        bins = (numbers.take(visible.slice_run[own]) * GRADES)[:, None] + self._grades[own]
        counts = np.bincount(bins.ravel(), minlength=count * GRADES).reshape(-1, GRADES).astype(np.float32)
        counts[:, 0] = 0
        self.row[runs] = len(self._splats_from) + np.arange(count)
        below = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
        self._splats_from = np.vstack([self._splats_from, below[:, -1:] - below])
        self._pixels_below = np.vstack(
            [self._pixels_below, np.pad((counts * _PIXELS).cumsum(axis=1), ((0, 0), (1, 0)))]
        )

    def splats_from(self, row: Array, grade: Array) -> Array:
        return self._splats_from[row, grade]

    def pixels_below(self, row: Array, grade: Array) -> Array:
        return self._pixels_below[row, grade]

    def pages(self, splat_grade: Array, page_grade: Array) -> tuple[Array, Array]:
        """For each run, the slices that stay at its column's grades, and the pixels lost with the others."""
        visible, count = self._visible, len(self._best)
        column, run = visible.slice_column[:count], visible.slice_run[:count]
        stays = (self._best >= splat_grade.take(column)) & (self._mean >= page_grade.take(column))
        return visible.per_run(stays, run), visible.per_run(self._pixels * ~stays, run)

    def masks(self, slices: Array, splat_grade: Array, page_grade: Array) -> Array:
        """Of these slices, without the measured splats and pages below their column's grades."""
        visible = self._visible
        masks = visible.slices.mask.take(slices)
        measured = np.flatnonzero(slices < len(self._grades))
        measured = measured[self._best[slices[measured]] > 0]
        slices, column = slices[measured], visible.slice_column.take(slices[measured])
        kept = self._grades[slices] >= splat_grade.astype(np.uint8).take(column)[:, None]
        kept[self._mean[slices] < page_grade.take(column)] = False
        masks[measured] &= np.packbits(kept, axis=1, bitorder="little").view(np.uint64).ravel()
        return masks
