"""The engine, if anything has started it. Asking does not import it, which would slow Blender's start."""

import sys
from typing import TYPE_CHECKING

import bpy

if TYPE_CHECKING:
    from ..engine.engine import Engine

_MODULE = __package__.rpartition(".")[0] + ".engine.engine"


def engine() -> "Engine | None":
    return sys.modules[_MODULE].running() if _MODULE in sys.modules else None


def is_rendering() -> bool:
    """A render in a window uses the engine from Blender's render thread."""
    return bpy.app.is_job_running("RENDER")


def is_dragging() -> bool:
    """Timers fire during a drag too, when a change of mode or an undo step would break it."""
    windows = (window for manager in bpy.data.window_managers for window in manager.windows)
    return any("BLOCKING" in each.bl_options for window in windows for each in window.modal_operators if each)


def shut_down() -> None:
    if engine():
        sys.modules[_MODULE].shutdown()
