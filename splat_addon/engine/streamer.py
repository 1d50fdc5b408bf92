"""One viewport's streaming: ask for what its session needs, upload a slice, and say what can be drawn now."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.chunk_index import Indexes
from ..core.selection import ChunkId, Selection
from ..streaming.chunk_store import ChunkStore
from ..streaming.memory_plan import MemoryPlan
from .page_pool import COARSEST_PRIORITY, PagePool
from .view_session import ViewSession

UPLOAD_SECONDS = 0.008
_STANDING_IN_PRIORITY = 2.5
_SURROUND_PRIORITY = 2.0
_TARGET_PRIORITY = 1.0
_CANDIDATE_PRIORITY = 0.25
_RETRY_PRIORITY = 0.1


class Phase(Enum):
    FIRST_PICTURE = "the coarsest levels in view load, and nothing competes with them"
    LOADING = "coarser or older levels stand in for some of the target"
    GIVING_WAY = "the pool is full of what is on screen, so some of that becomes coarser first"
    COMPLETE = "all of the target is shown"


@dataclass(frozen=True)
class PageRequests:
    keys: Array
    priorities: Array
    chunks: dict[ChunkId, float]

    @classmethod
    def of(cls, selection: Selection, least: float) -> "PageRequests":
        """Priorities come out between `least` and `least` + 0.4."""
        selection = selection.with_ancestors
        priorities = selection.cost.priorities.astype(np.float64)
        missing = {chunk: least + 0.4 * worth for chunk, worth in selection.missing.items()}
        chunks = dict.fromkeys(selection.chunks, least) | missing
        return cls(selection.cost.keys, least + 0.4 * priorities / (priorities + 1), chunks)

    @classmethod
    def joined(cls, rising: "Sequence[PageRequests]") -> "PageRequests":
        """Of a chunk that is asked for twice, the later priority counts."""
        chunks = {chunk: priority for each in rising for chunk, priority in each.chunks.items()}
        return cls(
            np.concatenate([r.keys for r in rising]), np.concatenate([r.priorities for r in rising]), chunks
        )


class _Shown(NamedTuple):
    """What the selection on screen was chosen from."""

    target: Selection
    memory: MemoryPlan
    phase: Phase
    pool_version: int


class Streamer:
    def __init__(self, session: ViewSession, chunks: ChunkStore, pool: PagePool) -> None:
        self.phase = Phase.FIRST_PICTURE
        self.shown = Selection()
        self.has_work = False  # another step would achieve something without new data
        self.progress = 0.0
        self.can_measure = False  # the session's `to_measure` is resident
        self._session = session
        self._chunks = chunks
        self._pool = pool
        self._all = self._coarsest = self._candidates = PageRequests.of(Selection(), 0)
        self._pages_needed = 0
        self._requested_for: tuple[Selection, Selection | None, Indexes] | None = None
        self._all_resident_at: int | None = None  # a version of the pool
        self._shown_for: _Shown | None = None

    def release(self) -> None:
        self._pool.residency.release(self)
        self._chunks.release(self)
        self._requested_for = self._all_resident_at = self._shown_for = None

    def advance(self, indexes: Indexes, memory: MemoryPlan, splat_limit: int) -> bool:
        """Returns whether `shown`, or its place in the pool, may have changed."""
        self.has_work = False
        if self._requested_for != (self._session.target, self._session.to_measure, indexes):
            self._request(indexes)
        if self._all_resident_at != self._pool.residency.version:
            self._upload(indexes)
        is_outdated = self._shown_for != self._showing(memory)
        if is_outdated:
            self._show(memory, splat_limit)
        return is_outdated

    def _enter(self, phase: Phase) -> None:
        """Each phase asks for other pages."""
        self.phase, self._requested_for, self.has_work = phase, None, True

    def _request(self, indexes: Indexes) -> None:
        session, planner, target = self._session, self._session.planner, self._session.target
        candidates = Selection() if session.to_measure in (None, target) else session.to_measure
        coarsest = planner.coarsest_under(target, indexes)
        self._coarsest = PageRequests.of(coarsest, COARSEST_PRIORITY)
        self._candidates = PageRequests.of(candidates or Selection(), _CANDIDATE_PRIORITY)
        # Selectors avoid chunks that failed, so it is here that they are tried again.
        failed = [
            (asset, int(chunk)) for asset, index in indexes.items() for chunk in np.flatnonzero(index.failed)
        ]
        surround = dict.fromkeys(session.fit.surround.missing, _SURROUND_PRIORITY)
        keys = session.fit.surround_keys
        # A tree has no coarsest level to wait for: it brings its own coarse rows first.
        waits = self.phase == Phase.FIRST_PICTURE and len(coarsest.parts) == len(target.parts)
        standing_in = Selection() if self.phase == Phase.GIVING_WAY else planner.standing_in(target, indexes)
        self._all = PageRequests.joined(
            [
                PageRequests(keys[:0], np.zeros(0), dict.fromkeys(failed, _RETRY_PRIORITY)),
                self._candidates,
                PageRequests.of(Selection() if waits else target, _TARGET_PRIORITY),
                PageRequests(keys, np.full(len(keys), _SURROUND_PRIORITY), surround),
                PageRequests.of(standing_in, _STANDING_IN_PRIORITY),
                self._coarsest,
            ]
        )
        self._pool.residency.touch(self, self._all.keys, self._all.priorities)
        self._pages_needed = len(self._pool.residency.wanted())
        self._requested_for, self._all_resident_at = (target, session.to_measure, indexes), None

    def _upload(self, indexes: Indexes) -> None:
        self._pool.provide(self._pages_needed, 2 * self._pages_needed, keep=True)
        upload = self._pool.upload(self._all.keys, self._all.priorities, UPLOAD_SECONDS)
        self._chunks.request(self, self._all.chunks, upload.lacking)
        self.progress = self._share_resident(self._all, indexes) * (
            0.25 if self.phase == Phase.FIRST_PICTURE else 1
        )
        self._all_resident_at = self._pool.residency.version if self.progress == 1 else None
        self.can_measure = self._share_resident(self._candidates, indexes) == 1
        self.has_work = upload.unfinished or (upload.blocked and upload.pages > 0)
        is_stuck = upload.blocked and not upload.pages
        if self.phase == Phase.FIRST_PICTURE and (
            is_stuck or self._share_resident(self._coarsest, indexes) == 1
        ):
            self._enter(Phase.LOADING)
        elif is_stuck and self.phase == Phase.LOADING:
            self._enter(Phase.GIVING_WAY)
        elif is_stuck and self._candidates.chunks:
            self._session.settle()

    def _share_resident(self, requests: PageRequests, indexes: Indexes) -> float:
        """Chunks that failed do not count: the rest must not wait for them."""
        waiting = sum(not (indexes[a].decoded[c] or indexes[a].failed[c]) for a, c in requests.chunks)
        held = np.mean(self._pool.residency.holds(requests.keys)) if len(requests.keys) else 1
        return float(held) * (1 - waiting / max(1, len(requests.chunks)))

    def _showing(self, memory: MemoryPlan) -> _Shown:
        # Once the target is on screen it is pinned, and only a forced removal can change that.
        residency = self._pool.residency
        version = residency.removals if self.phase == Phase.COMPLETE else residency.version
        return _Shown(self._session.target, memory, self.phase, version)

    def _show(self, memory: MemoryPlan, splat_limit: float) -> None:
        planner, target = self._session.planner, self._session.target
        while True:
            self.shown = planner.resident(
                target, self._pool.holds, splat_limit, self.phase == Phase.GIVING_WAY
            )
            if (overflow := memory.sort_overflow(self.shown)) <= 1:
                break
            if splat_limit < 1:
                self.shown = Selection(partial=True)
                break
            splat_limit = min(splat_limit, self.shown.splats) * 0.95 / overflow
        self._pool.residency.pin(self, self.shown.cost.keys)
        if self.shown is target and self.phase in (Phase.LOADING, Phase.GIVING_WAY):
            self._enter(Phase.COMPLETE)
        elif self.shown is not target and self.phase == Phase.COMPLETE:
            self.phase = Phase.LOADING
        self._shown_for = self._showing(memory)
