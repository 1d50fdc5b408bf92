"""The triangles that the shaders draw."""

import math
from functools import cache
from typing import Any

import gpu
import numpy as np

from . import device
from .programs import SPLATS_PER_INSTANCE, Call


def _batch(corners: Any, triangles: Any = None) -> Any:
    layout = gpu.types.GPUVertFormat()
    layout.attr_add(id="corner", comp_type="F32", len=corners.shape[1], fetch_mode="FLOAT")
    vertices = gpu.types.GPUVertBuf(layout, len(corners))
    vertices.attr_fill("corner", corners)
    indices = None if triangles is None else gpu.types.GPUIndexBuf(type="TRIS", seq=triangles)
    return gpu.types.GPUBatch(type="TRIS", buf=vertices, elem=indices)


@cache
def splat_batch(software: bool) -> Any:
    """Each outline holds the unit circle. A GPU pays for area, and a software driver for each triangle."""
    if software:
        outline = np.array([(-math.sqrt(3), -1), (math.sqrt(3), -1), (0, 2)])
        triangles = np.array([(0, 1, 2)])
    else:
        outline, triangles = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), np.array([(0, 1, 2), (0, 2, 3)])
    splat = np.arange(SPLATS_PER_INSTANCE)
    corners = np.column_stack([np.tile(outline, (len(splat), 1)), np.repeat(splat, len(outline))])
    indices = (splat[:, None, None] * len(outline) + triangles).reshape(-1, 3)
    return _batch(corners.astype(np.float32), indices.astype(np.int32))


def fill_framebuffer(call: Call, blend: str) -> None:
    with device.drawing(blend):
        call.draw(_screen_batch(), 1)


@cache
def _screen_batch() -> Any:
    return _batch(np.array([(0, 0), (2, 0), (0, 2)], np.float32))
