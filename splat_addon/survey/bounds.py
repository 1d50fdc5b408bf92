"""Where most of an asset is, for framing it: its true bounds are set by far floaters and the sky."""

import numpy as np

from ..core.arrays import Array
from .sample import Sample, quantile

# A point is a floater when it lies this many times farther from the middle than most do.
_MOST = 0.7
_FLOATER_DISTANCE = 3.0
_TRIMMED = 0.01


def robust_bounds(sample: Sample) -> Array:
    """The low and high corners in file coordinates; a cube around the origin for an empty asset."""
    points, weights = sample.position, sample.weight
    if not weights.sum() > 0:
        return np.array([[-1.0] * 3, [1.0] * 3])
    distance = np.linalg.norm(points - quantile(points, 0.5, weights), axis=1)
    weights = weights * (distance <= _FLOATER_DISTANCE * quantile(distance, _MOST, weights))
    return quantile(points, [_TRIMMED, 1 - _TRIMMED], weights) + quantile(
        sample.size, 0.5, weights
    ) * np.array([[-1], [1]])
