"""The doctor's checks on the GPU."""

import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice, product

import numpy as np

from ..core.arrays import spread_points
from ..core.chunk import PAGE_ROWS, SH_COEFFICIENTS
from ..core.spans import Spans
from ..core.view import Projection, View, look_at
from ..render import device, self_test, variants
from ..render.draw_list import DrawList, ResidentSpans, Table
from ..render.known_scene import KnownScene
from ..render.programs import compiled
from ..render.renderer import DrawPass, Renderer
from ..render.self_test import Purpose, Trial
from ..render.textures import GpuMemory
from ..streaming import sizes
from ..streaming.budget import MB, Budget

_TIMED_SIZE = (1920, 1080)
# The most that the timings take, at ten million splats.
_BUDGET_BYTES = 512 * MB
_SCRATCH_BYTES = 8 * MB
_TIMED_FRAMES = 5
_ENOUGH_SECONDS = 2.0


def describe() -> str:
    described = device.describe()
    kind = "software" if described.software else "shares RAM" if described.shares_ram else "discrete"
    return f"{described.name} ({kind}); {device.backend_name()} {device.driver_version()}"


def compile_all() -> str:
    every = list(variants.every_variant())
    for source, defines in every:
        compiled(source, **defines)
    return f"all {len(every)} variants compile"


def trials(suits_software: bool) -> Iterator[Trial]:
    """Between them they use every variant."""
    switches = cycle(product((False, True), repeat=3))
    purposes = cycle((Purpose.FRAME, Purpose.VIEWPORT))
    for projection, bands in product(Projection, range(len(SH_COEFFICIENTS))):
        scene = KnownScene(projection, bands, bands % 2 == 1, *next(switches))
        yield Trial(scene, next(purposes), suits_software)
        yield Trial(replace(scene, is_occluded=not scene.is_occluded), next(purposes), suits_software)
        yield Trial(replace(scene, is_occluded=False), Purpose.DEPTH, suits_software)
        if bands == 0:
            yield Trial(replace(scene, is_occluded=False), Purpose.QUANTILES, suits_software)
            for purpose in (Purpose.DEPTH, Purpose.MEASURING):
                yield Trial(scene, purpose, suits_software)
            for has_crops, is_occluded in product((False, True), repeat=2):
                own = replace(scene, has_crops=has_crops, is_occluded=is_occluded)
                yield Trial(own, Purpose.ELLIPSES, suits_software)
            for purpose in (Purpose.CARRYING, Purpose.LIGHTING):
                yield Trial(replace(scene, is_occluded=False), purpose, suits_software)
        if projection != Projection.EQUIRECTANGULAR:
            yield Trial(scene, Purpose.DEPTH_TESTED, suits_software)


def draw_all(suits_software: bool) -> str:
    renderer, every = Renderer(GpuMemory(Budget(MB))), list(trials(suits_software))
    for trial in every:
        self_test.run(renderer, trial)
    return f"{len(every)} test pictures are right, drawn as {'triangles' if suits_software else 'quads'}"


def tiled_sort() -> str:
    renderer = Renderer(GpuMemory(Budget(MB)))
    if cause := self_test.tiled_sort_fault(renderer):
        return f"not used, so the portable sort is: {cause}"
    for trial in islice(trials(suits_software=False), 8):
        self_test.run(renderer, replace(trial, is_tiled=True))
    return "it is right"


def frame_times(splats: int) -> str:
    """Of a moving viewport, on the path that this device takes."""
    renderer = Renderer(GpuMemory(Budget(_BUDGET_BYTES)))
    renderer.scratch_bytes = _SCRATCH_BYTES
    sorts: list[float] = []
    draws: list[float] = []
    try:
        draw_list = _cloud(renderer, splats)
        target = renderer.memory.texture("target", _TIMED_SIZE, "RGBA16F")
        renderer.work_limit_bytes = renderer.memory.budget.free_bytes - 2 * _SCRATCH_BYTES
        renderer.has_shared_memory = not self_test.tiled_sort_fault(renderer)
        while len(sorts) <= _TIMED_FRAMES and sum(sorts[1:] + draws[1:]) < _ENOUGH_SECONDS:
            pose = look_at((0.01 * len(sorts), -2.6, 0.8), (0, 0, 0), (0, 0, 1))
            view = View.perspective(pose, _TIMED_SIZE, 60)
            draw_pass, started = DrawPass(draw_list, view, view.whole), time.perf_counter()
            # Reading a row back waits for the GPU.
            renderer.sort(draw_pass)
            renderer.sorter.order.read(1)
            sorts.append(time.perf_counter() - started)
            target.clear()
            renderer.draw(draw_pass, target)
            target.read(1)
            draws.append(time.perf_counter() - started - sorts[-1])
    finally:
        renderer.release_all()
    # The first frame also uploads the list.
    sort, draw = (1000 * statistics.median(times[1:]) for times in (sorts, draws))
    return f"sort {sort:,.1f} ms, draw {draw:,.1f} ms at {_TIMED_SIZE[0]}x{_TIMED_SIZE[1]}"


def _cloud(renderer: Renderer, splats: int) -> DrawList:
    """A cube of splats, each a few pixels across, whose pages are compact as a scan's are."""
    known = KnownScene(Projection.PERSPECTIVE, 0, False, False, False, False)
    slots = np.arange(math.ceil(splats / PAGE_ROWS))
    renderer.resize_pool(sizes.rounded_up(len(slots)))
    assert renderer.pool is not None
    for some in np.array_split(slots, math.ceil(len(slots) * sizes.STAGED_PAGE_BYTES / _SCRATCH_BYTES)):
        pages = known.pages[some % len(known.pages)]
        high_bytes = pages[:, : 4 * PAGE_ROWS].view(np.uint8).reshape(-1, PAGE_ROWS, 16)[..., 4:7]
        high_bytes[:] = high_bytes % 4 + (spread_points(some) * 252).astype(np.uint8)[:, None]
        renderer.pool.store(some, pages)
    coding = known.chunks[0].coding
    small = coding.tables * np.array([[[0.015] * 3 + [1]], [[1] * 4]], np.float32)
    coding = replace(coding, tables=small, grid=replace(coding.grid, origin=(0.0, 0.0, 0.0)))
    zeros, full = 0 * slots, np.full(len(slots), 2**64 - 1, np.uint64)
    part = ResidentSpans(
        known.draw_list.placements[0], Spans(zeros, slots, full, *[zeros] * 3), slots, zeros, zeros
    )
    return DrawList([part], [Table(coding, coding)], slots[:0])
