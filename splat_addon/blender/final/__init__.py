"""Final frames: scans in Cycles, EEVEE and Workbench renders, and our own render engine.

`session` tells the order of events in a render, and `layer` how a scan gets into a view layer.
"""

import bpy

from . import handlers, keys, main_thread, panels, properties, render_engine

_MODULES = (main_thread, properties, render_engine, panels, keys, handlers)


def register() -> None:
    if bpy.app.timers.is_registered(_unregister_when_idle):
        bpy.app.timers.unregister(_unregister_when_idle)
        return
    for module in _MODULES:
        module.register()


def unregister() -> None:
    if _unregister_when_idle():
        bpy.app.timers.register(_unregister_when_idle, persistent=True)


def _unregister_when_idle() -> float | None:
    """Blender crashes if a render engine is unregistered during a render that uses it."""
    if handlers.stop_render():
        return 0.2
    for module in reversed(_MODULES):
        module.unregister()
    return None
