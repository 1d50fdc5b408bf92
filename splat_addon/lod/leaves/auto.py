"""The `auto` allocator: each run's worth and cost, and the one cutoff at which they all fit.

The unit is that of the estimate: halving the splats of a typical leaf costs ln 2. A manifest's
errors are scaled to it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.chunk import PAGE_ROWS
from ...core.chunk_index import ChunkIndex
from ...core.quality import Quality
from ...core.selection import Capacity
from ..culling import lengths
from ..selector import Stage
from . import carried
from .contributions import GRADES, GRADES_PER_OCTAVE, Contributions, grade_of
from .greedy import NOTHING, Allocation, Upgrades, allocate, hull_upgrades
from .hysteresis import LeafHistory
from .table import VisibleLeaves

# A leaf that contributes nothing at one level may add much at another: the levels of a sky often lie in
# different leaves. So each keeps this share of its box's pixels, enough for a few large splats.
_PRIOR = np.float32(0.002)
_LEAST_SHARE = np.float32(0.02)
_GOLDEN_RATIO = 1.618034
# Every leaf's first step ranks above all others.
_COARSEST_FIRST = np.float32(1e15)
# Then comes a backdrop's finest level, even before what hysteresis holds, if the backdrop is small.
_BACKDROP_SECOND = np.float32(1e12)
# Of a pixel whose splats are all missing.
HOLE_ERROR = 8.0
# Of one more pixel's worth of faint splats, from a run that has lost some already: see `pruning_error`.
PRUNING_ERROR = 3.0
# A manifest's errors and our estimate count equally.
_MANIFEST_SHARE = np.float32(0.5)
# Merging changes colours and outlines even where both levels are finer than the pixels.
_PER_LEVEL = math.log(2)
# Exploring takes somewhat more than the budget, so that the settled selection has runs to choose from.
_EXPLORING_EXCESS = 1.2
# Measuring takes time in proportion to the candidates, so they are at most this many times as many.
_MOST_CANDIDATES = 4
# What is hidden now may show once its neighbours change, so it is measured again unless it is this
# many times too poor. Where bytes run out there is no room for that.
_SECOND_CHANCE = 16.0
_SECOND_CHANCE_IF_SHORT_OF_BYTES = 2.0
# A splat always stays if it contributes this share of what the budget's mean splat does, or this many
# pixels. Larger gaps may cost little PSNR, but the eye sees them as holes.
_CEILING_SHARE = 0.5
_CEILING_PIXELS = 0.5
# Of the picture, for each row that must be decoded: half a million must show in one part in 10,000.
_LEAST_WORTH_OF_A_ROW = 2e-10
_SEARCH_RANGE = 4096
_SEARCH_ROUNDS = 8
_SLICING_ROUNDS = 3
# Where bytes are what runs out, they count for most of a step's cost.
_PAGE_COST = 4.0 * PAGE_ROWS


@dataclass(frozen=True)
class Pruning:
    """Pixels per splat below which measured data is left out, in a leaf of typical worth."""

    splat: float = 0.0
    page: float = 0.0  # the mean over a slice
    # Whatever its leaf is worth, a splat that contributes this much stays.
    ceiling: float = np.inf

    def __bool__(self) -> bool:
        return bool(self.splat or self.page)


class AutoLeaves:
    def __init__(self, visible: VisibleLeaves, history: LeafHistory, quality: Quality) -> None:
        self.visible = visible
        self.history = history
        self.carried: list[carried.CarriedGrades] = []  # and not yet taken in
        self._max_error_pixels = quality.max_error_pixels
        self._foveation_weight = np.ones(len(visible.leaves), np.float32)
        if quality.foveation.strength > 0:
            points = visible.culler.in_camera(visible.middle.T)
            radius = lengths(visible.half.T) * visible.magnification
            self._foveation_weight *= visible.culler.foveation_weight(points, radius / 2, quality.foveation)
        self._contributions = Contributions(visible)
        self._latest = np.full(len(visible.leaves), NOTHING)  # the level last measured

    @cached_property
    def errors(self) -> Array:
        """Infinite for the levels beyond the one that meets the error limit."""
        errors = level_errors(self.visible)
        if self._max_error_pixels <= 0:
            return errors
        spacing = spacing_pixels(self.visible) * np.sqrt(self._foveation_weight)
        suffices = (spacing <= self._max_error_pixels) & self.visible.has_splats
        has_coarser = np.cumsum(suffices[::-1], axis=0)[::-1] > suffices
        return np.where(has_coarser, np.float32(np.inf), errors)

    @cached_property
    def _worth(self) -> Array:
        """Of a pixel in each column."""
        # Grades are coarse, so each leaf rounds its threshold differently and the total moves smoothly.
        dither = 2 ** ((self.visible.leaves * _GOLDEN_RATIO % 1 - 0.5) / GRADES_PER_OCTAVE)
        return self._foveation_weight * dither.astype(np.float32)

    def weigh(self, levels: Array, slices: Array, pixels: Array) -> None:
        """Take what these slices of the runs at `levels` contribute."""
        self.history.pixels = float(pixels.sum())
        visible = self.visible
        columns = np.flatnonzero(visible.at(visible.is_sliced & visible.has_splats, levels))
        contributed = np.bincount(visible.slice_column.take(slices), pixels, len(levels))
        self.history.visibility[visible.leaves[columns]] = (contributed / visible.covered_pixels())[columns]

    def observe(self, levels: Array, slices: Array, grades: Array) -> None:
        visible = self.visible
        runs = visible.is_sliced & (np.arange(len(visible.count))[:, None] == levels)
        self._contributions.record(runs, slices, grades)
        self._latest = np.where((runs & visible.has_splats).any(axis=0), levels, self._latest)

    def take_in_carried(self, index: ChunkIndex) -> None:
        if self.carried:
            runs, self._latest, slices, grades = carried.in_view(self.carried, self.visible, index)
            self._contributions.record(runs, slices, grades)
            self.carried = []

    def weights(self) -> Array:
        """The pixels that each leaf contributes, as far as is known."""
        visible = self.visible
        covered, pixels = visible.covered_pixels(), visible.culler.view.width * visible.culler.view.height
        typical = np.float32(min(1.0, pixels / max(float(covered.sum()), 1e-6)))
        visibility = self.history.visibility[visible.leaves]
        contributed = covered * np.where(np.isnan(visibility), typical, visibility)
        return (contributed + _PRIOR * visible.box_pixels.clip(1, pixels)) * self._foveation_weight

    def masks(self, slices: Array, pruning: Pruning) -> Array:
        return self._contributions.masks(slices, *map(grade_of, self._least(pruning)))

    def unmeasured(self, levels: Array) -> float:
        """The splats of those of these runs that have not been measured."""
        is_measured = self.visible.at(self._contributions.is_measured, levels)
        return self.visible.cost_of(np.where(is_measured, NOTHING, levels))[0]

    def losses(self, levels: Array, pruning: Pruning) -> tuple[float, float]:
        """The measured pixels that these runs lose, and that they contribute in full."""
        visible, contributions = self.visible, self._contributions
        row = visible.at(contributions.row, levels)
        of_splats, of_pages = map(grade_of, self._least(pruning))
        lost = np.maximum(
            contributions.pixels_below(row, of_splats),
            visible.at(contributions.pages(0 * row, of_pages)[1], levels),
        )
        return float(lost.sum()), float(contributions.pixels_below(row, np.full_like(row, GRADES)).sum())

    def costs(self, index: ChunkIndex, cautious: bool) -> tuple[Array, Array]:
        """Splats and pages in view. `cautious` counts a decoded run as whole until it is cut."""
        visible = self.visible
        share = np.maximum(visible.share_in_view(), _LEAST_SHARE)
        if cautious:
            share = np.where(index.decoded[visible.chunk], np.float32(1), share)
        splats = np.where(visible.is_sliced, visible.splats, visible.whole_splats * share)
        return splats, np.where(visible.is_sliced, visible.pages, np.ceil(visible.whole_pages * share))

    def upgrades(
        self,
        stage: Stage,
        costs: tuple[Array, Array],
        pruning: Pruning,
        second_chance: float,
        page_cost: float,
        index: ChunkIndex,
    ) -> Upgrades:
        """Candidates keep the pages that are up to `second_chance` times too poor, to be measured again."""
        visible, weights = self.visible, self.weights()
        splats, pages = costs
        error = self.errors * weights
        if pruning.splat:
            splats, pages, added_error = self._pruned(splats, pages, pruning, second_chance, stage)
            error += added_error * self._worth
        if stage == Stage.MEASURED:
            error[~self._contributions.is_measured & visible.has_splats] = np.inf
        if stage == Stage.EXPLORING and pruning.splat:
            error[self._is_not_worth_loading(weights, index)] = np.inf
        if index.failed.any():
            failed = index.failed[visible.chunk] & visible.has_splats
            failed[:-1] |= visible.is_backdrop & failed[0, visible.is_backdrop].any()
            error[failed] = np.inf
        error[1:][~visible.has_splats[1:]] = np.inf
        pages = pages + _palette_share(visible.chunk, pages, index, visible.culler.placement.look.sh_bands)

        # A leaf that the coarsest level leaves empty competes for its first step like any other.
        empty_error = np.where(visible.has_splats[-1], _COARSEST_FIRST * (weights + 1), HOLE_ERROR * weights)
        if stage not in (Stage.EXPLORING, Stage.MEASURED) and visible.table.has_small_backdrop:
            error[1:] += _BACKDROP_SECOND * visible.is_backdrop
            empty_error += _BACKDROP_SECOND * visible.is_backdrop
        error, cost = self.history.with_hysteresis(
            visible.leaves, visible.is_backdrop, error, splats + np.float32(page_cost) * pages
        )
        return hull_upgrades(error, empty_error, cost, splats, pages)

    def _is_not_worth_loading(self, weights: Array, index: ChunkIndex) -> Array:
        """For each run. A chunk is decoded whole, however few of its runs show."""
        visible, view = self.visible, self.visible.culler.view
        chunk = visible.chunk.clip(0)
        pixels = np.bincount(chunk.ravel(), (weights * visible.has_splats).ravel(), len(index.decoded))
        rows = np.bincount(chunk.ravel(), visible.count.ravel(), len(index.decoded))
        is_poor = ~index.decoded & (pixels < _LEAST_WORTH_OF_A_ROW * rows * view.width * view.height)
        return np.asarray(
            is_poor[chunk] & visible.has_splats & (np.arange(len(chunk))[:, None] < visible.coarsest)
        )

    def _least(self, pruning: Pruning) -> tuple[Array, Array]:
        splat, page = (
            np.minimum(least / self._worth, pruning.ceiling) for least in (pruning.splat, pruning.page)
        )
        return splat, page

    def _pruned(
        self, splats: Array, pages: Array, pruning: Pruning, second_chance: float, stage: Stage
    ) -> tuple[Array, Array, Array]:
        """The splats and pages that stay, and the error of losing the rest.

        A candidate that has not been measured is taken to be like its leaf's latest run, with the same
        pixels shared among its own number of splats.
        """
        visible, contributions = self.visible, self._contributions
        is_measured, (least, least_for_pages) = contributions.is_measured, self._least(pruning)
        alike = visible.at(contributions.row, self._latest) * (stage != Stage.CARRIED)
        row = np.where(is_measured, contributions.row, alike)
        measured_splats = contributions.splats_from(row, np.zeros_like(row)).clip(1)
        grade = grade_of(least * np.where(is_measured, 1, splats / measured_splats))
        share = np.where(row > 0, contributions.splats_from(row, grade) / measured_splats, 1)
        kept = np.where(
            is_measured, contributions.splats_from(row, grade), splats * np.maximum(share, _LEAST_SHARE)
        )
        held, lost_with_pages = contributions.pages(
            grade_of(least / second_chance), grade_of(least_for_pages / second_chance)
        )
        lost = np.maximum(contributions.pixels_below(row, grade), lost_with_pages) * visible.has_splats
        contributed = contributions.pixels_below(row, np.full_like(row, GRADES))
        return kept.astype(np.float32), np.where(is_measured, held, pages), pruning_error(lost, contributed)


def _palette_share(chunk: Array, pages: Array, index: ChunkIndex, bands: int) -> Array | float:
    """Each run's share of its chunk's palette, among the runs in view."""
    if bands == 0 or not index.has_palettes:
        return 0.0
    # A chunk that has not been decoded is taken to be like the smallest that has. If that flatters it,
    # it is decoded, and then counted exactly.
    palette = np.where(
        index.decoded, index.palette_pages, index.palette_pages[index.decoded].min(initial=1 << 30)
    )
    in_view = np.bincount(chunk.clip(0).ravel(), pages.ravel(), len(palette))
    per_page = np.minimum(palette / in_view.clip(1), PAGE_ROWS) + index.row_palette_pages
    return (pages * per_page[chunk]).astype(np.float32)


def pruning_ceiling(contributed: float, capacity: Capacity) -> float:
    mean = max(contributed, 1) / max(min(capacity.splats, capacity.pages * PAGE_ROWS), 1)
    return min(_CEILING_SHARE * mean, _CEILING_PIXELS)


def pruning_error(lost: Array, contributed: Array) -> Array:
    """Of leaving out splats that contribute `lost` of a run's pixels.

    What lies behind a few faint splats is usually alike. By the time half is gone, it is a hole.
    """
    return lost * (1 + 2 * (HOLE_ERROR - 1) * lost / contributed.clip(1e-6))


def spacing_pixels(visible: VisibleLeaves) -> Array:
    """How far apart each level's splats are on screen."""
    return np.sqrt(visible.box_pixels / np.maximum(visible.whole_splats, 1))


def level_errors(visible: VisibleLeaves) -> Array:
    squared = visible.box_pixels / np.maximum(visible.whole_splats, 1)
    # Detail below a pixel gains nothing: spacings that are all under one give a ratio near 1.
    resolved = squared + 1
    errors = np.log(resolved / resolved.min(axis=0))
    errors += np.float32(_PER_LEVEL) * np.arange(len(errors), dtype=np.float32)[:, None]
    errors[0] = 0
    is_level = visible.has_splats
    if visible.table.errors is not None:
        stated = visible.table.errors.take(visible.leaves, axis=1)
        stated = np.maximum(stated - stated[0], 0) * is_level
        if stated.any():
            errors += _MANIFEST_SHARE * (stated * ((errors * is_level).sum() / stated.sum()) - errors)
    errors[1:][~is_level[1:]] = HOLE_ERROR
    errors[1:] += HOLE_ERROR * visible.is_backdrop
    return errors


class ThresholdSearch:
    def __init__(
        self, autos: Sequence[AutoLeaves], indexes: Sequence[ChunkIndex], capacity: Capacity, stage: Stage
    ):
        self._placements = list(zip(autos, indexes, strict=True))
        self._stage = stage
        self._capacity = self._limits = capacity
        if stage in (Stage.EXPLORING, Stage.RENEWING):
            splats = capacity.splats * _EXPLORING_EXCESS
            self._limits = Capacity(splats, min(capacity.pages, _MOST_CANDIDATES * splats / PAGE_ROWS))
        self._page_cost = 0.0
        self._pruning = Pruning()
        for leaves, index in self._placements:
            leaves.visible.slice_runs(leaves.visible.coarsest, index)
            leaves.take_in_carried(index)
        self._estimate_costs(cautious=False)

    def settle(self) -> tuple[Allocation, Pruning]:
        allocation = self._attempt()
        if self._stage != Stage.UNMEASURED and allocation.cutoff:
            allocation = self._find_pruning()
        # A run's cost is an estimate until it is cut, and the last round takes no chances.
        for round_ in range(_SLICING_ROUNDS):
            is_new = [
                a.visible.slice_runs(levels, index)
                for (a, index), levels in zip(self._placements, allocation.levels, strict=True)
            ]
            if not any(is_new):
                break
            self._estimate_costs(cautious=round_ == _SLICING_ROUNDS - 1)
            allocation = self._attempt()
        pruning, chance = self._pruning, self._second_chance
        if self._stage == Stage.RENEWING:
            return allocation, Pruning()
        return allocation, replace(
            pruning,
            splat=pruning.splat / chance,
            page=pruning.page / chance,
            ceiling=pruning.ceiling / chance,
        )

    @property
    def _second_chance(self) -> float:
        if self._stage == Stage.RENEWING:
            # Its pages need not be resident together, so where bytes run out only those that stay count.
            return 1.0 if self._page_cost else math.inf
        if self._stage != Stage.EXPLORING:
            return 1.0
        return _SECOND_CHANCE_IF_SHORT_OF_BYTES if self._page_cost else _SECOND_CHANCE

    def _estimate_costs(self, cautious: bool) -> None:
        self._costs = [leaves.costs(index, cautious) for leaves, index in self._placements]

    def _attempt(self) -> Allocation:
        all_upgrades = [
            leaves.upgrades(self._stage, costs, self._pruning, self._second_chance, self._page_cost, index)
            for (leaves, index), costs in zip(self._placements, self._costs, strict=True)
        ]
        allocation = allocate(all_upgrades, self._limits.splats, self._limits.pages)
        if allocation.short_of_pages and not self._page_cost and self._limits.pages == self._capacity.pages:
            self._page_cost = _PAGE_COST
            return self._attempt()
        return allocation

    def _find_pruning(self) -> Allocation:
        """Pruning frees splats for levels, which lowers their cutoff. Bisect for where the two meet."""
        contributed = sum(leaves.history.pixels for leaves, _ in self._placements)
        high = ceiling = pruning_ceiling(contributed, self._limits)
        low = high / _SEARCH_RANGE

        def attempt_at(least: float) -> Allocation:
            self._pruning = Pruning(least, least if self._page_cost else 0.0, ceiling)
            return self._attempt()

        for _ in range(_SEARCH_ROUNDS):
            least = math.sqrt(low * high)
            cutoff = attempt_at(least).cutoff * (1 + self._page_cost / PAGE_ROWS) / PRUNING_ERROR
            low, high = (least, high) if cutoff > least else (low, least)
        return attempt_at(high)
