"""Renders a .blend for the command line. A frame's file is whole or absent, so it is safe to skip."""

import argparse
import errno
import hashlib
import os
import re
import time
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import bpy

from ..blender.final import outcome, stopping
from ..blender.final.camera import view_names
from ..blender.preferences import MEGABYTE, overriding
from ..core.errors import SplatError
from ..core.image_files import is_whole
from ..engine.messages import totals
from . import outputs
from .blend_file import add_on, call
from .console import progress_bar, say

_FORMATS: dict[str, Any] = {
    ".png": "PNG",
    ".exr": "OPEN_EXR",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}


def render_frames(args: argparse.Namespace) -> None:
    started, args.scene = time.perf_counter(), str(Path(args.scene).absolute())
    frames: list[dict[str, Any]] = []
    warnings: list[str] = []
    with add_on(), overriding(args.read_options, args.vram_budget and round(args.vram_budget * MEGABYTE)):
        call(args, bpy.ops.wm.open_mainfile, filepath=args.scene, load_ui=False)
        scene = bpy.context.scene
        _apply(args, scene)
        targets = _targets(args, scene)
        with progress_bar("Rendering", len(targets)) as show:

            def written(number: int) -> None:
                figures = totals(outcome.latest.reports) if outcome.latest.reports else {}
                frames.append({"frame": number, "output": str(targets[number]), **figures})
                warnings.extend(text for text in outcome.latest.warnings if text not in warnings)
                show(len(frames))

            for _, run in groupby(enumerate(targets), lambda pair: pair[1] - pair[0]):
                _render_run(args, scene, {number: targets[number] for _, number in run}, written)
    for warning in warnings:
        say(f"warning: {warning}")
    if args.report:
        summary = totals(
            [frame for frame in frames if "seconds" in frame], total=time.perf_counter() - started
        )
        outputs.write_json(
            args.report, {"scene": args.scene, **summary, "warnings": warnings, "frames": frames}
        )


def _apply(args: argparse.Namespace, scene: bpy.types.Scene) -> None:
    render, settings = scene.render, scene.splat_stream_render
    image = render.image_settings
    # As with `blender -a`, which renders every view layer whatever this says.
    render.use_single_layer = False
    if args.output:
        render.filepath = os.path.abspath(args.output) + (os.sep if _is_folder(args.output) else "")
        render.save_output = render.use_file_extension = True
        suffix = Path(args.output).suffix.lower()
        if suffix in _FORMATS and _FORMATS[suffix] != _FORMATS.get(render.file_extension):
            image.media_type, image.file_format = "IMAGE", _FORMATS[suffix]
    if args.resolution:
        (render.resolution_x, render.resolution_y), render.resolution_percentage = args.resolution, 100
    if args.transparent:
        render.film_transparent = True
        try:
            image.color_mode = "RGBA"
        except TypeError:
            raise SplatError(f"--transparent: the output format, {image.file_format}, has no alpha") from None
    if args.full_detail or args.splat_budget:
        settings.use_full_detail = args.full_detail
    if args.splat_budget:
        settings.splat_budget = min(args.splat_budget, 2**31 - 1)
    if args.allocator:
        scene.splat_stream.allocator = args.allocator.upper()


def _is_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or os.path.isdir(output)


def _targets(args: argparse.Namespace, scene: bpy.types.Scene) -> dict[int, Path]:
    """The frames to render, each with its file."""
    render = scene.render
    if render.is_movie_format:
        raise SplatError(f"{args.scene}: its output is a video; name image files with --output F_####.png")
    if not render.save_output:
        raise SplatError(f"{args.scene}: its output is switched off; name image files with --output")
    if scene.frame_current < 0 and not args.frames:
        raise SplatError(f"{args.scene}: its current frame is negative; choose others with --frames")
    if args.output and not args.frames and "#" not in args.output and not _is_folder(args.output):
        still = Path(render.filepath)
        is_named = still.suffix.lower() in (*_FORMATS, render.file_extension)
        targets = {scene.frame_current: still if is_named else Path(f"{still}{render.file_extension}")}
    else:
        targets = {number: _frame_path(scene, number) for number in args.frames or [scene.frame_current]}
    skipped = {
        n for n, path in targets.items() if args.skip_existing and all(map(is_whole, _files(scene, path)))
    }
    return {number: path for number, path in targets.items() if number not in skipped}


def _frame_path(scene: bpy.types.Scene, number: int) -> Path:
    if "{" in scene.render.filepath:
        # A template may name the camera, which markers change.
        scene.frame_set(number)
    return Path(scene.render.frame_path(frame=number)).absolute()


def _files(scene: bpy.types.Scene, path: Path) -> list[Path]:
    """A frame has a file for each view of a stereo frame, unless they share one."""
    render = scene.render
    if not render.use_multiview or render.image_settings.views_format != "INDIVIDUAL":
        return [path]
    names = view_names(scene)
    suffixes = [render.views[name].file_suffix for name in names] if len(names) > 1 else [""]
    return [path.with_stem(path.stem + suffix) for suffix in suffixes]


def _render_run(
    args: argparse.Namespace, scene: bpy.types.Scene, targets: dict[int, Path], written: Callable[[int], None]
) -> None:
    """Render consecutive frames as one animation, each under another name until it is whole."""
    render, first = scene.render, min(targets)
    folder = targets[first].parent
    done: list[int] = []
    problems: list[str] = []

    def move(rendered: bpy.types.Scene, *_arguments: object) -> None:
        number = scene.frame_current
        if rendered != scene or outcome.latest.failure:
            return
        try:
            targets[number].parent.mkdir(parents=True, exist_ok=True)
            partials = _files(scene, Path(render.frame_path(frame=number)))
            for partial, target in zip(partials, _files(scene, targets[number]), strict=True):
                if is_whole(partial):
                    os.replace(partial, target)
                # Another job that had the same frame may have swept this one's away.
                elif partial.exists() or not is_whole(target):
                    raise OSError(errno.ENOSPC, "it was cut short: the disk may be full")
                outputs.sweep(folder, partial.name.split("-", 2)[2])
        except OSError as error:
            problems.append(str(error.strerror))
            stopping.stop_render()
        else:
            done.append(number)
            written(number)

    render.use_overwrite, render.use_placeholder, scene.frame_step = True, False, 1
    # Shots that share a folder must not take each other's frames for their own.
    shot = hashlib.sha256(os.fsencode(re.sub(r"\d+", "", targets[first].name))).hexdigest()[:8]
    prefix = outputs.partial_name(shot)
    render.filepath = os.path.join(str(folder).replace("{", "{{").replace("}", "}}"), f"{prefix}-####")
    render.use_file_extension = True
    bpy.app.handlers.render_write.append(move)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        outputs.sweep(folder)
        call(args, bpy.ops.render.render, animation=True, frame_start=first, frame_end=max(targets))
    except OSError as error:
        problems.append(str(error.strerror))
    finally:
        bpy.app.handlers.render_write.remove(move)
        for path in folder.glob(f"{prefix}*"):
            path.unlink(missing_ok=True)
    if missing := [number for number in targets if number not in done]:
        cause = problems[0] if problems else "Blender stopped before it"
        raise SplatError(f"{targets[missing[0]]}: cannot be written: {cause}")
