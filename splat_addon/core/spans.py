"""A selection of one asset's rows, whatever its format: pages, each with a mask of its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array, Columns


@dataclass(frozen=True)
class Spans(Columns):
    chunk: Array  # index into `Asset.chunks`
    page: Array  # the span lies in rows [64 page, 64 page + 64) of the chunk
    mask: Array  # uint64: bit i selects row 64 page + i
    priority: Array  # float: higher is loaded sooner and evicted later
    level: Array  # for the overlay; 0 is the finest
    error: Array  # for the overlay; 0 to 1

    @classmethod
    def empty(cls) -> "Spans":
        index, value = np.zeros(0, np.int64), np.zeros(0, np.float32)
        return cls(index, index, np.zeros(0, np.uint64), value, index, value)

    @property
    def counts(self) -> Array:
        return np.bitwise_count(self.mask).astype(np.int64)

    @cached_property
    def chunks(self) -> list[int]:
        return np.flatnonzero(np.bincount(self.chunk)).tolist()

    @cached_property
    def splats(self) -> int:
        return int(self.counts.sum())
