"""Everything on the GPU: keeps the pool, the residency table and the budget in step."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.chunk import PAGE_ROWS
from ..core.placement import Placement
from ..render.draw_list import DrawList, ResidentSpans, Table
from ..render.renderer import Renderer
from ..render.textures import GpuMemory
from ..streaming import sizes
from ..streaming.asset_chunks import AssetChunks
from ..streaming.budget import Budget
from ..streaming.chunk_store import ChunkJob, ChunkStore
from ..streaming.memory_plan import MOST_CHUNKS, MemoryPlan, Selection
from ..streaming.residency import Limits, Residency, asset_of, chunk_of, is_palette, page_of, split_chunk

# Pages at least this urgent are what everything else falls back on.
FLOOR_PRIORITY = 3.0
_SMALLEST_SLICE = 256


@dataclass
class Upload:
    pages: int  # that were uploaded
    lacking: dict[ChunkJob, float]  # chunks whose bulk must be fetched first
    unfinished: bool = False  # time ran out
    blocked: bool = False  # pinned or more urgent pages leave no room


class PagePool:
    def __init__(self, budget: Budget, library: ChunkStore) -> None:
        self.renderer = Renderer(GpuMemory(budget))
        self.residency = Residency(Limits(0, 0, MOST_CHUNKS))
        self.uploaded_pages = 0
        self._library = library
        self._allowance = MemoryPlan(0, 0, 0)
        self._may_shrink = False

    @property
    def resident_splats(self) -> int:
        return int(np.count_nonzero(~is_palette(self.residency.keys))) * PAGE_ROWS

    def allow(self, allowance: MemoryPlan) -> None:
        """Come within a new division of the budget. Call it before targets grow."""
        renderer = self.renderer
        if (
            allowance.work_bytes < renderer.work_limit_bytes
            or allowance.scratch_bytes != renderer.scratch_bytes
        ):
            renderer.release_work()
        renderer.work_limit_bytes, renderer.scratch_bytes = allowance.work_bytes, allowance.scratch_bytes
        self._allowance = allowance
        if self.residency.limits.pages > allowance.pages:
            self._rebuild(allowance.pages)
        stale, self._library.stale = self._library.stale, []
        for shelf, chunk in stale:
            keys = self.residency.keys
            self.residency.drop(
                keys[chunk_of(keys) == chunk_of(shelf.row_keys(np.array(chunk), np.array(0)))]
            )

    def provide(self, needed: int, comfortable: int, keep: bool) -> None:
        """Size the pool by demand, so that a small scene does not take the whole budget.

        With `keep`, a pool that grows is copied where the budget has room for both, which is quicker.
        """
        slots = self.residency.limits.pages
        comfortable = min(sizes.rounded_up(comfortable), self._allowance.pages)
        is_too_large = self._may_shrink and slots > 2 * comfortable
        self._may_shrink = False
        if is_too_large:
            self._rebuild(comfortable)
        elif slots < min(needed, comfortable):
            if slots and comfortable * sizes.PAGE_BYTES <= self.renderer.memory.budget.free_bytes and keep:
                self.renderer.grow_pool(comfortable)
                self.residency.grow(Limits(comfortable, comfortable, MOST_CHUNKS))
            else:
                self._rebuild(comfortable)

    def release(self) -> None:
        """Free every texture. Pins and wishes stay, so the next pool is refilled at once."""
        self.renderer.release_all()
        self.residency.restart(Limits(0, 0, MOST_CHUNKS))

    def forget(self, shelves: Sequence[AssetChunks]) -> None:
        self._may_shrink |= bool(shelves)
        keys = self.residency.keys
        self.residency.drop(keys[np.isin(asset_of(keys), [shelf.number for shelf in shelves])])

    def upload(self, keys: Array, priorities: Array, seconds: float = np.inf) -> Upload:
        """Bring in the absent pages among these, most urgent first, in slices until the time is up."""
        deadline = time.perf_counter() + seconds
        absent = np.flatnonzero(~self.residency.holds(keys))
        absent = absent[np.argsort(-priorities[absent], kind="stable")]
        absent = absent[np.sort(np.unique(keys[absent], return_index=True)[1])]
        keys, priorities = keys[absent], priorities[absent]

        shelves = {shelf.number: shelf for shelf in self._library.shelves}
        numbers, firsts, which = np.unique(chunk_of(keys), return_index=True, return_inverse=True)
        jobs = [(shelves[asset], chunk) for asset, chunk in map(split_chunk, numbers.tolist())]
        at_hand = np.array([shelf.has_payload(chunk) for shelf, chunk in jobs], bool)
        outcome = Upload(0, {jobs[i]: float(priorities[firsts[i]]) for i in np.flatnonzero(~at_hand)})
        keys, priorities = keys[at_hand[which]], priorities[at_hand[which]]

        most = self.renderer.scratch_bytes // sizes.STAGED_PAGE_BYTES
        step = min(most, max(_SMALLEST_SLICE, self.residency.limits.pages // 64))
        # Making room scans the whole pool, so it is done for many slices at once.
        batch = len(keys) if np.isinf(seconds) else 8 * step
        for first in range(0, len(keys), max(1, batch)):
            if first and time.perf_counter() > deadline:
                outcome.unfinished = True
                break
            asked = keys[first : first + batch]
            reserved, slots = self.residency.reserve(asked, priorities[first : first + batch])
            try:
                for start in range(0, len(reserved), step):
                    self._store(reserved[start : start + step], slots[start : start + step], shelves, outcome)
            finally:
                self.residency.drop(reserved[~self.residency.holds(reserved)])
            if len(reserved) < len(asked):
                outcome.blocked = True
                break
        self.uploaded_pages += outcome.pages
        return outcome

    def holds(self, placement: Placement, chunk: Array, page: Array) -> Array:
        """Which of these pages can be drawn, palettes included."""
        shelf = self._library.shelf(placement.asset)
        ready = self.residency.holds(shelf.row_keys(chunk, page)) & shelf.known.decoded[chunk]
        if placement.look.sh_bands:
            palette, first, count = shelf.palette_keys(chunk, page)
            absent = np.concatenate([[0], np.cumsum(~self.residency.holds(palette))])
            ready &= absent[first + count] == absent[first]
        return ready

    def draw_list(self, selection: Selection) -> DrawList:
        """Every page of the selection must be resident."""
        parts = []
        tables: list[Table] = []
        rows: dict[tuple[int, int], int] = {}
        directories, directory_length = [np.zeros(0, np.int64)], 0
        for placement, spans in selection:
            shelf = self._library.shelf(placement.asset)
            row_of = np.zeros(len(shelf.failed), np.int64)
            for chunk in np.flatnonzero(np.bincount(spans.chunk)).tolist():
                if (shelf.number, chunk) not in rows:
                    rows[shelf.number, chunk] = len(tables)
                    owner = shelf.chunks[int(shelf.palette_owner[chunk])]
                    tables.append(Table(shelf.chunks[chunk].coding, owner.coding))
                row_of[chunk] = rows[shelf.number, chunk]
            first = np.zeros(len(spans), np.int64)
            if placement.look.sh_bands:
                palette, first, _ = shelf.palette_keys(spans.chunk, spans.page)
                first = first + directory_length
                directories.append(self.residency.slots(palette))
                directory_length += len(palette)
            slots = self.residency.slots(shelf.row_keys(spans.chunk, spans.page))
            assert (slots >= 0).all()
            parts.append(ResidentSpans(placement, spans, slots, row_of[spans.chunk], first))
        return DrawList(parts, tables, np.concatenate(directories))

    def _store(self, keys: Array, slots: Array, shelves: dict[int, AssetChunks], outcome: Upload) -> None:
        """`keys` are in order, so each chunk's pages are together."""
        numbers, starts = np.unique(chunk_of(keys), return_index=True)
        pages, read = [], np.zeros(len(keys), bool)
        for number, start, end in zip(numbers.tolist(), starts, [*starts[1:], len(keys)], strict=True):
            asset, chunk = split_chunk(number)
            shelf, own = shelves[asset], keys[start:end]
            if shelf.has_payload(chunk):
                try:
                    pages.append(shelf.chunks[chunk].pages(page_of(own), is_palette(own)))
                    read[start:end] = True
                except (OSError, ValueError):
                    shelf.lose_payload(chunk)
                    outcome.lacking[shelf, chunk] = FLOOR_PRIORITY
        if pages:
            assert self.renderer.pool is not None
            self.renderer.pool.store(slots[read], np.concatenate(pages))
            self.residency.commit(keys[read])
            outcome.pages += int(read.sum())

    def _rebuild(self, slots: int) -> None:
        """Two pools at once would break the budget, so what matters is read back from the cache."""
        residency = self.residency
        keys = residency.wanted()
        keys = keys[np.isin(asset_of(keys), [shelf.number for shelf in self._library.shelves])]
        priorities = residency.priorities(keys)
        pinned = np.isin(keys, residency.pinned())
        kept = pinned | residency.holds(keys) | (priorities >= FLOOR_PRIORITY)
        priorities = np.where(pinned, np.maximum(priorities, FLOOR_PRIORITY - 0.5), priorities)

        residency.restart(Limits(0, 0, MOST_CHUNKS))
        self.renderer.resize_pool(slots)
        residency.restart(Limits(slots, slots, MOST_CHUNKS))
        self.upload(keys[kept], priorities[kept])
