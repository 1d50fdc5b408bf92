"""Splats from all over an asset, few enough to be looked at in a moment."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array, Columns
from ..core.asset import Asset, ChunkSource
from ..core.chunk import SH_C0, Chunk, unpack, without_harmonics
from ..core.geometry import rotation_matrices
from ..core.rules import EVERY_SPLAT, Rule
from ..core.tile_tree import TileTree
from .tiles import tile_sample

_MOST_SPLATS = 30_000


@dataclass(frozen=True)
class Sample(Columns):
    """In file coordinates. A region that was not read is a point with a weight, and nothing else."""

    position: Array
    weight: Array  # how many of the finest splats it stands for
    size: Array  # its longest scale
    area: Array  # of the surface that it stands for, as far as that is opaque
    normal: Array  # shorter the less flat it is
    colour: Array
    opacity: Array

    @property
    def detail(self) -> Array:
        return self.weight * self.opacity


def sample_of(
    asset: Asset,
    load: Callable[[ChunkSource], Chunk],
    progress: Callable[[float], None],
    is_kept: Callable[[int, Array], Array] | None = None,
    rule: Rule = EVERY_SPLAT,
) -> Sample:
    """`is_kept` is asked about a chunk's rows, and goes by `rule`."""
    is_tiled = isinstance(asset.layout, TileTree)
    samples, points, weights = tile_sample(asset, load, rule, is_kept) if is_tiled else asset.layout.sample()
    parts = [Sample(points, weights, 0 * weights, 0 * weights, 0 * points, 0 * points, 0 * weights)]
    for done, (number, rows, weights, stride) in enumerate(samples, 1):
        progress(done / (len(samples) + 1))
        splats = unpack(without_harmonics(load(asset.chunks[number])), rows)
        thin, middle, long = np.sort(splats.scale.astype(np.float64), axis=1).T
        normal = rotation_matrices(splats.rotation_wxyz)[
            :, splats.scale.argmin(axis=1), np.arange(len(rows))
        ].T
        flatness, opacity = 1 - (thin + 1e-30) / (middle + 1e-30), np.minimum(splats.opacity, 1)
        area = 2 * np.pi * middle * long * opacity * stride
        part = Sample(
            splats.position,
            weights,
            long,
            area,
            normal * flatness[:, None],
            0.5 + SH_C0 * splats.f_dc,
            opacity,
        )
        parts.append(part[(opacity > 0) & (is_kept(number, rows) if is_kept else True)])
    return Sample.join(parts)


def thinned(sample: Sample) -> Sample:
    """Only real splats, and few enough to be looked at from many sides."""
    sample = sample[sample.area > 0]
    stride = len(sample) // _MOST_SPLATS + 1
    return replace(sample[::stride], area=sample.area[::stride] * stride)


def quantile(values: Array, share: float | list[float], weights: Array) -> Array:
    return np.asarray(np.quantile(values, share, axis=0, weights=weights, method="inverted_cdf"))
