"""Decides which pages go on the GPU, and into which slots. It needs no GPU itself."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset
from ..core.chunk_index import chunk_of, split_chunk
from ..core.masks import PageMasks
from ..core.placement import Placement
from ..core.selection import ChunkId, Selection
from ..render.draw_list import DrawList, ResidentSpans, Table
from ..streaming import sizes
from ..streaming.chunk_records import ChunkRecords
from ..streaming.memory_plan import MOST_CHUNKS, MemoryPlan
from ..streaming.residency import Residency

# Measuring takes up to five times a selection's pages, and those are worth keeping for the next frame.
_OVERSIZED = 8
# A pool that took more of its share than this could not be copied into the largest.
_LARGEST_COPIED_SHARE = 1 / 3


class Slots(Protocol):
    """A `PageStore`, or what records orders for one."""

    def resize(self, slots: int, keeps_pages: bool) -> None: ...

    def store(self, keys: Array, slots: Array) -> Array: ...

    def note_stale_chunks(self) -> list[int]: ...


@dataclass(frozen=True)
class Upload:
    pages: int  # that were uploaded
    lacking: dict[ChunkId, float]  # chunks whose payloads must be fetched first
    unfinished: bool  # there were more than were allowed
    blocked: bool  # pinned or more urgent pages leave no room


class PagePool:
    def __init__(self, slots: Slots, assets: Mapping[Asset, ChunkRecords]) -> None:
        self.residency = Residency(0, MOST_CHUNKS)
        self._slots = slots
        self._assets = assets

    def provide(self, needed: int, comfortable: int, memory: MemoryPlan, keep: bool) -> None:
        """Size the pool by demand, so that a small asset does not take the whole budget.

        With `keep`, a pool that grows is copied, and so both exist for a moment.
        """
        slots = self.residency.pages
        if slots >= min(needed, memory.pages):
            return
        is_last = keep and comfortable > _LARGEST_COPIED_SHARE * memory.pages
        larger = memory.pages if is_last else min(sizes.rounded_up(comfortable), memory.pages)
        keep = keep and slots > 0 and memory.holds_pools(larger, slots)
        self._slots.resize(larger, keep)
        (self.residency.grow if keep else self.residency.restart)(larger)

    def is_oversized(self, selection: Selection) -> bool:
        return self.residency.pages > _OVERSIZED * sizes.rounded_up(len(selection.cost.keys))

    def upload(self, keys: Array, priorities: Array, most_pages: float = math.inf) -> Upload:
        """Bring in the absent pages among these, most urgent first."""
        residency, assets = self.residency, {chunks.number: chunks for chunks in self._assets.values()}
        if stale := self._slots.note_stale_chunks():
            residency.drop(residency.keys[np.isin(chunk_of(residency.keys), stale)])
        absent = np.flatnonzero(~residency.holds(keys))
        absent = absent[np.argsort(-priorities[absent], kind="stable")]
        absent = absent[np.sort(np.unique(keys[absent], return_index=True)[1])]
        keys, priorities = keys[absent], priorities[absent]

        numbers, firsts, which = np.unique(chunk_of(keys), return_index=True, return_inverse=True)
        needed = [(assets[number], chunk) for number, chunk in map(split_chunk, numbers.tolist())]
        at_hand = np.flatnonzero(np.array([each.has_payload(chunk) for each, chunk in needed], bool)[which])
        asked, pages, blocked = at_hand[: int(min(len(at_hand), most_pages))], 0, False
        if len(asked):
            reserved, slots = residency.reserve(keys[asked], priorities[asked])
            try:
                residency.commit(stored := reserved[self._slots.store(reserved, slots)])
            finally:
                residency.drop(reserved[~residency.holds(reserved)])
            pages, blocked = len(stored), len(reserved) < len(asked)
        lacking = {
            (each.asset, chunk): float(priorities[first])
            for (each, chunk), first in zip(needed, firsts, strict=True)
            if not each.has_payload(chunk)
        }
        return Upload(pages, lacking, len(asked) < len(at_hand) and not blocked, blocked)

    def holds(self, placement: Placement, chunk: Array, page: Array) -> Array:
        """Which of these pages can be drawn, palettes included."""
        index = self._assets[placement.asset].index
        ready = self.residency.holds(index.row_keys(chunk, page)) & index.decoded[chunk]
        if placement.look.sh_bands and index.has_palettes:
            palette, first, count = index.palette_keys(chunk, page)
            absent = np.concatenate([[0], np.cumsum(~self.residency.holds(palette))])
            ready &= absent[first + count] == absent[first]
        return ready

    def draw_list(
        self, selection: Selection, marks: Mapping[Hashable, Sequence[PageMasks]] | None = None
    ) -> DrawList:
        """Every page of the selection must be resident. `marks` are by the placements' names."""
        parts, directory = [], np.zeros(0, np.int64)
        tables: list[Table] = []
        rows: dict[ChunkId, int] = {}
        for part in selection.parts:
            chunks, spans = self._assets[part.placement.asset], part.spans
            index, row_of = chunks.index, np.zeros(len(chunks.palette_owner), np.int64)
            for chunk in spans.chunks:
                row_of[chunk] = rows.setdefault((chunks.asset, chunk), len(tables))
                if row_of[chunk] == len(tables):
                    owner = chunks.decoded[int(chunks.palette_owner[chunk])]
                    tables.append(Table(chunks.decoded[chunk].coding, owner.coding))
            first = np.zeros(len(spans), np.int64)
            if part.placement.look.sh_bands and index.has_palettes:
                palette, first, _ = index.palette_keys(spans.chunk, spans.page)
                first, directory = first + len(directory), np.append(directory, self.residency.slots(palette))
            slots = self.residency.slots(index.row_keys(spans.chunk, spans.page))
            assert (slots >= 0).all()
            marked = None
            if part.placement.marks:
                masks = np.zeros((len(spans), len(part.placement.marks)), np.uint64)
                for column, own in zip(masks.T, (marks or {}).get(part.placement.name, ()), strict=False):
                    column[:] = own.at(spans.chunk, spans.page)[0]
                marked = len(directory) + 2 * masks.shape[1] * np.arange(len(spans))
                directory = np.append(directory, masks.view(np.uint32))
            parts.append(ResidentSpans(part.placement, spans, slots, row_of[spans.chunk], first, marked))
        return DrawList(parts, tables, directory)
