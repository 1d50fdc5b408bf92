"""Where most of a scene is, for framing it: its true bounds are set by far floaters and the sky."""

import numpy as np

from ..core.arrays import Array, expand_ranges
from ..core.asset import UNBOUNDED, Asset, Leaves, ReadOptions, RowTree
from ..core.chunk import Chunk
from ..core.unpack import positions

_CHUNKS_READ = 4
_TREE_CHUNKS_READ = 16
_TREE_ROWS_READ = 1 << 17
_SAMPLES_PER_CHUNK = 20_000
# A point is a floater when it lies this many times farther from the middle than most do.
_MOST = 0.7
_FLOATER_DISTANCE = 3.0
_TRIMMED = 0.01

# Points (n, 3), how much of the scene each stands for (n,), and their sizes (n,).
type _Samples = tuple[Array, Array, Array]


def robust_bounds(asset: Asset, options: ReadOptions) -> tuple[Array, Array]:
    """The low and high corners in file coordinates; a cube around the origin for an empty scene."""
    if isinstance(asset.layout, Leaves):
        parts = _leaf_samples(asset, asset.layout, options)
    else:
        parts = _tree_samples(asset, asset.layout, options)
    if not any(weights.sum() > 0 for _, weights, _ in parts):
        return np.full(3, -1.0), np.full(3, 1.0)
    points, weights, sizes = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))

    distance = np.linalg.norm(points - _quantile(points, 0.5, weights), axis=1)
    weights = weights * (distance <= _FLOATER_DISTANCE * _quantile(distance, _MOST, weights))
    margin = _quantile(sizes, 0.5, weights)
    return _quantile(points, _TRIMMED, weights) - margin, _quantile(points, 1 - _TRIMMED, weights) + margin


def _quantile(values: Array, share: float, weights: Array) -> Array:
    return np.asarray(np.quantile(values, share, axis=0, weights=weights, method="inverted_cdf"))


def _leaf_samples(asset: Asset, leaves: Leaves, options: ReadOptions) -> list[_Samples]:
    """Splats of each leaf's coarsest run where the few chunks read hold it; elsewhere the leaf's centre."""
    every = np.arange(len(leaves.count))
    coarsest = leaves.coarsest_level
    chunk, offset, count = (table[every, coarsest] for table in (leaves.chunk, leaves.offset, leaves.count))
    weight = leaves.count.max(axis=1).astype(float)

    held = np.bincount(chunk[count > 0], weight[count > 0])
    unread = count > 0
    parts = []
    for index in np.argsort(-held, kind="stable")[: min(_CHUNKS_READ, np.count_nonzero(held))].tolist():
        inside = np.flatnonzero(unread & (chunk == index))
        unread[inside] = False
        stride = -(-int(count[inside].sum()) // _SAMPLES_PER_CHUNK)
        taken = -(-count[inside] // stride)
        steps, owner = expand_ranges(np.zeros_like(taken), taken)
        rows = offset[inside][owner] + steps * stride
        parts.append(_samples(asset.chunks[index].load(options), rows, (weight[inside] / taken)[owner]))

    unread &= (leaves.high - leaves.low).max(axis=1) < UNBOUNDED
    centres = (leaves.low[unread] + leaves.high[unread]) / 2
    return [*parts, (centres, weight[unread], np.zeros(len(centres)))]


def _tree_samples(asset: Asset, tree: RowTree, options: ReadOptions) -> list[_Samples]:
    """A hierarchy stores its coarsest rows first."""
    chunks = -(-min(tree.count, _TREE_ROWS_READ) // max(tree.chunk_rows, 1))
    parts = []
    for source in asset.chunks[: min(chunks, _TREE_CHUNKS_READ)]:
        chunk = source.load(options)
        stride = 1 + chunk.coding.count // _SAMPLES_PER_CHUNK
        rows = np.arange(0, chunk.coding.count, stride)
        parts.append(_samples(chunk, rows, np.full(len(rows), float(stride))))
    return parts


def _samples(chunk: Chunk, rows: Array, weights: Array) -> _Samples:
    records, table = chunk.records[rows], chunk.coding.tables[0]
    scale = table[records[:, 8:11], np.arange(3)]
    drawn = (scale >= 0).all(axis=1) & (table[records[:, 15], 3] > 0)
    return positions(chunk, rows[drawn]), weights[drawn], scale[drawn].max(axis=1)
