"""Everything that Blender sees: properties, operators, panels and handlers. The only user of `bpy`.

Each module lists its `classes`, and may have its own `register` and `unregister` for the rest.
"""

import bpy

from ..cli import in_blender
from . import clicking, doctor, final, importing, lifecycle, operators, panels, preferences, properties
from .viewport import handler

_CLASSES = [
    cls
    for module in (properties, preferences, importing, operators, clicking, doctor, panels)
    for cls in module.classes
]
_HOOKED = (properties, importing, lifecycle, handler, clicking, in_blender, final)


def register() -> None:
    for cls in _CLASSES:
        bpy.utils.register_class(cls)
    for module in _HOOKED:
        module.register()


def unregister() -> None:
    for module in reversed(_HOOKED):
        module.unregister()
    for cls in reversed(_CLASSES):
        bpy.utils.unregister_class(cls)
