"""Scenes and their decoded chunks: who wants which, what is being loaded, and what failed."""

import itertools
import math
import sys
import time
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from ..core.asset import Asset, ReadOptions
from ..core.errors import SplatError
from ..formats.registry import open_asset
from ..sources.base import changed
from .asset_chunks import AssetChunks
from .box_checks import misplacement
from .decoding import decode
from .jobs import Retries
from .open_assets import OpenAssets
from .workers import Outcome, Workers

RAM_LIMIT_BYTES = 256 << 20
_CANCEL_AFTER_SECONDS = 1.0
_TYPICAL_JOB_SECONDS = 0.05
_LONGEST_LINE = 16
_LOOKING_SHARE_OF_TIME = 0.02

type ChunkJob = tuple[AssetChunks, int]


@dataclass(frozen=True)
class _CheckJob:
    shelf: AssetChunks
    chunk: int


@dataclass
class ChunkRequests:
    """What one viewport or render needs, with priorities."""

    metadata: Mapping[ChunkJob, float] = field(default_factory=dict)  # decoded, and kept so
    payload: Mapping[ChunkJob, float] = field(default_factory=dict)  # ready for an upload
    checks: Mapping[ChunkJob, bool] = field(default_factory=dict)  # see `box_checks`


class ChunkStore:
    def __init__(self) -> None:
        self.options = ReadOptions()
        self.workers = Workers()
        self.catalogue = OpenAssets()
        self.ram_limit_bytes = RAM_LIMIT_BYTES
        # Chunks that were unloaded or whose source changed: their resident pages are useless.
        self.stale: list[ChunkJob] = []
        self._shelves: dict[Asset, AssetChunks] = {}
        self._wishes: dict[Hashable, ChunkRequests] = {}
        self._retries = Retries()
        self._clock = itertools.count(1)
        self._polled_at = time.monotonic()
        self._next_look = 0.0
        self._line_depth = 1
        self._crashes: set[str | None] = set()

    @property
    def shelves(self) -> list[AssetChunks]:
        return list(self._shelves.values())

    @property
    def busy(self) -> bool:
        return bool(self.workers.jobs or self.catalogue.opening) or any(map(self.awaits, self._wishes))

    def awaits(self, owner: Hashable) -> bool:
        """Whether a load that `owner` wants is still to come without anyone asking again."""
        wanted = _outstanding([self._wishes[owner]] if owner in self._wishes else [])
        return any(map(self._retries.is_hopeful, wanted))

    def shelf(self, asset: Asset) -> AssetChunks:
        if asset not in self._shelves:
            numbers = {shelf.number for shelf in self._shelves.values()}
            self._shelves[asset] = AssetChunks(asset, next(n for n in itertools.count() if n not in numbers))
        return self._shelves[asset]

    def open(self, location: str) -> Asset:
        """Blocks. Gives the same object for as long as the files are unchanged."""
        asset = self.catalogue.assets.get(location)
        if asset is None or not self.catalogue.is_current(location, self.shelf(asset), self.options):
            self.catalogue.forget(location)
            asset = open_asset(location, self.options)
            self.catalogue.add(location, asset)
        return asset

    def try_open(self, location: str) -> Asset | None:
        try:
            return self.catalogue.ask(location)
        finally:
            if self.catalogue.opening:
                self.start_jobs()

    def retain(self, locations: Iterable[str]) -> list[AssetChunks]:
        """Returns the shelves that were dropped."""
        kept = set(locations)
        self.catalogue.retain(kept)
        assets = set(self.catalogue.assets.values())
        dropped = [self._shelves.pop(asset) for asset in list(self._shelves) if asset not in assets]
        for wishes in self._wishes.values():
            wishes.metadata = {job: worth for job, worth in wishes.metadata.items() if job[0] not in dropped}
            wishes.payload = {job: worth for job, worth in wishes.payload.items() if job[0] not in dropped}
        for job in self._retries.jobs:
            if isinstance(job, tuple) and job[0] in dropped:
                self._retries.forget(job)
        self.stale = [job for job in self.stale if job[0] not in dropped]
        if not kept:
            self.workers.stop()
        return dropped

    def want(self, owner: Hashable, wishes: ChunkRequests) -> None:
        """Replace what `owner` wants. A load that nobody wants any more is not started."""
        now = next(self._clock)
        for shelf, chunk in (*wishes.metadata, *wishes.payload):
            shelf.used_at[chunk] = now
        self._wishes[owner] = wishes
        self.start_jobs()

    def prefetch(self, wishes: ChunkRequests) -> None:
        """For a caller that will not poll for a while."""
        self._line_depth = _LONGEST_LINE
        self.want(self, wishes)
        self.release(self)

    def release(self, owner: Hashable) -> None:
        self._wishes.pop(owner, None)

    def failure(self, job: ChunkJob) -> str | None:
        return self._retries.message(job)

    def forgive(self, shelf: AssetChunks) -> None:
        """Try this scene's failed chunks afresh."""
        for chunk in shelf.failed.nonzero()[0].tolist():
            self._retries.forget((shelf, chunk))
            shelf.mark_failed(chunk, False)

    def poll(self) -> bool:
        """Returns whether a scene or a chunk arrived or failed."""
        # Workers get enough to last until the next poll and no more: a job in line cannot be cancelled.
        before, self._polled_at = self._polled_at, time.monotonic()
        jobs_per_poll = math.ceil((self._polled_at - before) / _TYPICAL_JOB_SECONDS)
        self._line_depth = min(jobs_per_poll + 1, _LONGEST_LINE) if self.workers.jobs else self._line_depth
        outcomes = self.workers.poll()
        for outcome in outcomes:
            self._receive(outcome)
        if outcomes:
            self._trim()
        self.start_jobs()
        return bool(outcomes)

    def start_jobs(self) -> None:
        wanted, running = _outstanding(self._wishes.values()), self.workers.jobs
        due = [job for job in wanted if job not in running and self._retries.is_due(job)]
        if due and running:
            self.workers.cancel_slow(
                lambda j: isinstance(j, tuple) and j not in wanted, _CANCEL_AFTER_SECONDS
            )
        for location in self.catalogue.opening - running:
            if self.workers.has_room(self._line_depth):
                self.workers.submit(location, open_asset, location, self.options)
        for shelf, chunk in sorted(due, key=wanted.__getitem__, reverse=True):
            if not self.workers.has_room(self._line_depth):
                break
            in_memory = bool(shelf.losses[chunk] > 1)
            self.workers.submit((shelf, chunk), decode, shelf.asset.chunks[chunk], self.options, in_memory)
        if not due:
            self._start_checks()

    def confirm_edition(self, shelf: AssetChunks) -> None:
        """Raises unless all that has been read of the scene is of the files that were opened."""
        if shelf.has_unconfirmed_reads and shelf.has_changed(self.options):
            self.catalogue.forget_scene(shelf.asset)
            raise changed(shelf.asset.name)
        shelf.has_unconfirmed_reads = False

    def reopen_changed(self) -> bool:
        """For viewports, which cannot wait for a server. Returns whether a scene must be asked for again."""
        started = time.monotonic()
        if started < self._next_look:
            return False
        found = False
        for shelf in self.shelves:
            edition = shelf.asset.edition
            if edition and not edition.is_remote and shelf.asset in self.catalogue.assets.values():
                try:
                    self.confirm_edition(shelf)
                except SplatError:
                    found = True
        self._next_look = started + (time.monotonic() - started) / _LOOKING_SHARE_OF_TIME
        return found

    def _start_checks(self) -> None:
        running = self.workers.jobs
        for wishes in self._wishes.values():
            for (shelf, chunk), decoding in wishes.checks.items():
                job = _CheckJob(shelf, chunk)
                if not shelf.checked[chunk] and job not in running:
                    if not self.workers.has_room(self._line_depth):
                        return
                    self.workers.submit(job, misplacement, shelf.asset.chunks[chunk], self.options, decoding)

    def _receive(self, outcome: Outcome) -> None:
        job = outcome.job
        if outcome.traceback and outcome.crash not in self._crashes:
            # Messages are one line, so the rest goes to the console, once.
            self._crashes.add(outcome.crash)
            print(f"{outcome.crash}:", outcome.traceback.rstrip(), sep="\n", file=sys.stderr)
        if isinstance(job, str):
            self.catalogue.receive(job, outcome)
        elif self._retries.excuses(outcome):
            return
        elif isinstance(job, _CheckJob):
            job.shelf.checked[job.chunk] = job.shelf.has_unconfirmed_reads = True
            job.shelf.misplacement = job.shelf.misplacement or outcome.value or ""
        elif isinstance(job, tuple) and self._shelves.get(job[0].asset) is job[0]:
            shelf, chunk = job
            failed = self._retries.record(outcome, shelf.asset.chunks[chunk].name)
            shelf.mark_failed(chunk, failed)
            if not failed and shelf.add(chunk, outcome.value):
                self.stale.append(job)

    def _trim(self) -> None:
        """Keep RAM bounded: drop bulk that the cache could not take, then facts that nobody wants."""
        excess = sum(shelf.ram_bytes for shelf in self._shelves.values()) - self.ram_limit_bytes
        if excess <= 0:
            return
        awaited = {job for wishes in self._wishes.values() for job in wishes.payload}
        held = awaited | {job for wishes in self._wishes.values() for job in wishes.metadata}
        held |= {(shelf, int(shelf.palette_owner[chunk])) for shelf, chunk in held}
        loaded = [(shelf, chunk) for shelf in self._shelves.values() for chunk in shelf.chunks]
        loaded.sort(key=lambda job: job[0].used_at[job[1]])
        for shelf, chunk in loaded:
            if excess > 0 and shelf.chunks[chunk].payload_ram_bytes and (shelf, chunk) not in awaited:
                excess -= shelf.chunks[chunk].payload_ram_bytes
                shelf.drop_payload(chunk)
        for shelf, chunk in loaded:
            if excess > 0 and (shelf, chunk) not in held:
                excess -= shelf.chunks[chunk].ram_bytes
                shelf.unload(chunk)
                self.stale.append((shelf, chunk))


def _outstanding(all_wishes: Iterable[ChunkRequests]) -> dict[ChunkJob, float]:
    wanted: dict[ChunkJob, float] = {}
    for wishes in all_wishes:
        for (shelf, chunk), priority in wishes.metadata.items():
            needed = int(shelf.palette_owner[chunk]) if chunk in shelf.chunks else chunk
            if needed not in shelf.chunks:
                wanted[shelf, needed] = max(priority, wanted.get((shelf, needed), 0.0))
        for (shelf, chunk), priority in wishes.payload.items():
            if not shelf.has_payload(chunk):
                wanted[shelf, chunk] = max(priority, wanted.get((shelf, chunk), 0.0))
    return wanted
