"""What edits cost a frame, and what exports cost."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from splat_addon.core.edits import Action, edit_text, kept_rule, step_text
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.regions import ScreenRegion, SeenDepths
from splat_addon.core.rules import Rule
from splat_addon.engine.engine import Engine

from . import common, processes
from .building import as_ply

_STROKES, _MOVING_FRAMES = 500, 9
_ERASING_A_BUILDING = """
import sys, bpy, splat_addon
splat_addon.register()
bpy.ops.splat_stream.import_scene(filepath=sys.argv[1], up_axis="+Z")
bpy.ops.splat_stream.select_solid(shape="BOX", center=(0, 0, 10), radius=(12, 12, 9.5))
bpy.ops.splat_stream.erase()
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[2])
"""


def _convert(scene: object, output: object, *options: str) -> list[str]:
    return [sys.executable, "-m", "splat_addon", "convert", str(scene), "--output", str(output), *options]


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / common.MB


def streamed() -> None:
    views = [view for name, view in common.references().items() if name.rpartition("-")[0] == "playbot"]
    theirs = [processes.tool("SPLAT_TRANSFORM"), "--quiet", "-g", "cpu"]
    with tempfile.TemporaryDirectory() as name, common.running_engine() as engine:
        folder = Path(name)
        levels = [as_ply("playbot", name), *(folder / f"{level}.ply" for level in range(1, 5))]
        steps = [[*theirs, str(levels[n]), "--decimate", "50%", str(levels[n + 1])] for n in range(4)]
        tagged = [word for level, path in enumerate(levels) for word in (str(path), "-l", str(level))]
        steps.append([*theirs, "--max-workers", "0", *tagged, f"{name}/theirs/lod-meta.json", "-H", "0"])
        work = {
            "theirs": ("the converter, without SH", steps),
            "plain": (
                "ours, without SH",
                [_convert(levels[0], f"{name}/plain/lod-meta.json", "--sh-bands", "0")],
            ),
            "ours": ("ours, with SH", [_convert(levels[0], f"{name}/ours/lod-meta.json")]),
        }

        def row(title: str, seconds: str, path: Path) -> None:
            asset = engine.open(str(path))
            frames = (
                engine.render([Placement(asset)], common.view_of(view), Quality()).color for view in views
            )
            decibels = common.decibels(float(np.mean(list(map(common.squared_error, frames, views)))))
            common.print_row(
                title, seconds, asset.layout.facts["levels"], f"{_megabytes(path):.1f}", f"{decibels:.1f}"
            )

        common.print_head(["500,000 splats", "CPU s", "levels", "MB", "dB at full detail"])
        for place, (title, commands) in work.items():
            row(title, f"{sum(map(processes.cpu_seconds, commands)):.1f}", folder / place)
        row("as published, with SH", "", common.scene_path(views[0]).parent)


def garden() -> None:
    scene = common.scene_path(common.references()["garden-1"])
    common.print_head(["output", "splats", "MB", "s", "peak RAM with workers (MB)"])
    with tempfile.TemporaryDirectory() as name:
        processes.run([sys.executable, "-c", _ERASING_A_BUILDING, str(scene), f"{name}/shot.blend"])
        for ending in (".ply", ".sog", "/lod-meta.json"):
            with tempfile.TemporaryDirectory() as folder:
                seconds, peak = processes.time_and_peak(
                    _convert(f"{name}/shot.blend", output := f"{folder}/out{ending}")
                )
                count = "" if ending == ".ply" else f"{common.opened(Path(output)).layout.facts['splats']:,}"
                common.print_row(
                    ending, count, f"{_megabytes(Path(folder)):.0f}", f"{seconds:.0f}", peak // common.MB
                )


def _edits(count: int) -> tuple[str, ...]:
    """Lassos of ten pixels' radius from several views. Every other one takes only what is within 30 units."""
    random, edits = np.random.default_rng(0), []
    for number in range(count):
        view = common.view_of(common.references()[f"garden-{number % 3}"])
        circle = np.exp(2j * np.pi * np.arange(24) / 24).view(np.float64).reshape(-1, 2)
        points = (random.uniform(0, (view.width, view.height)) + 10 * circle).astype(np.int64)
        seen = SeenDepths.of(random.uniform(20, 30, (10, 10))) if number % 2 else None
        region = ScreenRegion(ScreenRegion.projection_of(view), points, 0, seen)
        edits.append(edit_text(Action.ERASE, [step_text("ADD", region)]))
    return tuple(edits)


def _frame_times(engine: Engine, placement: Placement) -> list[float]:
    """Of a first final frame, a later one, and a moving viewport's."""
    reference = common.references()["garden-1"]
    view, quality = common.view_of(reference), Quality(1_000_000)
    times = [common.median_seconds(lambda: engine.render([placement], view, quality), n) for n in (1, 3)]
    step, steps = common.stepper(engine, 0, [placement]), []
    common.settle(engine, lambda: step(view, quality))
    for frame in range(_MOVING_FRAMES):
        started, eye = time.perf_counter(), np.add(reference["eye"], (0.1 * frame, 0, 0))
        step(common.view_of(reference | {"eye": eye}), quality, navigating=True)
        engine.viewports[0].layer.read()
        steps.append(time.perf_counter() - started)
        common.wait_for_workers(engine)
    engine.close_viewports()
    return [*times, statistics.median(steps)]


def _first_frame(engine: Engine, scene: Path, kept: Rule | None) -> float:
    placements, view = (
        [Placement(engine.open(str(scene)), kept=kept)],
        common.view_of(common.references()["garden-1"]),
    )
    seconds = common.median_seconds(lambda: engine.render(placements, view, Quality(1_000_000)), 1)
    engine.retain(["keeps the workers"])
    return seconds


def strokes() -> None:
    scene, edits = common.scene_path(common.references()["garden-1"]), _edits(_STROKES)
    with common.running_engine() as engine:
        asset = engine.open(str(scene))
        _frame_times(engine, Placement(asset))
        none, many, more = (
            _frame_times(engine, Placement(asset, kept=kept))
            for kept in (None, kept_rule(edits), kept_rule(_edits(_STROKES + 1)))
        )
        engine.retain(["keeps the workers"])
        later = [_first_frame(engine, scene, kept) for kept in (None, kept_rule(edits))]
    common.print_head(["garden-1 at 1M", "no edits (s)", f"{_STROKES} strokes (s)", "ratio"])
    rows = {
        "a final frame": (none[1], many[1]),
        "a moving viewport's frame": (none[2], many[2]),
        "the first, with all in the cache and nothing in RAM": (later[0], later[1]),
        "the first final frame, with no mask in the cache": (none[0], many[0]),
        "the first after one more stroke": (none[0], more[0]),
    }
    for title, (before, after) in rows.items():
        common.print_row(title, f"{before:.2f}", f"{after:.2f}", f"{after / before:.2f}")
    print(f"\nThe strokes take {sum(map(len, edits)) // 1024} KB of the .blend.")


PARTS = {"strokes": strokes, "streamed": streamed, "garden": garden}
