"""What a splat budget saves a final frame. Times run from opening the scene to having the picture."""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View
from splat_addon.engine.engine import Engine

from . import common

_TILING = (3, 4)

# Each manifest, and where it stands.
type Scene = dict[Path, tuple[float, float, float]]


def against_full_detail() -> None:
    views = [view for name, view in common.references().items() if name.startswith("garden-")]
    path = common.scene_path(views[0])
    common.print_head(["view", "splat budget", "cache", "full detail (s)", "budgeted (s)", "ratio", "dB"])
    with common.running_engine() as engine, tempfile.TemporaryDirectory() as folder:
        engine.render([Placement(engine.open(str(path)))], common.view_of(views[-1]), Quality(1_000_000))
        for view in views:
            _compare(engine, view["name"], {path: (0, 0, 0)}, common.view_of(view), 1_000_000, repeats=3)
        tiling = _tiled(path, Path(folder))
        _compare(engine, "garden-0, tiled 12 times", tiling, common.view_of(views[0]), 4_000_000, repeats=1)


def _tiled(path: Path, folder: Path) -> Scene:
    """Copies that share nothing, beside the original and ahead of its first camera."""
    leaves = common.opened(path).layout
    width, length, _ = np.ptp(np.vstack([leaves.low, leaves.high]), axis=0)  # type: ignore[attr-defined]
    return {
        shutil.copytree(path.parent, folder / f"{x}-{y}") / path.name: ((x - 1) * width, -y * length, 0)
        for x, y in np.ndindex(_TILING)
    }


def _compare(engine: Engine, name: str, scene: Scene, view: View, budget: int, repeats: int) -> None:
    seconds: dict[tuple[str, int | None], list[float]] = {}
    pictures = {}
    for own in [None, budget] * repeats:
        shutil.rmtree(os.environ["SPLAT_STREAM_CACHE"], ignore_errors=True)
        for cache in ("empty", "full"):
            engine.retain(["keeps the workers"])
            started, placements = time.perf_counter(), []
            for path, place in scene.items():
                placements.append(Placement(engine.open(str(path))))
                placements[-1].matrix[:3, 3] = place
            frame = engine.render(placements, view, Quality(own))
            pictures[own] = frame.color[..., :3].clip(0, 1)
            seconds.setdefault((cache, own), []).append(time.perf_counter() - started)
    decibels = common.decibels(np.mean((pictures[None] - pictures[budget]) ** 2))
    for cache in ("empty", "full"):
        slow, quick = (statistics.median(seconds[cache, own]) for own in (None, budget))
        figures = (f"{slow:.1f}", f"{quick:.1f}", f"{quick / slow:.2f}", f"{decibels:.1f}")
        common.print_row(name, f"{budget:,}", cache, *figures)
