"""An occluder's depth on the GPU."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ..core.view import Occluder, Projection, View, Window
from .textures import LARGEST_FLOAT, GpuMemory, Texture


@dataclass(frozen=True)
class Surface:
    texture: Texture  # one texel for each of the target's
    # (a, b, c): a splat at depth d compares as a + b d + c / d.
    mapping: tuple[float, float, float]


@contextmanager
def upload_occluder(
    memory: GpuMemory, occluder: Occluder | None, view: View, window: Window, size: tuple[int, int]
) -> Iterator[Surface | None]:
    """The part of the occluder behind `window`, for a target of `size`."""
    if occluder is None:
        yield None
        return
    height, width = occluder.depth.shape
    if (width, height) == (view.width, view.height) and size == (window.width, window.height):
        depth = occluder.depth[window.y : window.y + window.height, window.x : window.x + window.width]
    else:
        x = (window.x + (np.arange(size[0]) + 0.5) * window.width / size[0]) * width / view.width
        y = (window.y + (np.arange(size[1]) + 0.5) * window.height / size[1]) * height / view.height
        depth = occluder.depth[y.astype(np.intp)][:, x.astype(np.intp)]
    # Metal's fast math may assume that there is no infinity and no NaN.
    with memory.texture("target", size, "R32F", np.fmin(depth, LARGEST_FLOAT)) as texture:
        yield Surface(texture, _mapping(occluder, view))


def occluder_depth(occluder: Occluder, view: View, x: int, y: int) -> float:
    height, width = occluder.depth.shape
    value = float(occluder.depth[y * height // view.height, x * width // view.width])
    constant, linear, inverse = _mapping(occluder, view)
    if linear:
        return (value - constant) / linear
    return inverse / (value - constant) if value < constant else math.inf


def _mapping(occluder: Occluder, view: View) -> tuple[float, float, float]:
    return buffer_mapping(view) if occluder.is_depth_buffer else (0.0, 1.0, 0.0)


def buffer_mapping(view: View) -> tuple[float, float, float]:
    if view.projection == Projection.ORTHOGRAPHIC:
        return -view.near / (view.far - view.near), 1 / (view.far - view.near), 0.0
    scale = 1 / (1 - view.near / view.far)
    return scale, 0.0, -scale * view.near
