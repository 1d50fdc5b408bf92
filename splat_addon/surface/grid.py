"""The cells of a surface: cubes in a space that is drawn together with the distance from a focus."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..core.arrays import Array

MOST_RESOLUTION = 4096
# A cell's key is its three coordinates, each moved by this much so that none is negative.
_BIAS = 1 << 19
KEY_STEPS = np.array([1 << 40, 1 << 20, 1])
# Cells begin to grow at this share of the region's longest side from the focus.
_EVEN_SHARE = 1 / 24


@dataclass(frozen=True)
class CellGrid:
    """A distance r from the focus becomes r / sqrt(1 + r / reach) / cell."""

    focus: Array
    reach: float
    cell: float

    @classmethod
    def over(cls, corners: Array, resolution: int, focus: Array | None) -> "CellGrid":
        """With this many cells along the longest side of the corners' box. No focus makes them even."""
        low, high = corners.min(axis=0), corners.max(axis=0)
        if focus is None:
            return cls((low + high) / 2, math.inf, float((high - low).max()) / resolution)
        grid = cls(focus, _EVEN_SHARE * float((high - low).max()), 1.0)
        outline = np.array(list(product(*np.column_stack([low, focus.clip(low, high), high]))))
        return replace(grid, cell=float(np.ptp(grid.from_world(outline), axis=0).max()) / resolution)

    def from_world(self, points: Array) -> Array:
        return np.asarray((points - self.focus) * self.cells_per_unit(points)[0][:, None])

    def to_world(self, places: Array) -> Array:
        half = np.linalg.norm(places, axis=1, keepdims=True) * self.cell / (2 * self.reach)
        return np.asarray(self.focus + places * self.cell * (half + np.sqrt(half**2 + 1)))

    def cells_per_unit(self, points: Array) -> tuple[Array, Array]:
        """Across the line from the focus, and along it."""
        growth = 1 + np.linalg.norm(points - self.focus, axis=1) / self.reach
        across = 1 / (np.sqrt(growth) * self.cell)
        return across, across * (1 + 1 / growth) / 2

    def steps_at(self, points: Array, steps: Array) -> Array:
        """Short steps from these points, in cells."""
        (across, along), outward = self.cells_per_unit(points), points - self.focus
        outward /= np.linalg.norm(outward, axis=1, keepdims=True).clip(1e-30)
        radial = np.einsum("ij,ij->i", steps, outward) * (along - across)
        return np.asarray(steps * across[:, None] + outward * radial[:, None])


def keys_of(places: Array) -> Array:
    return np.asarray((np.floor(places).clip(8 - _BIAS, _BIAS - 8).astype(np.int64) + _BIAS) @ KEY_STEPS)


def corners_of(keys: Array) -> Array:
    """The low corner of each cell."""
    return np.asarray(keys[:, None] // KEY_STEPS % (2 * _BIAS) - _BIAS)
