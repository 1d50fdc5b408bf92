"""Whole frames beside the makers' converter and beside Blender's native splats."""

import json
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from splat_addon.building.opening import open_with_outline
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality

from . import common, processes

_VIEWS = ("breig-0", "garden-1")
_HEAD = ["work", "ours (s)", "peer (s)", "ours / peer", "ours (dB)", "peer (dB)"]


def _decibels(picture: Path, reference: dict[str, Any]) -> str:
    """So that it is plain that both drew the same view."""
    with Image.open(picture) as image:
        color = np.asarray(image.convert("RGB"))[::-1] / 255
    return f"{common.decibels(common.squared_error(color, reference)):.0f}"


def _row(work: str, ours: float, peer: float, *rest: str) -> None:
    common.print_row(
        work, f"{ours:.2f}", f"{peer:.1f}", f"{ours / peer:.3f} ({peer / ours:.1f}x faster)", *rest
    )


def frames() -> None:
    common.print_head(_HEAD)
    for name in _VIEWS:
        reference = common.references()[name]
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = Path(folder) / "ours.png", Path(folder) / "theirs.webp"
            our_time = processes.cold_seconds(processes.render_command(reference, ours), 3)
            their_time = processes.cold_seconds(processes.converter_render_command(reference, theirs), 3)
            _row(
                f"{name}, converter",
                our_time,
                their_time,
                _decibels(ours, reference),
                _decibels(theirs, reference),
            )


def track() -> None:
    reference = common.references()["breig-0"]
    eyes = [common.orbit(reference, 3 * frame).camera_to_world[:3, 3].tolist() for frame in range(24)]
    turned = processes.in_converter_space
    ours = [{"eye": eye, "target": reference["target"], "up": reference["up"], "fov_y": 60} for eye in eyes]
    theirs = [{"position": turned(eye), "target": turned(reference["target"]), "fov": 60} for eye in eyes]
    common.print_head(_HEAD)
    with tempfile.TemporaryDirectory() as name:
        folder, times = Path(name), []
        for make, output, cameras in (
            (processes.render_command, "ours.png", ours),
            (processes.converter_render_command, "theirs.webp", theirs),
        ):
            (folder / "track.json").write_text(json.dumps({"frameRate": 24, "frames": cameras}))
            command = [
                *make(reference, folder / output, camera=False),
                "--camera-track",
                str(folder / "track.json"),
            ]
            times.append(processes.cold_seconds(command, 1))
        firsts = [min(folder.glob(pattern)) for pattern in ("ours*.png", "theirs*.webp")]
        _row(
            "24 frames of breig, converter",
            times[0],
            times[1],
            *(_decibels(first, reference) for first in firsts),
        )


def native() -> None:
    """Blender's times run from its import to its written picture, and are of one run each."""
    python = processes.tool("SPLAT_STREAM_PYTHON_53")
    common.print_head(_HEAD)
    for name in _VIEWS:
        reference = common.references()[name]
        with tempfile.TemporaryDirectory() as folder:
            ply, ours, theirs = (Path(folder) / file for file in ("level0.ply", "ours.png", "theirs.png"))
            processes.run([*processes.converter(reference), str(ply)])
            pose = json.dumps(common.view_of(reference).camera_to_world.tolist())

            def blender(engine: str, arguments: tuple = (ply, pose, reference["fov_y"], theirs)) -> float:
                script = Path(__file__).with_name("native.py")
                output = processes.run(
                    [python, "-P", *map(str, (script, arguments[0], engine, *arguments[1:]))]
                )
                return float(output.rsplit("seconds ", 1)[1].split()[0])

            our_time = processes.cold_seconds(processes.render_command(reference, ours), 3)
            _row(
                f"{name}, Cycles",
                our_time,
                blender("CYCLES"),
                _decibels(ours, reference),
                _decibels(theirs, reference),
            )
            if name == "garden-1":
                first = statistics.median(_first_picture(reference) for _ in range(3))
                _row("garden, first coarse picture, Workbench", first, blender("BLENDER_WORKBENCH"), "", "")


def _first_picture(reference: dict[str, Any]) -> float:
    """What the import operator does, then redraws until every leaf in view is drawn. The cache is cold."""
    shutil.rmtree(os.environ["SPLAT_STREAM_CACHE"], ignore_errors=True)
    with common.running_engine() as engine:
        started = time.perf_counter()
        scene, _ = open_with_outline(
            str(common.scene_path(reference)), engine.chunks.options, None, True, lambda _: None
        )
        step = common.stepper(engine, 0, [Placement(scene)], common.view_of(reference), Quality(3_000_000))
        while True:
            status, viewport = step(), engine.viewports[0]
            if viewport.plan.has_picture and viewport.layer.texture:
                viewport.layer.texture.read(1)
                return time.perf_counter() - started
            while not status.redraw and not engine.poll():
                time.sleep(0.002)
