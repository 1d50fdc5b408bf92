"""Decoded chunks in RAM: who needs which, and the jobs that load them."""

import itertools
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import NamedTuple

from ..core.asset import Asset, ReadOptions
from ..core.chunk_index import Indexes
from ..core.placement import Placement
from ..core.selection import ChunkId
from .asset_chunks import AssetChunks
from .decoding import decode
from .jobs import LONGEST_LINE, Job, JobPool, JobState

RAM_LIMIT_BYTES = 256 << 20

type Priorities = Mapping[ChunkId, float]


class _Request(NamedTuple):
    metadata: Priorities  # decoded, and kept so
    payloads: Priorities  # ready for an upload


class ChunkStore:
    def __init__(self, jobs: JobPool) -> None:
        self.jobs = jobs
        self.options = ReadOptions()
        self.assets: dict[Asset, AssetChunks] = {}
        self._requests: dict[Hashable, _Request] = {}
        self._prefetched: dict[ChunkId, float] = {}
        self._clock = itertools.count(1)
        self._results_seen = 0

    def of(self, asset: Asset) -> AssetChunks:
        if asset not in self.assets:
            taken = {chunks.number for chunks in self.assets.values()}
            self.assets[asset] = AssetChunks(asset, next(n for n in itertools.count() if n not in taken))
        return self.assets[asset]

    def indexes(self, placements: Iterable[Placement]) -> Indexes:
        return {placement.asset: self.of(placement.asset).index for placement in placements}

    def request(self, owner: Hashable, metadata: Priorities, payloads: Priorities) -> None:
        """Replace what `owner` needs. A load that nobody needs any more is cancelled."""
        now = next(self._clock)
        for asset, chunk in (*metadata, *payloads):
            self.of(asset).used_at[chunk] = now
        self._requests[owner] = _Request(metadata, payloads)
        self._update_jobs()

    def release(self, owner: Hashable) -> None:
        if self._requests.pop(owner, None):
            self._update_jobs()

    def prefetch(self, chunks: Priorities) -> None:
        """Load these once, after all that is requested. The caller need not poll for a while."""
        self._prefetched |= {(a, c): p - 1 for (a, c), p in chunks.items() if c not in self.of(a).decoded}
        self._update_jobs(LONGEST_LINE)

    def awaits(self, owner: Hashable) -> bool:
        """Whether a load that `owner` needs is still to come without anyone asking again."""
        needed = self._outstanding([self._requests[owner]] if owner in self._requests else [])
        return any(c not in self.of(a).loads or self.of(a).loads[c].is_expected for a, c in needed)

    def poll(self) -> None:
        self.jobs.poll()
        if self._results_seen != self.jobs.results:
            self._results_seen = self.jobs.results
            for chunks in self.assets.values():
                for chunk in chunks.collect():
                    self._prefetched.pop((chunks.asset, chunk), None)
            self._trim()
            self._update_jobs()

    def retain(self, assets: Container[Asset]) -> list[AssetChunks]:
        """Returns those that were dropped."""
        dropped = [self.assets.pop(asset) for asset in list(self.assets) if asset not in assets]
        for job in (job for chunks in dropped for job in chunks.loads.values()):
            job.is_wanted = False

        def kept(priorities: Priorities) -> dict[ChunkId, float]:
            return {chunk: priority for chunk, priority in priorities.items() if chunk[0] in assets}

        self._requests = {owner: _Request(*map(kept, request)) for owner, request in self._requests.items()}
        self._prefetched = kept(self._prefetched)
        return dropped

    def _outstanding(self, requests: Iterable[_Request]) -> dict[ChunkId, float]:
        needed: dict[ChunkId, float] = {}
        for request in requests:
            for (asset, chunk), priority in request.metadata.items():
                chunks = self.of(asset)
                chunk = int(chunks.palette_owner[chunk]) if chunk in chunks.decoded else chunk
                if chunk not in chunks.decoded:
                    needed[asset, chunk] = max(priority, needed.get((asset, chunk), 0.0))
            for (asset, chunk), priority in request.payloads.items():
                if not self.of(asset).has_payload(chunk):
                    needed[asset, chunk] = max(priority, needed.get((asset, chunk), 0.0))
        return needed

    def _update_jobs(self, line_depth: int = 0) -> None:
        needed = self._prefetched | self._outstanding(self._requests.values())
        for asset, chunks in self.assets.items():
            for chunk, job in chunks.loads.items():
                job.is_wanted = (asset, chunk) in needed
        for (asset, chunk), priority in needed.items():
            chunks, source = self.of(asset), asset.chunks[chunk]
            if chunk not in chunks.loads or chunks.loads[chunk].state == JobState.CANCELLED:
                arguments = (source, self.options, bool(chunks.losses[chunk] > 1))
                chunks.start(chunk, self.jobs.add(Job(source.name, decode, arguments, keeps_trying=True)))
            chunks.loads[chunk].priority = priority
        self.jobs.dispatch(line_depth)

    def _trim(self) -> None:
        """Keep RAM bounded: drop payloads that the cache could not take, then metadata that nobody needs."""
        excess = sum(chunks.ram_bytes for chunks in self.assets.values()) - RAM_LIMIT_BYTES
        if excess <= 0:
            return
        awaited = {chunk for request in self._requests.values() for chunk in request.payloads}
        held = awaited | {chunk for request in self._requests.values() for chunk in request.metadata}
        held |= {(asset, int(self.of(asset).palette_owner[chunk])) for asset, chunk in held}
        loaded = [(chunks, chunk) for chunks in self.assets.values() for chunk in chunks.decoded]
        loaded.sort(key=lambda pair: pair[0].used_at[pair[1]])
        for chunks, chunk in loaded:
            if (
                excess > 0
                and chunks.decoded[chunk].payload_ram_bytes
                and (chunks.asset, chunk) not in awaited
            ):
                excess -= chunks.decoded[chunk].payload_ram_bytes
                chunks.drop_payload(chunk)
        for chunks, chunk in loaded:
            if excess > 0 and (chunks.asset, chunk) not in held:
                excess -= chunks.decoded[chunk].ram_bytes
                chunks.unload(chunk)
