"""A final frame: complete, and a function of its arguments and the budget alone."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.arrays import Array, distinct
from ..core.chunk_index import ChunkIndex
from ..core.errors import SplatError
from ..core.placement import Placement
from ..core.quality import Quality
from ..core.selection import Capacity, Plan
from ..core.view import Occluder, View, Window
from ..lod.leaves.auto import Stage
from ..lod.planner import ROUNDS, Planner
from ..render import contributions, self_test
from ..render.draw_list import DrawList
from ..render.occluder import upload_surface
from ..render.renderer import DrawPass
from ..render.self_test import Purpose
from ..streaming.budget import MB, Budget
from ..streaming.chunk_store import ChunkStore
from ..streaming.memory_plan import (
    TARGET_SHARE,
    Fitter,
    Selection,
    demand,
    divide,
    page_overflow,
    selection_of,
    sharing,
)
from .loader import Loader
from .page_pool import PagePool
from .results import Frame, Report
from .slabs import Slab, halves, in_window, slabs, tiles

_SMALLEST_TILE = 8
_SOLID, _HOLE = 0.98, 0.5
_LARGEST_TILE_PIXELS = 1 << 22
_SELECTION_SHARE_OF_PROGRESS = 0.4


@dataclass(frozen=True)
class Request:
    placements: Sequence[Placement]
    view: View
    quality: Quality
    occluder: Occluder | None
    window: Window
    depth: bool
    progress: Callable[[float], None] | None


class FinalFrame:
    def __init__(self, request: Request, library: ChunkStore, stock: PagePool, budget: Budget) -> None:
        self._request = request
        self._library = library
        self._stock = stock
        self._budget = budget
        self._done = 0.0
        self._passes = 0
        self._loader = Loader(library, request.placements, lambda: self._advance(0))
        self._planner = Planner(surround=False)
        self._fitter = Fitter()

        # The selection must not depend on the window or on the passes, so room is kept for all of them.
        view, bytes_per_pixel = request.view, 16 + 4
        pixels = min(view.width * view.height, _LARGEST_TILE_PIXELS)
        target_bytes = min(pixels * bytes_per_pixel, int(budget.limit_bytes * TARGET_SHARE))
        self._allowance = divide(budget.limit_bytes, target_bytes, sharing(request.placements))
        self._tile_pixels = max(1, target_bytes // bytes_per_pixel // (2 if request.depth else 1))

    def render(self) -> Frame:
        self._stock.allow(self._allowance)
        try:
            with self._loader:
                plan = self._select()
                self._done, self._passes = _SELECTION_SHARE_OF_PROGRESS, 0
                color, depth = self._picture(plan)
                self._loader.verify()
        finally:
            self._stock.residency.release(self)
        report = Report(
            self._planner.allocator,
            plan.splats,
            self._budget.peak_bytes,
            self._budget.limit_bytes,
            dict.fromkeys(("select", "load", "upload", "sort", "draw"), 0.0) | self._loader.stopwatch.seconds,
            self._planner.warnings + self._loader.warnings,
            self._passes,
            self._stock.renderer.device.name,
        )
        return Frame(color, depth, report)

    def _picture(self, plan: Plan) -> tuple[Array, Array | None]:
        request, window = self._request, self._request.window
        color = np.zeros((window.height, window.width, 4), np.float32)
        depth = np.full((window.height, window.width), np.inf, np.float32) if request.depth else None
        for tile in tiles(window, self._tile_pixels):
            self._draw(selection_of(plan), tile, color, depth)
        return color, depth

    def _select(self) -> Plan:
        request, planner, complete = self._request, self._planner, self._loader.complete
        budget = request.quality.splat_budget
        with self._loader.stopwatch("select"):
            window = request.window if budget is None else None
            planner.aim(request.placements, request.view, request.quality, window=window)
        if budget is None:
            return complete(lambda knowledge: planner.plan(knowledge, Capacity()))
        plan = self._refined(budget) if planner.measures(min(budget, self._allowance.splats)) else None
        if plan is None or plan.partial:
            plan = complete(partial(self._fitted, Stage.MOVING))
        if plan.partial:
            # The coarsest levels do not fit in VRAM together, but slabs can draw them without holes.
            plan = complete(lambda knowledge: planner.floor(knowledge, Capacity(budget)))
        if plan.splats > budget:
            raise SplatError(
                f"{request.placements[0].asset.name}: a splat budget of {budget:,} would leave holes: "
                f"the coarsest levels need {plan.splats:,}"
            )
        return plan

    def _refined(self, budget: int) -> Plan | None:
        """Measure what is seen, choose, and measure the choice. None when the floor cannot be afforded."""
        complete, pages = self._loader.complete, self._allowance.pages
        floor = complete(lambda knowledge: self._planner.floor(knowledge, Capacity(budget, pages)))
        if not demand(self._library, selection_of(floor)).fits(self._allowance):
            return None
        grades = self._measure(floor)
        for _ in range(ROUNDS):
            plan = complete(partial(self._fitted, Stage.EXPLORING))
            if plan.complete and plan.splats <= budget:
                return plan
            self._measure(plan)
        plan = complete(partial(self._fitted, Stage.SETTLED))
        if floor.splats <= budget:
            return plan
        # Enough of the floor may be hidden or faint, but only the pictures can tell.
        is_solid = self._picture(floor)[0][..., 3] > _SOLID
        for each in (plan, floor.strongest(grades, budget)):
            if not each.partial and (self._picture(each)[0][is_solid, 3] >= _HOLE).all():
                return each
        return None

    def _fitted(self, stage: Stage, knowledge: list[ChunkIndex]) -> Plan:
        allowance = self._allowance

        def overflows(plan: Plan) -> tuple[float, float]:
            needs = demand(self._library, selection_of(plan))
            # Candidates outnumber the splat budget, so only the page limit can bring them within the sort.
            of_pages, of_sort = page_overflow(needs.keys, allowance.pages), needs.overflow(allowance)
            return (max(of_pages, of_sort), 0.0) if stage == Stage.EXPLORING else (of_pages, of_sort)

        return self._fitter.fit(
            lambda capacity: self._planner.plan(knowledge, capacity, stage),
            overflows,
            self._request.quality.splat_budget or math.inf,
            allowance.splats,
            allowance.pages,
        )

    def _measure(self, plan: Plan) -> Array:
        request = self._request
        shot = DrawPass(self._resident(selection_of(plan)), request.view, request.view.whole)
        self._test_device(shot, Purpose.MEASURING)
        with self._loader.stopwatch("measure"):
            grades = contributions.measure(
                self._stock.renderer, shot, request.occluder, graded=True
            ).collect()
            plan.observe(grades)
        self._advance(_SELECTION_SHARE_OF_PROGRESS / (ROUNDS + 1))
        return grades

    def _test_device(self, shot: DrawPass, purpose: Purpose) -> None:
        with self._loader.stopwatch("self_test"):
            self_test.require(self._stock.renderer, shot, purpose, self._request.occluder is not None)

    def _resident(self, selection: Selection) -> DrawList:
        stock = self._stock
        with self._loader.stopwatch("upload"):
            keys = distinct(demand(self._library, selection).keys)
            priorities = np.ones(len(keys))
            stock.residency.touch(self, keys, priorities)
            regrowing = stock.residency.limits.pages > 0
            stock.provide(len(keys), len(keys) + (len(keys) // 2 if regrowing else 0), keep=False)
            while lacking := stock.upload(keys, priorities).lacking:
                self._loader.fetch(lacking)
            return stock.draw_list(selection)

    def _draw(self, selection: Selection, tile: Window, color: Array, depth: Array | None) -> None:
        request = self._request
        with self._loader.stopwatch("select"):
            selection = in_window(self._library, selection, request.view, tile)
            passes = slabs(self._library, selection, request.view, self._allowance)
        if passes is not None:
            self._draw_slabs(passes, tile, color, depth)
        elif max(tile.width, tile.height) > _SMALLEST_TILE:
            for half in halves(tile):
                self._draw(selection, half, color, depth)
        else:
            raise SplatError(
                f"{request.placements[0].asset.name}: the splats that cover one spot of the picture "
                f"do not fit in a VRAM budget of {self._budget.limit_bytes / MB:.3g} MB"
            )

    def _draw_slabs(self, passes: list[Slab], tile: Window, color: Array, depth: Array | None) -> None:
        request, renderer, timed = self._request, self._stock.renderer, self._loader.stopwatch
        window, size = request.window, (tile.width, tile.height)
        share = (1 - _SELECTION_SHARE_OF_PROGRESS) * tile.width * tile.height / (window.width * window.height)
        with ExitStack() as textures:
            layers = [
                textures.enter_context(renderer.memory.texture("target", size, "RGBA32F"))
                for _ in range(2 if request.depth else 1)
            ]
            surface = None
            if request.occluder is not None:
                surface = upload_surface(renderer.memory, request.occluder, request.view, tile, size)
                textures.enter_context(surface.texture)
            for layer in layers:
                layer.clear()
            for slab in passes:
                shot = DrawPass(self._resident(slab.selection), request.view, tile, slab.depths)
                self._test_device(shot, Purpose.FRAME)
                if request.depth:
                    self._test_device(shot, Purpose.DEPTH)
                with timed("sort"):
                    renderer.sort(shot)
                with timed("draw"):
                    for index, layer in enumerate(layers):
                        renderer.draw(shot, layer, surface, depth=index == 1)
                self._passes += 1
                self._advance(share / len(passes))
            rows = slice(tile.y - window.y, tile.y - window.y + tile.height)
            columns = slice(tile.x - window.x, tile.x - window.x + tile.width)
            with timed("draw"):
                color[rows, columns] = layers[0].read()
                if depth is not None:
                    weighted = layers[1].read()
                    np.divide(
                        weighted[..., 0],
                        weighted[..., 3],
                        out=depth[rows, columns],
                        where=weighted[..., 3] > 0,
                    )

    def _advance(self, share: float) -> None:
        self._done += share
        if self._request.progress:
            self._request.progress(min(self._done, 1.0))
