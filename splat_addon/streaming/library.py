"""Scenes and their decoded chunks: who wants which, what is being loaded, and what failed."""

import itertools
import math
import sys
import time
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from ..errors import SplatError
from ..formats.opening import open_scene
from ..formats.scene import Access, Scene
from ..formats.sources.base import changed
from .box_checks import misplacement
from .catalogue import Catalogue
from .decoded import decode
from .retries import Retries
from .shelf import Shelf
from .workers import Outcome, Workers

RAM_LIMIT_BYTES = 256 << 20
_CANCEL_AFTER_SECONDS = 1.0
_TYPICAL_JOB_SECONDS = 0.05
_LONGEST_LINE = 16
_LOOKING_SHARE_OF_TIME = 0.02

type ChunkJob = tuple[Shelf, int]


@dataclass(frozen=True)
class _CheckJob:
    shelf: Shelf
    chunk: int


@dataclass
class Wishes:
    """What one viewport or render needs, with priorities."""

    facts: Mapping[ChunkJob, float] = field(default_factory=dict)  # decoded, and kept so
    bulk: Mapping[ChunkJob, float] = field(default_factory=dict)  # ready for an upload
    checks: Mapping[ChunkJob, bool] = field(default_factory=dict)  # see `box_checks`


class Library:
    def __init__(self) -> None:
        self.access = Access()
        self.workers = Workers()
        self.catalogue = Catalogue()
        self.ram_limit_bytes = RAM_LIMIT_BYTES
        # Chunks that were unloaded or whose source changed: their resident pages are useless.
        self.stale: list[ChunkJob] = []
        self._shelves: dict[Scene, Shelf] = {}
        self._wishes: dict[Hashable, Wishes] = {}
        self._retries = Retries()
        self._clock = itertools.count(1)
        self._polled_at = time.monotonic()
        self._next_look = 0.0
        self._line_depth = 1
        self._crashes: set[str | None] = set()

    @property
    def shelves(self) -> list[Shelf]:
        return list(self._shelves.values())

    @property
    def busy(self) -> bool:
        return bool(self.workers.jobs or self.catalogue.opening) or any(map(self.awaits, self._wishes))

    def awaits(self, owner: Hashable) -> bool:
        """Whether a load that `owner` wants is still to come without anyone asking again."""
        wanted = _outstanding([self._wishes[owner]] if owner in self._wishes else [])
        return any(map(self._retries.is_hopeful, wanted))

    def shelf(self, scene: Scene) -> Shelf:
        if scene not in self._shelves:
            numbers = {shelf.number for shelf in self._shelves.values()}
            self._shelves[scene] = Shelf(scene, next(n for n in itertools.count() if n not in numbers))
        return self._shelves[scene]

    def open(self, location: str) -> Scene:
        """Blocks. Gives the same object for as long as the files are unchanged."""
        scene = self.catalogue.scenes.get(location)
        if scene is None or not self.catalogue.is_current(location, self.shelf(scene), self.access):
            self.catalogue.forget(location)
            scene = open_scene(location, self.access)
            self.catalogue.add(location, scene)
        return scene

    def try_open(self, location: str) -> Scene | None:
        try:
            return self.catalogue.ask(location)
        finally:
            if self.catalogue.opening:
                self.start_jobs()

    def retain(self, locations: Iterable[str]) -> list[Shelf]:
        """Returns the shelves that were dropped."""
        kept = set(locations)
        self.catalogue.retain(kept)
        scenes = set(self.catalogue.scenes.values())
        dropped = [self._shelves.pop(scene) for scene in list(self._shelves) if scene not in scenes]
        for wishes in self._wishes.values():
            wishes.facts = {job: worth for job, worth in wishes.facts.items() if job[0] not in dropped}
            wishes.bulk = {job: worth for job, worth in wishes.bulk.items() if job[0] not in dropped}
        for job in self._retries.jobs:
            if isinstance(job, tuple) and job[0] in dropped:
                self._retries.forget(job)
        self.stale = [job for job in self.stale if job[0] not in dropped]
        if not kept:
            self.workers.stop()
        return dropped

    def want(self, owner: Hashable, wishes: Wishes) -> None:
        """Replace what `owner` wants. A load that nobody wants any more is not started."""
        now = next(self._clock)
        for shelf, chunk in (*wishes.facts, *wishes.bulk):
            shelf.used_at[chunk] = now
        self._wishes[owner] = wishes
        self.start_jobs()

    def prefetch(self, wishes: Wishes) -> None:
        """For a caller that will not poll for a while."""
        self._line_depth = _LONGEST_LINE
        self.want(self, wishes)
        self.release(self)

    def release(self, owner: Hashable) -> None:
        self._wishes.pop(owner, None)

    def failure(self, job: ChunkJob) -> str | None:
        return self._retries.message(job)

    def forgive(self, shelf: Shelf) -> None:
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
                self.workers.submit(location, open_scene, location, self.access)
        for shelf, chunk in sorted(due, key=wanted.__getitem__, reverse=True):
            if not self.workers.has_room(self._line_depth):
                break
            in_memory = bool(shelf.losses[chunk] > 1)
            self.workers.submit((shelf, chunk), decode, shelf.scene.chunks[chunk], self.access, in_memory)
        if not due:
            self._start_checks()

    def confirm_edition(self, shelf: Shelf) -> None:
        """Raises unless all that has been read of the scene is of the files that were opened."""
        if shelf.has_unconfirmed_reads and shelf.has_changed(self.access):
            self.catalogue.forget_scene(shelf.scene)
            raise changed(shelf.scene.name)
        shelf.has_unconfirmed_reads = False

    def reopen_changed(self) -> bool:
        """For viewports, which cannot wait for a server. Returns whether a scene must be asked for again."""
        started = time.monotonic()
        if started < self._next_look:
            return False
        found = False
        for shelf in self.shelves:
            edition = shelf.scene.edition
            if edition and not edition.is_remote and shelf.scene in self.catalogue.scenes.values():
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
                    self.workers.submit(job, misplacement, shelf.scene.chunks[chunk], self.access, decoding)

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
        elif isinstance(job, tuple) and self._shelves.get(job[0].scene) is job[0]:
            shelf, chunk = job
            failed = self._retries.record(outcome, shelf.scene.chunks[chunk].name)
            shelf.mark_failed(chunk, failed)
            if not failed and shelf.add(chunk, outcome.value):
                self.stale.append(job)

    def _trim(self) -> None:
        """Keep RAM bounded: drop bulk that the cache could not take, then facts that nobody wants."""
        excess = sum(shelf.ram_bytes for shelf in self._shelves.values()) - self.ram_limit_bytes
        if excess <= 0:
            return
        awaited = {job for wishes in self._wishes.values() for job in wishes.bulk}
        held = awaited | {job for wishes in self._wishes.values() for job in wishes.facts}
        held |= {(shelf, int(shelf.palette_owner[chunk])) for shelf, chunk in held}
        loaded = [(shelf, chunk) for shelf in self._shelves.values() for chunk in shelf.chunks]
        loaded.sort(key=lambda job: job[0].used_at[job[1]])
        for shelf, chunk in loaded:
            if excess > 0 and shelf.chunks[chunk].bulk_ram_bytes and (shelf, chunk) not in awaited:
                excess -= shelf.chunks[chunk].bulk_ram_bytes
                shelf.drop_bulk(chunk)
        for shelf, chunk in loaded:
            if excess > 0 and (shelf, chunk) not in held:
                excess -= shelf.chunks[chunk].ram_bytes
                shelf.unload(chunk)
                self.stale.append((shelf, chunk))


def _outstanding(all_wishes: Iterable[Wishes]) -> dict[ChunkJob, float]:
    wanted: dict[ChunkJob, float] = {}
    for wishes in all_wishes:
        for (shelf, chunk), priority in wishes.facts.items():
            needed = int(shelf.palette_owner[chunk]) if chunk in shelf.chunks else chunk
            if needed not in shelf.chunks:
                wanted[shelf, needed] = max(priority, wanted.get((shelf, needed), 0.0))
        for (shelf, chunk), priority in wishes.bulk.items():
            if not shelf.has_bulk(chunk):
                wanted[shelf, chunk] = max(priority, wanted.get((shelf, chunk), 0.0))
    return wanted
