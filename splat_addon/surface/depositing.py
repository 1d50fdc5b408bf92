"""Spreads chunks' splats over the cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Array, expand_ranges, spread_points
from ..core.asset import Asset, Leaves, ReadOptions
from ..core.chunk import SH_C0, Splats, unpack, without_harmonics
from ..core.color_space import recolored
from ..core.errors import SplatError
from ..core.gamut import linear_to_srgb
from ..core.geometry import rotation_matrices
from ..core.rules import Rule
from ..core.tile_tree import TileTree
from ..streaming.decoding import load
from ..streaming.masking import holds_for
from ..streaming.tile_walk import finest_tiles, in_jobs
from ..streaming.traits import finest_rows
from .grid import CellGrid
from .matter import MASS, Matter

# The first rows and counts to take from a chunk; None is all its finest.
type Runs = tuple[Array, Array] | None

# A level serves where it has this many splats for each cell that its leaf's box could show.
_SPLATS_PER_CELL = 8
# A disc gets this many samples for each square cell of its deviations, which are taken as at least so long.
_SAMPLES_PER_CELL, _THINNEST = 8, 0.35
# Larger splats are sky or haze.
_MOST_SAMPLES = 1 << 14
_BLOCK_ROWS, _BLOCK_SAMPLES = 1 << 17, 1 << 19
_FAINTEST_MASS = 0.003
_SPREAD = spread_points(np.arange(1, 2 * _MOST_SAMPLES + 1))
_GAUSSIAN = np.sqrt(-2 * np.log1p(-0.99 * _SPREAD[:, 0])) * np.exp(2j * np.pi * _SPREAD[:, 1])


@dataclass(frozen=True)
class Depositing:
    asset: Asset
    matrix: Array  # file to world
    rule: Rule
    grid: CellGrid
    options: ReadOptions

    def jobs(self, _progress: object) -> tuple["Depositing", list[dict[int, Runs]]]:
        """With itself, since a tree of tiles grows as it is gone through."""
        if not isinstance(self.asset.layout, TileTree):
            return self, [{number: runs} for number, runs in self._runs().items()]
        tiles = finest_tiles(self.asset, self.options, self.rule.may_hold)
        return self, [dict.fromkeys(own) for own in in_jobs(tiles)]

    def run(self, chunks: dict[int, Runs], path: Path, progress: Callable[[float], None]) -> None:
        matter = Matter.none()
        for done, (number, runs) in enumerate(chunks.items()):
            chunk = without_harmonics(load(self.asset.chunks[number], self.options))
            rows = finest_rows(self.asset, number, chunk) if runs is None else expand_ranges(*runs)[0]
            rows = rows[holds_for(rows, self.rule, self.asset, number, self.options)]
            for first in range(0, len(rows), _BLOCK_ROWS):
                progress((done + first / len(rows)) / len(chunks))
                splats = unpack(chunk, rows[first : first + _BLOCK_ROWS])
                for part in self._spread(
                    recolored(splats, linear_to_srgb) if self.asset.is_linear else splats
                ):
                    matter = Matter.join([matter, part]).merged()
        matter = matter[matter.sums[:, MASS] > _FAINTEST_MASS]
        try:
            np.savez(path, keys=matter.keys, sums=matter.sums)
        except OSError as error:
            raise SplatError(f"{path.parent}: it cannot be written ({error.strerror})") from None

    def _runs(self) -> dict[int, Runs]:
        layout, linear = self.asset.layout, self.matrix[:3, :3]
        if not isinstance(layout, Leaves):
            return dict.fromkeys(range(len(self.asset.chunks)))
        middle, half = (layout.low + layout.high) / 2, (layout.high - layout.low) / 2
        is_left = self.rule.may_hold(middle, half) | (len(middle) == 1)
        middle, half = middle @ linear.T + self.matrix[:3, 3], half @ np.abs(linear).T
        per_unit = self.grid.cells_per_unit(self.grid.focus.clip(middle - half, middle + half))[0]
        cells = 4 * np.sort(half, axis=1)[:, 1:].prod(axis=1) * per_unit**2
        suffices = layout.count >= _SPLATS_PER_CELL * cells.clip(8)[:, None]
        level = np.cumprod(suffices, axis=1).sum(axis=1).clip(1) - 1
        chunk, first, count = (
            each[np.arange(len(level)), level] for each in (layout.chunk, layout.offset, layout.count)
        )
        is_left &= count > 0
        return {
            number: (first[is_left & (chunk == number)], count[is_left & (chunk == number)])
            for number in np.unique(chunk[is_left]).tolist()
        }

    def _spread(self, splats: Splats) -> Iterator[Matter]:
        linear, rows = self.matrix[:3, :3], np.arange(len(splats))
        centre, axes = (
            splats.position @ linear.T + self.matrix[:3, 3],
            rotation_matrices(splats.rotation_wxyz) * splats.scale.T,
        )
        # The two longest axes span the disc.
        first, second = (
            self.grid.steps_at(centre, axes[:, axis, rows].T @ linear.T)
            for axis in np.argsort(splats.scale, axis=1).T[1:]
        )
        lengths = [np.linalg.norm(each, axis=1).clip(_THINNEST) for each in (first, second)]
        samples = (
            np.ceil(_SAMPLES_PER_CELL * lengths[0] * lengths[1]).clip(0, _MOST_SAMPLES + 1).astype(np.intp)
        )
        samples *= (samples <= _MOST_SAMPLES) & (splats.opacity > 0)
        # The optical depth of a Gaussian of this opacity, summed over its plane.
        alpha = np.minimum(splats.opacity, 1.5)
        mass = (
            2
            * np.pi
            * np.linalg.norm(np.cross(first, second), axis=1)
            * alpha
            * (1 + 0.6 * alpha)
            / samples.clip(1)
        )
        place, color = self.grid.from_world(centre), (0.5 + SH_C0 * splats.f_dc).clip(0, 1)
        ends = np.searchsorted(samples.cumsum(), np.arange(_BLOCK_SAMPLES, samples.sum(), _BLOCK_SAMPLES))
        for own in np.split(rows, ends):
            step, row = expand_ranges(own % _MOST_SAMPLES, samples[own])
            offset = (_GAUSSIAN[step] * (samples[row := own[row]] > 1))[:, None]
            yield Matter.of(
                place[row] + offset.real * first[row] + offset.imag * second[row], mass[row], color[row]
            )
