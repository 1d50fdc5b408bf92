"""Final frames: the splat layer in Cycles, EEVEE and Workbench renders, and our own render engine.

`session` tells the order of events in a render, and `layer_passes` how the pictures are joined.
"""

from types import ModuleType


def _modules() -> tuple[ModuleType, ...]:
    # Imported late: they need `placements`, which needs `remapping` from this package.
    from . import handlers, panels, properties, render_engine

    return properties, render_engine, panels, handlers


def register() -> None:
    for module in _modules():
        module.register()


def unregister() -> None:
    for module in reversed(_modules()):
        module.unregister()
