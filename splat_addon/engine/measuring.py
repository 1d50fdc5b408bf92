"""A viewport's measurements: the orders that it has, and those that the GPU may still be working on."""

from collections.abc import Collection
from dataclasses import replace

from ..core.view import Occluder
from ..lod.leaves.contributions import Totals
from ..render import contributions, self_test
from ..render.renderer import DrawPass, Renderer
from .planning.protocol import MeasuringOrder

# Any readback makes the CPU wait for all the GPU's earlier work, so several tiles share one wait.
_READ_TOGETHER = 3


class MeasuringQueue:
    def __init__(self, renderer: Renderer) -> None:
        self.orders: dict[int, MeasuringOrder] = {}
        self._renderer = renderer
        self._started: dict[int, contributions.Measurement] = {}
        self._lost: set[int] = set()

    @property
    def has_results(self) -> bool:
        """That are worth collecting now."""
        return bool(self._lost) or len(self._started) >= (_READ_TOGETHER if self.orders else 1)

    def start_next(self, drawn: DrawPass, occluder: Occluder | None) -> None:
        """Of the pass that was just `drawn`, the order is used again."""
        ticket = next(iter(self.orders))
        draw_list, vantage = self.orders.pop(ticket)
        if vantage is None:
            draw_pass = replace(drawn, draw_list=draw_list or drawn.draw_list)
            self_test.require(self._renderer, draw_pass, self_test.Purpose.MEASURING, occluder is not None)
            self._started[ticket] = contributions.measure(self._renderer, draw_pass, occluder)
        else:
            view, reach, least_pixels = vantage
            draw_pass = DrawPass(
                draw_list or drawn.draw_list, view, contributions.widened(view), is_rough=True
            )
            self_test.require(self._renderer, draw_pass, self_test.Purpose.CARRYING, is_occluded=False)
            self._started[ticket] = contributions.measure_to_carry(
                self._renderer, draw_pass, reach, least_pixels
            )

    def collect(self) -> dict[int, Totals | None]:
        """Each was started in an earlier redraw."""
        results = dict.fromkeys(self._lost) | {
            ticket: each.collect() for ticket, each in self._started.items()
        }
        self._started, self._lost = {}, set()
        return results

    def keep(self, tickets: Collection[int]) -> None:
        self.orders = {ticket: order for ticket, order in self.orders.items() if ticket in tickets}
        for ticket in self._started.keys() - set(tickets):
            self._started.pop(ticket).free()

    def give_up(self) -> None:
        self._lost |= {*self.orders, *self._started}
        self.keep(())
