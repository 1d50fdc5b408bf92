"""A viewport's measurements. Each is read a redraw after it was started, so the viewport never waits."""

from dataclasses import dataclass

from ..core.selection import Plan
from ..render import contributions, self_test
from ..render.renderer import DrawPass
from ..streaming.memory_plan import selection_of
from .page_pool import PagePool
from .streamer import Stream
from .view_session import Refinement, Situation

_STEPS_APART_WHILE_MOVING = 12


@dataclass(frozen=True)
class _Pending:
    plan: Plan
    measurement: contributions.Measurement
    is_round: bool
    is_first: bool


class Measurer:
    def __init__(self, stock: PagePool, refinement: Refinement, stream: Stream) -> None:
        self._stock = stock
        self._refinement = refinement
        self._stream = stream
        self._pending: _Pending | None = None
        self._measured: object = None
        self._steps = 0

    @property
    def is_pending(self) -> bool:
        return self._pending is not None

    def collect(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            pending.plan.observe(pending.measurement.collect())
            # While moving, the next selection comes soon enough by itself.
            if pending.is_round or pending.is_first:
                self._refinement.measured(pending.plan, pending.is_round)

    def discard(self) -> None:
        if self._pending is not None:
            self._pending.measurement.discard()
            self._pending = None

    def start_if_due(self, shot: DrawPass, now: Situation) -> None:
        """`shot` is what is on screen. When it was just drawn, its order is used again."""
        refinement, stream = self._refinement, self._stream
        self._steps += 1
        if not refinement.wants_measurements:
            return
        is_first = self._measured is None
        if now.resting and stream.is_complete and stream.holds_candidates:
            plan, is_round = refinement.candidates or stream.shown, True
            if refinement.candidates:
                shot = DrawPass(self._stock.draw_list(selection_of(plan)), shot.view, shot.window)
        elif refinement.rounds or self._measured == (now.view.signature, now.occluder):
            return
        elif stream.has_floor and (is_first or self._steps >= _STEPS_APART_WHILE_MOVING):
            plan, is_round = stream.shown, False
        else:
            return
        purpose = self_test.Purpose.MEASURING if is_round else self_test.Purpose.MEASURING_PAGES
        self_test.require(self._stock.renderer, shot, purpose, now.occluder is not None)
        measurement = contributions.measure(self._stock.renderer, shot, now.occluder, graded=is_round)
        self._pending = _Pending(plan, measurement, is_round, is_first)
        self._measured, self._steps = (now.view.signature, now.occluder), 0
