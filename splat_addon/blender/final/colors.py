"""From the display values of a capture to the scene light that shows as them."""

import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Color

from ...core import gamut
from ...core.arrays import Array
from ...core.errors import SplatError
from ..preferences import read_options
from . import main_thread, temporary, view_transform

_PROBE = "probe"
_BALANCE = ("use_white_balance", "white_balance_temperature", "white_balance_tint")
_GREY = np.full(3, 0.5, np.float32)


@dataclass(frozen=True)
class Colors:
    table: Array | None  # None is the sRGB curve
    exposure: float
    gamma: float
    is_transparent: bool  # the film

    @classmethod
    def of(cls, output: bpy.types.Scene, is_transparent: bool) -> "Colors":
        """`output` is the scene whose transform the frame is saved with."""
        if not (settings := view_transform.settings_of(output)):
            return cls(None, 0.0, 1.0, is_transparent)
        view = _View(
            settings.view_transform, settings.look, tuple(getattr(settings, name) for name in _BALANCE)
        )
        is_plain = (view.view_transform, view.look, settings.use_white_balance) == ("Standard", "None", False)
        config = (bpy.app.version, os.environ.get("OCIO"), bpy.data.colorspace.working_space)
        return cls(
            None if is_plain else _table(view, config), settings.exposure, settings.gamma, is_transparent
        )

    def light(self, display: Array) -> Array:
        shown = display if self.gamma == 1 else display.clip(0) ** self.gamma
        if self.table is not None:
            return gamut.look_up(self.table, shown) * np.float32(2**-self.exposure)
        primaries = [Color(primary).from_rec709_linear_to_scene_linear() for primary in np.eye(3)]
        return gamut.srgb_to_linear(shown) @ (np.array(primaries, np.float32) * np.float32(2**-self.exposure))

    def alone(self, color: Array) -> Array:
        """The light of premultiplied splats over black or, on transparent film, over nothing."""
        if not self.is_transparent:
            return self.light(color[..., :3])
        return self.light(color[..., :3] / np.maximum(color[..., 3:], 1e-12)) * color[..., 3:]

    def emitted(self, color: Array) -> Array:
        """Light and alpha for an engine that blends linearly: they look as captured over a grey backdrop."""
        over_black, through = self.alone(color), 1 - color[..., 3:]
        if self.is_transparent:
            return np.dstack([over_black.clip(0), color[..., 3]])
        grey, over_grey = self.light(_GREY), self.light(color[..., :3] + through * _GREY)
        # Dark splats hide more of the light than their opacity says.
        passed = (over_grey - over_black) @ (gamut.LUMA / (grey @ gamut.LUMA)).astype(np.float32)
        through = np.minimum(through, passed[..., None].clip(0))
        # Rounding would leave a trace where there is no splat, and the engine would have to trace that.
        return np.dstack([(over_grey - through * grey).clip(0), 1 - through]) * (color[..., 3:] > 0)


@dataclass(frozen=True)
class _View:
    view_transform: str
    look: str
    balance: tuple[Any, ...]


@lru_cache(maxsize=4)
def _table(view: _View, config: object) -> Array:
    cache, key = read_options().cache, f"inverse view {gamut.NODES} {view} {config}"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(cache.path(key)))
    table = gamut.inverse_table(lambda light: main_thread.call(partial(_shown, view, light)))
    cache.store(key, lambda file: np.save(file, table))
    return table


def _shown(view: Any, light: Array) -> Array:
    """Python can apply a view transform only by saving a picture."""
    scene = temporary.marked(bpy.data.scenes.new("Splat Stream Colors"), _PROBE)
    view_transform.copy_view(view, scene)
    for name, value in zip(_BALANCE, view.balance, strict=True):
        setattr(scene.view_settings, name, value)
    output, scene.render.dither_intensity = scene.render.image_settings, 0
    output.file_format, output.color_depth, output.tiff_codec = "TIFF", "16", "NONE"
    pixels = np.pad(light, ((0, 0), (0, 0), (0, 1)), constant_values=1).astype(np.float32)
    pixels = pixels.reshape(-1, gamut.NODES**2, 4)
    try:
        image = bpy.data.images.new("Splat Stream Colors", *pixels.shape[1::-1], float_buffer=True)
        temporary.fill(temporary.marked(image, _PROBE), pixels)
        with tempfile.TemporaryDirectory(dir=bpy.app.tempdir or None) as folder:
            image.save_render(path := str(Path(folder, "colors.tif")), scene=scene)
            saved: Any = temporary.marked(bpy.data.images.load(path), _PROBE)
            saved.colorspace_settings.is_data = True
            saved.pixels.foreach_get(pixels.ravel())
    except (OSError, RuntimeError, TypeError):
        raise SplatError(f"{bpy.app.tempdir}: the temporary folder is full, or cannot be written") from None
    finally:
        temporary.remove(_PROBE)
    return pixels[..., :3].reshape(light.shape)
