"""Blocking loads for one final frame. It knows only the chunks that it asked for itself."""

import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..core.asset import Asset
from ..core.errors import SplatError
from ..core.placement import Placement
from ..core.selection import ChunkId, Selection
from ..streaming.chunk_store import ChunkStore, Priorities
from ..streaming.decoding import misplacement
from ..streaming.jobs import POLL_SECONDS, Job
from .fitting import ViewInputs
from .messages import Stopwatch
from .view_session import State, ViewSession


class Loader:
    def __init__(self, chunks: ChunkStore, placements: Sequence[Placement], tick: Callable[[], None]) -> None:
        """`tick` is called while waiting, and may raise to cancel."""
        self.stopwatch = Stopwatch("select", "load", "upload", "sort", "draw")
        self._chunks = chunks
        self._tick = tick
        self._assets = {placement.asset: chunks.of(placement.asset) for placement in placements}
        self._placements = placements
        self._asked: dict[ChunkId, float] = {}

    def __enter__(self) -> "Loader":
        for chunks in self._assets.values():
            chunks.forget_failures()
        self._chunks.apply_rules(self, self._placements)
        return self

    def __exit__(self, *_: object) -> None:
        self._chunks.release(self)

    @property
    def warnings(self) -> list[str]:
        return [warning for chunks in self._assets.values() for warning in chunks.warnings]

    def run(
        self, session: ViewSession, inputs: ViewInputs, measure: Callable[[Selection], None] | None
    ) -> Selection:
        """Take the session to its end. `measure` must have it observe the selection that it is given."""
        while session.state != State.SETTLED:
            asked = {asset: np.zeros(len(chunks.checked), bool) for asset, chunks in self._assets.items()}
            for asset, chunk in self._asked:
                asked[asset][chunk] = True
            with self.stopwatch("select"):
                session.advance(
                    inputs, {a: chunks.index.limited_to(asked[a]) for a, chunks in self._assets.items()}
                )
            selection = session.to_measure or session.target
            if selection.missing:
                self._asked |= selection.missing
                self._wait(selection.missing, {}, self._is_decoded)
            elif measure and session.to_measure:
                measure(selection)
        return session.target

    def fetch(self, payloads: Priorities) -> None:
        """Wait for a few of these payloads: all of them together might not fit in RAM."""
        some = {c: payloads[c] for c in sorted(payloads, key=payloads.__getitem__)[-self._chunks.jobs.size :]}
        self._wait(some, some, lambda asset, chunk: self._assets[asset].has_payload(chunk))

    def verify(self) -> None:
        """Raises unless the parts of each asset belong together: its bounds, its chunks and their edition."""
        jobs, options = self._chunks.jobs, self._chunks.options
        checks = {
            (chunks, chunk): jobs.add(Job(asset.name, misplacement, (asset.chunks[chunk], options, decoding)))
            for asset, chunks in self._assets.items()
            for chunk, decoding in asset.layout.chunks_to_check(chunks.checked).items()
        }
        try:
            self._poll_until(lambda: all(job.is_over for job in checks.values()))
        finally:
            for job in checks.values():
                job.is_wanted = False
        for chunks in self._assets.values():
            chunks.confirm_edition(options, always=any(chunks is checked for checked, _ in checks))
        for (chunks, chunk), job in checks.items():
            if job.value:
                raise SplatError(job.value)
            chunks.checked[chunk] = True

    def _is_decoded(self, asset: Asset, chunk: int) -> bool:
        index = self._assets[asset].index
        return all(index.keeping(p.kept).decoded[chunk] for p in self._placements if p.asset is asset)

    def _wait(self, needed: Iterable[ChunkId], payloads: Priorities, is_done: Callable[..., object]) -> None:
        waiting = list(needed)

        def has_all() -> bool:
            waiting[:] = [chunk for chunk in waiting if not is_done(*chunk)]
            failures = {asset: chunks.failures for asset, chunks in self._assets.items()}
            for asset, chunk in waiting:
                chunks = self._assets[asset]
                if error := failures[asset].get(chunk) or failures[asset].get(
                    int(chunks.palette_owner[chunk])
                ):
                    # Files that are being replaced explain any other fault.
                    chunks.confirm_edition(self._chunks.options, always=True)
                    raise SplatError(error)
            return not waiting

        self._chunks.request(self, self._asked, payloads)
        self._poll_until(has_all)

    def _poll_until(self, is_done: Callable[[], bool]) -> None:
        with self.stopwatch("load"):
            self._chunks.poll()
            while not is_done():
                self._tick()
                time.sleep(POLL_SECONDS)
                self._chunks.poll()
