"""The cost of a viewport's frames. It needs only the sample, so anyone with a GPU can run it."""

import cProfile
import itertools
import math
import statistics
from functools import partial

import numpy as np

from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from splat_addon.engine.engine import Engine
from splat_addon.lod.leaves.table import leaf_table

from . import common

_SPACING = 60.0


def _islands(engine: Engine, splats: int) -> tuple[list[Placement], float]:
    """Enough copies of the sample to hold this many splats, in a square, and its side."""
    scene = engine.open(str(common.SAMPLE))
    count = math.ceil(splats / leaf_table(Placement(scene)).count[0].sum())
    side = math.ceil(math.sqrt(count))
    placements = []
    for key in range(count):
        matrix = np.eye(4)
        matrix[[0, 2], 3] = (np.array(divmod(key, side)) - (side - 1) / 2) * _SPACING
        placements.append(Placement(scene, matrix, key))
    return placements, side * _SPACING


def _overlooking(side: float, degrees: float, size: tuple[int, int]) -> View:
    angle = math.radians(degrees)
    eye = np.array([math.sin(angle), -0.8, math.cos(angle)]) * 0.8 * side
    return View.perspective(look_at(eye, (0, 0, 0), (0, -1, 0)), size, 60)


def frame_times() -> None:
    common.print_head(["splats", "sort", "sort (ms)", "draw (ms)", "dispatches at rest", "moving"])
    for splats in (1_000_000, 3_000_000, 10_000_000):
        with common.running_engine() as engine:
            _frame_times(engine, splats)
            device = engine.renderer.device.name
    print(f"\n1920x1080, on {device}")


def _frame_times(engine: Engine, splats: int) -> None:
    from splat_addon.render import self_test
    from splat_addon.render.renderer import DrawPass

    placements, side = _islands(engine, splats)
    renderer = engine.renderer
    # Streamed in at a small size, which is quicker and picks the same levels by distance.
    quality, small = Quality(splats, "distance"), _overlooking(side, 0, (96, 54))
    common.settle(engine, common.stepper(engine, 0, placements, small, quality, navigating=True))
    draw_list = engine.viewports[0].draw_list
    assert draw_list
    views = (_overlooking(side, 0.01 * turn, (1920, 1080)) for turn in itertools.count())
    shots = []

    def sort(is_rough: bool = False) -> None:
        view = next(views)
        shots.append(DrawPass(draw_list, view, view.whole, is_rough=is_rough))
        renderer.sort(shots[-1])
        renderer.sorter.order.read(1)

    with renderer.memory.texture("target", (1920, 1080), "RGBA16F") as target:

        def draw() -> None:
            target.clear()
            renderer.draw(shots[-1], target)
            target.read(1)

        def dispatches(is_rough: bool) -> int:
            with cProfile.Profile() as profile:
                sort(is_rough)
                draw()
            return sum(e.callcount for e in profile.getstats() if "compute.dispatch" in str(e.code))

        for name in ("portable", "tiled", "numpy"):
            if name == "tiled" and self_test.tiled_sort_fault(renderer):
                continue
            renderer.release_work()
            renderer.suits_software, renderer.has_shared_memory = name == "numpy", name == "tiled"
            times = [f"{1000 * common.median_seconds(work, 3):,.1f}" for work in (sort, draw)]
            common.print_row(f"{draw_list.splats:,}", name, *times, dispatches(False), dispatches(True))


def python_share() -> None:
    """On the path that GPUs take. Time inside the `gpu` module's calls is left out."""
    budgets, size = (200_000, 2_000_000), (320, 180)
    with common.running_engine() as engine:
        placements, side = _islands(engine, 2_500_000)
        steps = [common.stepper(engine, n, placements, quality=Quality(n), navigating=True) for n in budgets]
        times = []
        for step in steps:
            common.settle(engine, partial(step, _overlooking(side, 0, size)))
            engine.renderer.suits_software = False
            times.append(
                [_own_seconds(partial(step, _overlooking(side, 0.25 * n, size))) for n in range(1, 41)]
            )
        common.print_head(["splats", "median (ms)", "mean (ms)"])
        for viewport, seconds in zip(engine.viewports.values(), times, strict=True):
            figures = (f"{1000 * average(seconds):.2f}" for average in (statistics.median, statistics.mean))
            common.print_row(f"{viewport.status.splats_drawn:,}", *figures)
    print(f"\nRatio of the medians: {statistics.median(times[1]) / statistics.median(times[0]):.2f}")


def _own_seconds(work: partial) -> float:
    with cProfile.Profile() as profile:
        work()
    # Built-in functions are named by text, and those of the `gpu` module have its name in theirs.
    return sum(
        e.inlinetime for e in profile.getstats() if not (isinstance(e.code, str) and "gpu" in e.code.lower())
    )
