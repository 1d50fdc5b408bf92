"""Small array idioms that several packages share."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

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


class Columns:
    """For a dataclass of arrays with one entry each for the same things."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__dataclass_fields__)
        )

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, which: Array | slice) -> Self:
        which = np.flatnonzero(which) if isinstance(which, np.ndarray) and which.dtype == bool else which
        return type(self)(*(getattr(self, name)[which] for name in self.__dataclass_fields__))
