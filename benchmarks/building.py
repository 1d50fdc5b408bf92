"""Levels that we build from flat files: beside the converter's pictures, publishers' levels, and time."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from splat_addon.building.opening import open_with_outline
from splat_addon.building.sources import ChunkRows
from splat_addon.core.asset import Leaves, ReadOptions
from splat_addon.core.chunk import Splats
from splat_addon.core.errors import SplatError
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.engine.engine import Engine

from . import common, processes
from .ply_writer import write_batches

_BUDGETS = (500_000, 1_000_000, 2_000_000)
# Every real file that the converter can read.
_REAL_FILES = (
    *("ply/inria-train.ply", "ply/brush-leica.ply", "ply/mip-donut.ply", "ply/extra-column.ply"),
    *("ply/made-opacity-linear.ply", "ply/made-two-scales.ply", "compressed/supersplat-sh3.ply"),
    *("compressed/supersplat-biker.compressed.ply", "compressed/supersplat-old-angel.compressed.ply"),
    *(
        "spz/v2-scaniverse-leica.spz",
        "spz/v4-biker.spz",
        "spz/made-v3-leica-sh3.spz",
        "spz/made-v4-leica-sh3.spz",
    ),
    *("splat/supersplat-fountain.splat", "splat/lastchance.splat", "ksplat/made-leica-level1-sh2.ksplat"),
    *("ksplat/made-leica-level2-sh2.ksplat", "ksplat/made-train-level0-sh1.ksplat", "gltf/made-leica.glb"),
)


def _views(scene: str) -> list[dict[str, Any]]:
    return [view for name, view in common.references().items() if name.rpartition("-")[0] == scene]


def _finest(scene: str) -> tuple[int, Iterator[Splats]]:
    asset: Any = common.opened(common.scene_path(_views(scene)[0]))
    leaves: Leaves = asset.layout
    chunk, offset, count = leaves.chunk[:, 0], leaves.offset[:, 0], leaves.count[:, 0]
    parts = [
        ChunkRows(asset.chunks[number], ReadOptions(), offset[chunk == number], count[chunk == number], 0)
        for number in np.unique(chunk[count > 0])
    ]
    return int(count.sum()), (part.read(np.arange(part.count)) for part in parts)


def as_ply(scene: str, folder: str) -> Path:
    count, batches = _finest(scene)
    return write_batches(Path(folder) / f"{scene}.ply", batches, count)


def pictures() -> None:
    common.references()
    common.print_head(["file", "dB from the converter's picture"])
    with common.running_engine() as engine, tempfile.TemporaryDirectory() as folder:
        for name in _REAL_FILES:
            path, picture = common.DATA / "flat" / name, Path(folder) / "theirs.webp"
            bounds = open_with_outline(str(path), engine.chunks.options, "-Y", False, lambda _: None)[
                1
            ].bounds
            # Well past the near plane, and near enough to fill the picture.
            size = max(float(np.linalg.norm(np.ptp(bounds, axis=0))), 0.5)
            view = {
                "eye": bounds.mean(axis=0) + size * np.array([0.3, -0.3, -0.8]),
                "target": bounds.mean(axis=0),
            }
            view |= {
                "up": (0, -1, 0),
                "fov_y": 60,
                "resolution": (960, 540),
                "scene": path,
                "picture": picture,
            }
            # The converter does not turn a glTF as it does the others.
            turned = {key: processes.in_converter_space(view[key]) for key in ("eye", "target", "up")}
            command = processes.converter_render_command(
                view | (turned if path.suffix == ".glb" else {}), picture
            )
            processes.run(command)
            frame = engine.render([Placement(engine.open(str(path)))], common.view_of(view), Quality())
            common.print_row(name, f"{common.decibels(common.squared_error(frame.color, view)):.1f}")


def quality(scene: str) -> None:
    views = _views(scene)
    common.print_head(
        ["scene", "splat budget", "distance: ours", "theirs", "auto: ours", "theirs", "error: ours"]
    )
    with common.running_engine() as engine, tempfile.TemporaryDirectory() as folder:
        paths = (as_ply(scene, folder), common.scene_path(views[0]))
        ours, theirs = ([Placement(engine.open(str(path), 1))] for path in paths)

        def decibels(placements: list[Placement], wish: Quality) -> str:
            frames = (engine.render(placements, common.view_of(view), wish).color for view in views)
            try:
                errors = list(map(common.squared_error, frames, views))
            except SplatError as error:
                return f"refused ({str(error).rpartition(': ')[2]})"
            return f"{common.decibels(float(np.mean(errors))):.1f}"

        for budget in _BUDGETS:
            cells = [
                decibels(own, Quality(budget, way)) for way in ("distance", "auto") for own in (ours, theirs)
            ]
            common.print_row(scene, f"{budget:,}", *cells, decibels(ours, Quality(budget, "error")))
        print(
            f"\nAt full detail: ours {decibels(ours, Quality())} dB, theirs {decibels(theirs, Quality())} dB."
        )


def _info(path: Path) -> list[str]:
    """It builds every level."""
    shutil.rmtree(os.environ["SPLAT_STREAM_CACHE"], ignore_errors=True)
    return [sys.executable, "-m", "splat_addon", "info", str(path)]


def speed() -> None:
    common.print_head(["file", "all our levels (CPU s)", "the converter's one halving (CPU s)", "ratio"])
    for scene in ("playbot", "breig"):
        with tempfile.TemporaryDirectory() as folder:
            path = as_ply(scene, folder)
            halving = [
                processes.tool("SPLAT_TRANSFORM"),
                "--quiet",
                "-g",
                "cpu",
                str(path),
                "--decimate",
                "50%",
            ]
            ours, theirs = (
                processes.cpu_seconds(_info(path)),
                processes.cpu_seconds([*halving, f"{folder}/half.ply"]),
            )
            common.print_row(scene, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")


def _tiled(copies: int) -> Iterator[Splats]:
    """Side by side, with a third SH band made from the first two."""
    whole = Splats.join(list(_finest("playbot")[1]))
    whole = replace(whole, sh=np.hstack([whole.sh, whole.sh[:, :7] / 2]))
    for copy in range(copies):
        yield replace(whole, position=whole.position + 2.2 * np.array([copy % 6, 0, copy // 6]))


def _read_through(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        block = bytearray(1 << 24)
        while file.readinto(block):
            pass


def _first_picture(engine: Engine, path: Path) -> None:
    """What the import operator does, then redraws until there are splats."""
    asset, outline = open_with_outline(str(path), engine.chunks.options, None, True, lambda _: None)
    middle, size = outline.bounds.mean(axis=0), np.ptp(outline.bounds, axis=0).max()
    view = {"eye": middle + size * np.array([0, -0.5, -1]), "target": middle, "up": (0, -1, 0)}
    step = common.stepper(
        engine,
        path,
        [Placement(asset)],
        common.view_of(view | {"fov_y": 60, "resolution": (960, 540)}),
        Quality(3_000_000),
    )
    while not step().splats_drawn:
        time.sleep(0.002)
    if texture := engine.viewports[path].layer.texture:
        texture.read(1)


def _from_disk(path: Path, work: Callable[[], None]) -> float:
    """Seconds, with nothing of the file in the system's cache."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return common.median_seconds(work, 1)


def scaling() -> None:
    common.print_head(
        ["splats", "file (MB)", "all levels (s)", "peak RAM (MB)", "first picture (s)", "reading (s)"]
    )
    with common.running_engine() as engine, tempfile.TemporaryDirectory() as folder:
        _first_picture(engine, as_ply("playbot", folder))  # compiles the shaders
        for copies in (3, 30):
            count = copies * _finest("playbot")[0]
            path = write_batches(Path(folder) / f"{copies}.ply", _tiled(copies), count)
            reading = _from_disk(path, partial(_read_through, path))
            first = _from_disk(path, partial(_first_picture, engine, path))
            seconds, peak = processes.time_and_peak(_info(path))
            figures = (f"{seconds:.1f}", peak // common.MB, f"{first:.2f}", f"{reading:.2f}")
            common.print_row(f"{count:,}", path.stat().st_size // common.MB, *figures)


PARTS = {
    "pictures": pictures,
    **{scene: partial(quality, scene) for scene in ("breig", "garden")},
    "speed": speed,
    "scaling": scaling,
}
