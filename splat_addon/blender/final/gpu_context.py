"""A GPU context for a render's handlers, which Blender gives to none of them."""

from collections.abc import Callable
from functools import partial

import bpy

from ..preferences import read_options
from . import main_thread, temporary

_ROLE = "context"


def call[T](work: Callable[[], T]) -> T:
    """Each piece of work is short, so a window stays alive between them."""
    return main_thread.call(partial(_with_context, work))


def _with_context[T](work: Callable[[], T]) -> T:
    from ...render import device

    device.start_headless(read_options().cache)
    if not device.is_current():
        _bind_again()
    return work()


def _bind_again() -> None:
    """Without a window, EEVEE, Workbench and Grease Pencil leave the main thread with no context.

    `gpu.init` then does nothing. A light bake leaves Blender's own bound, even with nothing to bake.
    """
    scene = temporary.marked(bpy.data.scenes.new("Splat Stream Context"), _ROLE)
    try:
        with (
            temporary.without_handlers(),
            bpy.context.temp_override(scene=scene, view_layer=scene.view_layers[0]),
        ):
            bpy.ops.object.lightprobe_cache_bake(subset="ALL")
    finally:
        temporary.remove(_ROLE)
