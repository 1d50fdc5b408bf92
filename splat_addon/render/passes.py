"""The programs that turn a draw list into pixels, and the geometry that they draw."""

import math
from typing import Any

import gpu
import numpy as np

from .programs import SPLATS_PER_INSTANCE, Source

_CAMERA = {"lens": "VEC4", "picture": "VEC4", "pool_bits": "INT", "count": "INT"}
_SCENE = {
    "records": "UINT_2D",
    "extras": "UINT_2D",
    "spans": "FLOAT_2D",
    "tables": "FLOAT_2D",
    "placements": "FLOAT_2D",
}
KEYS = Source(
    "keys",
    ("spans", "splat"),
    constants=_CAMERA
    | {"region": "VEC4", "slab": "VEC2", "key_byte": "INT", "keep_keys": "INT", "last": "INT"},
    samplers=_SCENE,
    written={"keys": "R32UI"},
    updated={"elements": "R32UI"},
)
PROJECT = Source(
    "project",
    ("spans", "splat", "harmonics", "footprint"),
    constants=_CAMERA | {"first": "INT"},
    samplers=_SCENE | {"order": "UINT_2D"},
    written={"footprints": "RGBA32UI"},
)


def _draw_source(occluded: bool) -> Source:
    return Source(
        "draw",
        ("footprint",),
        constants={"region": "VEC4", "depth_mapping": "VEC3", "turn": "VEC2"}
        | dict.fromkeys(("count", "copies", "paint_depth", *["keep_behind"] * occluded), "INT"),
        samplers={"footprints": "UINT_2D"} | ({"occluder": "FLOAT_2D"} if occluded else {}),
        corner="VEC3",
        smooth={"offset": "VEC2"},
        flat={"colour": "VEC4", "limits": "VEC2"},
    )


DRAW = (_draw_source(occluded=False), _draw_source(occluded=True))
FENCE = Source("fence")
PRESENT = Source("present", samplers={"layer": "FLOAT_2D"}, corner="VEC2", smooth={"place": "VEC2"})


def _batch(corners: Any, triangles: Any = None) -> Any:
    layout = gpu.types.GPUVertFormat()
    layout.attr_add(id="corner", comp_type="F32", len=corners.shape[1], fetch_mode="FLOAT")
    vertices = gpu.types.GPUVertBuf(layout, len(corners))
    vertices.attr_fill("corner", corners)
    indices = None if triangles is None else gpu.types.GPUIndexBuf(type="TRIS", seq=triangles)
    return gpu.types.GPUBatch(type="TRIS", buf=vertices, elem=indices)


def splat_batch(software: bool) -> Any:
    """Each outline holds the unit circle. A GPU pays for area, and a software driver for each triangle."""
    if software:
        outline, triangles = (
            np.array([(-math.sqrt(3), -1), (math.sqrt(3), -1), (0, 2)]),
            np.array([(0, 1, 2)]),
        )
    else:
        outline, triangles = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), np.array([(0, 1, 2), (0, 2, 3)])
    splat = np.arange(SPLATS_PER_INSTANCE)
    corners = np.column_stack([np.tile(outline, (len(splat), 1)), np.repeat(splat, len(outline))])
    indices = (splat[:, None, None] * len(outline) + triangles).reshape(-1, 3)
    return _batch(corners.astype(np.float32), indices.astype(np.int32))


def screen_batch() -> Any:
    return _batch(np.array([(0, 0), (2, 0), (0, 2)], np.float32))
