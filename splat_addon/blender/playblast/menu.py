"""While splats are visible, the View menu's viewport renders are ours."""

from types import SimpleNamespace
from typing import Any

import bpy

from ..viewport import instance_cache
from .operator import SPLAT_STREAM_OT_render_viewport

_BLENDERS = "render.opengl"
_replaced: list[Any] = []


class _Redirected:
    """A layout in which Blender's operator is ours."""

    def __init__(self, layout: bpy.types.UILayout) -> None:
        vars(self)["_layout"] = layout

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layout, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._layout, name, value)

    def operator(self, name: str, **options: Any) -> Any:
        ours = SPLAT_STREAM_OT_render_viewport.bl_idname
        return self._layout.operator(ours if name == _BLENDERS else name, **options)


def _draw_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    shown = instance_cache.visible_instances(context, instance_cache.of(context.evaluated_depsgraph_get()))
    has_splats = any(instance.display != "BOUNDS" for instance in shown)
    _replaced[0](SimpleNamespace(layout=_Redirected(menu.layout)) if has_splats else menu, context)


def _menu_parts() -> list[Any]:
    """Blender's own part comes first. `append` and `prepend` cannot change it."""
    menu: Any = bpy.types.VIEW3D_MT_view
    return menu._dyn_ui_initialize()


def register() -> None:
    parts = _menu_parts()
    for index, part in enumerate(parts):
        if part.__module__.startswith("bl_ui."):
            _replaced[:], parts[index] = [part], _draw_menu


def unregister() -> None:
    parts = _menu_parts()
    parts[:] = [_replaced[0] if part is _draw_menu else part for part in parts]
