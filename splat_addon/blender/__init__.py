"""Everything that Blender sees: properties, operators, panels and handlers. The only user of `bpy`.

Each module lists its `classes`, and may have its own `register` and `unregister` for the rest.
"""

from collections.abc import Callable

import bpy

from . import (
    clicking,
    doctor,
    exporting,
    external_data,
    final,
    importing,
    lifecycle,
    native,
    operators,
    panels,
    preferences,
    properties,
)
from .editing import aligning, cropping, gestures, tools
from .editing import operators as editing
from .integration import integrating, panorama, surface
from .playblast import menu, operator
from .viewport import handler

_MODULES = (
    *(properties, preferences, importing, operators, clicking, doctor, operator),
    *(aligning, cropping, tools, editing, gestures, exporting, external_data, native),
    *(surface, panorama, integrating, panels),
)
_CLASSES = [cls for module in _MODULES for cls in module.classes]
_HOOKED = (properties, importing, exporting, external_data, lifecycle, handler, menu, clicking, tools, final)
_commands: list[object] = []


def register(command_line: Callable[[list[str]], int] | None = None) -> None:
    """`command_line` is what `blender -b -c splat_stream` runs."""
    if command_line:
        _commands.append(bpy.utils.register_cli_command("splat_stream", command_line))
    for cls in _CLASSES:
        bpy.utils.register_class(cls)
    for module in _HOOKED:
        module.register()


def unregister() -> None:
    while _commands:
        bpy.utils.unregister_cli_command(_commands.pop())
    for module in reversed(_HOOKED):
        module.unregister()
    for cls in reversed(_CLASSES):
        bpy.utils.unregister_class(cls)
