"""The outcome of a traversal: which rows are refined, and so which are drawn and which pages are needed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import SplatError
from ...core.spans import Spans
from .index import Pieces, RowIndex, slot_bits

# The overlay shows a page whose rows are all stand-ins as this level, and this priority as half its scale.
_COARSEST_LEVEL = 4
_HALF_ERROR_PIXELS = 8.0


class Families(NamedTuple):
    """Refined rows with their children. None is an ancestor of another."""

    id: Array
    parent: Array  # the id of the family that the refined row is a child in
    slot: Array  # the refined row; -1, like `parent`, in the family that consists of the root
    priority: Array
    pieces: Pieces  # the children

    def among(self, keep: Array) -> "Families":
        page, mask, owner = self.pieces.of(keep)
        pieces = Pieces(page, mask, (np.cumsum(keep) - 1)[owner])
        return Families(self.id[keep], self.parent[keep], self.slot[keep], self.priority[keep], pieces)


class RowCut:
    """`spans` are the rows to draw. `resident` has a span for each page that they or their ancestors lie in.

    `missing` maps the chunks that the traversal wanted, but which were not decoded, to their priorities.
    It is empty when the cut is final. `limited` says that a limit ended the traversal, and `short_of_pages`
    that it was the one on pages.
    """

    def __init__(
        self,
        index: RowIndex,
        generations: Sequence[Families],
        id_count: int,
        hidden: Array,
        missing: dict[int, float],
        limited: bool,
        short_of_pages: bool,
    ) -> None:
        self.missing, self.limited, self.short_of_pages = missing, limited, short_of_pages
        self._generations, self._id_count, self._page_count = generations, id_count, index.page_count
        reached, self.refined = self._masks(generations)
        priority = np.zeros(index.page_count, np.float32)
        rows = 0
        for families in generations:
            np.maximum.at(priority, families.pieces.page, families.priority.take(families.pieces.owner))
            rows += int(np.bitwise_count(families.pieces.mask).sum())
        # Masks were added up, so a row that came twice has carried.
        if np.bitwise_count(reached).sum() != rows:
            raise SplatError("the tree is broken: some rows have two parents")

        self._pages = pages = np.flatnonzero(reached)
        self._hidden, self._interior = hidden[pages], index.interior[pages]
        self._chunk, self._page = np.divmod(pages, index.chunk_pages)
        self._priority = priority[pages]
        self.resident = self._described(reached[pages])
        self.spans = self._drawn(reached, self.refined)

    def drawable(self, is_resident: Callable[[Array, Array], Array]) -> Spans:
        """The cut, but with a parent in place of its descendants until all its children are resident."""
        present = is_resident(self._chunk, self._page)
        if present.all():
            return self.spans
        absent = np.zeros(self._page_count, bool)
        absent[self._pages[~present]] = True
        # The extra entry answers for id -1, above the root.
        usable = np.ones(self._id_count + 1, bool)
        kept = []
        for families in self._generations:
            keep = usable[families.parent]
            keep[families.pieces.owner[absent[families.pieces.page]]] = False
            usable[families.id] = keep
            if keep.any():
                kept.append(families if keep.all() else families.among(keep))
        return self._drawn(*self._masks(kept))

    def _masks(self, generations: Sequence[Families]) -> tuple[Array, Array]:
        """For every page of the scene, the rows that are reached, and those of them that are refined."""
        reached, refined = np.zeros((2, self._page_count), np.uint64)
        for families in generations:
            np.add.at(reached, families.pieces.page, families.pieces.mask)
            if families.slot[0] >= 0:
                np.add.at(refined, families.slot >> 6, slot_bits(families.slot))
        return reached, refined

    def _drawn(self, reached: Array, refined: Array) -> Spans:
        spans = self._described(reached[self._pages] & ~refined[self._pages] & ~self._hidden)
        return spans[spans.mask != 0]

    def _described(self, mask: Array) -> Spans:
        # A tree has no levels, so the overlay grades a page by its share of stand-ins.
        share = np.bitwise_count(mask & self._interior) / np.bitwise_count(mask).clip(1).astype(np.float32)
        level = np.ceil(share * _COARSEST_LEVEL).astype(np.int64)
        error = share * self._priority / (self._priority + _HALF_ERROR_PIXELS)
        return Spans(self._chunk, self._page, mask, self._priority, level, error)
