"""The first picture of a scan: a sample of its rows, enlarged until they meet."""

from dataclasses import replace

import numpy as np

from ..core.arrays import Array, spread_points
from ..core.chunk import Splats
from ..core.partition import spatial_order

SAMPLED_ROWS = 1 << 16
# Rows are read a few at a time, since a read costs far more than a row.
_BLOCK_ROWS = 4
_NEIGHBOURS = 16


def sampled_rows(count: int) -> Array:
    """From all of the file, which may be sorted by place or by importance, and at no fixed stride."""
    if count <= 2 * SAMPLED_ROWS:
        return np.arange(count)
    blocks = np.arange(SAMPLED_ROWS // _BLOCK_ROWS)
    room = count / len(blocks)
    firsts = (blocks * room + spread_points(blocks)[:, 0] * (room - _BLOCK_ROWS)).astype(np.intp)
    return np.asarray((firsts[:, None] + np.arange(_BLOCK_ROWS)).ravel())


def enlarged(sample: Splats, stands_for: float) -> Splats:
    """In the order of a Z curve. Each covers the area of `stands_for` splats, if there is that much room."""
    sample = sample[spatial_order(sample.position)]
    if stands_for <= 1:
        return sample
    gaps = [
        np.linalg.norm(sample.position - np.roll(sample.position, n, axis=0), axis=1)
        for n in (_NEIGHBOURS, -_NEIGHBOURS)
    ]
    room = np.minimum(*gaps) / _NEIGHBOURS**0.5 / sample.scale.max(axis=1).clip(1e-30)
    growth = room.clip(1, stands_for**0.5).astype(np.float32)
    # What it cannot gain in size, it gains in opacity.
    opacity = 1 - (1 - sample.opacity.clip(0, 1)) ** np.minimum(stands_for / growth**2, 4)
    return replace(sample, scale=sample.scale * growth[:, None], opacity=opacity.astype(np.float32))
