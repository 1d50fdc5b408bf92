"""One view of the assets that is drawn again and again. Each step does a bounded amount of work."""

import itertools
import time
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from ..core.arrays import Array
from ..core.errors import SplatError
from ..core.placement import Placement, drawable
from ..core.view import MeshOccluder, Occluder, Window
from ..lod.motion import Motion
from ..render.draw_list import DrawList
from ..render.picking import surface_at, surface_depths
from ..streaming.chunk_store import ChunkStore
from ..streaming.memory_plan import MemoryPlan
from .fitting import ViewInputs
from .layer import Layer
from .measuring import MeasuringQueue
from .messages import Redraw, Status
from .page_store import PageStore
from .planning.client import Planning
from .planning.protocol import ViewPlan, ViewRequest

# An animation redraws once for each of its frames, and must not count as still in between.
_SAME_STEPS_BEFORE_STILL = 2
_REMEMBERED_STEPS = 7
# A step uploads for this share of the time between two, within these bounds; at rest, for the longest.
_UPLOADING_SHARE, _UPLOADING_SECONDS = 0.1, (0.002, 0.008)
_LATENCY_DECAY, _LONGEST_LATENCY = 0.97, 60.0
# Viewports never draw in slabs, so even full detail has a budget: the one that VRAM sets.
_NO_BUDGET = 1 << 40
_PARTIAL = "The picture is partial: the budget cannot hold even the coarsest levels of all that is in view."

_numbers = itertools.count()


class _Terms(NamedTuple):
    """What a plan is asked for."""

    content: Hashable  # a list for any other cannot be drawn
    budgeted: Hashable  # while this differs, a list is not the best
    view: Hashable
    occluder_version: int | None  # None for meshes, which may move in any step
    is_still: bool


class Viewport:
    def __init__(self, chunks: ChunkStore, store: PageStore, planning: Planning, redraw: Redraw) -> None:
        self.number = next(_numbers)
        self.layer = Layer(store.renderer)
        self.redraw = redraw  # the latest
        self.status = Status()
        self.plan = ViewPlan()
        self.draw_list: DrawList | None = None
        self._chunks = chunks
        self._store = store
        self._planning = planning
        self._measuring = MeasuringQueue(store.renderer)
        self._inputs = ViewInputs((), redraw.view, redraw.quality)
        # Of the latest step, the latest request, and the plan that is on screen.
        self._terms = self._asked = self._planned = _Terms(None, None, None, 0, False)
        self._occluder: Occluder | None = None
        self._occluder_version = self._same_steps = self._asked_at = 0
        self._history: deque[tuple[float, Array]] = deque(maxlen=_REMEMBERED_STEPS)  # of times and poses
        self._latency = 1.0

    def step(self, memory: MemoryPlan, viewports: int) -> Status:
        """Bring the layer up to date with `redraw`, from what is resident."""
        redraw, planning, renderer = self.redraw, self._planning, self._store.renderer
        self._take_inputs(memory, viewports)
        least, most = _UPLOADING_SECONDS
        seconds = min(max(_UPLOADING_SHARE * self._gap, least), most) if redraw.navigating else most
        planning.advance(self._store, self, seconds)
        if self.plan.error:
            raise SplatError(self.plan.error)
        assert self.draw_list is not None
        renderer.keep_list(self, self.draw_list, planning.incoming)

        processed_before = renderer.splats_processed
        drawn = self.layer.draw(self.draw_list, redraw)
        if self._measuring.orders:
            self._measuring.start_next(drawn, self._occluder)

        can_be_still = not (redraw.navigating or redraw.frozen or self._terms.occluder_version is None)
        again = (
            planning.has_work or bool(self._measuring.orders) or (can_be_still and not self._terms.is_still)
        )
        assets = [self._chunks.of(asset) for asset in dict.fromkeys(p.asset for p in self._inputs.placements)]
        messages = [text for each in assets for text in (*each.warnings, *each.failures.values())]
        return Status(
            redraw=again,
            settled=not (again or planning.is_waiting or self._chunks.awaits(self)),
            progress=self.plan.progress,
            splats_drawn=self.draw_list.splats,
            splats_processed=renderer.splats_processed - processed_before,
            allocator=self.plan.allocator,
            partial=self.plan.partial,
            messages=[*dict.fromkeys([*self.plan.warnings, *messages]), *[_PARTIAL] * self.plan.partial],
        )

    def pick(self, x: float, y: float) -> tuple[Array, Hashable] | None:
        """The point of the splats' surface under a pixel of the last view, and its placement's key."""
        lists = self.draw_list.by_placement() if self.draw_list else []
        occluder = self.redraw.occluder if isinstance(self.redraw.occluder, Occluder) else None
        found = surface_at(self._store.renderer, lists, self.redraw.view, (x, y), occluder)
        return found and (found[0], lists[found[1]].placements[0].key)

    def seen_depths(self, window: Window, cells: Array) -> Array | None:
        if self.draw_list is None:
            return None
        return surface_depths(self._store.renderer, self.draw_list, self.redraw.view, window, cells)

    def release(self) -> None:
        """Hold nothing on the GPU. The next step takes up the same selection again."""
        self.layer.free()
        self.lose_lists()
        self._chunks.release(self)

    # For `Planning`

    @property
    def is_served(self) -> bool:
        planned, now, coverage = self._planned, self._terms, self.plan.coverage
        if planned.content != now.content or not (self.draw_list or self.plan.error):
            return False
        if planned.budgeted != now.budgeted and not self._is_within_budgets():
            return False
        # A still view's list leaves out what its meshes hide.
        has_same_meshes = not planned.is_still or planned.occluder_version == now.occluder_version
        return coverage is None or (has_same_meshes and coverage.includes(self._inputs.view))

    @property
    def needs_plan(self) -> bool:
        is_lost = self.draw_list is None and not self.plan.error
        return is_lost or self.plan.has_work or self._asked != self._terms or self._measuring.has_results

    def request(self, is_urgent: bool) -> ViewRequest:
        self._asked, self._asked_at = self._terms, self._inputs.step
        motion = Motion.of([pose for _, pose in self._history], self._latency)
        measured = self._measuring.collect() if self._measuring.has_results and not is_urgent else {}
        return ViewRequest(
            replace(self._inputs, motion=motion), self.redraw.frozen, self.draw_list is not None, measured
        )

    def expect(self, plan: ViewPlan, seconds: float) -> None:
        self._measuring.keep(plan.tickets)
        self._chunks.request(self, plan.chunks, plan.payloads)
        self._note_latency(seconds / self._gap)

    def adopt(self, plan: ViewPlan) -> None:
        self.plan, self._planned = plan, self._asked
        self.draw_list = plan.draw_list or self.draw_list
        self._measuring.orders |= plan.orders
        self._latency *= _LATENCY_DECAY
        self._note_latency(self._inputs.step - self._asked_at)

    def lose_lists(self) -> None:
        self.draw_list = None
        self._store.renderer.keep_list(self, None, ())
        self._measuring.give_up()

    def _is_within_budgets(self) -> bool:
        lists = [self.draw_list, *(order.draw_list for order in self._measuring.orders.values())]
        fit = all(self._store.renderer.can_sort(each) for each in lists if each)
        return fit and self.draw_list is not None and self.draw_list.splats <= self._inputs.most_splats

    @property
    def _gap(self) -> float:
        """The usual seconds between two steps."""
        gaps = [later[0] - earlier[0] for earlier, later in itertools.pairwise(self._history)]
        return max(median(gaps), 1e-3) if gaps else 1.0

    def _note_latency(self, steps: float) -> None:
        if not self._terms.is_still:
            self._latency = min(max(self._latency, steps), _LONGEST_LATENCY)

    def _with_ready_edits(self, placements: list[Placement]) -> list[Placement]:
        """The old edits stay on screen until the new ones have been put to all that is there."""
        before = {placement.name: placement for placement in self._inputs.placements}
        ready = placements
        changed = [p for p in placements if p.name in before and p.kept and p.kept is not before[p.name].kept]
        if any(self._chunks.lacks_masks(self, placement) for placement in changed):
            ready = [
                replace(p, kept=before[p.name].kept, marks=before[p.name].marks) if p in changed else p
                for p in placements
            ]
        self._chunks.apply_rules(self, [*placements, *ready])
        return ready

    def _take_inputs(self, memory: MemoryPlan, viewports: int) -> None:
        redraw, before = self.redraw, self._terms
        placements, most = (
            self._with_ready_edits(drawable(redraw.placements)),
            redraw.quality.splat_budget or _NO_BUDGET,
        )
        self._history.append((time.perf_counter(), redraw.view.camera_to_world))
        if not isinstance(redraw.occluder, MeshOccluder) and redraw.occluder is not self._occluder:
            is_alike = (
                self._occluder and redraw.occluder and redraw.occluder.lineage is self._occluder.lineage
            )
            self._occluder, self._occluder_version = redraw.occluder, self._occluder_version + (not is_alike)
        version = None if isinstance(redraw.occluder, MeshOccluder) else self._occluder_version
        is_same = version is not None and (redraw.view.signature, version) == (
            before.view,
            before.occluder_version,
        )
        is_same &= _selected(placements) == _selected(self._inputs.placements)
        self._same_steps = self._same_steps + 1 if is_same else 0
        is_still = not redraw.navigating and self._same_steps >= _SAME_STEPS_BEFORE_STILL

        budget = min(most, redraw.navigation_budget or most) if redraw.navigating else most
        quality = replace(redraw.quality, splat_budget=budget)
        self._inputs = ViewInputs(
            placements,
            redraw.view,
            quality,
            memory,
            is_still=is_still,
            viewports=viewports,
            most_splats=most,
            occluder_version=self._occluder_version,
            step=self._inputs.step + 1,
        )
        looks = tuple(placement.signature for placement in placements)
        budgeted = (quality, most, memory, viewports)
        self._terms = _Terms((looks, redraw.frozen), budgeted, redraw.view.signature, version, is_still)


def _selected(placements: Sequence[Placement]) -> list[Hashable]:
    return [placement.selection_signature for placement in placements]
