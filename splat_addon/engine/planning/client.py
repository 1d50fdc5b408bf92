"""Asks the planning worker for plans, and carries them out a little in each redraw."""

import math
import time
from collections.abc import Collection, Iterator
from typing import Protocol

from ...core.errors import SplatError
from ...render.draw_list import DrawList
from ...streaming.chunk_store import ChunkStore
from ..page_store import PageStore
from .connection import Connection
from .protocol import Plan, PlanRequest, Resize, ViewPlan, ViewRequest

_PAGES_AT_ONCE = 256
_WAITING_SECONDS = 0.0005


class PlannedView(Protocol):
    number: int

    @property
    def is_served(self) -> bool:
        """Whether its list can be drawn for its latest inputs."""

    @property
    def needs_plan(self) -> bool: ...

    def request(self, is_urgent: bool) -> ViewRequest: ...

    def expect(self, plan: ViewPlan, seconds: float) -> None:
        """The pool is about to change as this plan has it."""

    def adopt(self, plan: ViewPlan) -> None: ...

    def lose_lists(self) -> None: ...


class Planning:
    def __init__(self, chunks: ChunkStore, views: Collection[PlannedView]) -> None:
        self.connection = Connection(chunks)
        self.news = 0  # grows whenever viewports have something new to do
        self.incoming: list[DrawList] = []  # of the plan that is being carried out
        self._chunks = chunks
        self._views = views
        self._plan: Plan | None = None
        self._work: Iterator[None] | None = None
        self._is_in_step = False  # the worker knows what the pool holds
        self._results_told = 0
        self._error: SplatError | None = None

    @property
    def has_work(self) -> bool:
        """For the next redraw."""
        return self._plan is not None or self._error is not None or (not self.is_waiting and self._is_due)

    @property
    def is_waiting(self) -> bool:
        return self.connection.awaited is not None

    def poll(self) -> None:
        """It needs no GPU context."""
        was_waiting, worker = self.is_waiting, self.connection.worker
        try:
            plan = self.connection.receive()
        except SplatError as error:
            plan, self._error = None, error
        if worker is not self.connection.worker:
            self._drop_plan()
        elif plan and self._is_in_step:
            self._plan = plan
            for view in self._views:
                if view.number in plan.views:
                    view.expect(plan.views[view.number], plan.seconds)
        self.news += was_waiting and not self.is_waiting

    def advance(self, store: PageStore, view: PlannedView, seconds: float) -> None:
        """Works for about `seconds`, unless `view` has nothing right to draw: then until it has."""
        self._go_on(store, seconds)
        while not view.is_served:
            if self.is_waiting:
                time.sleep(_WAITING_SECONDS)
            elif self._plan is None:
                self._ask(store, [view], is_urgent=True)
            self._go_on(store, math.inf)
        if self._plan is None and not self.is_waiting and self._is_due:
            self._ask(store, self._views, is_urgent=False)

    def start_afresh(self) -> None:
        self._drop_plan()
        if self.connection.worker is not None:
            self.connection.start_afresh()

    def stop(self) -> None:
        self._drop_plan()
        self.connection.stop()

    @property
    def _is_due(self) -> bool:
        has_news = self._results_told != self._chunks.jobs.results
        return any(has_news or view.needs_plan for view in self._views)

    def _ask(self, store: PageStore, views: Collection[PlannedView], is_urgent: bool) -> None:
        slots = None if self._is_in_step else store.hand_to(self)
        store.note_stale_chunks()
        requests = {view.number: view.request(is_urgent) for view in views}
        self.connection.send(PlanRequest(requests, {v.number for v in self._views}, (), slots, is_urgent))
        self._is_in_step, self._results_told = True, self._chunks.jobs.results

    def _go_on(self, store: PageStore, seconds: float) -> None:
        if self._is_in_step and store.user is not self:
            self._drop_plan()
        self.poll()
        if self._error:
            error, self._error = self._error, None
            raise error
        if self._plan is None:
            return
        deadline, self._work = time.perf_counter() + seconds, self._work or self._carry_out(store, self._plan)
        for _ in self._work:
            if time.perf_counter() > deadline:
                return
        self._plan, self._work, self.incoming = None, None, []
        self.news += len(self._views) > 1

    def _carry_out(self, store: PageStore, plan: Plan) -> Iterator[None]:
        for command in plan.commands:
            if isinstance(command, Resize):
                if not store.can_resize(*command):
                    # The budget has shrunk since the plan was asked for.
                    self._drop_plan()
                    return
                for view in () if command.keeps_pages else self._views:
                    view.lose_lists()
                store.resize(*command)
                continue
            for own in (slice(n, n + _PAGES_AT_ONCE) for n in range(0, len(command.keys), _PAGES_AT_ONCE)):
                if not store.store(command.keys[own], command.slots[own]).all():
                    self._drop_plan()
                    return
                yield
        self.incoming = [each.draw_list for each in plan.views.values() if each.draw_list]
        for draw_list in self.incoming:
            while store.renderer.upload_ahead(draw_list):
                yield
        for view in self._views:
            if view.number in plan.views:
                view.adopt(plan.views[view.number])

    def _drop_plan(self) -> None:
        """The worker then has a wrong idea of the pool, and of the pages that the lists on screen need."""
        self._plan, self._work, self.incoming, self._is_in_step = None, None, [], False
        for view in self._views:
            view.lose_lists()
