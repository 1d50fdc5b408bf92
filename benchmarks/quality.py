"""PSNR against the reference pictures at equal splats, and how steady a moving selection is."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np

from splat_addon.core.arrays import Array
from splat_addon.core.chunk import PAGE_ROWS
from splat_addon.core.errors import SplatError
from splat_addon.core.placement import Placement
from splat_addon.core.quality import ALLOCATORS, Quality
from splat_addon.core.spans import Spans
from splat_addon.core.view import View
from splat_addon.engine.engine import Engine
from splat_addon.engine.messages import Frame
from splat_addon.engine.preview import Preview
from splat_addon.lod.leaves.greedy import NOTHING
from splat_addon.lod.leaves.table import leaf_table

from . import common
from .flight import holes

BUDGETS = {
    "playbot-errors": (25_000, 50_000, 100_000, 200_000),
    "breig": (500_000, 1_000_000, 2_000_000),
    "garden": (1_000_000, 2_000_000, 4_000_000),
}
_UNDO_FRAMES = 10
_FRAMES_BETWEEN_SEARCHES = 12
_MOVING_BUDGET = 1_000_000
_MEGABYTES = (("breig-0", 32), ("breig-0", 48), ("garden-1", 48), ("garden-1", 96))


def curves(scene: str) -> None:
    views = [v for name, v in common.references().items() if name.rpartition("-")[0] == scene]
    budgets, by_view = BUDGETS[scene], []
    totals: dict[str, list[float]] = {name: [] for name in ALLOCATORS}
    common.print_head(["scene", "splat budget", *ALLOCATORS, "least lead of auto over distance on one view"])
    with common.running_engine() as engine:
        placements = [Placement(engine.open(str(common.scene_path(views[0]))))]
        for budget in budgets:
            errors, cells = {}, []
            for allocator in ALLOCATORS:
                if allocator == "error" and leaf_table(placements[0]).errors is None:
                    cells.append("as distance")
                    continue
                errors[allocator] = [
                    _error(engine, placements, view, Quality(budget, allocator)) for view in views
                ]
                totals[allocator].append(common.decibels(float(np.mean(errors[allocator]))))
                cells.append(f"{totals[allocator][-1]:.1f}")
            by_view.append([common.decibels(error) for error in errors["auto"]])
            lead = min(
                ours - common.decibels(theirs)
                for ours, theirs in zip(by_view[-1], errors["distance"], strict=True)
            )
            common.print_row(scene, f"{budget:,}", *cells, f"{lead:+.1f}")
        spare = min(common.decibels(_error(engine, placements, view, Quality(10**8))) for view in views)
    print(
        f"\nDoubling the budget gains auto at least {np.diff(by_view, axis=0).min():+.1f} dB on every view."
    )
    print(f"With budget to spare, its worst view is {spare:.1f} dB.")
    _plot(scene, budgets, totals)


def _error(engine: Engine, placements: list[Placement], reference: dict, quality: Quality) -> float:
    frame = engine.render(placements, common.view_of(reference), quality)
    if frame.report.splats_drawn > (quality.splat_budget or 0):
        raise SplatError(f"{quality} drew {frame.report.splats_drawn:,} splats")
    return common.squared_error(frame.color, reference)


def _plot(scene: str, budgets: tuple[int, ...], totals: dict[str, list[float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 3.5), layout="constrained")
    axes = figure.subplots()
    for allocator, values in totals.items():
        if values:
            axes.semilogx(budgets, values, marker="o", label=allocator)
    axes.set(title=scene, xlabel="splat budget", ylabel="PSNR (dB)")
    axes.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    common.OUTPUT.mkdir(parents=True, exist_ok=True)
    figure.savefig(path := common.OUTPUT / f"quality-{scene}.png", dpi=120)
    print(f"Plotted in {path}")


def _levels(placement: Placement, spans: Spans) -> Array:
    """Of each leaf, from the run that each span's last row lies in."""
    table = leaf_table(placement)
    runs = np.flatnonzero(table.count)
    starts = table.chunk.take(runs).astype(np.int64) << 32 | table.offset.take(runs)
    lanes = np.frexp((spans.mask & ~(spans.mask >> np.uint64(1))).astype(np.float64))[1] - 1
    rows = spans.chunk << 32 | spans.page * PAGE_ROWS + lanes
    order = np.argsort(starts)
    level, leaf = np.divmod(runs[order[np.searchsorted(starts[order], rows, "right") - 1]], table.size)
    levels = np.full(table.size, NOTHING)
    levels[leaf] = level
    return levels


def undone_changes(
    engine: Engine, placement: Placement, view_at: Callable[[int], View], quality: Quality, frames: int
) -> tuple[int, int]:
    """How often a leaf on screen changes level, and how often it goes back within ten frames."""
    step, history = common.stepper(engine, "orbit", [placement], quality=quality, navigating=True), []
    common.settle(engine, partial(step, view_at(0)))
    for frame in range(frames):
        common.wait_for_workers(engine)
        step(view_at(frame))
        history.append(_levels(placement, common.drawn_spans(engine, "orbit")[0]))
    levels = np.array(history)
    direction = np.sign(np.diff(levels, axis=0)) * ((levels[1:] != NOTHING) & (levels[:-1] != NOTHING))
    undone = np.zeros(direction.shape, bool)
    for later in range(1, _UNDO_FRAMES + 1):
        undone[:-later] |= direction[:-later] * direction[later:] < 0
    return int(np.count_nonzero(direction)), int(undone.sum())


def flicker() -> None:
    reference, frames, degrees = common.references()["breig-0"], 180, 0.5
    with common.running_engine() as engine:
        placement = Placement(engine.open(str(common.scene_path(reference))))
        changes, undone = undone_changes(
            engine,
            placement,
            lambda frame: common.orbit(reference, frame * degrees, (480, 270)),
            Quality(500_000),
            frames,
        )
    print(f"breig, 500,000 splats, {frames} frames of {degrees} degrees: {undone} of {changes} level changes")
    print(f"were undone within {_UNDO_FRAMES} frames ({undone / changes:.2%}).")


def _track(name: str) -> list[View]:
    poses = json.loads((common.DATA / "tracks" / f"{name}.json").read_text())["frames"]
    return [common.view_of(common.references()[name] | pose) for pose in poses]


def _flown(engine: Engine, name: str, budget: int) -> list[Frame]:
    reference = common.references()[name]
    preview = Preview(engine, [Placement(engine.open(str(common.scene_path(reference))))], Quality(budget))
    frames = [preview.draw(view) for view in _track(name)]
    engine.close_viewports()
    return frames


def moving() -> None:
    common.print_head(
        ["scene", "last frames, dB", "each", "splats processed, times the budget", "pixels of holes in each"]
    )
    for scene in ("breig", "garden"):
        errors, processed, opened = [], [], []
        with common.running_engine() as engine:
            for name in (f"{scene}-{number}" for number in range(4)):
                frames = _flown(engine, name, _MOVING_BUDGET)
                processed += [asdict(frame.report)["splats_processed"] / _MOVING_BUDGET for frame in frames]
                reference = common.references()[name]
                errors.append(common.squared_error(frames[-1].color, reference))
                placement = Placement(engine.open(str(common.scene_path(reference))))
                pixels = [
                    holes(engine, placement, view, frame.color[..., 3]) * view.width * view.height
                    for view, frame in list(zip(_track(name), frames, strict=True))[
                        ::_FRAMES_BETWEEN_SEARCHES
                    ]
                ]
                opened.append(f"{sum(pixels):.0f}")
        whole, *each = (f"{common.decibels(error):.1f}" for error in (float(np.mean(errors)), *errors))
        common.print_row(scene, whole, ", ".join(each), f"{np.mean(processed):.2f}", ", ".join(opened))


def megabytes() -> None:
    """With no splat budget, so that VRAM is what runs out."""
    common.print_head(["view", "VRAM budget (MB)", "moving, dB", "at rest, dB"])
    for name, limit in _MEGABYTES:
        reference = common.references()[name]
        with common.running_engine(limit) as engine:
            pictures = [_flown(engine, name, 10**9)[-1].color]
            placements = [Placement(engine.open(str(common.scene_path(reference))))]
            common.settle(engine, common.stepper(engine, 0, placements, common.view_of(reference), Quality()))
            pictures.append(engine.viewports[0].layer.read())
        common.print_row(
            name, limit, *(f"{common.decibels(common.squared_error(p, reference)):.1f}" for p in pictures)
        )


PARTS = {scene: partial(curves, scene) for scene in BUDGETS} | {
    "flicker": flicker,
    "moving": moving,
    "megabytes": megabytes,
}
