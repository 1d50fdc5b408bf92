"""`render FILE.blend`: the frames of a .blend, with its own engine, camera and output settings."""

import argparse
import re
from pathlib import Path

from ..core.errors import SplatError

# Blender's own limit.
_LAST_FRAME = 1_048_574


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sequences", "For a .blend or a --camera-track.").add_argument
    add(
        "--frames", type=_frames, metavar="A-B", help="or one number; default for a .blend: its current frame"
    )
    add("--skip-existing", action="store_true", help="leave alone the frames that are already written")


def run(args: argparse.Namespace) -> int:
    if not Path(args.scene).is_file():
        raise SplatError(f"{args.scene}: no such file")

    from . import outputs
    from .session import start_gpu

    if args.report:
        outputs.check_writable(args.report)
        if args.report.resolve() == Path(args.scene).resolve():
            raise SplatError(f"{args.report}: the report would overwrite the .blend")
    start_gpu(args.scene, args.read_options)

    from . import render_blend
    from .console import Bar, say

    job = render_blend.BlendOptions(
        blend=Path(args.scene).absolute(),
        read_options=args.read_options,
        frames=args.frames,
        output=args.output,
        skip_existing=args.skip_existing,
        resolution=args.resolution,
        transparent=args.transparent,
        full_detail=args.full_detail,
        splat_budget=args.splat_budget,
        allocator=args.allocator,
        vram_budget_bytes=None if args.vram_budget is None else round(args.vram_budget * 2**20),
    )
    with Bar("Rendering") as bar:
        report = render_blend.render(job, bar.update)
    for warning in report["warnings"]:
        say(f"warning: {warning}")
    if args.report:
        outputs.write_json(args.report, report)
    return 0


def _frames(text: str) -> range:
    match = re.fullmatch(r"(\d{1,7})(?:(?:-|\.\.)(\d{1,7}))?", text)
    if not match or not int(match[1]) <= int(match[2] or match[1]) <= _LAST_FRAME:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a frame or a rising range of frames, such as 1-250"
        )
    return range(int(match[1]), int(match[2] or match[1]) + 1)
