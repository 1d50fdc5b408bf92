"""Reads the passes that Cycles, EEVEE or Workbench has just rendered, before they are composited.

Python cannot see a render result. With Cache Result on, Blender writes it to a multilayer file.
"""

import shutil
import tempfile
from pathlib import Path

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.errors import SplatError, quoted
from ...core.view import Window


def passes_of(scene: bpy.types.Scene, layer: str) -> list[tuple[str, str, str]]:
    """Name, channels and socket type of the passes that are read."""
    passes = [("Combined", "RGBA", "COLOR"), ("Depth", "Z", "VALUE")]
    if scene.render.engine in ("CYCLES", "BLENDER_EEVEE"):
        passes.append(("Environment", "RGB", "COLOR"))
        if layer in scene.view_layers and scene.view_layers[layer].use_pass_mist:
            passes.append(("Mist", "Z", "VALUE"))
    return passes


class ResultFiles:
    """A private folder for cached results. Blender's own would be shared by all renders of one .blend."""

    def __init__(self) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="splat-stream-", dir=bpy.app.tempdir or None))
        self._users_folder: str = bpy.context.preferences.filepaths.render_cache_directory

    def expect(self, scene: bpy.types.Scene) -> None:
        """Call before `scene` is rendered."""
        folder = self._folder(scene)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        _set_cache_folder(str(folder))

    def read(
        self, engine: bpy.types.RenderEngine, scene: bpy.types.Scene, layer: str, window: Window
    ) -> dict[str, Array]:
        """The scene that `engine` renders needs a view layer named `layer`, with the passes to read."""
        files = list(self._folder(scene).rglob("*.exr"))
        if not files:
            raise SplatError(
                f"{self._root}: Blender could not write the render of scene {quoted(scene.name)} here"
            )
        result = engine.begin_result(0, 0, window.width, window.height, layer=layer)
        try:
            result.load_from_file(str(files[0]))
            passes = {}
            for found in result.layers[0].passes:
                passes[found.name] = np.empty((window.height, window.width, found.channels), np.float32)
                found.rect.foreach_get(passes[found.name].ravel())
        finally:
            engine.end_result(result, cancel=True)
        return passes

    def keep_for_user(self, scene: bpy.types.Scene) -> None:
        """For a user who has Cache Result on."""
        target = bpy.path.abspath(self._users_folder) or Path(bpy.app.tempdir).parent
        if self._folder(scene).is_dir():
            shutil.copytree(self._folder(scene), target, dirs_exist_ok=True)

    def close(self) -> None:
        _set_cache_folder(self._users_folder)
        shutil.rmtree(self._root, ignore_errors=True)

    def _folder(self, scene: bpy.types.Scene) -> Path:
        return self._root / str(scene.session_uid)


def _set_cache_folder(folder: str) -> None:
    preferences = bpy.context.preferences
    was_dirty = preferences.is_dirty
    preferences.filepaths.render_cache_directory = folder
    preferences.is_dirty = was_dirty
