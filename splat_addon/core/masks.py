"""What a rule makes of an asset's pages, for the chunks that it has been put to."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from .arrays import Array


class PageMasks:
    """A chunk's array is (2, pages), or (2, 1) where all its pages are alike.

    The first row has the splats for which the rule holds. The second has, in a row tree, the rows among
    whose descendants it may hold.
    """

    def __init__(self, by_chunk: Mapping[int, Array], chunks: int) -> None:
        self.by_chunk = by_chunk
        self._chunks = chunks

    def at(self, chunk: Array, page: Array) -> Array:
        """(2, n); nothing for a chunk that has no mask."""
        masks, first, last = self._joined
        return masks.take(first[chunk] + np.minimum(page, last[chunk]), axis=1)

    @cached_property
    def _joined(self) -> tuple[Array, Array, Array]:
        first, last = np.zeros((2, self._chunks), np.intp)
        lengths = np.array([masks.shape[1] for masks in self.by_chunk.values()], np.intp)
        first[list(self.by_chunk)], last[list(self.by_chunk)] = 1 + np.cumsum(lengths) - lengths, lengths - 1
        return np.hstack([np.zeros((2, 1), np.uint64), *self.by_chunk.values()]), first, last
