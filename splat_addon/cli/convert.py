"""Write a scene, or the scans of a .blend, as PLY, SPZ, SOG, Streamed SOG, GLB or 3D Tiles."""

import argparse
import signal
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import SplatError
from ..core.globe import Anchor
from ..core.placement import UP_AXES, Look, file_to_world
from .console import progress_bar, say
from .values import refuse

if TYPE_CHECKING:
    from ..exporting.gathering import Item
    from ..exporting.targets import Target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scene", metavar="SCENE", help="a file, a folder, an http(s) URL or a .blend")
    endings = "F.ply, F.compressed.ply, F.spz, F.sog, F.glb, FOLDER/lod-meta.json or FOLDER/tileset.json"
    add("-o", "--output", metavar="F", required=True, help=endings)
    add = parser.add_argument_group("for a scene").add_argument
    add("--up-axis", type=str.upper, choices=("AUTO", *UP_AXES), help="of the scene; default: auto")
    add("--sh-bands", type=int, choices=range(5), help="the most SH bands to write; default: all")
    add("--unnamed-environment", action="store_true", help="take an environment.sog beside the manifest")
    add = parser.add_argument_group("for a .blend").add_argument
    add("--object", action="append", metavar="NAME", help="may be repeated; default: all that render")
    add("--frame", type=int, metavar="N", help="default: its own frame")


def run(args: argparse.Namespace) -> int:
    from ..exporting.export import Export
    from ..exporting.targets import target_of
    from ..streaming.jobs import JobPool

    target, in_use = target_of(args.output), list[str]()
    up_axis: str | None
    if args.scene.lower().endswith(".blend"):
        refuse(
            args,
            ("up_axis", "sh_bands", "unnamed_environment"),
            f"does not apply to {args.scene}: set it in the .blend",
        )
        if not Path(args.scene).is_file():
            raise SplatError(f"{args.scene}: no such file")
        from .blend_file import items_of

        (items, in_use, anchor), up_axis = items_of(args, target), target.up_axis
    else:
        refuse(args, ("object", "frame"), "needs a .blend")
        up_axis = None if args.up_axis == "AUTO" else args.up_axis
        items, anchor = _items(args, target, up_axis)
    export = Export(items, args.output, up_axis, in_use, args.read_options, JobPool(), anchor)
    # A farm stops a job this way, and the work folder must go then too.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with progress_bar("Converting", 100, "") as show:
            export.finish(lambda share: show(100 * share))
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
    for warning in export.warnings:
        say(f"warning: {warning}")
    return 0


def _items(
    args: argparse.Namespace, target: "Target", up_axis: str | None
) -> tuple[list["Item"], Anchor | None]:
    from ..building.opening import open_with_outline
    from ..exporting.gathering import Item

    matrix, anchor = np.eye(4), None
    if target.prescribes_up:
        outline = open_with_outline(args.scene, args.read_options, up_axis, False, lambda _: None)[1]
        up_axis, anchor = outline.up_axis, outline.anchor
        matrix = file_to_world(target.up_axis).T @ file_to_world(up_axis)
        if target.ending == ".spz" and up_axis == "-Y":
            # Half a turn about X, as Niantic's library takes a PLY's axes to its own.
            matrix = np.diag([1.0, -1, -1, 1])
    look = Look() if args.sh_bands is None else Look(sh_bands=args.sh_bands)
    return [Item(args.scene, matrix, look=look, unnamed_environment=args.unnamed_environment)], anchor
