"""The pool's textures, and which page each slot holds. Final frames and viewports take turns to fill it."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset
from ..core.chunk_index import asset_of, chunk_of, is_palette, page_of, split_chunk
from ..streaming import sizes
from ..streaming.chunk_records import take_stale
from ..streaming.chunk_store import AssetChunks
from ..streaming.memory_plan import MemoryPlan
from ..streaming.residency import FREE

if TYPE_CHECKING:
    from ..render.renderer import Renderer

_PAGES_AT_ONCE = 2048
_LEAST_SHARE_IN_USE = 0.25


class PageStore:
    def __init__(self, renderer: "Renderer", assets: Mapping[Asset, AssetChunks]) -> None:
        self.renderer = renderer
        self.keys = np.zeros(0, np.int64)  # for each slot
        self.user: object = None  # whose record of the slots is right
        self._assets = assets
        self._memory = MemoryPlan(0, 0, 0)
        self._stale: set[int] = set()

    def hand_to(self, user: object) -> Array:
        """Returns what the slots hold."""
        self.note_stale_chunks()
        self.keys[np.isin(chunk_of(self.keys), list(self._stale))] = FREE
        self.user, self._stale = user, set()
        return self.keys

    def note_stale_chunks(self) -> list[int]:
        """Returns the numbers of those that are new."""
        self._stale.update(found := take_stale(self._assets.values()))
        return found

    def allow(self, memory: MemoryPlan) -> None:
        """Come within a new division of the budget. Call it before targets grow."""
        self.renderer.allow(memory.work_bytes, memory.scratch_bytes)
        self._memory = memory
        if len(self.keys) > memory.pages:
            self._empty()

    def forget(self, assets: Collection[int]) -> None:
        self.keys[np.isin(asset_of(self.keys), list(assets))], self.user = FREE, None
        if np.count_nonzero(self.keys != FREE) < _LEAST_SHARE_IN_USE * len(self.keys):
            self._empty()

    def release(self) -> None:
        """Free every texture."""
        self._empty()
        self.renderer.release_all()

    def can_resize(self, slots: int, keeps_pages: bool) -> bool:
        return self._memory.holds_pools(slots, len(self.keys) * keeps_pages)

    def resize(self, slots: int, keeps_pages: bool) -> None:
        renderer = self.renderer
        if keeps_pages:
            if slots * sizes.PAGE_BYTES > renderer.memory.budget.free_bytes:
                renderer.release_work()
            renderer.grow_pool(slots)
        else:
            self.keys = self.keys[:0]
            renderer.resize_pool(slots)
        self.keys = np.pad(self.keys, (0, slots - len(self.keys)), constant_values=FREE)

    def store(self, keys: Array, slots: Array) -> Array:
        """`keys` are in order. Returns which were stored: a payload may have been lost."""
        step = min(_PAGES_AT_ONCE, self.renderer.scratch_bytes // sizes.STAGED_PAGE_BYTES)
        pieces = [slice(first, first + step) for first in range(0, len(keys), step)]
        return np.concatenate([np.zeros(0, bool), *(self._store(keys[own], slots[own]) for own in pieces)])

    def _store(self, keys: Array, slots: Array) -> Array:
        assets = {chunks.number: chunks for chunks in self._assets.values()}
        numbers, starts = np.unique(chunk_of(keys), return_index=True)
        pages, is_read = [], np.zeros(len(keys), bool)
        for number, start, end in zip(numbers.tolist(), starts, [*starts[1:], len(keys)], strict=True):
            asset_number, chunk = split_chunk(number)
            chunks, own = assets[asset_number], keys[start:end]
            if chunks.has_payload(chunk):
                try:
                    pages.append(chunks.decoded[chunk].pages(page_of(own), is_palette(own)))
                    is_read[start:end] = True
                except (OSError, ValueError):
                    chunks.lose_payload(chunk)
        if pages:
            assert self.renderer.pool is not None
            self.renderer.pool.store(slots[is_read], np.concatenate(pages))
            self.keys[slots[is_read]] = keys[is_read]
        return is_read

    def _empty(self) -> None:
        self.resize(0, keeps_pages=False)
        self.user = None
