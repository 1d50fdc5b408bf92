"""Finds the pixels that a budget has opened, and the fewest of the splats left out that close them.

Each was too faint, too hidden or too fine to keep, but with all of them gone the background shows.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, expand_ranges
from .ellipses import IS_WIDE, TEXEL_MASK, Ellipses, Shapes
from .pixel_mask import PixelMask, covered

HOLE_ALPHA = 0.5
# The ellipses are rounded, so these are well on the safe side of a solid surface and of a hole.
_SOLID_ALPHA, _CLOSED_ALPHA = 0.92, 0.75
_DEVIATIONS = 2.6
_LARGEST_CORE = 0.99
_NARROW_REACH_TEXELS = 2


class Touches(NamedTuple):
    """Pairs of an open pixel and a splat that is not drawn."""

    pixel: Array
    lane: Array
    optical_depth: Array

    @classmethod
    def of(cls, pieces: Iterable[Ellipses], alpha: Array) -> "Touches":
        """By pixel, and the strongest first. Pixels that the splats would not make solid are left out."""
        found, first_lane = [cls(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))], 0
        open_pixels = _OpenPixels(alpha < HOLE_ALPHA)
        for ellipses in pieces:
            own = open_pixels.touches(ellipses)
            found.append(own._replace(lane=own.lane + first_lane))
            first_lane += len(ellipses.spots)
        pixel, lane, depth = map(np.concatenate, zip(*found, strict=True))
        total = np.bincount(pixel, depth).take(pixel) - np.log1p(-alpha.take(pixel))
        kept = np.flatnonzero(total > -math.log1p(-_SOLID_ALPHA))
        kept = kept[np.lexsort((-depth[kept], pixel[kept]))]
        return cls(pixel[kept], lane[kept], depth[kept])

    def has_holes(self, alpha: Array) -> bool:
        return bool((alpha.take(self.pixel) < HOLE_ALPHA).any())

    def closing(self, alpha: Array, taken: Array) -> Array:
        """The lanes to add to those `taken`, which gave `alpha`. Each hole's best one comes first."""
        is_left = (alpha.take(self.pixel) < HOLE_ALPHA) & ~np.isin(self.lane, taken)
        pixel, lane, depth = (column[is_left] for column in self)
        first, before = np.searchsorted(pixel, pixel), depth.cumsum() - depth
        before -= before[first] + np.log1p(-alpha.take(pixel))
        is_needed = before < -math.log1p(-_CLOSED_ALPHA)
        lanes = lane[is_needed][np.argsort(before[is_needed], kind="stable")]
        return lanes[np.sort(np.unique(lanes, return_index=True)[1])]


class _OpenPixels(PixelMask):
    def __init__(self, is_open: Array) -> None:
        super().__init__(is_open)
        self._pixels = np.flatnonzero(is_open)
        # How many come before each pixel.
        self._before = np.pad(is_open.cumsum(dtype=np.int32), (1, 0))

    def touches(self, ellipses: Ellipses) -> Touches:
        (columns, rows), lanes = ellipses.size, ellipses.drawn.astype(np.intp)
        scale, spots = self.width / columns, ellipses.spots.take(lanes)
        x, y = (np.arange(columns) + 0.5) * scale, (np.arange(rows)[:, None] + 0.5) * self.height / rows
        is_near = self.any_within(x, y, *[np.array(_NARROW_REACH_TEXELS * scale)] * 2)
        lanes = lanes[is_near.take(spots & TEXEL_MASK) | (spots & IS_WIDE != 0)]
        shapes = ellipses.shapes(lanes, scale)
        # The grid's texels are not quite square.
        shapes.y[:] *= self.height / (rows * scale)
        reach = (_DEVIATIONS * np.sqrt(variance) for variance in _variances(shapes))
        near = np.flatnonzero(self.any_within(shapes.x, shapes.y, *reach))
        return self._row_by_row(lanes[near], shapes[near])

    def _row_by_row(self, lanes: Array, shapes: Shapes) -> Touches:
        variance = _variances(shapes)[1]
        slant = (shapes.major**2 - shapes.minor**2) * shapes.cosine * shapes.sine / variance
        low, high = covered(shapes.y, _DEVIATIONS * np.sqrt(variance), self.height)
        row, own = expand_ranges(low, high - low)
        # Along a row, it is a Gaussian again.
        up, deviation = row + 0.5 - shapes.y[own], (shapes.major * shapes.minor / np.sqrt(variance))[own]
        middle, squared = shapes.x[own] + slant[own] * up, up**2 / variance[own]
        ends = covered(middle, deviation * np.sqrt(np.maximum(_DEVIATIONS**2 - squared, 0)), self.width)
        first, end = (self._before[row * self.width + each] for each in ends)
        found, line = expand_ranges(first, end - first)
        pixel = self._pixels[found]
        squared = squared[line] + ((pixel % self.width + 0.5 - middle[line]) / deviation[line]) ** 2
        return Touches(pixel, lanes[own[line]], -np.log1p(-_alpha(shapes.opacity[own[line]], squared)))


def _alpha(opacity: Array, squared_deviations: Array) -> Array:
    """As render/shaders/draw.frag.glsl has it."""
    core = (opacity - 1).clip(0, _LARGEST_CORE)
    beyond = np.maximum(np.sqrt(squared_deviations) - 3 * core, 0) / (1 - core)
    return np.asarray(np.minimum(np.minimum(opacity, 1) * np.exp(-(beyond**2) / 2), 0.99))


def _variances(shapes: Shapes) -> tuple[Array, Array]:
    return (
        (shapes.major * shapes.cosine) ** 2 + (shapes.minor * shapes.sine) ** 2,
        (shapes.major * shapes.sine) ** 2 + (shapes.minor * shapes.cosine) ** 2,
    )
