"""The `auto` allocator's view of one placement: what each run is worth, and what it would cost."""

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..formats.chunk import PAGE_ROWS
from . import level_errors
from .greedy import NOTHING, Offer
from .hull import hull_offer
from .leaf_table import LeafTable
from .measured import Measured
from .pages import Known
from .quality import Quality
from .supply import GRADES, GRADES_PER_OCTAVE, Supply, grade_of
from .survey import Survey

# A leaf that supplies nothing at one level may supply much at another: the levels of a sky often lie in
# different leaves. So each keeps this share of its box's pixels, enough to buy a few large splats.
_PRIOR = 0.002
# A slice is measured again unless it is this many times too poor to be drawn.
SECOND_CHANCE = 16.0
_LEAST_SHARE_IN_SIGHT = 0.02
_GOLDEN_RATIO = 1.618034
_HOLD = 1.5
_RECENT_HOLD = 64.0
_RECENT_SELECTIONS = 12
# Every leaf's first step ranks above all others.
_FLOOR_FIRST = 1e15


class Stage(Enum):
    MOVING = "every slice in sight is drawn"
    EXPLORING = "candidates for a measurement, which may exceed the splat budget"
    SETTLED = "measured runs only, without the slices that supply too little"


@dataclass(frozen=True)
class Prices:
    least_supply: float = 0.0  # pixels per splat below which a measured slice is left out
    page: float = 0.0  # in splats


class LeafMemory:
    """What a viewport remembers of a placement's leaves from one view to the next."""

    def __init__(self, table: LeafTable) -> None:
        self.table = table
        self.visibility = np.full(table.size, np.nan, np.float32)  # pixels supplied over pixels covered
        self.level = np.full(table.size, NOTHING)
        self.changed_at = np.full(table.size, -_RECENT_SELECTIONS)
        self.rose = np.zeros(table.size, bool)
        self.selections = 0
        self.supply: float | None = None  # pixels, of the whole placement

    def remember(self, leaves: Array, levels: Array) -> None:
        self.selections += 1
        before = self.level[leaves]
        changed = (before != levels) & (before != NOTHING)
        self.changed_at[leaves[changed]] = self.selections
        self.rose[leaves[changed]] = (levels < before)[changed]
        self.level[leaves] = levels

    def forget_changes(self) -> None:
        self.changed_at[:] = self.selections - _RECENT_SELECTIONS

    def steady(self, offer: Offer, leaves: Array) -> Offer:
        """Favour the steps that are held, and do not undo a recent change."""
        leaf = leaves.take(offer.leaf)
        held = self.level.take(leaf)
        is_held = (offer.level >= held) & (held != NOTHING)
        recent = (self.selections - self.changed_at < _RECENT_SELECTIONS).take(leaf)
        rose = self.rose.take(leaf)
        factor = np.where(is_held, np.where(recent & rose, _RECENT_HOLD, _HOLD), 1)
        factor[recent & ~rose & ~is_held] = 1 / _RECENT_HOLD
        priority = offer.priority * factor.astype(np.float32)
        # The greedy engine relies on priorities that never rise along a leaf.
        lowest = np.full(len(leaves), np.inf, np.float32)
        starts = np.flatnonzero(np.diff(offer.leaf, prepend=len(leaves)) <= 0)
        for rank in np.split(np.arange(len(leaf)), starts[1:]):
            own = offer.leaf[rank]
            priority[rank] = lowest[own] = np.minimum(lowest[own], priority[rank])
        return replace(offer, priority=priority)


class AutoLeaves:
    def __init__(self, survey: Survey, memory: LeafMemory, quality: Quality) -> None:
        self.survey = survey
        self.memory = memory
        self._quality = quality
        table, leaves = survey.table, survey.leaves
        self._gaze = survey.sight.gaze(table.middle[leaves], table.half[leaves], quality.foveation).astype(
            np.float32
        )
        self._supply = Supply(survey)
        self._latest = np.full(len(leaves), NOTHING)  # the level last measured
        self._measured: Measured | None = None

    @cached_property
    def errors(self) -> Array:
        errors = self._level_errors.errors.copy()
        if self._quality.max_error_pixels > 0:
            spacing = level_errors.spacing_pixels(self.survey) * np.sqrt(self._gaze)
            suffices = (spacing <= self._quality.max_error_pixels) & (self.survey.count > 0)
            errors[:-1][np.logical_or.accumulate(suffices[::-1])[::-1][1:]] = np.inf
        return errors

    @cached_property
    def _level_errors(self) -> level_errors.LevelErrors:
        return level_errors.level_errors(self.survey, self._measured)

    @cached_property
    def _worth(self) -> Array:
        """Of a pixel in each column."""
        # Grades are coarse, so each leaf rounds its threshold differently and the total moves smoothly.
        dither = 2 ** ((self.survey.leaves * _GOLDEN_RATIO % 1 - 0.5) / GRADES_PER_OCTAVE)
        return self._gaze * self._level_errors.sensitivity * dither.astype(np.float32)

    def learn(self, measured: Measured | None) -> None:
        if measured is not self._measured:
            self._measured = measured
            for name in ("errors", "_level_errors", "_worth"):
                vars(self).pop(name, None)

    def observe(self, levels: Array, slices: Array, pixels: Array, grades: Array | None) -> None:
        """Take a measurement of these slices of the runs at `levels`."""
        survey = self.survey
        columns = np.flatnonzero(survey.at(survey.is_cut & (survey.count > 0), levels))
        supplied = np.bincount(survey.slice_column.take(slices), pixels, len(levels))
        self.memory.visibility[survey.leaves[columns]] = (supplied / self._coverage())[columns]
        if grades is not None:
            self._supply.record(levels, slices, grades)
            self._latest[columns] = levels[columns]

    def weights(self) -> Array:
        """The pixels that each leaf supplies, as far as is known."""
        coverage, view = self._coverage(), self.survey.sight.view
        typical = np.float32(min(1.0, view.width * view.height / max(float(coverage.sum()), 1e-6)))
        visibility = self.memory.visibility[self.survey.leaves]
        supplied = coverage * np.where(np.isnan(visibility), typical, visibility)
        return (supplied + np.float32(_PRIOR) * self.survey.box_pixels.clip(1, view.width * view.height)) * self._gaze

    def masks(self, slices: Array, least_supply: float) -> Array:
        return self._supply.masks(slices, grade_of(least_supply / self._worth))

    def thinning(self, levels: Array, least_supply: float) -> tuple[float, float]:
        """The measured pixels that these runs lose, and that they supply in full."""
        row = self.survey.at(self._supply.row, levels)
        lost = self._supply.pixels_below(row, grade_of(least_supply / self._worth))
        return float(lost.sum()), float(self._supply.pixels_below(row, np.full_like(row, GRADES)).sum())

    def offer(self, stage: Stage, prices: Prices, known: Known, cautious: bool) -> Offer:
        """`cautious` prices a decoded run that has not been cut at its whole size."""
        survey, weights = self.survey, self.weights()
        share = self._share_in_sight()
        whole_pages = survey.table.pages.take(survey.leaves, axis=1)
        if cautious:
            share = np.where(known.decoded[survey.chunk], np.float32(1), share)
        splats = np.where(survey.is_cut, survey.splats, survey.count * share).astype(np.float32)
        pages = np.where(survey.is_cut, survey.pages, np.ceil(whole_pages * share)).astype(np.float32)
        error = self.errors * weights
        if stage != Stage.MOVING:
            splats, pages, lost = self._without_poor_slices(splats, pages, prices.least_supply, stage)
            error += np.float32(level_errors.THINNING_ERROR) * lost * self._worth
        if stage == Stage.SETTLED:
            error[~self._supply.is_measured & (survey.count > 0)] = np.inf
        if known.failed.any():
            error[known.failed[survey.chunk] & (survey.count > 0)] = np.inf
        pages += _palette_share(survey.chunk, pages, known, survey.sight.placement.look.sh_bands)

        # A leaf that the coarsest level leaves empty competes for its first step like any other.
        optional = np.float32(level_errors.HOLE_ERROR) * weights
        empty_error = np.where(survey.count[-1] > 0, np.float32(_FLOOR_FIRST) * (weights + 1), optional)
        error[1:][survey.count[1:] == 0] = np.inf
        offer = hull_offer(error, empty_error, splats, pages, prices.page)
        return self.memory.steady(offer, survey.leaves) if self.memory.selections else offer

    def _share_in_sight(self) -> Array:
        survey = self.survey
        seen, whole = survey.splats.sum(axis=0), np.where(survey.is_cut, survey.count, 0).sum(axis=0)
        share = np.where(whole > 0, seen / np.maximum(whole, 1), 1)
        return np.maximum(share, _LEAST_SHARE_IN_SIGHT).astype(np.float32)

    def _coverage(self) -> Array:
        """The pixels that each leaf's box would cover if it were solid."""
        survey, view = self.survey, self.survey.sight.view
        covered = np.clip(survey.box_pixels, 1, view.width * view.height)
        floor_count = survey.at(survey.count, survey.floor)
        share = np.where(
            survey.lacks(survey.floor), 1, survey.at(survey.splats, survey.floor) / floor_count.clip(1)
        )
        return (covered * np.maximum(share, _LEAST_SHARE_IN_SIGHT)).astype(np.float32)

    def _without_poor_slices(
        self, splats: Array, pages: Array, least_supply: float, stage: Stage
    ) -> tuple[Array, Array, Array]:
        """Splats, pages and pixels lost.

        A run that has not been measured is taken to be like its leaf's latest, with the same pixels
        shared among its own number of splats.
        """
        survey, supply = self.survey, self._supply
        is_measured, least = supply.is_measured, least_supply / self._worth
        row = np.where(is_measured, supply.row, survey.at(supply.row, self._latest))
        measured_splats = supply.splats_from(row, np.zeros_like(row)).clip(1)
        grade = grade_of(least * np.where(is_measured, 1, splats / measured_splats))
        share = np.where(row > 0, supply.splats_from(row, grade) / measured_splats, 1)
        share = np.where(is_measured, share, np.maximum(share, _LEAST_SHARE_IN_SIGHT))
        held = supply.pages_from(grade_of(least / (SECOND_CHANCE if stage == Stage.EXPLORING else 1)))
        lost = supply.pixels_below(row, grade) * (survey.count > 0)
        return (splats * share).astype(np.float32), np.where(is_measured, held, pages), lost


def _palette_share(chunk: Array, pages: Array, known: Known, bands: int) -> Array | float:
    """Each run's share of its chunk's palette, among the runs in sight."""
    if bands == 0 or not (known.palette_pages.any() or known.row_palette_pages.any()):
        return 0.0
    # A chunk that has not been decoded is taken to be like those that have, up to an entry for each row.
    palette = np.where(known.decoded, known.palette_pages, known.palette_pages.max())
    in_sight = np.bincount(chunk.clip(0).ravel(), pages.ravel(), len(palette))
    per_page = np.minimum(palette / in_sight.clip(1), PAGE_ROWS) + known.row_palette_pages
    return (pages * per_page[chunk]).astype(np.float32)
