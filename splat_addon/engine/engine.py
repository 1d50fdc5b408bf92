"""The one owner of scenes, workers and GPU memory in a process."""

import math
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..core.asset import Asset, ReadOptions
from ..core.chunk import Splats
from ..core.errors import SplatError
from ..core.placement import Placement, drawable
from ..core.quality import Quality
from ..core.selection import Capacity
from ..core.view import Occluder, View, Window
from ..lod.planner import Planner
from ..streaming.budget import MB, WITHOUT_SIGNAL, AllocationError, Budget, automatic_size, free_ram_bytes
from ..streaming.chunk_store import ChunkRequests, ChunkStore
from ..streaming.memory_plan import SMALLEST_BUDGET
from .extract import gather
from .loader import missing_chunks
from .results import Frame, Usage

if TYPE_CHECKING:
    from .page_pool import PagePool
    from .viewport import Viewport


@dataclass(frozen=True)
class Settings:
    vram_budget_bytes: int | None = None  # None is automatic
    reported_vram_bytes: int | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    has_window: bool = False


class Engine:
    def __init__(self) -> None:
        # Blender runs an interactive render on its own thread. A viewport waits its turn without blocking.
        self.lock = threading.RLock()
        self.library = ChunkStore()
        self.budget = Budget(WITHOUT_SIGNAL)
        self.viewports: dict[Hashable, Viewport] = {}
        self._settings = Settings()
        self._stock: PagePool | None = None
        self._shared_free_bytes: int | None = None
        self._after_failure: float = math.inf
        self._notices: list[str] = []
        self._has_news = False
        self._usage = Usage(0, 0, WITHOUT_SIGNAL, 0, [])

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Gives False at once while another thread uses the engine."""
        mine = self.lock.acquire(blocking=False)
        try:
            yield mine
        finally:
            if mine:
                self.lock.release()

    @property
    def stock(self) -> "PagePool":
        """Needs a GPU context."""
        if self._stock is None:
            from .page_pool import PagePool

            self._stock = PagePool(self.budget, self.library)
            self._shared_free_bytes = free_ram_bytes() if self._stock.renderer.device.shares_ram else None
            self._apply_limit()
        return self._stock

    @property
    def busy(self) -> bool:
        with self.turn() as mine:
            return not mine or self._has_news or self.library.busy

    @property
    def has_window(self) -> bool:
        return self._settings.has_window

    def configure(self, settings: Settings) -> None:
        with self.turn() as mine:
            if mine and settings != self._settings:
                if settings.vram_budget_bytes != self._settings.vram_budget_bytes:
                    self._after_failure, self._notices = math.inf, []
                self._settings = settings
                self.library.options = settings.options
                self._apply_limit()

    def usage(self) -> Usage:
        with self.turn() as mine:
            if mine:
                budget, resident = self.budget, self._stock.resident_splats if self._stock else 0
                self._usage = Usage(
                    budget.used_bytes, budget.peak_bytes, budget.limit_bytes, resident, self._notices
                )
        return self._usage

    def open(self, location: str) -> Asset:
        with self.lock:
            return self.library.open(location)

    def try_open(self, location: str) -> Asset | None:
        with self.turn() as mine:
            return self.library.try_open(location) if mine else self.library.catalogue.assets.get(location)

    def forget(self, location: str) -> None:
        with self.turn() as mine:
            if mine:
                self.library.catalogue.forget(location)

    def retain(self, locations: Iterable[str]) -> None:
        """Let go of every other scene. With none left, the workers and all GPU memory go too."""
        with self.turn() as mine:
            if not mine:
                return
            dropped = self.library.retain(locations)
            for viewport in self.viewports.values() if dropped else ():
                viewport.forget_scenes()
            if self._stock is not None:
                self._stock.forget(dropped)
                if not self.library.shelves:
                    self._release_gpu()

    def poll(self) -> bool:
        """Returns whether viewports should redraw."""
        with self.turn() as mine:
            if not mine:
                return False
            has_news, self._has_news = self.library.poll() or self._has_news, False
            return self.library.reopen_changed() or has_news

    def collect(self) -> None:
        """What one viewport collects may be what another waits for, so `poll` still reports it."""
        if self.library.poll():
            self._has_news = True

    def prefetch(self, placements: Sequence[Placement], view: View, quality: Quality) -> None:
        """Start decoding what a frame is sure to need, and return."""
        with self.lock:
            library, planner = self.library, Planner(surround=False)
            placements = drawable(placements)
            planner.aim(placements, view, quality)
            knowledge = [library.shelf(placement.asset).known for placement in placements]
            budget = quality.splat_budget
            make = planner.floor if budget and planner.measures(budget) else planner.plan
            library.prefetch(
                ChunkRequests(missing_chunks(library, make(knowledge, Capacity(budget or math.inf))))
            )

    def render(
        self,
        placements: Sequence[Placement],
        view: View,
        quality: Quality,
        occluder: Occluder | None = None,
        window: Window | None = None,
        depth: bool = False,
        progress: Callable[[float], None] | None = None,
    ) -> Frame:
        """Blocks until the frame is complete. `progress` may raise to cancel."""
        from .frame import FinalFrame, Request

        request = Request(
            drawable(placements), view, quality, occluder, window or view.whole, depth, progress
        )
        with self.lock:
            stock = self.stock
            stock.renderer.memory.frames_are_presented = False
            # The frame has the whole budget. Pages that it does not displace are still there afterwards.
            for viewport in self.viewports.values():
                viewport.release()
                self._has_news = True
            while True:
                try:
                    frame = FinalFrame(request, self.library, stock, self.budget).render()
                except AllocationError as error:
                    self.halve_budget(error)
                else:
                    return replace(
                        frame, report=replace(frame.report, warnings=frame.report.warnings + self._notices)
                    )

    def gather(self, placements: Sequence[Placement], view: View, quality: Quality) -> list[Splats]:
        with self.lock:
            return gather(self.library, placements, view, quality)

    def viewport(self, key: Hashable) -> "Viewport":
        from .viewport import Viewport

        if key not in self.viewports:
            # A render on another thread may be walking the old dictionary.
            self.viewports = self.viewports | {key: Viewport(self)}
        return self.viewports[key]

    def close_viewports(self, keep: Iterable[Hashable] = ()) -> None:
        with self.turn() as mine:
            for key in self.viewports.keys() - set(keep) if mine else ():
                self.viewports.pop(key).forget_scenes()

    def halve_budget(self, error: AllocationError) -> None:
        """The pool is rebuilt by whatever draws next."""
        if self.budget.limit_bytes < 2 * SMALLEST_BUDGET:
            self._release_gpu()
            raise SplatError(f"the GPU is out of memory: {error}")
        self._after_failure = self.budget.limit_bytes // 2
        self._notices = [f"The VRAM budget was halved to {self._after_failure / MB:.0f} MB: {error}"]
        self._release_gpu()
        self._apply_limit()

    def close(self) -> None:
        with self.lock:
            self.close_viewports()
            self.library.retain(())
            self._release_gpu()
            self._stock = None

    def _apply_limit(self) -> None:
        settings = self._settings
        weak = self._stock is not None and self._stock.renderer.device.weak
        automatic = automatic_size(settings.reported_vram_bytes, self._shared_free_bytes, weak)
        limit = int(min(settings.vram_budget_bytes or automatic, self._after_failure))
        if limit != self.budget.limit_bytes:
            if self.budget.used_bytes > limit:
                self._release_gpu()
            self.budget.limit_bytes, self.budget.peak_bytes = limit, self.budget.used_bytes

    def _release_gpu(self) -> None:
        for viewport in self.viewports.values():
            viewport.free_layer()
        if self._stock is not None:
            self._stock.release()


_engine: Engine | None = None


def shared() -> Engine:
    global _engine
    if _engine is None:
        _engine = Engine()
    return _engine


def running() -> Engine | None:
    return _engine


def shutdown() -> None:
    global _engine
    if _engine is not None:
        _engine.close()
        _engine = None
