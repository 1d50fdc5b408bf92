"""Decoded chunks in RAM: who needs which, and the jobs that load them."""

import itertools
from collections.abc import Container, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset, ReadOptions
from ..core.chunk_index import Indexes
from ..core.errors import SplatError, changed
from ..core.placement import Placement
from ..core.rules import Rule
from ..core.selection import ChunkId
from .chunk_records import ChunkRecords
from .decoding import decode
from .jobs import LONGEST_LINE, Job, JobPool, JobState
from .masking import masks_of

RAM_LIMIT_BYTES = 256 << 20
# Masks that nobody needs are kept for this many rules: for the next frame, and for undo.
_SPARE_RULES = 8
# A chunk that is decoded already is nearer to being drawn than another of its priority.
_MASKING_LEAD = 0.5

type Priorities = Mapping[ChunkId, float]


class AssetChunks(ChunkRecords):
    """A chunk's metadata stays in RAM. Its payload may be lost and fetched again."""

    def __init__(self, asset: Asset, number: int) -> None:
        self.checked = np.zeros(0, bool)  # against the bounds that the hierarchy states
        self.losses, self.used_at = np.zeros((2, 0), np.int64)
        super().__init__(asset, number)
        # A job that has failed stays here, and is the one record of that.
        self.loads: dict[int, Job] = {}
        self.maskings: dict[tuple[str, int], Job] = {}  # by the rule's digest and the chunk
        self.has_unconfirmed_reads = False
        self.is_outdated = False

    @property
    def failures(self) -> dict[int, str]:
        jobs = [*((chunk, job) for (_, chunk), job in self.maskings.items()), *self.loads.items()]
        return {chunk: job.error for chunk, job in jobs if job.error}

    @property
    def warnings(self) -> list[str]:
        clauses = {*self.asset.warnings, *(decoded.coding.warning for decoded in self.decoded.values())}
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
            try:
                self.add(chunk, self.loads[chunk].value)
            except SplatError as error:
                self.loads[chunk].state, self.loads[chunk].error = JobState.FAILED, str(error)
                continue
            del self.loads[chunk]
            self.checked[chunk] = self.has_unconfirmed_reads = True
        masked: dict[str, dict[int, Array]] = {}
        for digest, chunk in [key for key, job in self.maskings.items() if job.state == JobState.DONE]:
            masked.setdefault(digest, {})[chunk] = self.maskings.pop((digest, chunk)).value
            self.has_unconfirmed_reads = True
        for digest, new in masked.items():
            self.set_masks(digest, {**self.masks_by_chunk(digest), **new})
        failed = list(self.failures)
        if self._index and (not self._index.failed[failed].all() or self._index.failed[arrived].any()):
            self._index = None
        return arrived + failed

    def forget_failures(self) -> None:
        for chunk in [chunk for chunk, job in self.loads.items() if job.error]:
            self.loads.pop(chunk).is_wanted = False
            self._index = None
        self.keep_maskings({key for key, job in self.maskings.items() if not job.error})

    def keep_maskings(self, wanted: Container[tuple[str, int]]) -> None:
        for key in [key for key in self.maskings if key not in wanted]:
            job = self.maskings.pop(key)
            job.is_wanted, self._index = False, None if job.error else self._index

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

    def _grow(self, added: int) -> None:
        super()._grow(added)
        self.checked, self.losses, self.used_at = (
            np.pad(each, (0, added)) for each in (self.checked, self.losses, self.used_at)
        )


class _Request(NamedTuple):
    metadata: Priorities  # decoded, and kept so
    payloads: Priorities  # ready for an upload


class ChunkStore:
    def __init__(self, jobs: JobPool) -> None:
        self.jobs = jobs
        self.options = ReadOptions()
        self.assets: dict[Asset, AssetChunks] = {}
        self._requests: dict[Hashable, _Request] = {}
        self._rules: dict[Hashable, dict[tuple[Asset, str], Rule]] = {}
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

    def apply_rules(self, owner: Hashable, placements: Iterable[Placement]) -> None:
        """Have these placements' rules put to every chunk that `owner` requests."""
        rules = {(placement.asset, rule.digest): rule for placement in placements for rule in placement.rules}
        if rules.keys() != self._rules.get(owner, {}).keys():
            self._rules[owner] = rules
            self._forget_rules()
            self._update_jobs()

    def lacks_masks(self, owner: Hashable, placement: Placement) -> bool:
        """Whether its edits have yet to be put to a chunk that `owner` has been using."""
        chunks, request = self.of(placement.asset), self._requests.get(owner)
        if placement.kept is None or request is None:
            return False
        used = {
            chunk for asset, chunk in request.metadata if asset is placement.asset
        } & chunks.decoded.keys()
        return bool(used - chunks.masks_by_chunk(placement.kept.digest).keys() - chunks.failures.keys())

    def release(self, owner: Hashable) -> None:
        self._rules.pop(owner, None)
        if self._requests.pop(owner, None):
            self._update_jobs()

    def prefetch(self, chunks: Priorities) -> None:
        """Load these once, after all that is requested. The caller need not poll for a while."""
        self._prefetched |= {(a, c): p - 1 for (a, c), p in chunks.items() if c not in self.of(a).decoded}
        self._update_jobs(LONGEST_LINE)

    def awaits(self, owner: Hashable) -> bool:
        """Whether a load that `owner` needs is still to come without anyone asking again."""
        needed = self._outstanding([self._requests[owner]] if owner in self._requests else [])
        jobs = [self.of(asset).loads.get(chunk) for asset, chunk in needed]
        jobs += [self.of(asset).maskings.get(key) for asset, key in self._outstanding_masks([owner])]
        return any(job is None or job.is_expected for job in jobs)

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
        for job in (job for chunks in dropped for job in (*chunks.loads.values(), *chunks.maskings.values())):
            job.is_wanted = False

        def kept(priorities: Priorities) -> dict[ChunkId, float]:
            return {chunk: priority for chunk, priority in priorities.items() if chunk[0] in assets}

        self._requests = {owner: _Request(*map(kept, request)) for owner, request in self._requests.items()}
        self._rules = {
            owner: {key: rule for key, rule in rules.items() if key[0] in assets}
            for owner, rules in self._rules.items()
        }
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
        self._update_maskings()
        self.jobs.dispatch(line_depth)

    def _outstanding_masks(
        self, owners: Iterable[Hashable]
    ) -> dict[tuple[Asset, tuple[str, int]], tuple[Rule, float]]:
        needed = {}
        for owner in self._requests.keys() & owners:
            for (asset, digest), rule in self._rules.get(owner, {}).items():
                chunks = self.of(asset)
                lacking = chunks.decoded.keys() - chunks.masks_by_chunk(digest).keys()
                for chunk in lacking:
                    if (priority := self._requests[owner].metadata.get((asset, chunk))) is not None:
                        needed[asset, (digest, chunk)] = rule, priority
        return needed

    def _update_maskings(self) -> None:
        needed = self._outstanding_masks(self._rules)
        for asset, chunks in self.assets.items():
            chunks.keep_maskings({key for own, key in needed if own is asset})
        for (asset, key), (rule, priority) in needed.items():
            chunks, chunk = self.of(asset), key[1]
            if key not in chunks.maskings or chunks.maskings[key].state == JobState.CANCELLED:
                source, home = asset.chunks[chunk], (asset, chunk) if rule.needs_traits else None
                arguments = (rule, source, chunks.decoded[chunk].box, self.options, home)
                chunks.maskings[key] = self.jobs.add(Job(source.name, masks_of, arguments, keeps_trying=True))
            chunks.maskings[key].priority = priority + _MASKING_LEAD

    def _forget_rules(self) -> None:
        for asset, chunks in self.assets.items():
            spare = [
                d for d in chunks.masks if not any((asset, d) in rules for rules in self._rules.values())
            ]
            for digest in spare[:-_SPARE_RULES]:
                chunks.set_masks(digest, None)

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
