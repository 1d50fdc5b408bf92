"""Settings of the user's scene that a render needs set otherwise.

Their old values are stored in the scene, so that a file saved in mid-render is put right when opened.
"""

import json
from contextlib import suppress
from typing import Any

import bpy

# The record comes from the .blend, and must not reach any other setting.
_NAMES = {
    *("use_compositing", "enable_for_render", "compositor_device", "use_pass_z", "active_aov_index"),
    *("use_pass_grease_pencil", "transparent_max_bounces"),
    # Version 0.1.0 changed these too.
    *("use_render_cache", "film_transparent", "film_transparent_glass", "use_pass_environment"),
    *("use_pass_mist", "start", "depth", "falloff"),
}


def change(scene: bpy.types.Scene, path: str, value: bool | float | str) -> None:
    """Set the property at the data path `path` until `give_back`."""
    if scene.path_resolve(path) != value:
        remember(scene, path)
        _set(scene, path, value)


def remember(scene: bpy.types.Scene, path: str) -> None:
    scene.splat_stream_render.borrowed_settings = json.dumps(
        {path: scene.path_resolve(path)} | _borrowed(scene)
    )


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
