"""Drives the engine for `render`: one picture, or the frames of a camera track."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..building.opening import outline
from ..core.asset import Asset
from ..core.errors import SplatError
from ..core.image_files import is_whole
from ..core.placement import Look, Placement, file_to_world
from ..core.quality import Foveation, Quality
from ..core.view import View
from ..engine.engine import Engine
from ..engine.messages import Frame, Stopwatch, totals
from ..engine.preview import Preview
from ..formats.opening import is_url
from ..sources import address
from ..sources.local import LocalFile
from . import cameras, outputs
from .console import progress_bar, say
from .session import opened, recycle_transfers, running_engine, start_gpu


def render_frames(args: argparse.Namespace) -> None:
    track = cameras.track_views(args) if args.camera_track else []
    jobs = _jobs(args, len(track))
    _check_outputs(args, list(jobs))
    jobs = {path: number for path, number in jobs.items() if not (args.skip_existing and is_whole(path))}
    timed = Stopwatch()
    name = address.shown(address.checked(args.scene)) if is_url(args.scene) else LocalFile(args.scene).name
    reports: list[dict[str, Any]] = []
    warnings: list[str] = []
    started = time.perf_counter()
    if jobs:
        with running_engine(args.read_options, args.vram_budget) as engine:
            with timed("open"):
                # Any level but the finest must be built too.
                has_levels = args.levels and args.levels[0]
                asset = opened(engine, args.scene, args.splat_budget or (sys.maxsize if has_levels else None))
                up_axis, found = None if args.up_axis == "AUTO" else args.up_axis, None
                if not up_axis or cameras.needs_outline(args):
                    found = outline(
                        asset,
                        args.read_options,
                        up_axis,
                        args.eye is None and not args.camera_track,
                        lambda _: None,
                    )
                placement = _placement(args, asset, found.up_axis if found else args.up_axis)
                views = [track[n - 1] if track else cameras.still_view(args, found) for n in jobs.values()]
            quality, name = _quality(args), placement.asset.name
            with timed("start"):
                if not args.preview:
                    engine.prefetch([placement], views[0], quality)
                start_gpu(name, args.read_options)
            with progress_bar("Rendering", len(views)) as show:
                frames = (
                    _previewed(engine, placement, quality, track, set(jobs.values()))
                    if args.preview
                    else _rendered(engine, placement, quality, views, lambda done: show(len(reports) + done))
                )
                for path, view, frame in zip(jobs, views, frames, strict=True):
                    with timed("write"):
                        outputs.write_png(path, frame.color, args.transparent)
                    show(len(reports) + 1)
                    reports.append({"output": str(path), "camera": _describe(view), **asdict(frame.report)})
                    for warning in frame.report.warnings:
                        if warning not in warnings:
                            warnings.append(warning)
                            say(f"warning: {warning}")
    if args.report:
        summary = totals(reports, total=time.perf_counter() - started, **timed.seconds)
        head = {"scene": name, "resolution": cameras.picture_size(args)}
        outputs.write_json(args.report, head | summary | {"warnings": warnings, "frames": reports})


def _rendered(
    engine: Engine,
    placement: Placement,
    quality: Quality,
    views: list[View],
    progress: Callable[[float], None],
) -> Iterator[Frame]:
    for view, following in zip(views, [*views[1:], None], strict=True):
        # The workers decode the next frame while this one is drawn.
        if following:
            engine.prefetch([placement], following, quality)
        yield engine.render([placement], view, quality, progress=progress)
        if following:
            recycle_transfers()


def _previewed(
    engine: Engine, placement: Placement, quality: Quality, track: list[View], numbers: set[int]
) -> Iterator[Frame]:
    """A viewport's picture depends on those before it, so the frames that are not wanted are drawn too."""
    preview = Preview(engine, [placement], quality)
    for number, view in enumerate(track[: max(numbers)], 1):
        frame = preview.draw(view)
        if number in numbers:
            yield frame
        recycle_transfers()


def _jobs(args: argparse.Namespace, frames: int) -> dict[Path, int]:
    """Each picture to write, and its number in the track."""
    output = Path(args.output)
    if output.suffix.lower() != ".png":
        raise SplatError(f"{args.output}: the output must be named .png")
    if not args.camera_track:
        return {output: 1}
    numbers = args.frames or range(1, frames + 1)
    if not 1 <= numbers[0] <= numbers[-1] <= frames:
        raise SplatError(f"{args.camera_track}: --frames reaches outside its frames, 1 to {frames}")
    return {outputs.numbered(output, number): number for number in numbers}


def _check_outputs(args: argparse.Namespace, pictures: list[Path]) -> None:
    outputs.check_writable(pictures[0])
    if args.report:
        outputs.check_writable(args.report)
        others = (args.scene, args.camera_track, *pictures)
        if os.path.realpath(args.report) in {os.path.realpath(other) for other in others if other}:
            raise SplatError(f"{args.report}: the report would overwrite another file of this command")


def _placement(args: argparse.Namespace, asset: Asset, up_axis: str) -> Placement:
    finest, coarsest = args.levels or (None, None)
    return Placement(
        asset,
        file_to_world(up_axis),
        look=Look(**_given(sh_bands=args.sh_bands)),
        unnamed_environment=args.unnamed_environment,
        **_given(finest_level=finest, coarsest_level=coarsest),
    )


def _quality(args: argparse.Namespace) -> Quality:
    foveation = _given(
        strength=args.foveation,
        radius=args.foveation_radius,
        centre=args.foveation_centre,
        target=args.foveation_target,
    )
    chosen = _given(allocator=args.allocator, max_error_pixels=args.max_error)
    return Quality(args.splat_budget, foveation=Foveation(**foveation), **chosen)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _describe(view: View) -> dict[str, list[float]]:
    _, up, back, eye = view.camera_to_world[:3].T
    return {"eye": eye.tolist(), "target": (eye - back).tolist(), "up": up.tolist()}
