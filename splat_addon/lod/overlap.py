"""What each splat contributes, worked out with numpy from its ellipse and its place in depth.

Near to far, each batch of splats adds its optical depth to a grid of texels. A narrow splat puts it all in
one texel. A wide one scatters it over its ellipse, unless it is hidden already, as most are.
"""

import math
from functools import cache

import numpy as np

from ..core.arrays import Array
from .ellipses import IS_WIDE, SIZES, TEXEL_MASK, Ellipses, Shapes

_BATCHES, _BATCH_RANGE = 160, (64, 16384)
# In deviations along the two axes: where a wide splat's light is looked up.
_TAPS = np.array([(0, 0), (1.5, 0), (-1.5, 0), (0, 1.5), (0, -1.5)], np.float32).T[..., None]
_HIDDEN_LIGHT = 0.004
_DEPTH_PER_SAMPLE, _MOST_SAMPLES = 0.6, 1 << 18
# A texel blurs an outline, so what it hides may show in part if the one beside it is clear.
_SHARE_FROM_BESIDE = 0.03
_OPAQUE = 60


def contributions(ellipses: Ellipses) -> Array:
    """In texels, for each splat. It sorts `ellipses.order`."""
    ellipses.order.sort()
    numbers, size = ellipses.drawn, ellipses.size
    optical_depth = np.zeros(size[0] * size[1], np.float32)
    contributed = np.zeros(len(ellipses.spots), np.float32)
    steps = np.array([-1, 1, -size[0], size[0]])[:, None]
    step = int(np.clip(len(numbers) // _BATCHES, *_BATCH_RANGE))
    for first in range(0, len(numbers), step):
        own = numbers[first : first + step].astype(np.intp)
        spots = ellipses.spots.take(own)
        texels, areas = (spots & TEXEL_MASK).astype(np.intp), SIZES.take(spots >> 24)
        wide = np.flatnonzero(spots & IS_WIDE != 0)
        shapes = ellipses.shapes(own.take(wide))
        taps = _texels(*shapes.points(*_TAPS), size)
        before, taps_before = optical_depth.take(texels), optical_depth.take(taps)

        beside = optical_depth.take(texels + steps, mode="clip").min(axis=0)

        narrow = areas.copy()
        narrow[wide] = 0
        np.add.at(optical_depth, texels, narrow)
        is_lit = taps_before.min(axis=0) < -math.log(_HIDDEN_LIGHT)
        _scatter(shapes[np.flatnonzero(is_lit)], optical_depth, size)

        light = _light(before, optical_depth.take(texels))
        light += _SHARE_FROM_BESIDE * (np.exp(-np.minimum(beside, _OPAQUE)) - light).clip(0)
        light[wide] = _light(taps_before, optical_depth.take(taps)).mean(axis=0)
        contributed[own] = areas * light
    return contributed


def _texels(x: Array, y: Array, size: tuple[int, int]) -> Array:
    return y.clip(0, size[1] - 1).astype(np.intp) * size[0] + x.clip(0, size[0] - 1).astype(np.intp)


@cache
def _normal_points() -> Array:
    """(2, n). Any run of them covers the standard normal distribution evenly."""
    share, turn = np.outer((0.7548776662, 0.5698402910), np.arange(1, 2 * _MOST_SAMPLES)) % 1
    radius = np.sqrt(-2 * np.log1p(-0.99 * share))
    return np.array([radius * np.cos(math.tau * turn), radius * np.sin(math.tau * turn)], np.float32)


def _scatter(shapes: Shapes, optical_depth: Array, size: tuple[int, int]) -> None:
    opacity, major, minor = np.minimum(shapes.opacity, 1), shapes.major, shapes.minor
    # The integral of -ln(1 - alpha), nearly.
    amounts = math.tau * major * minor * opacity * (1 + 0.6 * opacity * opacity)
    counts = (amounts / max(_DEPTH_PER_SAMPLE, float(amounts.sum()) / _MOST_SAMPLES)).astype(np.intp) + 1
    axes = (major * shapes.cosine, major * shapes.sine, -minor * shapes.sine, minor * shapes.cosine)
    x, y, along_x, along_y, across_x, across_y, each = np.repeat(
        np.array([shapes.x, shapes.y, *axes, amounts / counts], np.float32), counts, axis=1
    )
    along, across = _normal_points()[:, : len(x)]
    x += along * along_x + across * across_x
    y += along * along_y + across * across_y
    each *= (x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1])
    np.add.at(optical_depth, _texels(x, y, size), each)


def _light(before: Array, after: Array) -> Array:
    """The mean that reaches a batch's splats. Their order within it does not count."""
    own = np.maximum(after - before, 1e-3)
    return np.asarray(np.exp(-np.minimum(before, _OPAQUE)) * -np.expm1(-own) / own)
