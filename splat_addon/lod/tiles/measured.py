"""What measuring has shown of one placement's tiles."""

import numpy as np

from ...core.arrays import Array
from ...core.chunk import PAGE_ROWS
from .reach import Pages


class MeasuredTiles:
    def __init__(self) -> None:
        self.pixels = 0.0  # that the placement contributes
        self._visibility = np.zeros(0)  # by tile: the pixels that it contributes, over those that it covers
        self.forget_grades()

    def forget_grades(self) -> None:
        """They are of one view. A tile's visibility serves the next too."""
        self._keys, self._grades = np.full(1, np.iinfo(np.int64).max), np.zeros((1, PAGE_ROWS), np.uint8)

    def visibility(self, tiles: Array) -> Array:
        """NaN where it is not known."""
        return np.append(self._visibility, np.nan)[tiles.clip(max=len(self._visibility))]

    def set_visibility(self, tiles: Array, values: Array) -> None:
        added = max(tiles.max(initial=-1) + 1 - len(self._visibility), 0)
        self._visibility = np.pad(self._visibility, (0, added), constant_values=np.nan)
        self._visibility[tiles] = values

    def grades(self, pages: Pages) -> Array:
        """A row for each, with 0 for a splat that was not measured."""
        places = np.searchsorted(self._keys, keys := pages.keys)
        return self._grades.take(np.where(self._keys[places] == keys, places, -1), axis=0)

    def record(self, pages: Pages, grades: Array, is_newest: bool) -> None:
        """An older grade still counts for half, if it is the higher, so that a splat does not blink."""
        known = self.grades(pages)
        newer, older = (grades, known) if is_newest else (known, grades)
        merged = np.where(newer > 0, newer if is_newest else np.maximum(newer, (newer + older) >> 1), older)
        self._keys, firsts = np.unique(np.append(pages.keys, self._keys), return_index=True)
        self._grades = np.vstack([merged, self._grades])[firsts]
