"""Fitting the grid, tables and rotation bytes of `core.chunk` to exact values."""

import numpy as np

from ..core.arrays import Array
from ..core.chunk import PositionGrid

ENTRIES = 256
# Values are first rounded to half floats, of which there are few enough to count.
with np.errstate(invalid="ignore"):
    HALVES = np.nan_to_num(np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float64))
_SAMPLED_ROWS = 4096
_POSITION_STEPS = 65535
_RELAXATIONS = 12


def fit_grid(centre: Array, drawn: Array) -> tuple[PositionGrid, Array]:
    """A grid that is even across most rows and logarithmic beyond, so floaters cost little precision."""
    kept = centre[:, drawn] if drawn.any() else np.zeros((3, 1), np.float32)
    sample = kept[:, :: kept.shape[1] // _SAMPLED_ROWS + 1]
    origin = np.median(sample, axis=1, keepdims=True).astype(np.float64)
    unit = float(np.quantile(np.abs(sample - origin).max(axis=0), 0.75)) or 1.0
    offset = np.where(drawn, centre - origin, 0) / unit
    t = np.copysign(np.log1p(np.abs(offset)), offset)
    low = t.min(axis=1, keepdims=True)
    step = (t.max(axis=1, keepdims=True) - low) / _POSITION_STEPS
    sixteenths = np.rint((t - low) * (16 / np.where(step > 0, step, 1))).astype(np.uint32)
    return PositionGrid(_triple(low), _triple(step), _triple(origin), unit), sixteenths


def _triple(column: Array) -> tuple[float, float, float]:
    x, y, z = column.ravel().tolist()
    return x, y, z


def smallest_three(wxyz: Array) -> tuple[Array, Array]:
    """Of (n, 4) unit quaternions: the kept components, (3, n) from 0 to 255, and the one left out."""
    left_out = np.abs(wxyz).argmax(axis=1)
    is_largest = np.arange(4) == left_out[:, None]
    kept = wxyz[~is_largest].reshape(-1, 3).T * np.sign(wxyz[is_largest])
    return ((kept * 2**0.5 + 1) * 127.5).clip(0, 255), left_out.astype(np.uint32)


def half_codes(values: Array) -> Array:
    """Their places in `HALVES`."""
    return values.astype(np.float16, copy=False).view(np.uint16)


def fit_table(levels: Array, uses: Array, entries: int = ENTRIES) -> tuple[Array, Array]:
    """A table, and each level's nearest entry as uint8. Exact when the levels in use fit."""
    used = uses > 0
    values, which = np.unique(levels[used], return_inverse=True)
    if len(values) > entries:
        values = _cluster(values, np.bincount(which, uses[used]), entries)
    elif not len(values):
        values = np.zeros(1)
    nearest = np.searchsorted((values[:-1] + values[1:]) / 2, levels).astype(np.uint8)
    return np.pad(values, (0, ENTRIES - len(values)), mode="edge"), nearest


def _cluster(values: Array, weights: Array, entries: int) -> Array:
    """k-means on sorted values. Splitting the worst cells first gives each outlier an entry of its own."""
    # Dampened, or a rare value would count for nothing beside one that half the rows share.
    weights = np.sqrt(weights)
    sums = np.zeros((3, len(values) + 1))
    np.cumsum([weights, weights * values, weights * values**2], axis=1, out=sums[:, 1:])

    def cells(edges: Array) -> tuple[Array, Array]:
        weight, first, second = np.diff(sums[:, edges], axis=1)
        means = np.clip(first / weight, values[edges[:-1]], values[edges[1:] - 1])
        return means, second - first * means

    edges = np.array([0, len(values)])
    while (count := len(edges) - 1) < entries:
        means, errors = cells(edges)
        divisible = np.flatnonzero(np.diff(edges) > 1)
        worst = divisible[np.argsort(-errors[divisible])[: min(count // 8 + 1, entries - count)]]
        cuts = np.searchsorted(values, means[worst]).clip(edges[worst] + 1, edges[worst + 1] - 1)
        edges = np.union1d(edges, cuts)
    for _ in range(_RELAXATIONS):
        means = cells(edges)[0]
        edges = np.union1d(edges[[0, -1]], np.searchsorted(values, (means[:-1] + means[1:]) / 2))
    return cells(edges)[0]
