"""The `auto` allocator's view of one placement: what each run is worth, and what it would cost.

The unit is that of the estimate: halving the splats of a typical leaf costs ln 2. A manifest's
errors are scaled to it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.chunk import PAGE_ROWS
from ...core.chunk_index import ChunkIndex
from ...core.quality import Quality
from ..culling import lengths
from ..selector import Stage
from .contributions import GRADES, GRADES_PER_OCTAVE, Contributions, grade_of, total_pixels
from .greedy import NOTHING, Upgrades, hull_upgrades
from .hysteresis import LeafHistory
from .visible import VisibleLeaves

# A leaf that contributes nothing at one level may add much at another: the levels of a sky often lie in
# different leaves. So each keeps this share of its box's pixels, enough for a few large splats.
_PRIOR = np.float32(0.002)
_LEAST_SHARE = np.float32(0.02)
_GOLDEN_RATIO = 1.618034
# Every leaf's first step ranks above all others.
_COARSEST_FIRST = np.float32(1e15)
# Of a pixel whose splats are all missing.
HOLE_ERROR = 8.0
# Of one more pixel's worth of faint splats, from a run that has lost some already: see `pruning_error`.
PRUNING_ERROR = 3.0
# A manifest's errors and our estimate count equally.
_MANIFEST_SHARE = np.float32(0.5)
# A coarser level is never quite as good as a finer one, whatever its count.
_PER_LEVEL = 0.01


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

    def observe(self, levels: Array, slices: Array, measured: Array) -> None:
        """Take a measurement of these slices of the runs at `levels`: the pixels of each, or its grades."""
        pixels = total_pixels(measured)
        self.history.pixels = float(pixels.sum())
        visible = self.visible
        columns = np.flatnonzero(visible.at(visible.is_sliced & visible.has_splats, levels))
        contributed = np.bincount(visible.slice_column.take(slices), pixels, len(levels))
        self.history.visibility[visible.leaves[columns]] = (contributed / visible.covered_pixels())[columns]
        if measured.ndim == 2:
            self._contributions.record(levels, slices, measured)
            self._latest[columns] = levels[columns]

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
            splats, pages, added_error = self._pruned(splats, pages, pruning, second_chance)
            error += added_error * self._worth
        if stage == Stage.MEASURED:
            error[~self._contributions.is_measured & visible.has_splats] = np.inf
        if index.failed.any():
            error[index.failed[visible.chunk] & visible.has_splats] = np.inf
        error[1:][~visible.has_splats[1:]] = np.inf
        pages = pages + _palette_share(visible.chunk, pages, index, visible.culler.placement.look.sh_bands)

        # A leaf that the coarsest level leaves empty competes for its first step like any other.
        empty_error = np.where(visible.has_splats[-1], _COARSEST_FIRST * (weights + 1), HOLE_ERROR * weights)
        error, cost = self.history.with_hysteresis(
            visible.leaves, error, splats + np.float32(page_cost) * pages
        )
        return hull_upgrades(error, empty_error, cost, splats, pages)

    def _least(self, pruning: Pruning) -> tuple[Array, Array]:
        splat, page = (
            np.minimum(least / self._worth, pruning.ceiling) for least in (pruning.splat, pruning.page)
        )
        return splat, page

    def _pruned(
        self, splats: Array, pages: Array, pruning: Pruning, second_chance: float
    ) -> tuple[Array, Array, Array]:
        """The splats and pages that stay, and the error of losing the rest.

        A run that has not been measured is taken to be like its leaf's latest, with the same pixels
        shared among its own number of splats.
        """
        visible, contributions = self.visible, self._contributions
        is_measured, (least, least_for_pages) = contributions.is_measured, self._least(pruning)
        row = np.where(is_measured, contributions.row, visible.at(contributions.row, self._latest))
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
    return errors
