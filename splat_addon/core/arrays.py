"""Small array idioms that several packages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def expand_ranges(starts: Array, counts: Array) -> tuple[Array, Array]:
    """Every integer of every range [start, start + count), and the range each came from."""
    owner = np.repeat(np.arange(len(counts)), counts)
    firsts = np.cumsum(counts) - counts
    return np.arange(len(owner)) + (starts - firsts)[owner], owner


def distinct(values: Array) -> Array:
    """In order. `np.unique` hashes integers, which is slower on keys that are nearly sorted."""
    ordered = np.sort(values)
    return ordered[np.flatnonzero(np.diff(ordered, prepend=ordered[:1] - 1))]


def spread_points(numbers: Array) -> Array:
    """(n, 3) points of a sequence that fills the unit cube evenly."""
    return np.outer(numbers, (0.8191725, 0.6710436, 0.5497005)) % 1
