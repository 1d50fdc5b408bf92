"""Blocking loads for one final frame. It knows only the chunks that it asked for itself."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from ..core.asset import Leaves
from ..core.chunk_index import ChunkIndex
from ..core.errors import SplatError
from ..core.placement import Placement
from ..core.selection import Plan
from ..streaming.box_checks import chunks_to_check
from ..streaming.chunk_store import ChunkJob, ChunkRequests, ChunkStore

_POLL_SECONDS = 0.002


class Stopwatch:
    """Seconds for each stage. A stage inside another is not counted twice."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started, inner = time.perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            own = time.perf_counter() - started - (sum(self.seconds.values()) - inner)
            self.seconds[stage] = self.seconds.get(stage, 0.0) + own


def missing_chunks(library: ChunkStore, plan: Plan) -> dict[ChunkJob, float]:
    jobs: dict[ChunkJob, float] = {}
    for part in plan.parts:
        shelf = library.shelf(part.placement.asset)
        jobs |= {(shelf, chunk): priority for chunk, priority in part.missing.items()}
    return jobs


class Loader:
    def __init__(
        self, library: ChunkStore, placements: Sequence[Placement], tick: Callable[[], None]
    ) -> None:
        """`tick` is called while waiting, and may raise to cancel."""
        self.stopwatch = Stopwatch()
        self._library = library
        self._tick = tick
        self._shelves = [library.shelf(placement.asset) for placement in placements]
        self._asked = {shelf: np.zeros(len(shelf.failed), bool) for shelf in self._shelves}
        self._facts: dict[ChunkJob, float] = {}

    def __enter__(self) -> "Loader":
        for shelf in self._asked:
            self._library.forgive(shelf)
        return self

    def __exit__(self, *_: object) -> None:
        self._library.release(self)

    def knowledge(self) -> list[ChunkIndex]:
        known = {shelf: shelf.known.limited_to(asked) for shelf, asked in self._asked.items()}
        return [known[shelf] for shelf in self._shelves]

    def complete(self, make: Callable[[list[ChunkIndex]], Plan]) -> Plan:
        """Plan, decode what the plan lacks, and plan again, until it lacks nothing."""
        while True:
            with self.stopwatch("select"):
                plan = make(self.knowledge())
            missing = missing_chunks(self._library, plan)
            if not missing:
                return plan
            for shelf, chunk in missing:
                self._asked[shelf][chunk] = True
            self._facts |= missing
            self._wait(missing, {}, lambda job: bool(job[0].known.decoded[job[1]]))

    def fetch(self, payload: Mapping[ChunkJob, float]) -> None:
        """Wait for the bulk of a few of these chunks: all of them together might not fit in RAM."""
        some = {
            job: payload[job]
            for job in sorted(payload, key=payload.__getitem__)[-self._library.workers.count :]
        }
        self._wait(some, some, lambda job: job[0].has_payload(job[1]))

    def verify(self) -> None:
        """Raises unless the parts of each scene belong together: its boxes, its chunks and their edition."""
        checks: dict[ChunkJob, bool] = {}
        for shelf in self._asked:
            layout = shelf.asset.layout
            if isinstance(layout, Leaves):
                checks |= {(shelf, c): how for c, how in chunks_to_check(layout, shelf.checked).items()}
        with self.stopwatch("load"):
            self._library.want(self, ChunkRequests(self._facts, checks=checks))
            while not all(shelf.checked[chunk] for shelf, chunk in checks):
                self._tick()
                time.sleep(_POLL_SECONDS)
                self._library.poll()
            for shelf in self._asked:
                self._library.confirm_edition(shelf)
                if shelf.misplacement:
                    raise SplatError(shelf.misplacement)

    @property
    def warnings(self) -> list[str]:
        return [warning for shelf in self._asked for warning in shelf.warnings]

    def _wait(
        self,
        jobs: Mapping[ChunkJob, float],
        payload: Mapping[ChunkJob, float],
        is_done: Callable[[ChunkJob], bool],
    ) -> None:
        library = self._library
        with self.stopwatch("load"):
            library.want(self, ChunkRequests(self._facts, payload))
            waiting = list(jobs)
            while True:
                library.poll()
                waiting = [job for job in waiting if not is_done(job)]
                if not waiting:
                    return
                for shelf, chunk in waiting:
                    for job in ((shelf, chunk), (shelf, int(shelf.palette_owner[chunk]))):
                        if message := library.failure(job):
                            # Files that are being replaced explain any other fault.
                            shelf.has_unconfirmed_reads = True
                            library.confirm_edition(shelf)
                            raise SplatError(message)
                self._tick()
                time.sleep(_POLL_SECONDS)
