"""What has gathered in the cells of a grid."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Columns, distinct
from .grid import KEY_STEPS, keys_of

MASS, MOMENT, PAINT = 0, slice(1, 4), slice(4, 7)


@dataclass(frozen=True)
class Matter(Columns):
    """A mass is optical depth times area, in cells. A moment is a place times it, and a paint a colour."""

    keys: Array
    sums: Array  # float32 (n, 7)

    @classmethod
    def of(cls, places: Array, mass: Array, color: Array) -> "Matter":
        sums = np.column_stack([np.ones(len(mass), np.float32), places, color]).astype(np.float32)
        return cls(keys_of(places), sums * mass.astype(np.float32)[:, None]).merged()

    @classmethod
    def none(cls) -> "Matter":
        return cls(np.zeros(0, np.int64), np.zeros((0, 7), np.float32))

    def merged(self) -> "Matter":
        """With each cell once, in order. The other methods need that."""
        order = np.argsort(self.keys)
        firsts = np.flatnonzero(np.diff(keys := self.keys[order], prepend=-1))
        return Matter(keys[firsts], np.add.reduceat(self.sums[order], firsts)) if len(firsts) else self

    def coarser(self, factor: float) -> "Matter":
        mass = self.sums[:, MASS, None]
        return Matter.of(
            self.sums[:, MOMENT] / mass / factor, mass[:, 0] / factor**2, self.sums[:, PAINT] / mass
        )

    def gathered(self) -> "Matter":
        """For each cell, the sums of the 27 around it."""
        keys, sums = self.keys, self.sums
        for step in KEY_STEPS:
            wider = distinct(np.concatenate([keys - step, keys, keys + step]))
            added = np.zeros((len(wider), sums.shape[1]), np.float32)
            for shift in (-step, 0, step):
                added[np.searchsorted(wider, keys + shift)] += sums
            keys, sums = wider, added
        return Matter(keys, sums)

    def at(self, keys: Array) -> Array:
        """Zeros for an empty cell."""
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.asarray(self.sums[places] * (self.keys[places] == keys)[:, None])
