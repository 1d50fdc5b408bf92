"""Opening a .blend for a command."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy

from .. import blender
from ..blender import anchors, exporting, placements
from ..blender.final import outcome
from ..blender.preferences import overriding
from ..core.errors import SplatError, quoted
from ..core.globe import Anchor
from ..exporting.gathering import Item
from ..exporting.targets import Target


@contextmanager
def add_on() -> Iterator[None]:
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


def call(args: argparse.Namespace, operator: Callable[..., object], **arguments: object) -> None:
    outcome.reset()
    try:
        operator(**arguments)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0].removeprefix("Error: ")
        outcome.fail(SplatError(f"{args.scene}: {cause}"))
    if outcome.latest.is_interrupted:
        raise KeyboardInterrupt
    if outcome.latest.failure:
        raise SplatError(outcome.latest.failure)


def items_of(args: argparse.Namespace, target: Target) -> tuple[list[Item], list[str], Anchor | None]:
    """The scans that a render would show, the sources of all that are in the file, and its anchor."""
    with add_on(), overriding(args.read_options, None):
        call(args, bpy.ops.wm.open_mainfile, filepath=str(Path(args.scene).absolute()), load_ui=False)
        bpy.context.scene.frame_set(bpy.context.scene.frame_current if args.frame is None else args.frame)
        _show_what_renders(bpy.context.view_layer)
        found = placements.instances(bpy.context.evaluated_depsgraph_get(), for_render=True)
        for name in set(args.object or ()) - {each.owner.name for each in found}:
            raise SplatError(f"{args.scene}: it renders no scan named {quoted(name)}")
        if not (found := [each for each in found if each.owner.name in (args.object or [each.owner.name])]):
            raise SplatError(f"{args.scene}: it renders no scan")
        return (
            exporting.items_of(found, target),
            exporting.sources_in_use(),
            anchors.of_scene(bpy.context.scene),
        )


def _show_what_renders(layer: Any) -> None:
    """Python can evaluate only the viewport's depsgraph. The file is not saved again."""
    for block in (*bpy.data.objects, *bpy.data.collections):
        block.hide_viewport = block.hide_render
        for modifier in getattr(block, "modifiers", ()):
            modifier.show_viewport = modifier.show_render
    waiting = [layer.layer_collection]
    while waiting:
        waiting[-1].hide_viewport = False
        waiting += waiting.pop().children
    for obj in layer.objects:
        obj.hide_set(False, view_layer=layer)
