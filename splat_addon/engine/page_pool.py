"""Which pages are on the GPU: keeps the pool's textures, the residency table and the budget in step."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array
from ..core.chunk_index import asset_of, chunk_of, is_palette, page_of, split_chunk
from ..core.placement import Placement
from ..core.selection import ChunkId, Selection
from ..render.draw_list import DrawList, ResidentSpans, Table
from ..streaming import sizes
from ..streaming.chunk_store import AssetChunks, ChunkStore
from ..streaming.memory_plan import MOST_CHUNKS, MemoryPlan
from ..streaming.residency import Residency

if TYPE_CHECKING:
    from ..render.renderer import Renderer

# Pages at least this urgent are what everything else falls back on.
COARSEST_PRIORITY = 3.0
_SMALLEST_SLICE = 256
# Measuring takes up to five times a selection's pages, and those are worth keeping for the next frame.
_OVERSIZED = 8


@dataclass
class Upload:
    pages: int  # that were uploaded
    lacking: dict[ChunkId, float]  # chunks whose payloads must be fetched first
    unfinished: bool = False  # time ran out
    blocked: bool = False  # pinned or more urgent pages leave no room


class PagePool:
    def __init__(self, renderer: "Renderer", chunks: ChunkStore) -> None:
        self.renderer = renderer
        self.residency = Residency(0, MOST_CHUNKS)
        self._chunks = chunks
        self._most_pages = 0
        self._may_shrink = False

    def allow(self, memory: MemoryPlan) -> None:
        """Come within a new division of the budget. Call it before targets grow."""
        self.renderer.allow(memory.work_bytes, memory.scratch_bytes)
        self._most_pages = memory.pages
        if self.residency.pages > memory.pages:
            self._rebuild(memory.pages)

    def provide(self, needed: int, comfortable: int, keep: bool) -> None:
        """Size the pool by demand, so that a small asset does not take the whole budget.

        With `keep`, a pool that grows is copied where the budget has room for both, which is quicker.
        """
        slots, comfortable = self.residency.pages, min(sizes.rounded_up(comfortable), self._most_pages)
        is_too_large, self._may_shrink = self._may_shrink and slots > 2 * comfortable, False
        is_too_small = slots < min(needed, comfortable)
        if (
            is_too_small
            and keep
            and slots
            and comfortable * sizes.PAGE_BYTES <= self.renderer.memory.budget.free_bytes
        ):
            self.renderer.grow_pool(comfortable)
            self.residency.grow(comfortable)
        elif is_too_large or is_too_small:
            self._rebuild(comfortable)

    def shrink_for(self, selection: Selection) -> None:
        """A small frame does not go on holding the memory of a large one."""
        if self.residency.pages > _OVERSIZED * sizes.rounded_up(len(selection.cost.keys)):
            self.release()

    def release(self) -> None:
        """Free every texture. Pins and requests stay, so the next pool is refilled at once."""
        self.renderer.release_all()
        self.residency.restart(0)

    def forget(self, dropped: Sequence[AssetChunks]) -> None:
        self._may_shrink |= bool(dropped)
        keys = self.residency.keys
        self.residency.drop(keys[np.isin(asset_of(keys), [chunks.number for chunks in dropped])])

    def upload(self, keys: Array, priorities: Array, seconds: float = np.inf) -> Upload:
        """Bring in the absent pages among these, most urgent first, in slices until the time is up."""
        deadline, assets = time.perf_counter() + seconds, {c.number: c for c in self._chunks.assets.values()}
        for chunks in (each for each in assets.values() if each.stale):
            stale, chunks.stale, held = np.array(chunks.stale), [], self.residency.keys
            self.residency.drop(
                held[np.isin(chunk_of(held), chunk_of(chunks.index.row_keys(stale, 0 * stale)))]
            )
        absent = np.flatnonzero(~self.residency.holds(keys))
        absent = absent[np.argsort(-priorities[absent], kind="stable")]
        absent = absent[np.sort(np.unique(keys[absent], return_index=True)[1])]
        keys, priorities = keys[absent], priorities[absent]

        numbers, firsts, which = np.unique(chunk_of(keys), return_index=True, return_inverse=True)
        needed = [(assets[number].asset, chunk) for number, chunk in map(split_chunk, numbers.tolist())]
        at_hand = np.array([self._chunks.of(asset).has_payload(chunk) for asset, chunk in needed], bool)
        upload = Upload(0, {needed[i]: float(priorities[firsts[i]]) for i in np.flatnonzero(~at_hand)})
        keys, priorities = keys[at_hand[which]], priorities[at_hand[which]]

        most = self.renderer.scratch_bytes // sizes.STAGED_PAGE_BYTES
        step = min(most, max(_SMALLEST_SLICE, self.residency.pages // 64))
        # Making room scans the whole pool, so it is done for many slices at once.
        batch = len(keys) if np.isinf(seconds) else 8 * step
        for first in range(0, len(keys), max(1, batch)):
            upload.unfinished = first > 0 and time.perf_counter() > deadline
            if upload.unfinished or upload.blocked:
                break
            asked = keys[first : first + batch]
            reserved, slots = self.residency.reserve(asked, priorities[first : first + batch])
            upload.blocked = len(reserved) < len(asked)
            try:
                for start in range(0, len(reserved), step):
                    self._store(reserved[start : start + step], slots[start : start + step], assets, upload)
            finally:
                self.residency.drop(reserved[~self.residency.holds(reserved)])
        upload.unfinished &= not upload.blocked
        return upload

    def holds(self, placement: Placement, chunk: Array, page: Array) -> Array:
        """Which of these pages can be drawn, palettes included."""
        index = self._chunks.of(placement.asset).index
        ready = self.residency.holds(index.row_keys(chunk, page)) & index.decoded[chunk]
        if placement.look.sh_bands and index.has_palettes:
            palette, first, count = index.palette_keys(chunk, page)
            absent = np.concatenate([[0], np.cumsum(~self.residency.holds(palette))])
            ready &= absent[first + count] == absent[first]
        return ready

    def draw_list(self, selection: Selection) -> DrawList:
        """Every page of the selection must be resident."""
        parts, directory = [], np.zeros(0, np.int64)
        tables: list[Table] = []
        rows: dict[ChunkId, int] = {}
        for part in selection.parts:
            chunks, spans = self._chunks.of(part.placement.asset), part.spans
            index, row_of = chunks.index, np.zeros(len(chunks.checked), np.int64)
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
            parts.append(ResidentSpans(part.placement, spans, slots, row_of[spans.chunk], first))
        return DrawList(parts, tables, directory)

    def _store(self, keys: Array, slots: Array, assets: dict[int, AssetChunks], upload: Upload) -> None:
        """`keys` are in order, so each chunk's pages are together."""
        numbers, starts = np.unique(chunk_of(keys), return_index=True)
        pages, read = [], np.zeros(len(keys), bool)
        for number, start, end in zip(numbers.tolist(), starts, [*starts[1:], len(keys)], strict=True):
            asset_number, chunk = split_chunk(number)
            chunks, own = assets[asset_number], keys[start:end]
            if chunks.has_payload(chunk):
                try:
                    pages.append(chunks.decoded[chunk].pages(page_of(own), is_palette(own)))
                    read[start:end] = True
                except (OSError, ValueError):
                    chunks.lose_payload(chunk)
                    upload.lacking[chunks.asset, chunk] = COARSEST_PRIORITY
        if pages:
            assert self.renderer.pool is not None
            self.renderer.pool.store(slots[read], np.concatenate(pages))
            self.residency.commit(keys[read])
            upload.pages += int(read.sum())

    def _rebuild(self, slots: int) -> None:
        """Two pools at once would break the budget, so what matters is read back from the cache."""
        residency = self.residency
        keys = residency.wanted()
        keys = keys[np.isin(asset_of(keys), [chunks.number for chunks in self._chunks.assets.values()])]
        priorities = residency.priorities(keys)
        pinned = np.isin(keys, residency.pinned())
        kept = pinned | residency.holds(keys) | (priorities >= COARSEST_PRIORITY)
        priorities = np.where(pinned, np.maximum(priorities, COARSEST_PRIORITY - 0.5), priorities)

        residency.restart(0)
        self.renderer.resize_pool(slots)
        residency.restart(slots)
        self.upload(keys[kept], priorities[kept])
