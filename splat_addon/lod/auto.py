"""The `auto` allocator's view of one placement: what each run is worth, and what it would cost."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..formats.chunk import PAGE_ROWS
from .greedy import NOTHING, Offer
from .hull import hull_offer
from .level_errors import HOLE_ERROR, level_errors, spacing_pixels, thinning_error
from .pages import Known
from .quality import Quality
from .steadiness import LeafMemory
from .supply import GRADES, GRADES_PER_OCTAVE, Supply, grade_of
from .survey import Survey

# A leaf that supplies nothing at one level may supply much at another: the levels of a sky often lie in
# different leaves. So each keeps this share of its box's pixels, enough to buy a few large splats.
_PRIOR = np.float32(0.002)
_LEAST_SHARE = np.float32(0.02)
_GOLDEN_RATIO = 1.618034
# Every leaf's first step ranks above all others.
_FLOOR_FIRST = np.float32(1e15)


class Stage(Enum):
    MOVING = "every slice in sight is drawn"
    EXPLORING = "candidates for a measurement, which may exceed the splat budget"
    SETTLED = "measured runs only, without the splats that supply too little"


@dataclass(frozen=True)
class Thinning:
    """Pixels per splat below which measured data is left out, in a leaf of typical worth."""

    splat: float = 0.0
    page: float = 0.0  # the mean over a slice
    # Whatever its leaf is worth, a splat that supplies this much stays.
    ceiling: float = np.inf


class AutoLeaves:
    def __init__(self, survey: Survey, memory: LeafMemory, quality: Quality) -> None:
        self.survey = survey
        self.memory = memory
        self._max_error_pixels = quality.max_error_pixels
        self._gaze = survey.sight.gaze(survey.middle, survey.half, quality.foveation).astype(np.float32)
        self._supply = Supply(survey)
        self._latest = np.full(len(survey.leaves), NOTHING)  # the level last measured

    @cached_property
    def errors(self) -> Array:
        """Infinite for the levels beyond the one that meets the error limit."""
        errors = level_errors(self.survey)
        if self._max_error_pixels <= 0:
            return errors
        spacing = spacing_pixels(self.survey) * np.sqrt(self._gaze)
        suffices = (spacing <= self._max_error_pixels) & self.survey.has_splats
        has_coarser = np.cumsum(suffices[::-1], axis=0)[::-1] > suffices
        return np.where(has_coarser, np.float32(np.inf), errors)

    @cached_property
    def _worth(self) -> Array:
        """Of a pixel in each column."""
        # Grades are coarse, so each leaf rounds its threshold differently and the total moves smoothly.
        dither = 2 ** ((self.survey.leaves * _GOLDEN_RATIO % 1 - 0.5) / GRADES_PER_OCTAVE)
        return self._gaze * dither.astype(np.float32)

    def observe(self, levels: Array, slices: Array, pixels: Array, grades: Array | None) -> None:
        """Take a measurement of these slices of the runs at `levels`."""
        survey = self.survey
        columns = np.flatnonzero(survey.at(survey.is_cut & survey.has_splats, levels))
        supplied = np.bincount(survey.slice_column.take(slices), pixels, len(levels))
        self.memory.visibility[survey.leaves[columns]] = (supplied / survey.covered_pixels())[columns]
        if grades is not None:
            self._supply.record(levels, slices, grades)
            self._latest[columns] = levels[columns]

    def weights(self) -> Array:
        """The pixels that each leaf supplies, as far as is known."""
        survey = self.survey
        covered, pixels = survey.covered_pixels(), survey.sight.view.width * survey.sight.view.height
        typical = np.float32(min(1.0, pixels / max(float(covered.sum()), 1e-6)))
        visibility = self.memory.visibility[survey.leaves]
        supplied = covered * np.where(np.isnan(visibility), typical, visibility)
        return (supplied + _PRIOR * survey.box_pixels.clip(1, pixels)) * self._gaze

    def masks(self, slices: Array, thinning: Thinning) -> Array:
        return self._supply.masks(slices, *map(grade_of, self._least(thinning)))

    def losses(self, levels: Array, thinning: Thinning) -> tuple[float, float]:
        """The measured pixels that these runs lose, and that they supply in full."""
        survey, supply = self.survey, self._supply
        row = survey.at(supply.row, levels)
        of_splats, of_pages = map(grade_of, self._least(thinning))
        lost = np.maximum(
            supply.pixels_below(row, of_splats), survey.at(supply.pages(0 * row, of_pages)[1], levels)
        )
        return float(lost.sum()), float(supply.pixels_below(row, np.full_like(row, GRADES)).sum())

    def costs(self, known: Known, cautious: bool) -> tuple[Array, Array]:
        """Splats and pages in sight. `cautious` prices a decoded run as whole until it is cut."""
        survey = self.survey
        share = np.maximum(survey.share_in_sight(), _LEAST_SHARE)
        if cautious:
            share = np.where(known.decoded[survey.chunk], np.float32(1), share)
        splats = np.where(survey.is_cut, survey.splats, survey.whole_splats * share)
        return splats, np.where(survey.is_cut, survey.pages, np.ceil(survey.whole_pages * share))

    def offer(
        self,
        stage: Stage,
        costs: tuple[Array, Array],
        thinning: Thinning,
        second_chance: float,
        page_price: float,
        known: Known,
    ) -> Offer:
        """Candidates keep the pages that are up to `second_chance` times too poor, to be measured again."""
        survey, weights = self.survey, self.weights()
        splats, pages = costs
        error = self.errors * weights
        if thinning.splat:
            splats, pages, added_error = self._thinned(splats, pages, thinning, second_chance)
            error += added_error * self._worth
        if stage == Stage.SETTLED:
            error[~self._supply.is_measured & survey.has_splats] = np.inf
        if known.failed.any():
            error[known.failed[survey.chunk] & survey.has_splats] = np.inf
        error[1:][~survey.has_splats[1:]] = np.inf
        pages = pages + _palette_share(survey.chunk, pages, known, survey.sight.placement.look.sh_bands)

        # A leaf that the coarsest level leaves empty competes for its first step like any other.
        empty_error = np.where(survey.has_splats[-1], _FLOOR_FIRST * (weights + 1), HOLE_ERROR * weights)
        error, cost = self.memory.steady(survey.leaves, error, splats + np.float32(page_price) * pages)
        return hull_offer(error, empty_error, cost, splats, pages)

    def _least(self, thinning: Thinning) -> tuple[Array, Array]:
        splat, page = (
            np.minimum(least / self._worth, thinning.ceiling) for least in (thinning.splat, thinning.page)
        )
        return splat, page

    def _thinned(
        self, splats: Array, pages: Array, thinning: Thinning, second_chance: float
    ) -> tuple[Array, Array, Array]:
        """The splats and pages that stay, and the error of losing the rest.

        A run that has not been measured is taken to be like its leaf's latest, with the same pixels
        shared among its own number of splats.
        """
        survey, supply = self.survey, self._supply
        is_measured, (least, least_for_pages) = supply.is_measured, self._least(thinning)
        row = np.where(is_measured, supply.row, survey.at(supply.row, self._latest))
        measured_splats = supply.splats_from(row, np.zeros_like(row)).clip(1)
        grade = grade_of(least * np.where(is_measured, 1, splats / measured_splats))
        share = np.where(row > 0, supply.splats_from(row, grade) / measured_splats, 1)
        kept = np.where(is_measured, supply.splats_from(row, grade), splats * np.maximum(share, _LEAST_SHARE))
        held, lost_with_pages = supply.pages(
            grade_of(least / second_chance), grade_of(least_for_pages / second_chance)
        )
        lost = np.maximum(supply.pixels_below(row, grade), lost_with_pages) * survey.has_splats
        supplied = supply.pixels_below(row, np.full_like(row, GRADES))
        return kept.astype(np.float32), np.where(is_measured, held, pages), thinning_error(lost, supplied)


def _palette_share(chunk: Array, pages: Array, known: Known, bands: int) -> Array | float:
    """Each run's share of its chunk's palette, among the runs in sight."""
    if bands == 0 or not (known.palette_pages.any() or known.row_palette_pages.any()):
        return 0.0
    # A chunk that has not been decoded is taken to be like the smallest that has. If that flatters it,
    # it is decoded, and then priced exactly.
    palette = np.where(
        known.decoded, known.palette_pages, known.palette_pages[known.decoded].min(initial=1 << 30)
    )
    in_sight = np.bincount(chunk.clip(0).ravel(), pages.ravel(), len(palette))
    per_page = np.minimum(palette / in_sight.clip(1), PAGE_ROWS) + known.row_palette_pages
    return (pages * per_page[chunk]).astype(np.float32)
