"""Some of a picture's pixels, and which rectangles hold any of them."""

import numpy as np

from ..core.arrays import Array


class PixelMask:
    def __init__(self, is_set: Array) -> None:
        self.height, self.width = is_set.shape
        # How many lie below and left of each corner.
        self._summed = np.pad(is_set.cumsum(0, np.int32).cumsum(1, np.int32), ((1, 0), (1, 0)))

    def any_within(self, x: Array, y: Array, across: Array, up: Array) -> Array:
        (left, right), (low, high) = covered(x, across, self.width), covered(y, up, self.height)
        summed = self._summed
        return np.asarray(
            summed[high, right] - summed[high, left] - summed[low, right] + summed[low, left] > 0
        )


def covered(middle: Array, reach: Array, size: int) -> tuple[Array, Array]:
    """The first pixel whose centre is within reach, and the one after the last."""
    first, end = ((middle + sign * reach + 0.5).clip(0, size).astype(np.intp) for sign in (-1, 1))
    return first, end
