"""The one sequence that takes a view from coarse to settled. It only decides: its driver loads and measures.

    MOVING <--> COARSE --measured--> EXPLORING --measured twice--> FINISHING --> SETTLED
                   `--------------- nothing to gain by measuring ----------------^

After each `advance`, the driver loads what `target` and `to_measure` lack, and hands a measurement of
`to_measure` to `observe`. A change of the inputs begins the sequence again.
"""

import math
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.chunk_index import Indexes
from ..core.errors import SplatError
from ..core.selection import Capacity, Selection
from ..core.view import Projection
from ..lod.culling import EXACT, Culler, Margin, covers
from ..lod.planner import Planner
from ..lod.selector import Stage
from ..streaming.memory_plan import MemoryPlan
from .fitting import MemoryFit, ViewInputs

EXPLORING_ROUNDS = 2
# A moving view's selection covers a little more than it, so that it serves many frames.
_MARGIN_SHARE = 0.05
_MARGIN_DEPTH_SHARE = 0.04
_DEPTH_SAMPLING = 64
_SELECTING_SHARE_OF_TIME = 0.2


class Use(Enum):
    VIEWPORT = "shows every step, and keeps a coarse surround"
    FRAME = "shows only the end"
    EXTRACT = "has no GPU to measure with, and keeps a coarse surround"


class State(Enum):
    MOVING = "follows the camera"
    COARSE = "has the first selection of a still view"
    EXPLORING = "has candidates that may be better"
    FINISHING = "has the last selection, some of whose chunks may be missing"
    SETTLED = "will not change while the inputs stay"


class _Loaded(NamedTuple):
    """What a selection depends on, besides the view and the measurements."""

    indexes: Indexes
    memory: MemoryPlan | None
    viewports: int
    most_splats: int


class ViewSession:
    def __init__(self, use: Use) -> None:
        self.planner = Planner(keeps_surround=use != Use.FRAME)
        self.fit = MemoryFit(self.planner, is_live=use == Use.VIEWPORT)
        self.state = State.MOVING
        self.target = Selection()  # what should be drawn
        self.to_measure: Selection | None = None
        self.is_behind = False  # the target is of an earlier view
        self._use = use
        self._aimed: ViewInputs | None = None
        self._margin = EXACT
        self._rounds = 0
        self._has_measured = False
        self._next_turn = 0.0
        self._selected_with: _Loaded | None = None
        self._still_view: Sequence[Hashable] = ()
        # Kept so that navigating without moving does not cost another sequence.
        self._last_settled: tuple[Sequence[Hashable], Selection] | None = None

    @property
    def wants_estimates(self) -> bool:
        """Whether a quick measurement of whatever is on screen would improve the next selection."""
        return self.state in (State.MOVING, State.COARSE) and not self.target.complete and self._measures

    def advance(self, inputs: ViewInputs, indexes: Indexes) -> None:
        self._follow(inputs, indexes)
        loaded = _Loaded(indexes, inputs.memory, inputs.viewports, inputs.most_splats)
        has_new_measurement = self._selected_with is None
        if self.state == State.SETTLED or loaded == self._selected_with:
            return
        self._selected_with, is_live = loaded, self._use == Use.VIEWPORT
        if self.state in (State.MOVING, State.COARSE):
            self._select_first(inputs, indexes)
        elif is_live and (has_new_measurement or self.state == State.FINISHING):
            measured = self.fit.select(inputs, indexes, Stage.MEASURED)
            # Pruning may bring a partial selection within the budget, but not without holes.
            if self.target.partial or not measured.partial:
                self._adopt(replace(measured, partial=self.target.partial))
        if self.state == State.EXPLORING:
            self._explore(inputs, indexes)
        if self.state == State.FINISHING:
            if not is_live:
                self.target = self._last_selection(inputs, indexes)
            if not self.target.missing:
                self.settle()

    def observe(self, selection: Selection, contributions: Array) -> None:
        """Take a measurement of `to_measure`, or an estimate from any selection."""
        self.planner.observe(selection, contributions)
        is_round = selection is self.to_measure and contributions.ndim == 2
        if is_round:
            self._rounds, self.to_measure = self._rounds + 1, None
            self.state = State.EXPLORING if self._rounds <= EXPLORING_ROUNDS else State.FINISHING
        # While moving, the next selection comes soon enough by itself.
        if is_round or not self._has_measured:
            self.planner.forget_changes()
            self._selected_with, self._has_measured = None, True

    def revise(self, selection: Selection, grades: Array) -> None:
        """Replace a measurement, and make the last selection again."""
        self.planner.observe(selection, grades)
        self.state, self._selected_with = State.FINISHING, None

    def settle(self) -> None:
        """Keep the target as it is. A driver calls this when it has no room for the candidates."""
        self.state, self.to_measure, self._last_settled = State.SETTLED, None, (self._still_view, self.target)

    @property
    def _measures(self) -> bool:
        inputs = self._aimed
        if inputs is None or inputs.quality.splat_budget is None or self._use == Use.EXTRACT:
            return False
        sortable = inputs.memory.splats // inputs.viewports if inputs.memory else math.inf
        return self.planner.gains_from_measuring(min(inputs.quality.splat_budget, sortable))

    def _follow(self, inputs: ViewInputs, indexes: Indexes) -> None:
        """Begin again, unless the present selection serves these inputs."""
        aimed, view, self.is_behind = self._aimed, inputs.view, False
        failures = [index.failed.tobytes() for index in indexes.values()]
        still_view = (
            *inputs.content,
            view.signature,
            inputs.occluder,
            inputs.memory,
            inputs.viewports,
            *failures,
        )
        if inputs.is_still and still_view == self._still_view:
            return
        if aimed and not inputs.is_still and self.state == State.MOVING and aimed.content == inputs.content:
            if view.signature == aimed.view.signature or covers(aimed.view, self._margin, view):
                return
            self.is_behind = self.planner.covers_all_directions and time.perf_counter() < self._next_turn
            if self.is_behind:
                return
        self._aimed, self._margin = inputs, EXACT if inputs.is_still else self._margin_for(inputs)
        self._still_view, self.state = (still_view, State.COARSE) if inputs.is_still else ((), State.MOVING)
        self._rounds, self._selected_with, self.to_measure = 0, None, None
        # Under a budget, the selection must not depend on which part of the picture is rendered.
        window = inputs.window if inputs.quality.splat_budget is None else None
        cullers = [
            Culler(
                placement,
                view,
                window,
                self._margin,
                [Culler(moved[n], v, window) for v, moved in inputs.others],
            )
            for n, placement in enumerate(inputs.placements)
        ]
        self.planner.aim(cullers, inputs.quality)
        if inputs.is_still and self._last_settled and self._last_settled[0] == still_view:
            self.state, self.target = State.SETTLED, self._last_settled[1]
        if inputs.is_still or (aimed and aimed.quality != inputs.quality):
            self.planner.forget_changes()

    def _margin_for(self, inputs: ViewInputs) -> Margin:
        """Its depth goes by the median distance of a sample of the pages that were last selected."""
        view, distances = inputs.view, [np.zeros(0)]
        if view.projection == Projection.ORTHOGRAPHIC:
            return Margin(_MARGIN_SHARE, _MARGIN_DEPTH_SHARE * view.height / view.focal[1])
        for part in self.target.parts:
            sample = part.spans[::_DEPTH_SAMPLING]
            middles = part.index.page_bounds(sample.chunk, sample.page)[:, :3]
            distances.append(np.linalg.norm(Culler(part.placement, view).in_camera(middles.T), axis=0))
        joined = np.concatenate(distances)
        return Margin(_MARGIN_SHARE, _MARGIN_DEPTH_SHARE * float(np.median(joined) if len(joined) else 0))

    def _select_first(self, inputs: ViewInputs, indexes: Indexes) -> None:
        """A viewport shows its first selection. A frame only measures it, so it takes the cheapest."""
        measures, memory = self._measures, inputs.memory
        if self._use == Use.VIEWPORT:
            started = time.perf_counter()
            self._adopt(self.fit.select(inputs, indexes, Stage.UNMEASURED))
            self._next_turn = started + (time.perf_counter() - started) / _SELECTING_SHARE_OF_TIME
            measures &= not self.target.complete
            if inputs.is_still and not (measures or self.target.missing):
                self.settle()
        elif measures:
            capacity = Capacity(inputs.quality.splat_budget or 0, memory.pages if memory else math.inf)
            self.target = self.planner.select(indexes, capacity, Stage.COARSEST)
            measures = bool(self.target.missing) or memory is None or memory.fits(self.target)
        if not measures and self._use != Use.VIEWPORT:
            self.state = State.FINISHING
        self.to_measure = self.target if measures and inputs.is_still else None

    def _explore(self, inputs: ViewInputs, indexes: Indexes) -> None:
        is_live = self._use == Use.VIEWPORT
        candidates = self.to_measure = self.fit.select(
            inputs, indexes, Stage.EXPLORING, self.target if is_live else None
        )
        if (
            candidates.complete
            and not candidates.missing
            and candidates.splats <= (inputs.quality.splat_budget or 0)
        ):
            self._adopt(candidates)
            self.settle()
        elif is_live and candidates.partial:
            self.settle()

    def _last_selection(self, inputs: ViewInputs, indexes: Indexes) -> Selection:
        for stage in (Stage.MEASURED, Stage.UNMEASURED) if self._rounds else (Stage.UNMEASURED,):
            selection = self.fit.select(inputs, indexes, stage)
            if selection.missing or not selection.partial:
                return selection
        # If it is VRAM that the coarsest levels exceed, slabs can draw them without holes.
        return self.planner.select(indexes, Capacity(inputs.quality.splat_budget or math.inf), Stage.COARSEST)

    def _adopt(self, selection: Selection) -> None:
        self.target = selection
        self.planner.adopt(selection)
        if self.state != State.MOVING:
            # At rest, each selection knows more than the last and may well overrule it.
            self.planner.forget_changes()


def too_few_splats(coarsest: Selection, budget: int) -> SplatError:
    cause = f"a splat budget of {budget:,} would leave holes: the coarsest levels need {coarsest.splats:,}"
    return SplatError(f"{coarsest.parts[0].placement.asset.name}: {cause}")
