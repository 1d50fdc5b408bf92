"""Settings of the user's scene that a render needs set otherwise.

Their old values are stored in the scene, so that a file saved in mid-render is put right when opened.
"""

import json
from contextlib import suppress
from typing import Any

import bpy

# The record comes from the .blend, and must not reach any other setting.
_NAMES = {
    *(
        "use_compositing",
        "enable_for_render",
        "use_render_cache",
        "film_transparent",
        "film_transparent_glass",
    ),
    *("use_pass_z", "use_pass_environment", "use_pass_mist", "start", "depth", "falloff"),
}


def change(scene: bpy.types.Scene, path: str, value: bool | float | str) -> None:
    """Set the property at the data path `path` until `give_back`."""
    if (current := scene.path_resolve(path)) != value:
        if path.startswith("world."):
            # Another scene in this render may have changed the same world.
            for other in bpy.data.scenes:
                current = _borrowed(other).get(path, current) if other.world == scene.world else current
        scene.splat_stream_render.borrowed_settings = json.dumps({path: current} | _borrowed(scene))
        _set(scene, path, value)


def users_value(scene: bpy.types.Scene, path: str) -> Any:
    return _borrowed(scene).get(path, scene.path_resolve(path))


def give_back(scene: bpy.types.Scene) -> None:
    if borrowed := _borrowed(scene):
        scene.splat_stream_render.property_unset("borrowed_settings")
        for path, value in borrowed.items():
            # Its view layer or world may have been removed since.
            with suppress(ValueError):
                _set(scene, path, value)


def _borrowed(scene: bpy.types.Scene) -> dict[str, Any]:
    return json.loads(scene.splat_stream_render.borrowed_settings or "{}")


def _set(scene: bpy.types.Scene, path: str, value: Any) -> None:
    owner, _, name = path.rpartition(".")
    if name in _NAMES:
        setattr(scene.path_resolve(owner), name, value)
