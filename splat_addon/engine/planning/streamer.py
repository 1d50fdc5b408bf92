"""One viewport's streaming: ask for what its session needs, upload some, and say what can be drawn then."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, distinct
from ...core.chunk_index import Indexes
from ...core.selection import ChunkId, Selection
from ...streaming.memory_plan import MemoryPlan
from ..page_pool import PagePool
from ..view_session import ViewSession

# Between two draw lists, at least this many pages are uploaded, or this share of all that are wanted.
_UPLOADED_PAGES, _UPLOADED_SHARE = 2048, 1 / 6
_COARSEST_PRIORITY = 3.0
_STANDING_IN_PRIORITY = 2.5
_SURROUND_PRIORITY = 2.0
_TARGET_PRIORITY = 1.0
_CANDIDATE_PRIORITY = 0.25
_LATER_PRIORITY = 0.2
_RETRY_PRIORITY = 0.1
_RESTING_PRIORITY = 0.05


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
        held = ((part.placement.asset, chunk) for part in selection.parts for chunk in part.held)
        chunks = dict.fromkeys([*selection.chunks, *held], least) | missing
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
    def __init__(self, session: ViewSession, pool: PagePool) -> None:
        self.phase = Phase.FIRST_PICTURE
        self.shown = Selection()
        self.has_work = False  # another step would achieve something without new data
        self.progress = 0.0
        self.payloads: dict[ChunkId, float] = {}  # that must be fetched
        self._session = session
        self._pool = pool
        self._all = self._coarsest = self._candidates = PageRequests.of(Selection(), 0)
        self._pages_needed = 0
        self._requested_for: tuple[Selection, list[Selection], Indexes] | None = None
        self._all_resident_at: int | None = None  # a version of the pool
        self._shown_for: _Shown | None = None

    @property
    def chunks(self) -> dict[ChunkId, float]:
        """That must be decoded, and kept so."""
        return self._all.chunks

    def release(self) -> None:
        self._pool.residency.release(self)
        self._pool.residency.release(self._session)
        self._requested_for = self._all_resident_at = self._shown_for = None

    def load(self, indexes: Indexes, memory: MemoryPlan, is_urgent: bool) -> None:
        self.has_work = False
        if self._requested_for != (self._session.target, self._session.measuring, indexes):
            self._request(indexes)
        if self._all_resident_at != self._pool.residency.version:
            self._upload(indexes, memory, is_urgent)

    def show(self, memory: MemoryPlan, splat_limit: int) -> None:
        if self._shown_for != self._showing(memory):
            self._show(memory, splat_limit)

    def _enter(self, phase: Phase) -> None:
        """Each phase asks for other pages."""
        self.phase, self._requested_for, self.has_work = phase, None, True

    def _request(self, indexes: Indexes) -> None:
        session, planner, target = self._session, self._session.planner, self._session.target
        coarsest = planner.coarsest_under(target, indexes)
        self._coarsest = PageRequests.of(coarsest, _COARSEST_PRIORITY)
        candidates = [each for each in session.measuring if each is not target] or [Selection()]
        self._candidates = PageRequests.joined([PageRequests.of(c, _CANDIDATE_PRIORITY) for c in candidates])
        later = session.renewal.candidates if session.renewal else Selection()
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
                PageRequests(
                    keys[:0], np.zeros(0), dict.fromkeys([*later.chunks, *later.missing], _LATER_PRIORITY)
                ),
                self._candidates,
                PageRequests.of(Selection() if waits else target, _TARGET_PRIORITY),
                PageRequests(keys, np.full(len(keys), _SURROUND_PRIORITY), surround),
                PageRequests.of(standing_in, _STANDING_IN_PRIORITY),
                self._coarsest,
            ]
        )
        self._pool.residency.touch(self, self._all.keys, self._all.priorities)
        # Not loaded, but the last to give way: the view may come to rest where it was.
        resting = session.last_settled.cost.keys
        self._pool.residency.touch(session, resting, np.full(len(resting), _RESTING_PRIORITY))
        # Where the budget allows it, a round's tiles all stay for the next round.
        self._pages_needed = len(distinct(np.concatenate([self._pool.residency.wanted(), later.cost.keys])))
        self._requested_for, self._all_resident_at = (target, session.measuring, indexes), None

    def _upload(self, indexes: Indexes, memory: MemoryPlan, is_urgent: bool) -> None:
        self._pool.provide(self._pages_needed, 2 * self._pages_needed, memory, keep=True)
        # However many the coarsest levels are, a picture without them would have holes.
        coarsest = int(np.count_nonzero(~self._pool.residency.holds(self._coarsest.keys)))
        most = max(coarsest, _UPLOADED_PAGES, 0 if is_urgent else _UPLOADED_SHARE * self._pages_needed)
        upload = self._pool.upload(self._all.keys, self._all.priorities, most)
        self.payloads = upload.lacking
        self.progress = self._share_resident(self._all, indexes) * (
            0.25 if self.phase == Phase.FIRST_PICTURE else 1
        )
        self._all_resident_at = self._pool.residency.version if self.progress == 1 else None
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
            self.has_work = True

    def _share_resident(self, requests: PageRequests, indexes: Indexes) -> float:
        """Chunks that failed do not count: the rest must not wait for them."""
        missing = self._session.target.missing
        waiting = sum(
            not indexes[a].failed[c] and (not indexes[a].decoded[c] or (a, c) in missing)
            for a, c in requests.chunks
        )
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
