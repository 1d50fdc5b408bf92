"""Where most of an asset is, for framing it: its true bounds are set by far floaters and the sky."""

from collections.abc import Callable

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset, ChunkSource
from ..core.chunk import Chunk, positions

# A point is a floater when it lies this many times farther from the middle than most do.
_MOST = 0.7
_FLOATER_DISTANCE = 3.0
_TRIMMED = 0.01


def robust_bounds(
    asset: Asset, load: Callable[[ChunkSource], Chunk], progress: Callable[[float], None] = lambda _: None
) -> Array:
    """The low and high corners in file coordinates; a cube around the origin for an empty asset."""
    samples, points, weights = asset.layout.sample()
    parts = []
    for done, (number, rows, row_weights) in enumerate(samples, 1):
        progress(done / (len(samples) + 1))
        chunk = load(asset.chunks[number])
        records, table = chunk.records[rows], chunk.coding.tables[0]
        scale = table[records[:, 8:11], np.arange(3)]
        drawn = (scale >= 0).all(axis=1) & (table[records[:, 15], 3] > 0)
        parts.append((positions(chunk, rows[drawn]), row_weights[drawn], scale[drawn].max(axis=1)))
    points, weights, sizes = map(np.concatenate, zip(*parts, (points, weights, 0 * weights), strict=True))
    if not weights.sum() > 0:
        return np.array([[-1.0] * 3, [1.0] * 3])

    distance = np.linalg.norm(points - _quantile(points, 0.5, weights), axis=1)
    weights = weights * (distance <= _FLOATER_DISTANCE * _quantile(distance, _MOST, weights))
    margin = _quantile(sizes, 0.5, weights)
    return np.array(
        [_quantile(points, _TRIMMED, weights) - margin, _quantile(points, 1 - _TRIMMED, weights) + margin]
    )


def _quantile(values: Array, share: float, weights: Array) -> Array:
    return np.asarray(np.quantile(values, share, axis=0, weights=weights, method="inverted_cdf"))
