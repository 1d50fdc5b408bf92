"""The metadata of an asset's decoded chunks (tables, bounds, links), and the index that follows from it."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset
from ..core.chunk import PALETTE_ENTRY_BYTES
from ..core.chunk_index import ChunkIndex, chunk_number
from ..core.masks import PageMasks
from ..core.tile_tree import TileTree
from .decoding import DecodedChunk


class ChunkRecords:
    def __init__(self, asset: Asset, number: int) -> None:
        self.asset = asset
        self.number = number
        self.decoded: dict[int, DecodedChunk] = {}
        self.masks: dict[str, PageMasks] = {}  # by their rules' digests; they are replaced, never changed
        # Chunks that were unloaded or whose source changed: their pages on the GPU are useless.
        self.stale: list[int] = []
        self._rows, self._first_page, self._palette_pages, self._row_palette_pages = np.zeros(
            (4, 0), np.int64
        )
        self.palette_owner = np.arange(0)
        self._bounds = np.zeros((0, 7))
        self._bounds_used = 0
        self._unindexed: set[int] = set()
        self._index: ChunkIndex | None = None
        self._grow(max(1, len(asset.chunks)))

    @property
    def failures(self) -> Collection[int]:
        raise NotImplementedError

    def has_payload(self, chunk: int) -> bool:
        raise NotImplementedError

    @property
    def index(self) -> ChunkIndex:
        """The same object until something changes."""
        if self._index is None:
            self._gather_bounds()
            present, failed = np.zeros((2, len(self.palette_owner)), bool)
            present[list(self.decoded)] = failed[list(self.failures)] = True
            self._index = ChunkIndex(
                asset_number=self.number,
                decoded=present & present[self.palette_owner],
                failed=failed | failed[self.palette_owner],
                rows=self._rows.copy(),
                first_page=self._first_page.copy(),
                bounds=self._bounds,
                palette_owner=self.palette_owner.copy(),
                palette_pages=self._palette_pages[self.palette_owner],
                row_palette_pages=self._row_palette_pages.copy(),
                links={chunk: decoded.links for chunk, decoded in self.decoded.items()},
                masks=dict(self.masks),
            )
        return self._index

    def add(self, chunk: int, decoded: DecodedChunk) -> None:
        """Raises SplatError if the hierarchy cannot take what it adds to it."""
        earlier, coding, layout = self.decoded.get(chunk), decoded.coding, self.asset.layout
        decoded = replace(decoded, links=layout.extend(chunk, decoded.links))
        if isinstance(layout, TileTree) and layout.size > len(self._rows):
            self._grow(layout.size - len(self._rows))
        self.decoded[chunk] = decoded
        if earlier is not None:
            if earlier.fingerprint == decoded.fingerprint:
                return
            self._outdate(chunk)
        self._rows[chunk] = coding.count
        self.palette_owner[chunk] = chunk if coding.palette_chunk is None else coding.palette_chunk
        self._palette_pages[chunk] = 0 if coding.palette_per_row else decoded.palette_pages
        self._row_palette_pages[chunk] = coding.palette_per_row * PALETTE_ENTRY_BYTES[coding.sh_bands] // 16
        self._unindexed.add(chunk)
        self._index = None

    def unload(self, chunk: int) -> None:
        del self.decoded[chunk]
        self._unindexed.discard(chunk)
        self._outdate(chunk)
        self._index = None

    def set_masks(self, digest: str, by_chunk: Mapping[int, Array] | None) -> None:
        """None forgets the rule."""
        self._index = None
        if by_chunk is None:
            del self.masks[digest]
        else:
            self.masks[digest] = PageMasks(by_chunk, len(self.palette_owner))

    def masks_by_chunk(self, digest: str) -> Mapping[int, Array]:
        return self.masks[digest].by_chunk if digest in self.masks else {}

    def _grow(self, added: int) -> None:
        self._rows, self._first_page, self._palette_pages, self._row_palette_pages = np.pad(
            [self._rows, self._first_page, self._palette_pages, self._row_palette_pages], ((0, 0), (0, added))
        )
        self.palette_owner = np.append(self.palette_owner, len(self.palette_owner) + np.arange(added))
        self._index = None

    def _outdate(self, chunk: int) -> None:
        self.stale.append(chunk)
        for digest, masks in list(self.masks.items()):
            self.set_masks(digest, {number: own for number, own in masks.by_chunk.items() if number != chunk})

    def _gather_bounds(self) -> None:
        added, self._unindexed = self._unindexed, set()
        if self._bounds_used + sum(len(self.decoded[chunk].bounds) for chunk in added) > len(self._bounds):
            # A new array, with no gaps, so that an index that someone holds stays right.
            self._bounds = np.empty((2 * sum(len(each.bounds) for each in self.decoded.values()), 7))
            self._bounds_used, added = 0, set(self.decoded)
        for chunk in added:
            first, bounds = self._bounds_used, self.decoded[chunk].bounds
            self._first_page[chunk], self._bounds_used = first, first + len(bounds)
            self._bounds[first : self._bounds_used] = bounds


def take_stale(assets: Collection[ChunkRecords]) -> list[int]:
    """The numbers, as `chunk_of` gives them, of the chunks that have gone stale since the last call."""
    found = [chunk_number(each.number, chunk) for each in assets for chunk in each.stale]
    for each in assets:
        each.stale.clear()
    return found
