"""The one sequence that takes a view from coarse to settled. It only decides: its driver loads and measures.

    MOVING <--> COARSE --measured--> EXPLORING --measured twice--> FINISHING --> SETTLED
                   `--------------- nothing to gain by measuring ----------------^

After each `advance`, the driver loads what `target` and `to_measure` lack, and hands a measurement of
`to_measure` to `observe`. A change of the inputs begins the sequence again. While MOVING, it is the
tiles of a `renewal` that are measured, round after round.
"""

import math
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
from ..lod.culling import Culler
from ..lod.leaves.contributions import showing
from ..lod.motion import Coverage
from ..lod.planner import Planner
from ..lod.selector import Stage
from ..streaming.memory_plan import MemoryPlan
from .fitting import MemoryFit, ViewInputs
from .renewal import Renewal, tiles_of

EXPLORING_ROUNDS = 2
_DEPTH_SAMPLING = 64
_CARRIED_ROUNDS = 3
_BACKING_SHARE = 0.003  # of a frame's budget
# A round is not worth its time unless this share of its candidates is new.
_LEAST_NOVELTY = 0.1


class Use(Enum):
    VIEWPORT = "shows every step, and keeps a coarse surround"
    FRAME = "shows only the end"
    EXTRACT = "measures nothing, and keeps a coarse surround if memory is limited"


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
        self.renewal: Renewal | None = None
        self.coverage = Coverage([])  # the views that the target serves
        self._use = use
        self._aimed: ViewInputs | None = None
        self._rounds = self._held_back = 0
        self._renewed: list[Renewal] = []  # the newest first
        self._renewed_with: MemoryPlan | None = None  # that the present round's tiles fit
        self._is_carrying = False
        self._has_holes = False  # as the first measurement shows
        self._rounds_begun: tuple[object, int] = (None, 0)  # for one view and what is loaded
        self._selected_with: _Loaded | None = None
        self._still_view: Sequence[Hashable] = ()
        # Kept so that navigating without moving does not cost another sequence.
        self._last_settled: tuple[Sequence[Hashable], Selection] | None = None

    @property
    def last_settled(self) -> Selection:
        return self._last_settled[1] if self._last_settled else Selection()

    @property
    def measuring(self) -> list[Selection]:
        """What a viewport should measure next."""
        return self.renewal.next_tiles if self.renewal else [self.to_measure] if self.to_measure else []

    @property
    def is_cramped(self) -> bool:
        """Whether a still view's first selection has filled the pool."""
        target = self.target
        is_final = not (target.missing or target.partial)
        return self.state == State.COARSE and is_final and target.short_of_pages and self._measures

    def advance(self, inputs: ViewInputs, indexes: Indexes) -> None:
        # A viewport asks again only once it has taken in the last plan, which may take many redraws.
        self.planner.note_shown(inputs.step)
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
                self._adopt(replace(measured, partial=measured.partial or self._has_holes))
        if self.state == State.EXPLORING:
            self._explore(inputs, indexes)
        if self.state == State.FINISHING:
            if not is_live:
                self.target = self._last_selection(inputs, indexes)
            if not self.target.missing:
                self.settle()

    def observe(self, selection: Selection, grades: Array) -> None:
        """Take a measurement of `to_measure`."""
        self.planner.observe(selection, grades)
        if not self._rounds:
            budget = self.fit.capacity.splats
            self._has_holes = self.target.partial and (selection.partial or showing(grades) > budget)
            if self._has_holes and self.target.complete:
                # An even sample of a leaf that is too large looks better than its strongest splats.
                self.settle()
                return
        self._rounds, self.to_measure = self._rounds + 1, None
        self.state = State.EXPLORING if self._rounds <= EXPLORING_ROUNDS else State.FINISHING
        self.planner.forget_changes()
        self._selected_with = None

    def renew(self, inputs: ViewInputs, indexes: Indexes) -> None:
        """Begin a round of measuring, if the view is moving and one would help."""
        if self.renewal and not all(indexes[a].decoded[c] for a, c in self.renewal.candidates.chunks):
            self.renewal = None
        if self.renewal or self.state != State.MOVING or self.target.complete or not self._measures:
            return
        seen = (inputs.view.signature, inputs.content, self._selected_with)
        begun = self._rounds_begun[1] if self._rounds_begun[0] == seen else 0
        if begun > EXPLORING_ROUNDS:
            return
        assert inputs.memory
        self._rounds_begun, self._renewed_with = (seen, begun + 1), inputs.memory
        candidates = self.planner.select(indexes, self.fit.capacity, Stage.RENEWING)
        held = np.union1d(self.target.with_ancestors.cost.keys, self.fit.surround_keys)
        new_pages = [
            ~np.isin(part.index.row_keys(part.spans.chunk, part.spans.page), held)
            * (1 + part.index.row_palette_pages[part.spans.chunk] * (part.placement.look.sh_bands > 0))
            for part in candidates.parts
        ]
        free_pages = inputs.memory.pages / inputs.viewports - len(held)
        tiles = tiles_of(
            candidates, inputs.view, self.fit.capacity.splats, np.concatenate(new_pages), free_pages
        )
        self.renewal = (
            Renewal(candidates, inputs.view, self._depth(inputs), inputs.motion, tiles) if tiles else None
        )

    def hold_back(self, splats: int) -> None:
        """Make a frame's last selection again, with room for this many more."""
        self._held_back, self.state, self._selected_with = splats, State.FINISHING, None

    def settle(self) -> None:
        """Keep the target as it is. A driver calls this when it has no room for the candidates."""
        if self.state == State.MOVING:
            self.renewal = None
            return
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
        aimed, view = self._aimed, inputs.view
        failures = [index.failed.tobytes() for index in indexes.values()]
        occluder = (inputs.occluder, inputs.occluder_version)
        still_view = (*inputs.content, view.signature, occluder, inputs.memory, inputs.viewports, *failures)
        if inputs.is_still and still_view == self._still_view:
            return
        has_new_round = self._keep_rounds(inputs)
        # The first selection had no depth to take its margin from.
        has_margin = self.coverage.margin.distance > 0 or not self.target.splats
        if has_margin and not has_new_round and self._goes_on_serving(inputs):
            return
        self._aimed = inputs
        self.coverage = (
            Coverage([view])
            if inputs.is_still
            else Coverage.ahead_of(view, inputs.motion, self._depth(inputs))
        )
        self._still_view, self.state = (still_view, State.COARSE) if inputs.is_still else ((), State.MOVING)
        self._rounds, self._selected_with, self.to_measure = 0, None, None
        self.planner.aim(self._cullers(inputs), inputs.quality, inputs.step)
        serving = [each for each in self._renewed if each.serves(self.coverage)]
        for each in serving:
            self.planner.carry(each.candidates, each.grades)
        self._is_carrying = bool(serving) and self._measures
        if inputs.is_still and self._last_settled and self._last_settled[0] == still_view:
            self.state, self.target = State.SETTLED, self._last_settled[1]
        has_paused = aimed and has_new_round and aimed.view.signature == view.signature
        is_first_round = has_new_round and len(self._renewed) == 1
        if inputs.is_still or has_paused or is_first_round or (aimed and aimed.quality != inputs.quality):
            self.planner.forget_changes()

    def _keep_rounds(self, inputs: ViewInputs) -> bool:
        """Returns whether one has just ended."""
        if self._aimed and self._aimed.content[1:] != inputs.content[1:]:
            self.renewal, self._renewed = None, []
        if self.renewal and self._renewed_with != inputs.memory:
            self.renewal = None
        ended = self.renewal if self.renewal and not self.renewal.waiting else None
        if ended:
            self.planner.weigh(ended.candidates, ended.pixels)
            self._renewed = [ended, *self._renewed][:_CARRIED_ROUNDS]
        if ended or inputs.is_still:
            self.renewal = None
        return ended is not None

    def _goes_on_serving(self, inputs: ViewInputs) -> bool:
        aimed, view, motion = self._aimed, inputs.view, inputs.motion
        if not aimed or inputs.is_still or self.state != State.MOVING or aimed.content != inputs.content:
            return False
        return aimed.view.signature == view.signature or (
            aimed.view.signature[1:] == view.signature[1:]
            and all(map(self.coverage.includes, (view, motion.ahead(view, motion.notice))))
        )

    def _cullers(self, inputs: ViewInputs) -> list[Culler]:
        (view, *ahead), margin = self.coverage.views, self.coverage.margin
        # Under a budget, the selection must not depend on which part of the picture is rendered.
        window = inputs.window if inputs.quality.splat_budget is None else None
        others = [*inputs.others, *((each, inputs.placements) for each in ahead)]
        return [
            Culler(
                placement,
                view,
                window,
                margin,
                [Culler(moved[n], v, window, margin) for v, moved in others],
                inputs.only,
            )
            for n, placement in enumerate(inputs.placements)
        ]

    def _depth(self, inputs: ViewInputs) -> float:
        """The median distance of a sample of the pages that were last selected; or an orthographic height."""
        if inputs.view.projection == Projection.ORTHOGRAPHIC:
            return inputs.view.height / inputs.view.focal[1]
        distances = [np.zeros(0)]
        for part in self.target.parts:
            sample = part.spans[::_DEPTH_SAMPLING]
            middles = part.index.page_bounds(sample.chunk, sample.page)[:, :3]
            distances.append(np.linalg.norm(Culler(part.placement, inputs.view).in_camera(middles.T), axis=0))
        joined = np.concatenate(distances)
        return float(np.median(joined)) if len(joined) else 0.0

    def _select_first(self, inputs: ViewInputs, indexes: Indexes) -> None:
        """A viewport shows its first selection. A frame only measures it, so it takes the cheapest."""
        measures, memory = self._measures, inputs.memory
        if self._use == Use.VIEWPORT:
            carried = self.fit.select(inputs, indexes, Stage.CARRIED) if self._is_carrying else None
            is_whole = carried and not carried.partial
            self._adopt(
                carried if carried and is_whole else self.fit.select(inputs, indexes, Stage.UNMEASURED)
            )
            if measures and inputs.is_still and self.target.partial:
                # Most of a city's coarsest level is hidden, and what shows of it may fit.
                self.to_measure = self.fit.whole_coarsest(inputs, indexes, self.target)
                if self.to_measure:
                    return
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
        elif self._rounds > 1 and candidates.unmeasured < _LEAST_NOVELTY * candidates.splats:
            self.state, self.to_measure = State.FINISHING, None

    def _last_selection(self, inputs: ViewInputs, indexes: Indexes) -> Selection:
        attempts, budget = [(inputs, Stage.UNMEASURED)], inputs.quality.splat_budget
        if self._rounds and budget:
            fewer = replace(
                inputs.quality, splat_budget=budget - (self._held_back or int(budget * _BACKING_SHARE))
            )
            attempts.insert(0, (replace(inputs, quality=fewer), Stage.MEASURED))
        for own, stage in attempts:
            selection = self.fit.select(own, indexes, stage)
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


def too_few_splats(coarsest: Selection, budget: int, need: str = "") -> SplatError:
    need = need or f"the coarsest levels need {coarsest.splats:,}"
    cause = f"a splat budget of {budget:,} would leave holes: {need}"
    return SplatError(f"{coarsest.parts[0].placement.asset.name}: {cause}")
