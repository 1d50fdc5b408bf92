"""Render a scene to a PNG, a camera path to numbered PNGs, or the frames of a .blend."""

import argparse
from pathlib import Path

from ..core.errors import SplatError
from ..core.placement import UP_AXES
from ..core.quality import ALLOCATORS, Foveation
from . import values
from .session import start_gpu

# A .blend has its own camera, objects and foveation.
_SCENE_ONLY = (
    *("eye", "target", "camera_up", "camera_track", "preview", "fov_y", "ortho_height", "equirect", "near"),
    *("up_axis", "levels", "sh_bands", "unnamed_environment", "max_error"),
    *("foveation", "foveation_radius", "foveation_centre", "foveation_target"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SCENE --output F.png [options]"
    parser.add_argument("scene", metavar="SCENE", help="a file, a folder, an http(s) URL or a .blend")
    _add_output(parser)
    _add_camera(parser)
    _add_content(parser)
    _add_detail(parser)
    add = parser.add_argument_group("sequences", "For a .blend or a --camera-track.").add_argument
    add(
        "--frames",
        type=values.frames,
        metavar="A-B",
        help="or one number; for a .blend, default: its own frame",
    )
    add("--skip-existing", action="store_true", help="leave alone the frames that are already written")
    add("--preview", action="store_true", help="draw a --camera-track as a navigating viewport would")


def run(args: argparse.Namespace) -> int:
    if args.scene.lower().endswith(".blend"):
        values.refuse(args, _SCENE_ONLY, f"does not apply to {args.scene}: set it in the .blend")
        _render_blend(args)
        return 0
    if args.output is None:
        raise SplatError("--output is required: name the PNG to write")
    if args.camera_track:
        values.refuse(args, ("eye", "target"), "cannot be combined with --camera-track")
    else:
        values.refuse(args, ("frames",), "needs a .blend or --camera-track")
        values.refuse(args, ("preview",), "needs --camera-track")
    if args.near is not None and args.near <= 0 and not args.ortho_height:
        raise SplatError("--near must be above 0, except in an orthographic view")

    from .render_scene import render_frames

    render_frames(args)
    return 0


def _render_blend(args: argparse.Namespace) -> None:
    from . import outputs

    if not Path(args.scene).is_file():
        raise SplatError(f"{args.scene}: no such file")
    if args.report:
        outputs.check_writable(args.report)
        if args.report.resolve() == Path(args.scene).resolve():
            raise SplatError(f"{args.report}: the report would overwrite the .blend")
    start_gpu(args.scene, args.read_options)

    from .render_blend import render_frames

    render_frames(args)


def _add_output(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="F.png", help="in a sequence, #### becomes the frame number")
    add("--report", type=Path, metavar="F.json", help="write what was drawn, the memory used and the times")
    add("--resolution", type=values.resolution, metavar="WxH", help="default: 960x540, panoramas 2048x1024")
    add("--transparent", action="store_true", help="write straight alpha in place of a black background")


def _add_camera(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("camera", "In Blender's world coordinates. Default: frame the scene.")
    add = group.add_argument
    add("--eye", type=values.numbers(3), metavar="X,Y,Z", help="where the camera is")
    add("--target", type=values.numbers(3), metavar="X,Y,Z", help="what it looks at")
    add("--camera-up", type=values.numbers(3), metavar="X,Y,Z", help="default: 0,0,1")
    add("--camera-track", type=Path, metavar="F.json", help="a camera for each frame of a sequence")
    add("--near", type=values.number(), metavar="N", help="the near plane; default: 0.2")
    lens = group.add_mutually_exclusive_group().add_argument
    lens("--fov-y", type=values.number(*values.FOV_Y_RANGE), metavar="DEG", help="perspective; default: 50")
    lens("--ortho-height", type=values.number(1e-6), metavar="H", help="orthographic, this high in all")
    lens("--equirect", action="store_true", help="a 360-degree panorama")


def _add_content(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("scene").add_argument
    add(
        "--up-axis",
        type=str.upper,
        choices=("AUTO", *UP_AXES),
        help="default: auto; +Z keeps the file's coordinates",
    )
    add("--levels", type=values.level_range, metavar="A-B", help="use only these levels; 0 is the finest")
    add("--sh-bands", type=int, choices=range(5), help="the most SH bands to evaluate; default: all")
    add("--unnamed-environment", action="store_true", help="draw an environment.sog beside the manifest")


def _add_detail(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("detail")
    amount = group.add_mutually_exclusive_group().add_argument
    amount("--splat-budget", type=values.splat_count, metavar="N", help="the most splats to draw: 500k, 2M")
    amount("--full-detail", action="store_true", help="the finest level everywhere; the default for a scene")
    add = group.add_argument
    add("--vram-budget", type=values.number(1, 1e6), metavar="MB", help="in 2^20 bytes; default: automatic")
    add("--allocator", choices=ALLOCATORS, help="how a splat budget is spent; default: auto")
    add("--max-error", type=values.number(0), metavar="PIXELS", help="stop refining below this screen error")
    add("--foveation", type=values.number(0), metavar="STRENGTH", help="favour the centre; default: 0, off")
    radius_help = f"of the favoured area, in picture heights; default: {Foveation().radius}"
    add("--foveation-radius", type=values.number(0), metavar="R", help=radius_help)
    where = group.add_mutually_exclusive_group().add_argument
    where("--foveation-centre", type=values.numbers(2), metavar="X,Y", help="0 to 1 from the bottom left")
    where("--foveation-target", type=values.numbers(3), metavar="X,Y,Z", help="a world point to centre on")
