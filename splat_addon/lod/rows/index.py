"""The interior rows of a row tree's decoded chunks, laid out so that one gather reaches any of them.

Rows are addressed by *slot*: the row number with every chunk padded to whole pages, so that slot >> 6
numbers the pages of the whole scene. Childless rows need no record, because they are never ranked.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, expand_ranges
from ...core.asset import SHAPE_FIELDS, RowTree
from ...core.chunk import PAGE_ROWS

type Links = Mapping[int, Mapping[str, Array]]

_ALL_ROWS = np.uint64(2**64 - 1)
_ONE = np.uint64(1)


class Pieces(NamedTuple):
    """Runs of rows, cut at page boundaries."""

    page: Array
    mask: Array  # uint64
    owner: Array  # the run that each piece came from

    def of(self, runs: Array) -> "Pieces":
        """The pieces of the runs that are marked True."""
        keep = np.flatnonzero(runs[self.owner])
        return Pieces(*(column.take(keep) for column in self))


def slot_bits(slots: Array) -> Array:
    """Each slot's bit within its page's mask."""
    return _ONE << (slots & 63).astype(np.uint64)


class RowIndex:
    """A *node* is an interior row's position in `shape` and `family`.

    A node's fields lie side by side, because gathers are bound by cache misses.
    """

    def __init__(self, tree: RowTree) -> None:
        self.tree = tree
        self.chunk_count = -(-tree.count // tree.chunk_rows)
        self.chunk_pages = -(-tree.chunk_rows // PAGE_ROWS)
        self.page_count = self.chunk_count * self.chunk_pages
        self._padding = self.chunk_pages * PAGE_ROWS - tree.chunk_rows
        self._held: set[int] = set()
        self.node_count = 0
        # SHAPE_FIELDS, then the bits of the node's slot as a uint32.
        self.shape = np.empty((0, len(SHAPE_FIELDS) + 1), np.float32)
        # The first child (a row, not a slot) and the number of children.
        self.family = np.empty((0, 2), np.uint32)
        self.interior = np.zeros(self.page_count, np.uint64)
        self._first_node = np.zeros(self.page_count, np.int64)

    def is_mostly_stale(self, links: Links) -> bool:
        return len(self._held) > 2 * len(links) + 8

    def add(self, links: Links) -> None:
        """Take in the chunks that are new."""
        new = {chunk: links[chunk] for chunk in links if chunk not in self._held}
        self._reserve(self.node_count + sum(len(arrays["row"]) for arrays in new.values()))
        for chunk, arrays in new.items():
            rows = arrays["row"].astype(np.int64)
            nodes = slice(self.node_count, self.node_count + len(rows))
            pages = slice(chunk * self.chunk_pages, (chunk + 1) * self.chunk_pages)
            self.shape[nodes, :-1] = arrays["shape"].T
            self.shape.view(np.uint32)[nodes, -1] = rows + pages.start * PAGE_ROWS
            self.family[nodes, 0], self.family[nodes, 1] = arrays["child_start"], arrays["child_count"]
            np.add.at(self.interior[pages], rows >> 6, slot_bits(rows))
            self._first_node[pages] = nodes.start + rows.searchsorted(np.arange(self.chunk_pages) * PAGE_ROWS)
            self.node_count = nodes.stop
            self._held.add(chunk)

    def pieces(self, starts: Array, counts: Array) -> Pieces:
        """Cut runs of rows (int64, none empty) into pages. Piece i is the start of run i."""
        first, last = self._slots(starts), self._slots(starts + counts - 1)
        page, owner = first >> 6, np.arange(len(starts))
        mask = _ALL_ROWS << (first & 63).astype(np.uint64)
        further = (last >> 6) - page
        if len(long := np.flatnonzero(further)):
            pages, which = expand_ranges(page[long] + 1, further[long])
            page, owner = np.concatenate([page, pages]), np.concatenate([owner, long[which]])
            mask = np.concatenate([mask, np.full(len(pages), _ALL_ROWS)])
            last = np.concatenate([last, last[long[which]]])
        mask &= _ALL_ROWS >> np.maximum((page << 6) + 63 - last, 0).astype(np.uint64)
        if self._padding:
            mask[page % self.chunk_pages == self.chunk_pages - 1] &= _ALL_ROWS >> np.uint64(self._padding)
        return Pieces(page, mask, owner)

    def nodes_in(self, pieces: Pieces) -> tuple[Array, Array]:
        """The interior rows among the pieces, and the run that each is in."""
        interior = self.interior[pieces.page]
        some = np.flatnonzero((interior & pieces.mask) != 0)
        interior, mask = interior[some], pieces.mask[some]
        before = np.bitwise_count(interior & (mask - _ONE) & ~mask)
        counts = np.bitwise_count(interior & mask).astype(np.int64)
        nodes, which = expand_ranges(self._first_node[pieces.page[some]] + before, counts)
        return nodes, pieces.owner[some][which]

    def gather(self, nodes: Array) -> tuple[Array, Array]:
        """The nodes' shapes, one field to a row, and their slots."""
        fields = np.ascontiguousarray(self.shape.take(nodes, axis=0).T)
        return fields[:-1], fields[-1].view(np.uint32)

    def _slots(self, rows: Array) -> Array:
        return rows + rows // self.tree.chunk_rows * self._padding if self._padding else rows

    def _reserve(self, nodes: int) -> None:
        if nodes <= len(self.shape):
            return
        capacity = max(nodes, len(self.shape) * 3 // 2)

        def grown(old: Array) -> Array:
            new = np.empty((capacity, old.shape[1]), old.dtype)
            new[: self.node_count] = old[: self.node_count]
            return new

        self.shape, self.family = grown(self.shape), grown(self.family)
