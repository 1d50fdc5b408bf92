"""Cuts a row tree: which rows are refined, and so which are drawn and which pages are needed.

A row's priority is capped by its parent's, so sorting all interior rows by priority, then by row, gives an
order in which parents come first. The selection is the longest prefix of that order within the limits.
It is found in rounds: each refines everything above a threshold, and only the last has to be sorted.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.asset import MAX_GENERATIONS
from ...core.errors import SplatError
from ...core.masks import PageMasks
from ...core.spans import Spans
from .index import Pieces, RowIndex, slot_bits
from .priority import HIGHEST_PRIORITY

# The overlay shows a page whose rows are all stand-ins as this level, and this priority as half its scale.
_COARSEST_LEVEL = 4
_HALF_ERROR_PIXELS = 8.0
type Weigher = Callable[[Array], tuple[Array, Array]]

# Each round's threshold is between these shares of the highest pending priority.
_BOLDEST_STEP, _SHYEST_STEP = 0.35, 0.97
# Arrays of this many rows stay in the processor's cache from one operation to the next.
_BLOCK_ROWS = 16384
# A row that was refined in the previous cut gains this share of its priority.
_HYSTERESIS = 0.15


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


@dataclass(frozen=True)
class TraversalLimits:
    splats: float = math.inf
    pages: float = math.inf
    # Rows whose priority is no higher are not refined.
    pixels: float = 0.0


class _Pending(NamedTuple):
    """Interior rows that may be refined."""

    node: Array
    slot: Array
    priority: Array
    shown: Array
    family: Array  # the refinement that brought the row in

    def take(self, which: Array) -> "_Pending":
        return _Pending(*(column.take(which) for column in self))


class _Generation(NamedTuple):
    families: Families
    peak: Array  # splats that a refinement adds before any child is hidden
    cost: Array  # and afterwards
    loaded: Array  # all the children are in decoded chunks


def traverse(
    index: RowIndex,
    decoded: Collection[int],
    weigher: Weigher,
    limits: TraversalLimits,
    previous: RowCut | None = None,
    kept: PageMasks | None = None,
) -> RowCut:
    """Refine from the root, using only the `decoded` chunks, which must be in the index."""
    return _Traversal(index, decoded, weigher, limits, previous, kept).run()


class _Traversal:
    def __init__(
        self,
        index: RowIndex,
        decoded: Collection[int],
        weigher: Weigher,
        limits: TraversalLimits,
        previous: RowCut | None,
        kept: PageMasks | None,
    ) -> None:
        self._index, self._weigher, self._previous = index, weigher, previous
        self._floor = max(limits.pixels, 0.0)
        self._splat_limit, self._page_limit = limits.splats, limits.pages
        self._decoded = np.zeros(index.chunk_count, bool)
        self._decoded[list(decoded)] = True
        self._all_decoded = bool(self._decoded.all())
        self._kept = kept.at(*np.divmod(np.arange(index.page_count), index.chunk_pages)) if kept else None
        self._hidden = np.zeros(index.page_count, np.uint64) if self._kept is None else ~self._kept[0]
        self._page_used = np.zeros(index.page_count, bool)
        self._splats = self._pages = 0
        self._short_of_pages = False
        self._families = self._rows_seen = self._nodes_seen = 0
        self._done: list[Families] = []
        self._missing = np.zeros(index.chunk_count, np.float32)
        self._steepness = 2.0
        self._last_round: tuple[float, float] | None = None

    def run(self) -> RowCut:
        # The root is the only child of a row that does not exist.
        one, nothing = np.ones(1, np.int64), np.full(1, -1)
        above_root = _Pending(
            nothing, nothing, np.full(1, HIGHEST_PRIORITY, np.float32), np.zeros(1, bool), nothing
        )
        generation, pending = self._refine(above_root, one - 1, one)
        within_limits = self._admit([generation])
        while within_limits and len(pending.node):
            generations, pending = self._round(pending, self._threshold(float(pending.priority.max())))
            within_limits = self._admit(generations)
        missing = {int(chunk): float(self._missing[chunk]) for chunk in np.flatnonzero(self._missing)}
        limited = not within_limits
        return RowCut(
            self._index, self._done, self._families, self._hidden, missing, limited, self._short_of_pages
        )

    def _threshold(self, top: float) -> float:
        """The priority at which the limits should just be passed, if use goes on growing as a power of it."""
        if self._splat_limit >= self._index.tree.count and self._page_limit >= self._index.page_count:
            return 0.0
        used = max(self._splats / max(self._splat_limit, 1), self._pages / self._page_limit, 1e-12)
        if self._last_round and self._last_round[0] > top:
            steepness = math.log(used / self._last_round[1]) / math.log(self._last_round[0] / top)
            self._steepness = min(max(steepness, 0.1), 3.0)
        self._last_round = (top, used)
        return top * min(max((used / 1.02) ** (1 / self._steepness), _BOLDEST_STEP), _SHYEST_STEP)

    def _round(self, pending: _Pending, threshold: float) -> tuple[list[_Generation], _Pending]:
        generations: list[_Generation] = []
        waiting = []
        while True:
            above = pending.priority > threshold
            waiting.append(pending.take(np.flatnonzero(~above)))
            chosen = pending.take(np.flatnonzero(above))
            if not len(chosen.node):
                return generations, _Pending(*map(np.concatenate, zip(*waiting, strict=True)))
            if len(generations) == MAX_GENERATIONS:
                raise SplatError(f"the tree is more than {MAX_GENERATIONS} generations deep")
            starts, counts = self._index.family.take(chosen.node, axis=0).T.astype(np.int64, order="C")
            generation, pending = self._refine(chosen, starts, counts)
            generations.append(generation)

    def _refine(self, parents: _Pending, starts: Array, counts: Array) -> tuple[_Generation, _Pending]:
        index = self._index
        self._rows_seen += int(counts.sum())
        self._nodes_seen += len(starts)
        # Each chunk's links were checked alone. Chunks that share children could multiply the work endlessly.
        if self._rows_seen > index.tree.count or self._nodes_seen > index.node_count + 1:
            raise SplatError("the tree is broken: some rows have two parents")
        pieces = present = index.pieces(starts, counts)
        loaded = np.ones(len(starts), bool)
        if not self._all_decoded:
            loaded[pieces.owner[~self._decoded[pieces.page // index.chunk_pages]]] = False
            present = pieces if loaded.all() else pieces.of(loaded)

        nodes, owner = index.nodes_in(present)
        slots, priority, shown = self._weigh(nodes)
        np.minimum(priority, parents.priority.take(owner), out=priority)

        peak = cost = counts - parents.shown
        if self._kept is not None:
            erased = present.mask & ~(self._kept[0].take(present.page) | index.interior.take(present.page))
            erased = np.bincount(present.owner, np.bitwise_count(erased), len(peak)).astype(np.int64)
            peak = cost = np.maximum(peak - erased, 0)
        if len(unseen := np.flatnonzero(~shown)):
            np.bitwise_or.at(self._hidden, slots[unseen] >> 6, slot_bits(slots[unseen]))
            # No refunds, so that every coarser cut that stands in while pages load is within the limit too.
            cost = np.maximum(peak - np.bincount(owner[unseen], minlength=len(peak)), 0)

        ids = np.arange(self._families, self._families + len(starts))
        families = Families(ids, parents.family, parents.slot, parents.priority, pieces)
        children = _Pending(nodes, slots, priority, shown, owner + self._families)
        self._families += len(starts)
        if not (wanted := priority > self._floor).all():
            children = children.take(np.flatnonzero(wanted))
        return _Generation(families, peak, cost, loaded), children

    def _weigh(self, nodes: Array) -> tuple[Array, Array, Array]:
        """Each node's slot, its priority and whether it is drawn."""
        slots, priority = np.empty(len(nodes), np.uint32), np.empty(len(nodes), np.float32)
        shown = np.empty(len(nodes), bool)
        for start in range(0, len(nodes), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            shape, slots[block] = self._index.gather(nodes[block])
            priority[block], shown[block] = self._weigher(shape)
        if self._kept is not None:
            is_kept, has_kept = (self._kept.take(slots >> 6, axis=1) & slot_bits(slots)) != 0
            priority, shown = priority * has_kept, shown & is_kept
        if self._previous:
            held = (self._previous.refined.take(slots >> 6) & slot_bits(slots)) != 0
            priority *= 1 + np.float32(_HYSTERESIS) * held
        return slots, priority, shown

    def _admit(self, generations: Sequence[_Generation]) -> bool:
        """Keep as much of a round as the limits allow. True if that is all of it.

        Rows whose children are not decoded are charged like any other, which reserves their room.
        """
        page = np.concatenate([g.families.pieces.page for g in generations])
        fresh = np.flatnonzero(~self._page_used[page])
        self._page_used[page[fresh]] = True
        pages = int(np.count_nonzero(self._page_used))
        splats = self._splats + sum(int(g.cost.sum()) for g in generations)
        overshoot = max(int((g.peak - g.cost).max()) for g in generations)
        admitted = None
        if splats + overshoot > self._splat_limit or pages > self._page_limit:
            admitted = self._prefix(generations, page[fresh], fresh)
        self._splats, self._pages = splats, pages

        first_id = generations[0].families.id[0]
        for families, _, _, loaded in generations:
            keep = np.ones_like(loaded) if admitted is None else admitted[families.id - first_id]
            if not loaded.all():
                wanted = families.pieces.of(keep & ~loaded)
                chunk = wanted.page // self._index.chunk_pages
                np.maximum.at(self._missing, chunk, families.priority[wanted.owner] * ~self._decoded[chunk])
            if (keep := keep & loaded).any():
                self._done.append(families if keep.all() else families.among(keep))
        return admitted is None or bool(admitted.all())

    def _prefix(self, generations: Sequence[_Generation], fresh_page: Array, fresh_piece: Array) -> Array:
        """Which of a round's refinements come before the first that passes a limit."""
        priority = np.concatenate([g.families.priority for g in generations])
        slot = np.concatenate([g.families.slot for g in generations])
        # Positive floats order as their bits do.
        order = np.argsort(slot - (priority.view(np.int32).astype(np.int64) << 32))
        peak = np.concatenate([g.peak for g in generations])[order]
        cost = np.concatenate([g.cost for g in generations])[order]
        passed = np.flatnonzero(self._splats + np.cumsum(cost) - cost + peak > self._splat_limit)
        length = int(passed[0]) if len(passed) else len(order)
        rank = np.empty(len(order), np.int64)
        rank[order] = np.arange(len(order))

        if self._page_limit < math.inf:
            family = np.concatenate([g.families.id[g.families.pieces.owner] for g in generations])
            first_use = np.full(self._index.page_count, len(order))
            np.minimum.at(first_use, fresh_page, rank[family[fresh_piece] - generations[0].families.id[0]])
            first_uses = np.sort(first_use[first_use < len(order)])
            if len(first_uses) > (room := max(int(self._page_limit) - self._pages, 0)):
                self._short_of_pages = bool(first_uses[room] < length)
                length = min(length, int(first_uses[room]))
        return rank < length
