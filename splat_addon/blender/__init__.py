"""Everything that Blender sees: properties, operators, panels and handlers. The only user of `bpy`.

Each module lists its `classes`, and may have its own `register` and `unregister` for the rest.
"""

import bpy

from . import final, importing, preferences, properties

_CLASSES = [*properties.classes, *preferences.classes, *importing.classes]
_HOOKED = (properties, final)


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
