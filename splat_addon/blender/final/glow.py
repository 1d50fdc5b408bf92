"""A scan's glow gives way, for the length of a render, where something better stands for the scan."""

from typing import Any

import bpy

from ..objects import is_deleted, splat_objects
from ..placements import Instance
from .ray_traced import is_ray_traced

# On the glowing object: the settings that were changed, so that a file saved in mid-render is put right.
_CHANGED = "splat_stream_changed"
_OWN_VALUES = {"hide_render": False, "visible_transmission": True}


def glows(instance: Instance) -> bool:
    return _glow_of(instance.object) is not None


def give_way(scene: bpy.types.Scene) -> None:
    """To the impostor behind glass, and to ray-traced splats. Workbench would show it to the camera."""
    engine = str(scene.render.engine)
    for scan in splat_objects():
        is_replaced = engine == "BLENDER_WORKBENCH" or (engine == "CYCLES" and is_ray_traced(scan))
        glow, name = _glow_of(scan), "hide_render" if is_replaced else "visible_transmission"
        if glow and getattr(glow, name) == _OWN_VALUES[name]:
            glow[_CHANGED] = f"{glow.get(_CHANGED, '')} {name}"
            setattr(glow, name, not _OWN_VALUES[name])


def put_back() -> None:
    for glow in [obj for obj in bpy.data.objects if obj.get(_CHANGED)]:
        for name in _OWN_VALUES.keys() & str(glow.pop(_CHANGED)).split():
            setattr(glow, name, _OWN_VALUES[name])


def _glow_of(scan: bpy.types.Object) -> Any:
    glow = scan.splat_stream.glow
    return glow if glow and not is_deleted(glow) else None
