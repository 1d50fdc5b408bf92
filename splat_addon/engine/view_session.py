"""When a viewport plans and measures: now and then while it moves, and in rounds once it rests."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.placement import Placement
from ..core.quality import Quality
from ..core.selection import Plan
from ..core.view import Occluder, View
from ..lod.leaves.auto import Stage
from ..lod.planner import ROUNDS
from ..streaming.chunk_store import ChunkStore
from ..streaming.memory_plan import MemoryPlan
from .fitting import LiveSelection

_PLANNING_SHARE_OF_TIME = 0.2


@dataclass(frozen=True)
class Situation:
    """All that a viewport's selection depends on."""

    placements: Sequence[Placement]
    view: View
    quality: Quality
    occluder: Occluder | None
    resting: bool
    allowance: MemoryPlan
    viewports: int
    most_splats: int  # the full budget, of which `quality` has only a part while navigating


class Refinement:
    """`target` is what should be on screen, and `candidates` what should be measured next."""

    def __init__(self, library: ChunkStore) -> None:
        self.selection = LiveSelection(library)
        self.target = Plan([])
        self.candidates: Plan | None = None
        self.rounds = 0  # measurements taken of this resting view
        self.is_finished = False
        self.is_behind = False  # the target is of an earlier view
        self._library = library
        self._splats = 0
        self._next_turn = 0.0
        self._question: object = None
        self._planned_for: object = None
        # The last finished refinement, so that navigating without moving does not cost another.
        self._answer: tuple[object, Plan] | None = None

    @property
    def wants_measurements(self) -> bool:
        return not (
            self.is_finished or self.target.complete or self._is_sampled
        ) and self.selection.planner.measures(self._splats)

    @property
    def _is_sampled(self) -> bool:
        return any(part.sampled is not None for part in self.target.parts)

    def update(self, now: Situation) -> None:
        selection = self.selection
        self._splats = min(now.quality.splat_budget or 0, now.allowance.splats // now.viewports)
        failures = [self._library.shelf(p.asset).known.failed.tobytes() for p in now.placements]
        seen = (now.view.signature, [p.selection_signature for p in now.placements], now.occluder)
        question = (seen, now.quality, now.allowance, now.viewports, failures) if now.resting else None
        is_about_same = selection.aim is not None and selection.aim.is_about(now.placements, now.quality)
        is_served = (
            is_about_same and selection.aim is not None and selection.aim.serves(now.view, now.resting)
        )
        # A selection that covers every direction only gets blurrier as it ages, so it can wait its turn.
        may_wait = (
            is_about_same and not (now.resting or self._question) and selection.planner.covers_all_directions
        )
        self.is_behind = may_wait and not is_served and time.perf_counter() < self._next_turn
        if not (is_served or self.is_behind) or question != self._question:
            selection.point(now.placements, now.view, now.quality, now.resting)
            self._question, self._planned_for = question, None
            self.rounds, self.is_finished, self.candidates = 0, False, None
            if self._answer and self._answer[0] == question:
                self.target, self.is_finished = self._answer[1], True

        occasion = (selection.knowledge(), now.allowance, now.viewports, now.most_splats)
        limits = occasion[1:]
        if self.is_finished or occasion == self._planned_for:
            return
        if self.rounds == 0:
            started = time.perf_counter()
            self._adopt(selection.plan(Stage.MOVING, *limits))
            self._next_turn = started + (time.perf_counter() - started) / _PLANNING_SHARE_OF_TIME
        elif self._planned_for is None:
            settled = selection.plan(Stage.SETTLED, *limits)
            if self.target.partial:
                # Leaving out single splats may bring it within the budget, but not without holes.
                self._adopt(replace(settled, partial=True))
            else:
                self._adopt(self.target if settled.partial else settled)
        self._planned_for = occasion
        if self.rounds > ROUNDS:
            self.finish()
        elif self.rounds:
            self.candidates = selection.plan(Stage.EXPLORING, *limits, beside=self.target)
            if self.candidates.partial:
                self.finish()

    def measured(self, plan: Plan, is_round: bool) -> None:
        """`plan` has been measured, so plan again. A measurement of an earlier view is not a round."""
        if is_round and [part.survey for part in plan.parts] == self.selection.planner.surveys:
            self.rounds += 1
        self.selection.planner.forget_changes()
        self._planned_for = None

    def finish(self) -> None:
        self.is_finished, self.candidates = True, None
        self._answer = (self._question, self.target)

    def _adopt(self, plan: Plan) -> None:
        self.target = plan
        self.selection.planner.adopt(plan)
        if self._question is not None:
            # At rest, each plan knows more than the last and may well overrule it.
            self.selection.planner.forget_changes()
