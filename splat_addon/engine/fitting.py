"""A viewport's selection over time: it follows a moving camera cheaply, and refines for a still one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.chunk_index import ChunkIndex
from ..core.placement import Placement
from ..core.quality import Quality
from ..core.selection import Capacity, Plan
from ..core.view import Projection, View
from ..lod.culling import EXACT, Margin, covers, lengths
from ..lod.leaves.auto import Stage
from ..lod.leaves.selector import with_sample
from ..lod.planner import Planner
from ..streaming.chunk_store import ChunkStore
from ..streaming.memory_plan import MOST_CHUNKS, Fitter, MemoryPlan, demand, page_overflow, selection_of
from .requests import Floor, PageRequests, floor_in_view, wanted_plan

# A selection covers a little more than the view, so that it serves many frames of a move.
_MARGIN_SHARE = 0.05
_MARGIN_DEPTH_SHARE = 0.04
_DEPTH_SAMPLING = 64
# Old levels stay until their replacements are resident, so the targets leave room for both.
_POOL_SHARE = 0.9
_FLOOR_SHARE = 0.45


@dataclass(frozen=True)
class Aim:
    placements: Sequence[Placement]
    view: View
    quality: Quality
    margin: Margin

    def is_about(self, placements: Sequence[Placement], quality: Quality) -> bool:
        return quality == self.quality and _signatures(placements) == _signatures(self.placements)

    def serves(self, view: View, exact: bool) -> bool:
        if self.margin == EXACT:
            return view.signature == self.view.signature and exact
        return not exact and (view.signature == self.view.signature or covers(self.view, self.margin, view))


class LiveSelection:
    def __init__(self, library: ChunkStore) -> None:
        self.planner = Planner(surround=True)
        self.aim: Aim | None = None
        self.floor = PageRequests.nothing()
        self._library = library
        self._floor = Floor()
        self._fitters = {stage: Fitter() for stage in Stage}
        self._typical_depth = 0.0

    def knowledge(self) -> list[ChunkIndex]:
        assert self.aim is not None
        return [self._library.shelf(placement.asset).known for placement in self.aim.placements]

    def point(self, placements: Sequence[Placement], view: View, quality: Quality, exact: bool) -> None:
        depth = (
            view.height / view.focal[1] if view.projection == Projection.ORTHOGRAPHIC else self._typical_depth
        )
        margin = EXACT if exact else Margin(_MARGIN_SHARE, _MARGIN_DEPTH_SHARE * depth)
        if self.aim is not None and (exact or quality != self.aim.quality):
            self.planner.forget_changes()
        self.aim = Aim(placements, view, quality, margin)
        self.planner.aim(placements, view, quality, margin)

    def plan(
        self,
        stage: Stage,
        allowance: MemoryPlan,
        viewports: int,
        most_splats: int,
        beside: Plan | None = None,
    ) -> Plan:
        """`beside` stays resident too. Rather than leave holes, the budget grows up to `most_splats`."""
        assert self.aim is not None
        budget = self.aim.quality.splat_budget or most_splats
        surveys, most = self.planner.surveys, int(allowance.pages * _POOL_SHARE * _FLOOR_SHARE)
        if stage == Stage.MOVING:
            self.floor = self._floor.wanted(self._library, surveys, self.knowledge(), most, most // viewports)
        plan = self._fitted(stage, allowance, viewports, budget, beside)
        while plan.partial and budget < min(most_splats, allowance.splats):
            budget = min(2 * budget, most_splats)
            plan = self._fitted(stage, allowance, viewports, budget, beside)
        if stage == Stage.MOVING and plan.partial and not self._floor.is_whole:
            # What is in view comes before the surround.
            self.floor = PageRequests.nothing()
            plan = self._fitted(stage, allowance, viewports, budget, beside)
        self._typical_depth = _typical_depth(plan, self.knowledge()) or self._typical_depth
        return plan

    def _fitted(
        self, stage: Stage, allowance: MemoryPlan, viewports: int, budget: int, beside: Plan | None
    ) -> Plan:
        library, knowledge = self._library, self.knowledge()
        pool = int(allowance.pages * _POOL_SHARE)
        shared = len(self.floor.keys) if self._floor.is_whole else 0
        pages = shared + (pool - shared) / viewports
        kept = [self.floor.keys] + ([wanted_plan(library, beside, 0).keys] if beside else [])
        # What is kept anyway is taken off both sides, since a smaller plan cannot reduce it.
        fixed = page_overflow(np.concatenate(kept), pages, math.inf)

        def overflows(plan: Plan) -> tuple[float, float]:
            needs = demand(library, selection_of(plan))
            keys = [needs.keys, *kept]
            if any(part.cut for part in plan.parts):
                keys.append(wanted_plan(library, plan, 0).keys)
            if not self._floor.is_whole:
                keys.append(floor_in_view(library, plan).keys)
            of_pages = page_overflow(np.concatenate(keys), pages, MOST_CHUNKS / viewports)
            of_pages = (of_pages - fixed) / max(1 - fixed, 0.02)
            of_sort = needs.overflow(allowance)
            return (max(of_pages, of_sort), 0.0) if stage == Stage.EXPLORING else (of_pages, of_sort)

        def make(capacity: Capacity) -> Plan:
            plan = self.planner.plan(knowledge, capacity, stage)
            return with_sample(plan, knowledge, capacity) if plan.partial and stage == Stage.MOVING else plan

        return self._fitters[stage].fit(
            make,
            overflows,
            budget,
            allowance.splats,
            pages - len(self.floor.keys) / 2,
        )


def _signatures(placements: Sequence[Placement]) -> list[object]:
    return [placement.selection_signature for placement in placements]


def _typical_depth(plan: Plan, knowledge: list[ChunkIndex]) -> float:
    """The median distance of a sample of the selected pages."""
    distances = [np.zeros(0)]
    for part, known in zip(plan.parts, knowledge, strict=True):
        sample, to_camera = part.spans[::_DEPTH_SAMPLING], part.survey.culler.to_camera[:3]
        middles = known.page_bounds(sample.chunk, sample.page)[:, :3]
        distances.append(lengths(to_camera[:, :3] @ middles.T + to_camera[:, 3:]))
    joined = np.concatenate(distances)
    return float(np.median(joined)) if len(joined) else 0.0


def with_budget(quality: Quality, budget: int | None) -> Quality:
    """Viewports never draw in slabs, so even "full detail" is a budget: the one that VRAM sets."""
    budgets = [each for each in (quality.splat_budget, budget) if each]
    return replace(quality, splat_budget=min(budgets, default=1 << 40))
