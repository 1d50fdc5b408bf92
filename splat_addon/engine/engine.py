"""The one owner of assets, workers and GPU memory in a process."""

import math
import operator
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ..building.build import Build
from ..core.arrays import Array
from ..core.asset import Asset
from ..core.chunk import Splats
from ..core.errors import SplatError
from ..core.lighting import Lighting
from ..core.placement import Placement, drawable
from ..core.quality import Quality
from ..core.view import Occluder, View, Window
from ..streaming.budget import MB, WITHOUT_SIGNAL, AllocationError, Budget, automatic_size, free_ram_bytes
from ..streaming.chunk_store import ChunkStore
from ..streaming.jobs import Job, JobPool
from ..streaming.memory_plan import SMALLEST_BUDGET, TARGET_SHARE, MemoryPlan, divide, sharing
from .extract import extract
from .fitting import ViewInputs, Viewpoint
from .messages import Frame, OnGpu, Redraw, Report, Settings, Status, Usage
from .open_assets import OpenAssets
from .page_pool import PagePool
from .page_store import PageStore
from .planning.client import Planning
from .view_session import Use, ViewSession

# These need `gpu`, and the command line has the workers decode before it starts Blender.
if TYPE_CHECKING:
    from ..render.renderer import Renderer
    from .frame import FinalFrame
    from .viewport import Viewport

# Of the whole VRAM budget, for a splat with no SH.
_BYTES_PER_SPLAT = 40


class Engine:
    def __init__(self) -> None:
        self.jobs = JobPool()
        self.chunks = ChunkStore(self.jobs)
        self.assets = OpenAssets(self.chunks)
        self.budget = Budget(WITHOUT_SIGNAL)
        self.viewports: dict[Hashable, Viewport] = {}
        self.planning = Planning(self.chunks, self.viewports.values())
        # Blender runs an interactive render on its own thread. The window does not wait for its turn.
        self._lock = threading.RLock()
        self._settings = Settings()
        self._store: PageStore | None = None
        self._frames_pool: PagePool | None = None
        self._shared_free_bytes: int | None = None
        self._after_failure: float = math.inf
        self._notices: list[str] = []
        self._news_told = 0
        # Trying again for the same would bring news of its plan, and with that another redraw.
        self._failed: dict[Hashable, tuple[object, Status]] = {}
        self._usage = Usage(0, WITHOUT_SIGNAL, [])

    @property
    def store(self) -> PageStore:
        """Needs a GPU context."""
        if self._store is None:
            from ..render.renderer import Renderer
            from ..render.textures import GpuMemory

            self._store = PageStore(Renderer(GpuMemory(self.budget)), self.chunks.assets)
            self._shared_free_bytes = free_ram_bytes() if self.renderer.device.shares_ram else None
            self._apply_limit()
        return self._store

    @property
    def renderer(self) -> "Renderer":
        return self.store.renderer

    @property
    def busy(self) -> bool:
        with self._turn() as mine:
            is_working = self.jobs.busy or self.planning.is_waiting or self.assets.is_building
            return not mine or self._news_told != self._news or is_working

    def configure(self, settings: Settings) -> None:
        with self._turn() as mine:
            if mine and settings != self._settings:
                if settings.vram_budget_bytes != self._settings.vram_budget_bytes:
                    self._after_failure, self._notices = math.inf, []
                self._settings, self.chunks.options = settings, settings.options
                self._apply_limit()

    def usage(self) -> Usage:
        with self._turn() as mine:
            if mine:
                self._usage = Usage(self.budget.used_bytes, self.budget.limit_bytes, self._notices)
        return self._usage

    def poll(self) -> bool:
        """Returns whether viewports should redraw: also for news that another caller's poll brought."""
        with self._turn() as mine:
            if not mine:
                return False
            self.chunks.poll()
            self.planning.poll()
            told, self._news_told = self._news_told, self._news
            has_built = self.assets.advance_builds()
            return self.assets.forget_changed() or has_built or told != self._news

    # Assets

    def open(
        self,
        location: str,
        splat_budget: int | None = None,
        progress: Callable[[float], None] = lambda _: None,
    ) -> Asset:
        """For a final frame. It waits for the levels that the budget needs; no budget means full detail."""
        with self._lock:
            return self.assets.open(location, splat_budget, progress)

    def try_open(self, location: str, splat_budget: int | None = None) -> Asset | None:
        """For a viewport with this budget, or a panel."""
        with self._turn() as mine:
            if not mine:
                return (
                    self.assets.by_location[location].shown if location in self.assets.by_location else None
                )
            if splat_budget:
                # It has then started by the time that the asset is open.
                self.planning.connection.start()
            fitting = max(self.budget.limit_bytes // _BYTES_PER_SPLAT, 1)
            return self.assets.try_open(location, splat_budget and min(splat_budget, fitting))

    def builds(self) -> list[Build]:
        return [each.build for each in list(self.assets.by_location.values()) if each.build]

    def build_of(self, location: str) -> Build | None:
        opened = self.assets.by_location.get(location)
        return opened.build if opened else None

    def set_building(self, location: str, is_on: bool) -> None:
        with self._turn() as mine:
            if mine and (opened := self.assets.by_location.get(location)) and opened.build:
                if is_on:
                    self.assets.start_build(opened)
                else:
                    opened.build.cancel()

    def submit(self, job: Job) -> bool:
        """False while a render has the engine."""
        with self._turn() as mine:
            if mine:
                self.jobs.add(job)
            return mine

    def adopt(self, location: str, asset: Asset, wait: bool) -> bool:
        """Use an asset that was opened afresh. Without `wait`, False while a render has the engine."""
        with self._turn(wait) as mine:
            if mine:
                self.assets.adopt(location, asset)
            return mine

    def retain(self, locations: Collection[str]) -> None:
        """Let go of every other asset. With none left, the workers and all GPU memory go too."""
        with self._turn() as mine:
            if not mine:
                return
            self.assets.retain(locations)
            if dropped := self.chunks.retain(set(self.assets)):
                self.close_viewports()
                self.planning.start_afresh()
            if not locations:
                self.jobs.stop(unless_wanted=True)
                self.planning.stop()
            if self._store is not None:
                if dropped:
                    self._store.forget([chunks.number for chunks in dropped])
                if not self.chunks.assets:
                    self._release_gpu()

    # Viewports

    def step(self, key: Hashable, redraw: Redraw) -> Status:
        """Bring the viewport `key` up to date, as far as a bounded amount of work allows."""
        from .viewport import Viewport

        with self._turn() as mine:
            if not mine:
                return replace(
                    self.viewports[key].status if key in self.viewports else Status(),
                    redraw=False,
                    settled=False,
                )
            shown = [placement.signature for placement in redraw.placements]
            asked = (shown, redraw.view.signature, redraw.quality, self.budget.limit_bytes, self.jobs.results)
            if key in self._failed and self._failed[key][0] == asked:
                return self._failed[key][1]
            try:
                viewport = self.viewports[key] = self.viewports.get(key) or Viewport(
                    self.chunks, self.store, self.planning, redraw
                )
                viewport.redraw = redraw
                self.chunks.poll()
                try:
                    viewport.status = viewport.step(self._share_memory(), len(self.viewports))
                except AllocationError as error:
                    self._halve_budget(error)
                    return Status(redraw=True)
            except SplatError as error:
                if key in self.viewports:
                    self.viewports.pop(key).release()
                self._failed[key] = (
                    asked,
                    Status(settled=True, partial=True, failed=True, messages=[str(error)]),
                )
                return self._failed[key][1]
            return viewport.status

    def present(self, key: Hashable) -> None:
        with self._turn() as mine:
            if mine and key in self.viewports:
                self.viewports[key].layer.present()

    def pick(self, key: Hashable, x: float, y: float) -> tuple[Array, Hashable] | None:
        with self._turn() as mine:
            return self.viewports[key].pick(x, y) if mine and key in self.viewports else None

    def seen_depths(self, key: Hashable, window: Window, cells: Array) -> Array | None:
        with self._turn() as mine:
            return self.viewports[key].seen_depths(window, cells) if mine and key in self.viewports else None

    def close_viewports(self, keep: Collection[Hashable] = ()) -> bool:
        """Returns whether there were any to close."""
        with self._turn() as mine:
            closing = self.viewports.keys() - set(keep) if mine else set()
            self._failed = {key: failure for key, failure in self._failed.items() if key in keep}
            for key in closing:
                self.viewports.pop(key).release()
            return bool(closing)

    # Final frames

    def prefetch(self, placements: Sequence[Placement], view: View, quality: Quality) -> None:
        """Start decoding what a frame is sure to need, and return."""
        with self._lock:
            session, placements = ViewSession(Use.FRAME), drawable(placements)
            session.advance(ViewInputs(placements, view, quality), self.chunks.indexes(placements))
            self.chunks.prefetch(session.target.missing)

    def run_frame[T](
        self,
        viewpoint: Viewpoint,
        work: "Callable[[FinalFrame], T]",
        progress: Callable[[float], None],
        on_gpu: OnGpu = operator.call,
        lighting: Lighting | None = None,
    ) -> tuple[T, Report]:
        """`work` selects and draws, again if the GPU refuses memory. `progress` may raise to cancel."""
        from .frame import FinalFrame

        with self._lock:
            on_gpu(self._make_way)
            self._frames_pool = pool = self._frames_pool or PagePool(self.store, self.chunks.assets)
            while True:
                frame = FinalFrame(self.chunks, self.store, pool, viewpoint, progress, on_gpu, lighting)
                self.budget.peak_bytes = 0
                try:
                    with frame.loader:
                        result = work(frame)
                        frame.loader.verify()
                    return result, frame.report(self._notices)
                except AllocationError as error:
                    on_gpu(partial(self._halve_budget, error))
                finally:
                    pool.residency.release(frame)

    def render(
        self,
        placements: Sequence[Placement],
        view: View,
        quality: Quality,
        occluder: Occluder | None = None,
        window: Window | None = None,
        depth: bool = False,
        progress: Callable[[float], None] = lambda _: None,
        lighting: Lighting | None = None,
    ) -> Frame:
        """A frame of one picture."""
        viewpoint, window = (view, placements), window or view.whole
        picture, report = self.run_frame(
            viewpoint,
            lambda f: f.draw(f.select(quality, occluder, window), viewpoint, occluder, window, depth),
            progress,
            lighting=lighting,
        )
        return Frame(*picture, report)

    def extract(self, placements: Sequence[Placement], view: View, quality: Quality) -> list[Splats]:
        with self._lock:
            return extract(self.chunks, placements, view, quality)

    def close(self) -> None:
        with self._lock:
            self.close_viewports()
            self.retain(())
            self.jobs.stop()
            self._store = self._frames_pool = None

    @property
    def _news(self) -> int:
        return self.jobs.results + self.planning.news

    @contextmanager
    def _turn(self, wait: bool = False) -> Iterator[bool]:
        """Gives False at once while another thread uses the engine."""
        mine = self._lock.acquire(blocking=wait)
        try:
            yield mine
        finally:
            if mine:
                self._lock.release()

    def _make_way(self) -> None:
        """A frame has the whole budget. Pages that it does not displace are still there afterwards."""
        self.renderer.memory.frames_are_presented = False
        for viewport in self.viewports.values():
            viewport.release()
            self._news_told = -1

    def _share_memory(self) -> MemoryPlan:
        """Divide the budget for the viewports as they now are."""
        limit, viewports = self.budget.limit_bytes, self.viewports.values()
        self.renderer.memory.frames_are_presented = self._settings.has_window
        target_bytes = sum(
            each.layer.fit(each.redraw, limit * TARGET_SHARE / len(viewports)) for each in viewports
        )
        # Rounded up so that dragging a viewport's edge does not rebuild the pool at every pixel.
        target_bytes += -target_bytes % max(1, limit // 32)
        memory = divide(limit, target_bytes, max(sharing(each.redraw.placements) for each in viewports))
        self.store.allow(memory)
        return memory

    def _halve_budget(self, error: AllocationError) -> None:
        """The pool is rebuilt by whatever draws next."""
        self._release_gpu()
        if self.budget.limit_bytes < 2 * SMALLEST_BUDGET:
            raise SplatError(f"the GPU is out of memory: {error}")
        self._after_failure = self.budget.limit_bytes // 2
        self._notices = [f"The VRAM budget was halved to {self._after_failure / MB:.0f} MB: {error}"]
        self._apply_limit()

    def _apply_limit(self) -> None:
        settings = self._settings
        weak = self._store is not None and self.renderer.device.weak
        automatic = automatic_size(settings.reported_vram_bytes, self._shared_free_bytes, weak)
        limit = int(min(settings.vram_budget_bytes or automatic, self._after_failure))
        if limit != self.budget.limit_bytes:
            if self.budget.used_bytes > limit:
                self._release_gpu()
            self.budget.limit_bytes, self.budget.peak_bytes = limit, self.budget.used_bytes

    def _release_gpu(self) -> None:
        for viewport in self.viewports.values():
            viewport.release()
        if self._store is not None:
            self._store.release()


_engine: Engine | None = None


def shared() -> Engine:
    global _engine
    _engine = _engine or Engine()
    return _engine


def running() -> Engine | None:
    return _engine


def shutdown() -> None:
    global _engine
    if _engine is not None:
        _engine.close()
        _engine = None
