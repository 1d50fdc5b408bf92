"""The reference scenes and views, an engine to draw them, and tables."""

import json
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from splat_addon.building.opening import open_asset
from splat_addon.core.arrays import Array
from splat_addon.core.asset import Asset, ReadOptions
from splat_addon.core.chunk import PAGE_ROWS
from splat_addon.core.chunk_index import chunk_number, chunk_of, is_palette, page_of
from splat_addon.core.disk_cache import DiskCache
from splat_addon.core.spans import Spans
from splat_addon.core.view import View, look_at
from splat_addon.engine import engine as engines
from splat_addon.engine.engine import Engine
from splat_addon.engine.messages import Redraw, Settings, Status
from splat_addon.streaming.residency import FREE

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
SAMPLE = ROOT / "samples" / "island" / "lod-meta.json"
OUTPUT = ROOT / "build" / "bench"
MB = 1 << 20


class Unavailable(Exception):
    pass


def references() -> dict[str, dict[str, Any]]:
    if not DATA.is_dir():
        raise Unavailable("../shared/data is absent")
    views = json.loads((DATA / "views.json").read_text())
    return {view["name"]: view for view in (views["views"] if isinstance(views, dict) else views)}


def scene_path(reference: dict[str, Any]) -> Path:
    path = DATA / reference["scene"]
    if "garden" in path.parts and not path.exists():
        if "SPLAT_STREAM_GARDEN" not in os.environ:
            raise Unavailable("SPLAT_STREAM_GARDEN does not name the garden scene's folder")
        return Path(os.environ["SPLAT_STREAM_GARDEN"]) / path.name
    return path


def opened(path: Path) -> Asset:
    return open_asset(str(path), ReadOptions(), lambda _: None)


def view_of(reference: dict[str, Any]) -> View:
    """In file coordinates."""
    pose, size = (
        look_at(reference["eye"], reference["target"], reference["up"]),
        tuple(reference["resolution"]),
    )
    if reference.get("equirect"):
        return View.equirectangular(pose, size)
    if "ortho_height" in reference:
        return View.orthographic(pose, size, reference["ortho_height"])
    return View.perspective(pose, size, reference["fov_y"])


def orbit(reference: dict[str, Any], degrees: float, size: tuple[int, int] | None = None) -> View:
    """The reference's camera, turned about its target. Its up must be the Y axis."""
    x, y, z = np.subtract(reference["eye"], reference["target"])
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    eye = np.add(reference["target"], (x * cosine - z * sine, y, x * sine + z * cosine))
    return view_of(reference | {"eye": eye, "resolution": size or reference["resolution"]})


def squared_error(color: Array, reference: dict[str, Any]) -> float:
    """Of a frame's colour as an 8-bit picture."""
    with Image.open(DATA / reference["picture"]) as image:
        expected = np.asarray(image.convert("RGB"), np.float64)
    return float(np.mean((np.rint(color[::-1, :, :3].clip(0, 1) * 255) - expected) ** 2)) / 255**2


def decibels(squared: float) -> float:
    return -10 * math.log10(squared) if squared else math.inf


@contextmanager
def running_engine(vram_mb: int | None = 2048) -> Iterator[Engine]:
    import bpy  # noqa: F401  (it provides the gpu module)

    from splat_addon.render.device import start_headless

    start_headless(DiskCache())
    try:
        engine = engines.shared()
        engine.configure(Settings(vram_budget_bytes=vram_mb and vram_mb * MB))
        yield engine
    finally:
        engines.shutdown()


def stepper(engine: Engine, key: object, *shown: Any, **options: Any) -> Callable[..., Status]:
    """One redraw of a viewport at each call, which may add to the fields of its `Redraw`."""
    return lambda *more, **changes: engine.step(key, Redraw(*shown, *more, **options | changes))


def resident_splats(engine: Engine) -> int:
    keys = engine.store.keys
    return int(np.count_nonzero((keys != FREE) & ~is_palette(keys))) * PAGE_ROWS


def drawn_spans(engine: Engine, key: object) -> list[Spans]:
    """What a viewport draws of each placement that it draws at all, read out of its list."""
    draw_list, found = engine.viewports[key].draw_list, []
    for own in draw_list.by_placement() if draw_list else ():
        words = own.words[: 8 * own.span_count].reshape(-1, 8)
        keys, masks = engine.store.keys[words[:, 0]], words[:, 2:4].copy().view(np.uint64).ravel()
        chunks = chunk_of(keys) - chunk_number(engine.chunks.of(own.placements[0].asset).number, 0)
        found.append(Spans(chunks, page_of(keys), masks, *np.zeros((3, len(keys)))))
    return found


def wait_for_workers(engine: Engine) -> None:
    """Between two redraws, so that a result does not depend on who wins a race."""
    while engine.jobs.busy or engine.planning.is_waiting:
        engine.poll()
        time.sleep(0.001)


def settle(engine: Engine, step: Callable[[], Any], most_steps: int = 2000) -> Any:
    """Redraw as Blender would, with no input, until the viewport has nothing left to do."""
    for _ in range(most_steps):
        status = step()
        if status.settled:
            return status
        while not status.redraw and engine.busy and not engine.poll():
            time.sleep(0.005)
    raise AssertionError(f"the viewport did not settle: {status}")


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(cells: Sequence[str]) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
