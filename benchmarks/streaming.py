"""Memory and time as scenes outgrow the budget. The memory figures need Linux."""

import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality

from . import common
from .common import MB
from .flight import fly, private_bytes
from .processes import render_command
from .selecting import selection
from .synthetic import write_manifest
from .unreliable import unreliable


def flight() -> None:
    path = common.scene_path(common.references()["breig-0"])
    with tempfile.TemporaryDirectory() as folder, common.running_engine(48) as engine:
        scene = engine.open(str(path))
        slow = unreliable(scene, Path(folder), seconds=0.3)
        result = fly(engine, Placement(slow), Placement(scene), Quality(800_000), 500, 16, (320, 180))
        device, peak = engine.renderer.device.name, result.peak_bytes
    print(f"breig at 48 MB, 500 steps, on {device}")
    print(f"most holes in a picture: {result.largest_holes:.3%}; rests that converged: {result.rests} of 5")
    print(f"failed loads that were reported: {len(result.messages)}; GPU peak: {peak / MB:.1f} MB")
    print(
        "private memory, most in each 100 steps (MB):",
        *(np.reshape(result.private_bytes, (5, -1)).max(axis=1) // MB),
    )


def garden() -> None:
    reference = common.references()["garden-0"]
    common.print_head(
        [
            "options",
            "GPU peak (MB)",
            "private memory, with workers (MB)",
            "passes",
            "seconds",
            "dB from unbounded",
        ]
    )
    unbounded = None
    with tempfile.TemporaryDirectory() as folder:
        picture, report = Path(folder) / "frame.png", Path(folder) / "report.json"
        for options in (
            ["--full-detail", "--vram-budget", "2048"],
            ["--full-detail", "--vram-budget", "128"],
            ["--full-detail", "--vram-budget", "64"],
            ["--splat-budget", "2000000", "--vram-budget", "128"],
        ):
            started = time.perf_counter()
            memory = _peak_memory([*render_command(reference, picture), "--report", str(report), *options])
            seconds, figures = time.perf_counter() - started, json.loads(report.read_text())
            pixels = np.asarray(Image.open(picture).convert("RGB")) / 255
            unbounded = pixels if unbounded is None else unbounded
            common.print_row(
                " ".join(options),
                f"{figures['gpu_bytes_peak'] / MB:.1f}",
                memory // MB,
                figures["frames"][0]["passes"],
                f"{seconds:.1f}",
                f"{common.decibels(np.mean((pixels - unbounded) ** 2)):.1f}",
            )


def _peak_memory(command: list[str]) -> int:
    peak = 0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError):
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                peak = max(peak, sum(map(private_bytes, [str(process.pid), *children])))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return peak


def manifests() -> None:
    figures: dict[str, list[tuple[float, int]]] = {}
    for leaves in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            opening = partial(common.opened, write_manifest(Path(folder), leaves))
            works = {"open": (opening, 3)} | {
                f"select by {a}": (selection(opening(), a), 15) for a in ("auto", "error", "distance")
            }
            for name, (work, repeats) in works.items():
                seconds = common.median_seconds(work, repeats)
                tracemalloc.start()
                work()
                figures.setdefault(name, []).append((seconds, tracemalloc.get_traced_memory()[1]))
                tracemalloc.stop()
    common.print_head(["10 levels", "10,000 leaves", "100,000 leaves", "time ratio", "memory ratio"])
    for name, (small, large) in figures.items():
        cells = [f"{seconds * 1000:,.1f} ms, {memory / MB:.1f} MB" for seconds, memory in (small, large)]
        common.print_row(name, *cells, f"{large[0] / small[0]:.1f}", f"{large[1] / small[1]:.1f}")


PARTS = {"flight": flight, "garden": garden, "manifests": manifests}
