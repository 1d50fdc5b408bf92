"""Switches of the user's scene that a render needs set otherwise.

Their old states are stored in the scene, so that a file saved in mid-render is put right when opened.
"""

import json
from contextlib import suppress

import bpy


def switch(scene: bpy.types.Scene, path: str, state: bool) -> None:
    """Set the boolean at the data path `path` until `give_back`."""
    if scene.path_resolve(path) != state:
        settings = scene.splat_stream_render
        borrowed = {path: not state} | json.loads(settings.borrowed_switches or "{}")
        settings.borrowed_switches = json.dumps(borrowed)
        _set(scene, path, state)


def is_borrowed(scene: bpy.types.Scene, path: str) -> bool:
    return path in json.loads(scene.splat_stream_render.borrowed_switches or "{}")


def give_back(scene: bpy.types.Scene) -> None:
    settings = scene.splat_stream_render
    if borrowed := settings.borrowed_switches:
        settings.property_unset("borrowed_switches")
        for path, state in json.loads(borrowed).items():
            # Its view layer may have been removed since.
            with suppress(ValueError):
                _set(scene, path, state)


def _set(scene: bpy.types.Scene, path: str, state: bool) -> None:
    owner, _, name = path.rpartition(".")
    if name.startswith(("use", "enable")):
        setattr(scene.path_resolve(owner), name, bool(state))
