"""Which splats of a sample can be seen from a point, by a coarse picture of their optical depth."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from .sample import Sample

_PIXELS_BITS, _SLICES = 5, 32
_PIXELS = 1 << _PIXELS_BITS


class Glance(NamedTuple):
    seen: Array  # the share of each splat's light that reaches the eye; 0 outside the picture
    region: Array  # the one of 64 parts of the picture in which each lies
    covered: float  # the share of the picture that is opaque


def glance(sample: Sample, eye: Array, forward: Array, tangent: float) -> Glance:
    """A square picture, whose half-width is `tangent`."""
    side = np.cross(forward, (0, 0, 1) if abs(forward[2]) < 0.9 else (0, 1, 0))
    side = side / np.linalg.norm(side)
    x, y, depth = np.array([side, np.cross(side, forward), forward]) @ (sample.position - eye).T
    inside = np.flatnonzero(np.maximum(np.abs(x), np.abs(y)) < depth * tangent)
    seen, region = np.zeros(len(sample)), np.zeros(len(sample), int)
    if not len(inside):
        return Glance(seen, region, 0.0)
    scale = _PIXELS / 2 / tangent / depth[inside]
    column, row = ((each[inside] * scale + _PIXELS / 2).astype(int).clip(0, _PIXELS - 1) for each in (x, y))
    # Half of a surface of any slant faces the eye.
    pixels = sample.area[inside] * scale**2 / 2
    rank = np.empty(len(inside), int)
    rank[np.argsort(-scale)] = np.arange(len(inside)) * _SLICES // len(inside)
    # A splat is spread over a block of pixels as wide as itself.
    bits = np.ceil(np.log2(np.maximum(2 * sample.size[inside] * scale, 1))).clip(0, _PIXELS_BITS).astype(int)
    optical = np.zeros((_SLICES, _PIXELS, _PIXELS))
    for level in np.unique(bits).tolist():
        own, across = bits == level, _PIXELS >> level
        cell = (rank[own] * across + (row[own] >> level)) * across + (column[own] >> level)
        block = np.bincount(cell, pixels[own].clip(max=4**level * 4), _SLICES * across**2) / 4**level
        optical += block.reshape(_SLICES, across, across).repeat(1 << level, 1).repeat(1 << level, 2)
    seen[inside] = np.exp(optical - np.cumsum(optical, axis=0))[rank, row, column]
    region[inside] = row * 8 // _PIXELS * 8 + column * 8 // _PIXELS
    return Glance(seen, region, float(1 - np.exp(-optical.sum(axis=0)).mean()))
