"""The decoded chunks of one scene, and the pool keys of their pages."""

from dataclasses import replace

import numpy as np

from ..core.arrays import Array, expand_ranges
from ..core.asset import Asset, ReadOptions
from ..core.chunk import PALETTE_ENTRY_BYTES
from ..core.chunk_index import ChunkIndex
from .decoding import DecodedChunk
from .residency import page_keys


class AssetChunks:
    """A chunk's *facts* (tables, bounds, links) stay in RAM. Its *bulk* may be lost and fetched again."""

    def __init__(self, asset: Asset, number: int) -> None:
        self.asset = asset
        self.number = number
        self.chunks: dict[int, DecodedChunk] = {}
        count = max(1, len(asset.chunks))
        self.failed = np.zeros(count, bool)
        # Chunks that were compared with the manifest's boxes, and the first disagreement among unused ones.
        self.checked = np.zeros(count, bool)
        self.misplacement = ""
        # Whether files have been read since the scene's edition was last confirmed.
        self.has_unconfirmed_reads = False
        self.losses = np.zeros(count, np.int32)
        self.used_at = np.zeros(count, np.int64)
        self.palette_owner = np.arange(count)
        self._first_page = np.zeros(count, np.int64)
        self._palette_pages = np.zeros(count, np.int64)
        self._row_palette_pages = np.zeros(count, np.int64)
        self._bounds = np.zeros((0, 7))
        self._bounds_used = 0
        self._known: ChunkIndex | None = None

    @property
    def known(self) -> ChunkIndex:
        """The same object until something changes."""
        if self._known is None:
            present = np.zeros(len(self.failed), bool)
            present[list(self.chunks)] = True
            self._known = ChunkIndex(
                decoded=present & present[self.palette_owner],
                failed=self.failed | self.failed[self.palette_owner],
                first_page=self._first_page.copy(),
                bounds=self._bounds,
                palette_owner=self.palette_owner.copy(),
                palette_pages=self._palette_pages[self.palette_owner],
                row_palette_pages=self._row_palette_pages.copy(),
                links={chunk: decoded.links for chunk, decoded in self.chunks.items()},
            )
        return self._known

    @property
    def ram_bytes(self) -> int:
        return sum(decoded.ram_bytes for decoded in self.chunks.values())

    @property
    def warnings(self) -> list[str]:
        clauses = {decoded.coding.warning for decoded in self.chunks.values()}
        return [f"{self.asset.name}: {clause}" for clause in sorted(clauses) if clause]

    def has_changed(self, options: ReadOptions) -> bool:
        """Whether the scene's files are no longer those that were opened."""
        loaded = ((self.asset.chunks[chunk], decoded.fingerprint) for chunk, decoded in self.chunks.items())
        return self.asset.edition is not None and self.asset.edition.has_changed(options, loaded)

    def has_payload(self, chunk: int) -> bool:
        return chunk in self.chunks and bool(self.chunks[chunk].payload)

    def add(self, chunk: int, decoded: DecodedChunk) -> bool:
        """Returns whether it replaces different data."""
        earlier = self.chunks.get(chunk)
        self.chunks[chunk] = decoded
        self.checked[chunk] = self.has_unconfirmed_reads = True
        if earlier is not None and earlier.fingerprint == decoded.fingerprint:
            return False
        coding = decoded.coding
        self.palette_owner[chunk] = chunk if coding.palette_chunk is None else coding.palette_chunk
        self._palette_pages[chunk] = 0 if coding.palette_per_row else decoded.palette_pages
        self._row_palette_pages[chunk] = coding.palette_per_row * PALETTE_ENTRY_BYTES[coding.sh_bands] // 16
        if self._bounds_used + len(decoded.bounds) <= len(self._bounds):
            self._append_bounds(chunk)
        else:
            # A new array, with no gaps, so that a `Known` that someone holds stays right.
            self._bounds = np.empty((2 * sum(len(d.bounds) for d in self.chunks.values()), 7))
            self._bounds_used = 0
            for each in self.chunks:
                self._append_bounds(each)
        self._known = None
        return earlier is not None

    def drop_payload(self, chunk: int) -> None:
        self.chunks[chunk] = replace(self.chunks[chunk], payload={})

    def lose_payload(self, chunk: int) -> None:
        """Its cache entry has gone: evicted by another process, or cleared."""
        self.losses[chunk] += 1
        self.drop_payload(chunk)

    def unload(self, chunk: int) -> None:
        del self.chunks[chunk]
        self._known = None

    def mark_failed(self, chunk: int, failed: bool) -> None:
        if self.failed[chunk] != failed:
            self.failed[chunk] = failed
            self._known = None

    def row_keys(self, chunk: Array, page: Array) -> Array:
        return page_keys(self.number, chunk, page)

    def palette_keys(self, chunk: Array, page: Array) -> tuple[Array, Array, Array]:
        """The palette pages that these pages need; and for each page, where its own start and how many."""
        known = self.known
        if not (known.palette_pages.any() or known.row_palette_pages.any()):
            return page[:0].astype(np.int64), np.zeros(len(page), np.int64), np.zeros(len(page), np.int64)
        owner = known.palette_owner[chunk]
        shared = np.where(np.bincount(owner, minlength=len(self.failed)) > 0, known.palette_pages, 0)
        own = known.row_palette_pages[chunk]
        shared_page, shared_chunk = expand_ranges(np.zeros_like(shared), shared)
        own_page, own_span = expand_ranges(page * own, own)
        keys = np.concatenate(
            [
                page_keys(self.number, shared_chunk, shared_page, palette=True),
                page_keys(self.number, chunk[own_span], own_page, palette=True),
            ]
        )
        first = np.where(
            own > 0, len(shared_page) + np.cumsum(own) - own, (np.cumsum(shared) - shared)[owner]
        )
        return keys, first, own + shared[owner]

    def _append_bounds(self, chunk: int) -> None:
        bounds = self.chunks[chunk].bounds
        self._first_page[chunk] = self._bounds_used
        self._bounds[self._bounds_used : self._bounds_used + len(bounds)] = bounds
        self._bounds_used += len(bounds)
