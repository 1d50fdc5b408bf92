"""What comparing portraits has shown about a scene's leaves."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, expand_ranges
from ..formats.scene import Leaves
from .portrait import PIXEL_SIZES, ray_counts


@dataclass(frozen=True)
class Portraits:
    """Of the runs in one chunk, in the order of `runs_in`."""

    colours: Array  # uint8 (rays, pixel sizes, 3)
    grain: Array  # for each run


@dataclass(frozen=True)
class Measured:
    """NaN where nothing is known."""

    errors: Array  # (leaves, levels, pixel sizes): the mean squared difference from level 0
    contrast: Array  # (leaves,): the variance of the coarsest level's colours
    grain: Array  # (leaves,)
    rays: Array  # (leaves,)


def coarsest_levels(leaves: Leaves) -> Array:
    return leaves.count.shape[1] - 1 - (leaves.count[:, ::-1] > 0).argmax(axis=1)


def runs_in(leaves: Leaves, chunk: int) -> tuple[Array, Array]:
    """The leaves and levels of a chunk's runs that can be compared with another."""
    leaf, level = np.nonzero((leaves.chunk == chunk) & (leaves.count > 0))
    comparable = (leaves.count[leaf, 0] > 0) & (np.count_nonzero(leaves.count[leaf], axis=1) > 1)
    return leaf[comparable], level[comparable]


class Comparison:
    """Takes portraits in any order, and keeps each only until all that it is compared with has come."""

    def __init__(self, leaves: Leaves) -> None:
        self._leaves = leaves
        self._coarsest = coarsest_levels(leaves)
        self._waiting: dict[int, Array] = {}
        self._first_ray = np.zeros(leaves.count.shape, np.int32)
        self.portrayed: set[int] = set()
        unknown = np.full(len(leaves.count), np.nan, np.float32)
        errors = np.full((*leaves.count.shape, len(PIXEL_SIZES)), np.nan, np.float32)
        self.measured = Measured(errors, unknown, unknown.copy(), ray_counts(leaves.count[:, 0]))

    def add(self, chunk: int, portraits: Portraits | None) -> None:
        """None says that the chunk could not be portrayed."""
        leaves, measured = self._leaves, self.measured
        self.portrayed.add(chunk)
        leaf, level = runs_in(leaves, chunk)
        if portraits is None or not len(leaf):
            return
        rays = measured.rays[leaf]
        self._waiting[chunk] = portraits.colours
        self._first_ray[leaf, level] = starts = np.cumsum(rays) - rays

        sharpest = portraits.colours[:, 0] / np.float32(255)
        mean, mean_square = (np.add.reduceat(v, starts) / rays[:, None] for v in (sharpest, sharpest**2))
        is_coarsest = level == self._coarsest[leaf]
        measured.contrast[leaf[is_coarsest]] = (mean_square - mean**2).mean(axis=1)[is_coarsest]
        measured.grain[leaf[is_coarsest]] = portraits.grain[is_coarsest]

        leaf = np.unique(leaf)
        at_hand = np.isin(leaves.chunk[leaf], list(self._waiting)) & (leaves.count[leaf] > 0)
        pair, level = np.nonzero(at_hand & at_hand[:, :1] & np.isnan(measured.errors[leaf, :, 0]))
        if len(pair):
            self._compare(leaf[pair], level)
        for other in np.intersect1d(leaves.chunk[leaf], list(self._waiting)).tolist():
            if self._is_spent(other):
                del self._waiting[other]

    def among(self, chunks: Array) -> Measured:
        """As if only these chunks had been portrayed."""
        leaves, measured = self._leaves, self.measured
        has = chunks[leaves.chunk]
        has_coarsest = has[np.arange(len(has)), self._coarsest]
        return Measured(
            np.where((has & has[:, :1])[..., None], measured.errors, np.float32(np.nan)),
            np.where(has_coarsest, measured.contrast, np.float32(np.nan)),
            np.where(has_coarsest, measured.grain, np.float32(np.nan)),
            measured.rays,
        )

    def _compare(self, leaf: Array, level: Array) -> None:
        rays = self.measured.rays[leaf]
        difference = (self._colours(leaf, level) - self._colours(leaf, np.zeros_like(level))) / np.float32(
            255
        )
        sums = np.add.reduceat((difference**2).mean(axis=2), np.cumsum(rays) - rays)
        self.measured.errors[leaf, level] = sums / rays[:, None]

    def _colours(self, leaf: Array, level: Array) -> Array:
        ray, run = expand_ranges(self._first_ray[leaf, level], self.measured.rays[leaf])
        chunk = self._leaves.chunk[leaf, level][run]
        colours = np.empty((len(ray), len(PIXEL_SIZES), 3), np.float32)
        for number in np.unique(chunk).tolist():
            colours[chunk == number] = self._waiting[number][ray[chunk == number]]
        return colours

    def _is_spent(self, chunk: int) -> bool:
        leaf, level = runs_in(self._leaves, chunk)
        is_open = np.isnan(self.measured.errors[leaf, :, 0]) & (self._leaves.count[leaf] > 0)
        return not np.where(level == 0, is_open.any(axis=1), is_open[np.arange(len(leaf)), level]).any()
