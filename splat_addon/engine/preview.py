"""A navigating viewport with no window: one step a frame, and in between only the wait for decoding."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import SplatError
from ..core.placement import Placement
from ..core.quality import Quality
from ..core.view import View
from ..streaming.jobs import POLL_SECONDS
from .engine import Engine
from .messages import Frame, Redraw, Report, Status, Stopwatch


@dataclass(frozen=True)
class PreviewReport(Report):
    splats_processed: int


class Preview:
    def __init__(self, engine: Engine, placements: Sequence[Placement], quality: Quality) -> None:
        self._engine, self._placements, self._quality = engine, placements, quality

    def draw(self, view: View) -> Frame:
        """The first call waits for all of its view's data."""
        engine, timed = self._engine, Stopwatch("load", "step", "read")
        is_first, engine.budget.peak_bytes = self not in engine.viewports, engine.budget.used_bytes
        status = self._step(view, timed)
        processed = status.splats_processed
        while is_first and not status.settled:
            while engine.busy and not (status.redraw or engine.poll()):
                time.sleep(POLL_SECONDS)
            status = self._step(view, timed)
            processed = status.splats_processed or processed
        name, texture = self._placements[0].asset.name, engine.viewports[self].layer.texture
        if status.partial:
            raise SplatError(f"{name}: the budget cannot hold even the coarsest levels of what is in view")
        if texture is None or (texture.width, texture.height) != (view.width, view.height):
            raise SplatError(f"{name}: the VRAM budget is too small for a viewport of this resolution")
        with timed("read"):
            color = engine.viewports[self].layer.read()
        memory = (engine.budget.peak_bytes, engine.budget.limit_bytes)
        warnings, device = status.messages + engine.usage().notices, engine.renderer.device.name
        figures = (status.splats_drawn, *memory, timed.seconds)
        return Frame(color, None, PreviewReport(status.allocator, *figures, warnings, 1, device, processed))

    def _step(self, view: View, timed: Stopwatch) -> Status:
        engine = self._engine
        with timed("load"):
            while True:
                engine.poll()
                # A viewport would go on with a coarser level, and say so. A file on disk cannot.
                for error in (
                    e for chunks in engine.chunks.assets.values() for e in chunks.failures.values()
                ):
                    raise SplatError(error)
                if not engine.jobs.busy:
                    break
                time.sleep(POLL_SECONDS)
        with timed("step"):
            status = engine.step(self, Redraw(self._placements, view, self._quality, navigating=True))
        if status.failed:
            raise SplatError(status.messages[0])
        return status
