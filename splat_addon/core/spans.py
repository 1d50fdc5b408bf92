"""A selection of one scene's rows, whatever its format: pages, each with a mask of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from .arrays import Array


@dataclass(frozen=True)
class Spans:
    chunk: Array  # index into `Scene.chunks`
    page: Array  # the span lies in rows [64 page, 64 page + 64) of the chunk
    mask: Array  # uint64: bit i selects row 64 page + i
    priority: Array  # float: higher is loaded sooner and evicted later
    level: Array  # for the overlay; 0 is the finest
    error: Array  # for the overlay; 0 to 1

    @classmethod
    def empty(cls) -> "Spans":
        index, value = np.zeros(0, np.int64), np.zeros(0, np.float32)
        return cls(index, index, np.zeros(0, np.uint64), value, index, value)

    @classmethod
    def join(cls, parts: Sequence["Spans"]) -> "Spans":
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.page)

    def __getitem__(self, which: Array | slice) -> "Spans":
        return Spans(*(getattr(self, f.name)[which] for f in fields(self)))

    @property
    def counts(self) -> Array:
        return np.bitwise_count(self.mask).astype(np.int64)

    @property
    def splats(self) -> int:
        return int(self.counts.sum())
