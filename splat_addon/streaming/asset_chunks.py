"""The decoded chunks of one asset."""

from dataclasses import replace

import numpy as np

from ..core.asset import Asset, ReadOptions
from ..core.chunk import PALETTE_ENTRY_BYTES
from ..core.chunk_index import ChunkIndex
from ..core.errors import changed
from .decoding import DecodedChunk
from .jobs import Job, JobState


class AssetChunks:
    """A chunk's metadata (tables, bounds, links) stays in RAM. Its payload may be lost and fetched again."""

    def __init__(self, asset: Asset, number: int) -> None:
        self.asset = asset
        self.number = number
        self.decoded: dict[int, DecodedChunk] = {}
        # A job that has failed stays here, and is the one record of that.
        self.loads: dict[int, Job] = {}
        # Chunks that were unloaded or whose source changed: their pages on the GPU are useless.
        self.stale: list[int] = []
        count = max(1, len(asset.chunks))
        self.checked = np.zeros(count, bool)  # against the bounds that the hierarchy states
        self.losses, self.used_at, self._first_page = np.zeros((3, count), np.int64)
        self._palette_pages, self._row_palette_pages = np.zeros((2, count), np.int64)
        self.palette_owner = np.arange(count)
        self.has_unconfirmed_reads = False
        self.is_outdated = False
        self._bounds = np.zeros((0, 7))
        self._bounds_used = 0
        self._index: ChunkIndex | None = None

    @property
    def index(self) -> ChunkIndex:
        """The same object until something changes."""
        if self._index is None:
            present, failed = np.zeros((2, len(self.checked)), bool)
            present[list(self.decoded)] = failed[list(self.failures)] = True
            self._index = ChunkIndex(
                asset_number=self.number,
                decoded=present & present[self.palette_owner],
                failed=failed | failed[self.palette_owner],
                first_page=self._first_page.copy(),
                bounds=self._bounds,
                palette_owner=self.palette_owner.copy(),
                palette_pages=self._palette_pages[self.palette_owner],
                row_palette_pages=self._row_palette_pages.copy(),
                links={chunk: decoded.links for chunk, decoded in self.decoded.items()},
            )
        return self._index

    @property
    def failures(self) -> dict[int, str]:
        return {chunk: job.error for chunk, job in self.loads.items() if job.error}

    @property
    def warnings(self) -> list[str]:
        clauses = {decoded.coding.warning for decoded in self.decoded.values()}
        return [f"{self.asset.name}: {clause}" for clause in sorted(clauses) if clause]

    @property
    def ram_bytes(self) -> int:
        return sum(decoded.ram_bytes for decoded in self.decoded.values())

    def start(self, chunk: int, job: Job) -> None:
        """A chunk counts as failed until a load succeeds."""
        job.error = self.loads[chunk].error if chunk in self.loads else ""
        self.loads[chunk] = job

    def collect(self) -> list[int]:
        """Take in what the jobs have brought. Returns the chunks that arrived or have failed."""
        arrived = [chunk for chunk, job in self.loads.items() if job.state == JobState.DONE]
        for chunk in arrived:
            self._add(chunk, self.loads.pop(chunk).value)
        failed = list(self.failures)
        if self._index and (not self._index.failed[failed].all() or self._index.failed[arrived].any()):
            self._index = None
        return arrived + failed

    def forget_failures(self) -> None:
        for chunk in self.failures:
            self.loads.pop(chunk).is_wanted = False
            self._index = None

    def confirm_edition(self, options: ReadOptions, always: bool = False) -> None:
        """Raises unless all that has been read is of the files that were opened."""
        if self.asset.edition and (always or self.has_unconfirmed_reads) and not self.is_outdated:
            loaded = ((self.asset.chunks[chunk], each.fingerprint) for chunk, each in self.decoded.items())
            self.is_outdated = self.asset.edition.has_changed(options, loaded)
            self.has_unconfirmed_reads = False
        if self.is_outdated:
            raise changed(self.asset.name)

    def has_payload(self, chunk: int) -> bool:
        return chunk in self.decoded and bool(self.decoded[chunk].payload)

    def drop_payload(self, chunk: int) -> None:
        self.decoded[chunk] = replace(self.decoded[chunk], payload={})

    def lose_payload(self, chunk: int) -> None:
        """Its cache entry has gone: evicted by another process, or cleared."""
        self.losses[chunk] += 1
        self.drop_payload(chunk)

    def unload(self, chunk: int) -> None:
        del self.decoded[chunk]
        self.stale.append(chunk)
        self._index = None

    def _add(self, chunk: int, decoded: DecodedChunk) -> None:
        earlier, coding = self.decoded.get(chunk), decoded.coding
        self.decoded[chunk] = decoded
        self.checked[chunk] = self.has_unconfirmed_reads = True
        if earlier is not None:
            if earlier.fingerprint == decoded.fingerprint:
                return
            self.stale.append(chunk)
        self.palette_owner[chunk] = chunk if coding.palette_chunk is None else coding.palette_chunk
        self._palette_pages[chunk] = 0 if coding.palette_per_row else decoded.palette_pages
        self._row_palette_pages[chunk] = coding.palette_per_row * PALETTE_ENTRY_BYTES[coding.sh_bands] // 16
        added = [chunk]
        if self._bounds_used + len(decoded.bounds) > len(self._bounds):
            # A new array, with no gaps, so that an index that someone holds stays right.
            self._bounds = np.empty((2 * sum(len(each.bounds) for each in self.decoded.values()), 7))
            self._bounds_used, added = 0, list(self.decoded)
        for each in added:
            first, bounds = self._bounds_used, self.decoded[each].bounds
            self._first_page[each], self._bounds_used = first, first + len(bounds)
            self._bounds[first : self._bounds_used] = bounds
        self._index = None
