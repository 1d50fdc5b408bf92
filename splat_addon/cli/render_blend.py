"""Renders a .blend for the command line. A frame's file is whole or absent, so it is safe to skip."""

import os
import shutil
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import bpy

from .. import blender
from ..blender.final import outcome
from ..blender.preferences import overriding
from ..core.asset import ReadOptions
from ..core.errors import SplatError

_FORMATS: dict[str, Any] = {
    ".png": "PNG",
    ".exr": "OPEN_EXR",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}


@dataclass(frozen=True)
class BlendOptions:
    """None and False leave the .blend's setting as it is."""

    blend: Path
    read_options: ReadOptions
    frames: range | None = None
    output: str | None = None
    skip_existing: bool = False
    resolution: tuple[int, int] | None = None
    transparent: bool = False
    full_detail: bool = False
    splat_budget: int | None = None
    allocator: str | None = None
    vram_budget_bytes: int | None = None


def render(job: BlendOptions, progress: Callable[[int, int], None]) -> dict[str, Any]:
    """Returns the report."""
    started = time.perf_counter()
    with _add_on(), overriding(job.read_options, job.vram_budget_bytes):
        _call(job, bpy.ops.wm.open_mainfile, filepath=str(job.blend), load_ui=False)
        scene = bpy.context.scene
        _apply(job, scene)
        targets = _targets(job, scene)
        frames: list[dict[str, Any]] = []
        warnings: list[str] = []

        def written(number: int) -> None:
            frames.append({"frame": number, "output": str(targets[number]), **_sum(outcome.latest.reports)})
            warnings.extend(text for text in outcome.latest.warnings if text not in warnings)
            progress(len(frames), len(targets))

        for _, run in groupby(enumerate(targets), lambda pair: pair[1] - pair[0]):
            _render_run(job, scene, {number: targets[number] for _, number in run}, written)
    totals = _sum([frame for frame in frames if "seconds" in frame])
    totals["seconds"] = totals.get("seconds", {}) | {"total": time.perf_counter() - started}
    return {"scene": str(job.blend), **totals, "warnings": warnings, "frames": frames}


@contextmanager
def _add_on() -> Iterator[None]:
    """Inside the Blender program the add-on is registered already."""
    is_registered = hasattr(bpy.types.Scene, "splat_stream_render")
    if not is_registered:
        blender.register()
    outcome.is_quiet = True
    try:
        yield
    finally:
        outcome.is_quiet = False
        if not is_registered:
            blender.unregister()


def _call(job: BlendOptions, operator: Callable[..., object], **arguments: object) -> None:
    outcome.reset()
    try:
        operator(**arguments)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0].removeprefix("Error: ")
        raise SplatError(outcome.latest.failure or f"{job.blend}: {cause}") from None
    if outcome.latest.failure:
        raise SplatError(outcome.latest.failure)


def _apply(job: BlendOptions, scene: bpy.types.Scene) -> None:
    render, settings = scene.render, scene.splat_stream_render
    image = render.image_settings
    # As with `blender -a`, which renders every view layer whatever this says.
    render.use_single_layer = False
    if job.output:
        render.filepath = os.path.abspath(job.output) + (os.sep if _is_folder(job.output) else "")
        render.save_output = render.use_file_extension = True
        suffix = Path(job.output).suffix.lower()
        if suffix in _FORMATS and _FORMATS[suffix] != _FORMATS.get(render.file_extension):
            image.media_type, image.file_format = "IMAGE", _FORMATS[suffix]
    if job.resolution:
        render.resolution_x, render.resolution_y, render.resolution_percentage = *job.resolution, 100
    if job.transparent:
        render.film_transparent = True
        try:
            image.color_mode = "RGBA"
        except TypeError:
            raise SplatError(f"--transparent: the output format, {image.file_format}, has no alpha") from None
    if job.full_detail or job.splat_budget:
        settings.use_full_detail = job.full_detail
    if job.splat_budget:
        settings.splat_budget = min(job.splat_budget, 2**31 - 1)
    if job.allocator:
        scene.splat_stream.allocator = job.allocator.upper()


def _is_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or os.path.isdir(output)


def _targets(job: BlendOptions, scene: bpy.types.Scene) -> dict[int, Path]:
    """The frames to render, each with its file."""
    render = scene.render
    if render.is_movie_format:
        raise SplatError(f"{job.blend}: its output is a video; name image files with --output F_####.png")
    if not render.save_output:
        raise SplatError(f"{job.blend}: its output is switched off; name image files with --output")
    if scene.frame_current < 0 and not job.frames:
        raise SplatError(f"{job.blend}: its current frame is negative; choose others with --frames")
    if job.output and not job.frames and "#" not in job.output and not _is_folder(job.output):
        still = Path(render.filepath)
        is_named = still.suffix.lower() in (*_FORMATS, render.file_extension)
        targets = {scene.frame_current: still if is_named else Path(f"{still}{render.file_extension}")}
    else:
        targets = {number: _frame_path(scene, number) for number in job.frames or [scene.frame_current]}
    # An empty file is another renderer's placeholder, or what is left of one that failed.
    return {
        number: path
        for number, path in targets.items()
        if not (job.skip_existing and path.is_file() and path.stat().st_size)
    }


def _frame_path(scene: bpy.types.Scene, number: int) -> Path:
    if "{" in scene.render.filepath:
        # A template may name the camera, which markers change.
        scene.frame_set(number)
    return Path(scene.render.frame_path(frame=number)).absolute()


def _render_run(
    job: BlendOptions, scene: bpy.types.Scene, targets: dict[int, Path], written: Callable[[int], None]
) -> None:
    """Render consecutive frames as one animation, into a folder beside their files."""
    render, first = scene.render, min(targets)
    done: list[int] = []
    problems: list[OSError] = []

    def move(rendered: bpy.types.Scene, *_arguments: object) -> None:
        number = scene.frame_current
        if rendered != scene:
            return
        try:
            targets[number].parent.mkdir(parents=True, exist_ok=True)
            os.replace(render.frame_path(frame=number), targets[number])
        except OSError as error:
            problems.append(error)
        else:
            done.append(number)
            written(number)

    render.use_overwrite, render.use_placeholder, scene.frame_step = True, False, 1
    # Not a temporary folder: on Windows, files that are made in one stay closed to other accounts.
    folder = targets[first].parent / f".partial-{uuid.uuid4().hex}"
    render.filepath = os.path.join(str(folder).replace("{", "{{").replace("}", "}}"), "####")
    bpy.app.handlers.render_write.append(move)
    try:
        folder.mkdir(parents=True)
        _call(job, bpy.ops.render.render, animation=True, frame_start=first, frame_end=max(targets))
    except OSError as error:
        problems.append(error)
    finally:
        bpy.app.handlers.render_write.remove(move)
        shutil.rmtree(folder, ignore_errors=True)
    if missing := [number for number in targets if number not in done]:
        cause = problems[0].strerror if problems else "Blender stopped before it"
        raise SplatError(f"{targets[missing[0]]}: cannot be written: {cause}")


def _sum(reports: list[dict[str, Any]]) -> dict[str, Any]:
    """The largest figures and the summed times."""
    if not reports:
        return {}
    seconds: Counter[str] = Counter()
    for report in reports:
        seconds.update(report["seconds"])
    figures = ("splats_drawn", "gpu_bytes_peak", "vram_budget_bytes")
    largest = {name: max(report[name] for report in reports) for name in figures}
    return {"allocator": reports[-1]["allocator"], **largest, "seconds": dict(seconds)}
