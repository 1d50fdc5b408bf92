"""One viewport, in the planning worker."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...core.asset import Asset
from ...core.chunk_index import Indexes
from ...core.masks import PageMasks
from ...core.placement import Placement
from ...core.selection import Selection
from ...streaming.chunk_records import ChunkRecords
from ..fitting import ViewInputs
from ..page_pool import PagePool
from ..view_session import Use, ViewSession
from .protocol import MeasuringOrder, ViewPlan, ViewRequest
from .streamer import Phase, Streamer


class ViewPlanner:
    def __init__(self, pool: PagePool, assets: Mapping[Asset, ChunkRecords]) -> None:
        self.session = ViewSession(Use.VIEWPORT)
        self.streamer = Streamer(self.session, pool)
        self._pool = pool
        self._assets = assets
        self._inputs: ViewInputs | None = None  # that the session last had
        self._is_frozen = False
        self._cramped: object = None
        self._listed: tuple[Selection, object] | None = None  # with its placements' signatures
        self._ordered: dict[int, Selection] = {}  # to be measured, by ticket
        self._marks: dict[Hashable, list[PageMasks]] = {}
        self._tickets = itertools.count()

    def release(self) -> None:
        """Hold nothing in the pool. The next plan takes up the same selection again."""
        self.streamer.release()
        self._pool.residency.release(self)
        self._listed, self._ordered = None, {}

    def select(self, request: ViewRequest, is_urgent: bool) -> None:
        """And upload."""
        session, inputs = self.session, request.inputs
        self._listed = self._listed if request.has_list else None
        for ticket, measured in request.measured.items():
            selection = self._ordered.pop(ticket, None)
            if selection and measured and session.renewal:
                session.renewal.observe(selection, measured)
            elif selection and measured and selection is session.to_measure:
                session.observe(selection, measured.grades)
        self._is_frozen = (
            request.is_frozen and self._inputs is not None and inputs.memory == self._inputs.memory
        )
        self._inputs = self._inputs if self._is_frozen and self._inputs else inputs
        indexes = {each.asset: self._assets[each.asset].index for each in self._inputs.placements}
        if not self._is_frozen:
            inputs = self._advance(inputs, indexes)
            if not is_urgent and self.streamer.phase != Phase.FIRST_PICTURE:
                session.renew(inputs, indexes)
        assert inputs.memory
        self.streamer.load(indexes, inputs.memory, is_urgent)

    def plan(self, inputs: ViewInputs, is_urgent: bool) -> ViewPlan:
        """After every viewport's `select`, since they share the pool."""
        session, streamer, planner = self.session, self.streamer, self.session.planner
        assert inputs.memory
        removals = self._pool.residency.removals
        streamer.show(inputs.memory, inputs.most_splats)
        marks = [self._assets[p.asset].masks.get(rule.digest) for p in inputs.placements for rule in p.marks]
        listed = streamer.shown, (removals, [placement.signature for placement in inputs.placements], marks)
        draw_list = None
        if listed != self._listed:
            self._marks = {p.name: self._marks_of(p) for p in inputs.placements if p.marks}
            draw_list = self._pool.draw_list(self._as_placed(inputs.placements), self._marks)
        self._listed, orders = listed, self._order_measurements(is_urgent)
        return ViewPlan(
            draw_list,
            None if self._is_frozen or planner.covers_all_directions else session.coverage,
            orders,
            set(self._ordered),
            streamer.chunks,
            streamer.payloads,
            has_work=streamer.has_work or is_urgent,
            has_picture=streamer.phase != Phase.FIRST_PICTURE,
            progress=streamer.progress,
            allocator=planner.allocator,
            partial=session.target.partial or streamer.shown.partial,
            warnings=planner.warnings,
        )

    def _advance(self, inputs: ViewInputs, indexes: Indexes) -> ViewInputs:
        """Where the pool has no room for a still view's candidates, it is measured as a moving one is."""
        session, still = (
            self.session,
            (inputs.content, inputs.view.signature, inputs.memory, inputs.viewports),
        )
        if inputs.is_still and still != self._cramped:
            session.advance(inputs, indexes)
            if not session.is_cramped:
                return inputs
            self._cramped = still
        session.advance(inputs := replace(inputs, is_still=False), indexes)
        return inputs

    def _order_measurements(self, is_urgent: bool) -> dict[int, MeasuringOrder]:
        """Their pages stay where they are until they have been measured."""
        session, streamer, residency = self.session, self.streamer, self._pool.residency
        wanted, orders = [] if self._is_frozen else session.measuring, {}
        resident = [each for each in wanted if not each.missing or session.renewal]
        resident = [each for each in resident if residency.holds(each.cost.keys).all()]
        self._ordered = {ticket: each for ticket, each in self._ordered.items() if each in resident}
        if not is_urgent and (session.renewal or streamer.phase == Phase.COMPLETE):
            for selection in (each for each in resident if each not in self._ordered.values()):
                self._ordered[ticket := next(self._tickets)] = selection
                draw_list = None if selection is streamer.shown else self._pool.draw_list(selection)
                orders[ticket] = MeasuringOrder(
                    draw_list, session.renewal.vantage if session.renewal else None
                )
        keys = [each.cost.keys for each in self._ordered.values()]
        residency.pin(self, np.concatenate([np.zeros(0, np.int64), *keys]))
        return orders

    def _marks_of(self, placement: Placement) -> list[PageMasks]:
        """A chunk keeps its old marks until it has new ones, so that they do not blink."""
        chunks = self._assets[placement.asset]
        before = [each.by_chunk for each in self._marks.get(placement.name, ())]
        return [
            PageMasks({**old, **chunks.masks_by_chunk(rule.digest)}, len(chunks.palette_owner))
            for rule, old in zip(placement.marks, before or [{}] * len(placement.marks), strict=True)
        ]

    def _as_placed(self, placements: Sequence[Placement]) -> Selection:
        """What is shown, with each placement as it is now: with another look or, if frozen, moved."""
        now, pairs = {placement.name: placement for placement in placements}, {}
        for old in (part.placement for part in self.streamer.shown.parts if part.placement.name in now):
            new = pairs[old] = now[old.name]
            if new.selection_signature != old.selection_signature:
                # Its palettes and its room in the list are those of the placement that was selected for.
                look, marks = replace(new.look, sh_bands=old.look.sh_bands), new.marks if old.marks else ()
                pairs[old] = replace(new, look=look, crops=old.crops, marks=marks)
        return self.streamer.shown.placed(pairs)
