"""One viewport's streaming: ask for what its plans need, upload a slice, and say what can be drawn now."""

import numpy as np

from ..core.selection import Plan
from ..lod.leaves.fallback import Showing
from ..streaming.chunk_store import ChunkRequests, ChunkStore
from ..streaming.memory_plan import MemoryPlan, demand, selection_of
from .page_pool import PagePool
from .requests import (
    CANDIDATE_PRIORITY,
    STAND_IN_PRIORITY,
    TARGET_PRIORITY,
    PageRequests,
    floor_in_view,
    wanted_plan,
    wanted_spans,
)
from .view_session import Refinement

UPLOAD_SECONDS = 0.008


class Stream:
    def __init__(self, library: ChunkStore, stock: PagePool, refinement: Refinement) -> None:
        self.shown = Plan([])  # a new object whenever it or its place in the pool changes
        self.is_complete = False  # all of the target is shown
        self.has_floor = False  # the floor in view has been resident once
        self.holds_candidates = False
        self.has_work = False  # another step would achieve something without new data
        self.progress = 0.0
        self._library = library
        self._stock = stock
        self._refinement = refinement
        self._showing = Showing()
        self._gives_way = False
        self._wanted = self._floor = self._candidates = PageRequests.nothing()
        self._needed = 0
        self._wanted_for: object = None
        self._held_at: object = None
        self._shown_for: object = None

    @property
    def failures(self) -> list[str]:
        messages = (self._library.failure(job) for job in self._wanted.chunks if job[0].failed[job[1]])
        return list(dict.fromkeys(filter(None, messages)))

    def release(self) -> None:
        self._stock.residency.release(self)
        self._library.release(self)
        self._wanted_for = self._held_at = self._shown_for = None

    def advance(self, allowance: MemoryPlan, splat_limit: int) -> None:
        self.has_work = False
        self._want()
        self._upload()
        self._show(allowance, splat_limit)

    def _occasion(self) -> object:
        refinement = self._refinement
        return (
            refinement.target,
            refinement.candidates,
            refinement.selection.knowledge(),
            self.has_floor,
            self._gives_way,
        )

    def _want(self) -> None:
        if self._wanted_for == self._occasion():
            return
        library, refinement, target = self._library, self._refinement, self._refinement.target
        self._showing.prepare(target, refinement.selection.knowledge())
        self._floor = floor_in_view(library, target)
        self._candidates = wanted_plan(library, refinement.candidates or Plan([]), CANDIDATE_PRIORITY)
        parts = [self._floor, refinement.selection.floor, self._candidates]
        # Nothing competes with the first complete picture. A tree brings its own coarse rows first.
        if self.has_floor or any(part.cut for part in target.parts):
            parts.append(wanted_plan(library, target, TARGET_PRIORITY))
        if not self._gives_way:
            stand_ins = [
                (part.placement, part.spans_of(self._showing.stand_ins(part))) for part in target.parts
            ]
            parts.append(wanted_spans(library, stand_ins, STAND_IN_PRIORITY))
        self._wanted = PageRequests.join(parts)
        self._stock.residency.touch(self, self._wanted.keys, self._wanted.priorities)
        self._needed = len(self._stock.residency.wanted())
        self._wanted_for, self._held_at = self._occasion(), None

    def _upload(self) -> None:
        stock, wanted = self._stock, self._wanted
        if self._held_at == stock.residency.version:
            return
        stock.provide(self._needed, 2 * self._needed, keep=True)
        outcome = stock.upload(wanted.keys, wanted.priorities, UPLOAD_SECONDS)
        self._library.want(self, ChunkRequests(wanted.chunks, outcome.lacking))
        self.progress = self._share_held(wanted) * (1 if self.has_floor else 0.25)
        self._held_at = stock.residency.version if self.progress == 1 else None
        self.holds_candidates = self._share_held(self._candidates) == 1
        self.has_work = outcome.unfinished or (outcome.blocked and outcome.pages > 0)
        is_stuck = outcome.blocked and not outcome.pages
        if not self.has_floor and (is_stuck or self._share_held(self._floor) == 1):
            self.has_floor = self.has_work = True
        elif is_stuck and not self.is_complete and not self._gives_way:
            # The pool is full of what is on screen, so some of that has to become coarser first.
            self._gives_way = self.has_work = True
        elif is_stuck and self._refinement.candidates:
            self._refinement.finish()

    def _share_held(self, wanted: PageRequests) -> float:
        """Chunks that failed do not count: the rest must not wait for them."""
        waiting = sum(not (shelf.known.decoded[c] or shelf.known.failed[c]) for shelf, c in wanted.chunks)
        held = np.mean(self._stock.residency.holds(wanted.keys)) if len(wanted.keys) else 1
        return float(held) * (1 - waiting / max(1, len(wanted.chunks)))

    def _show(self, allowance: MemoryPlan, splat_limit: float) -> None:
        stock, target = self._stock, self._refinement.target

        def occasion() -> object:
            # Once the target is on screen it is pinned, and only a forced removal can change that.
            version = stock.residency.removals if self.is_complete else stock.residency.version
            return target, self.is_complete, version, self._gives_way, allowance

        if self._shown_for == occasion():
            return
        while True:
            self.shown, is_complete = self._showing.show(target, stock.holds, splat_limit, self._gives_way)
            needs = demand(self._library, selection_of(self.shown))
            if (overflow := needs.overflow(allowance)) <= 1:
                break
            if splat_limit < 1:
                self.shown = Plan([], partial=True)
                break
            splat_limit = min(splat_limit, needs.splats) * 0.95 / overflow
        stock.residency.pin(self, needs.keys)
        if is_complete and (self._gives_way or not self.is_complete):
            # The stand-ins are no longer wanted.
            self._wanted_for, self._gives_way, self.has_work = None, False, True
        self.is_complete = is_complete
        self._shown_for = occasion()
