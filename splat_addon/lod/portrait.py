"""Sparse pictures of runs, drawn on the CPU: the colours that a few rays see through each.

Every level of a leaf is shot with the same rays, so comparing portraits measures a level's error.
Rays run along the axes, through spots chosen from the leaf's coarsest run.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, expand_ranges, spread_points
from ..formats.chunk import PAGE_ROWS, Chunk
from ..formats.sog.meta import SH_C0
from ..formats.unpack import positions, unpack

# The pixel sizes that portraits are drawn at, in units of the leaf's grain.
PIXEL_SIZES = np.array([1.0, 4.0], np.float32)
_SCREEN_FILTER = 0.3
_REACH = 2.5
_SPLATS_PER_RAY = 96
_RAYS_PER_LEAF = (6, 72)
_RAYS_AT_ONCE = 256


@dataclass(frozen=True)
class Rays:
    """In order of their leaves."""

    through: Array  # (rays, 3)
    leaf: Array
    direction: Array  # 0 to 5: the axis, then its sense
    grain: Array  # for each leaf: the typical size of its finest splats


def ray_counts(finest_counts: Array) -> Array:
    return np.clip(finest_counts // _SPLATS_PER_RAY, *_RAYS_PER_LEAF)


def aim_rays(chunk: Chunk, offset: Array, count: Array, finest_counts: Array) -> Rays:
    """For leaves whose coarsest runs lie in `chunk`. A leaf's rays depend on that leaf alone."""
    rays = ray_counts(finest_counts)
    rank, leaf = expand_ranges(np.zeros_like(rays), rays)
    # A run is in Morton order, so rows at even intervals are spread over its space.
    rows = unpack(
        _without_sh(chunk), offset[leaf] + ((rank + 0.5) / rays[leaf] * count[leaf]).astype(np.int64)
    )
    size = np.sqrt(np.sort(rows.scale, axis=1)[:, 1:].prod(axis=1)).clip(1e-9)
    grain = np.exp(np.bincount(leaf, np.log(size)) / rays) * np.sqrt(np.minimum(count / finest_counts, 1))
    # Off the centres, which would flatter the coarsest level.
    jitter = (spread_points(rank + 1) - 0.5) * 3
    return Rays(np.nan_to_num(rows.position + jitter * size[:, None]), leaf, rank % 6, grain)


def portray(chunk: Chunk, bounds: Array, offset: Array, count: Array, rays: Rays) -> Array:
    """uint8 (rays, pixel sizes, 3), for runs that match the rays' leaves. `bounds` are the pages'."""
    with np.errstate(all="ignore"):
        centres = positions(chunk, np.arange(len(chunk.records))).astype(np.float32)
        largest = chunk.coding.tables[0, :, :3].max(axis=1)[chunk.records[:, 8:11].max(axis=1)]
        colours = np.zeros((len(rays.leaf), len(PIXEL_SIZES), 3), np.float32)
        for axis in range(3):
            across = [(axis + 1) % 3, (axis + 2) % 3]
            planes = [np.ascontiguousarray(v).reshape(-1, PAGE_ROWS) for v in (*centres.T[across], largest)]
            own = np.flatnonzero(rays.direction % 3 == axis)
            for some in np.array_split(own, -(-len(own) // _RAYS_AT_ONCE) or 1):
                ray, row = _near_rays(planes, bounds, offset, count, rays, some, across)
                _composite(chunk, rays, ray, row, axis, colours)
        return np.round(np.nan_to_num(colours).clip(0, 1) * 255).astype(np.uint8)


def _near_rays(
    planes: list[Array],
    bounds: Array,
    offset: Array,
    count: Array,
    rays: Rays,
    some: Array,
    across: list[int],
) -> tuple[Array, Array]:
    """Pairs of a ray and a row that may colour it: first by pages, then by centres."""
    leaf = rays.leaf[some]
    first, end = offset[leaf], offset[leaf] + count[leaf]
    through = rays.through[some][:, across].astype(np.float32)
    blur = (rays.grain[leaf] * PIXEL_SIZES[-1] * _SCREEN_FILTER**0.5).astype(np.float32)
    page, ray = expand_ranges(first // PAGE_ROWS, (end - 1) // PAGE_ROWS - first // PAGE_ROWS + 1)
    for side, axis in enumerate(across):
        reach = bounds[:, 3 + axis].take(page) + bounds[:, 6].take(page) + _REACH * blur.take(ray)
        near = np.abs(bounds[:, axis].take(page) - through[:, side].take(ray)) <= reach
        page, ray = page[near], ray[near]
    x, y, size = (plane.take(page, axis=0) for plane in planes)
    x -= through[ray, :1]
    y -= through[ray, 1:]
    pair, lane = np.divmod(
        np.flatnonzero(x * x + y * y <= _REACH**2 * (size * size + blur[ray, None] ** 2)), PAGE_ROWS
    )
    ray, row = ray[pair], page[pair] * PAGE_ROWS + lane
    in_run = (row >= first[ray]) & (row < end[ray])
    return some[ray[in_run]], row[in_run]


def _composite(chunk: Chunk, rays: Rays, ray: Array, row: Array, axis: int, colours: Array) -> None:
    if not len(ray):
        return
    distinct, which = np.unique(row, return_inverse=True)
    splats = unpack(_without_sh(chunk), distinct)
    offset = (splats.position[which] - rays.through[ray]).astype(np.float32)
    order = np.lexsort((offset[:, axis] * np.where(rays.direction[ray] < 3, 1, -1), ray))
    ray, which, offset = ray[order], which[order], offset[order]

    u, v = (_rotation_row(splats.rotation_wxyz, (axis + turn) % 3) * splats.scale for turn in (1, 2))
    xx, xy, yy = (np.einsum("ij,ij->i", a, b)[which] for a, b in ((u, u), (u, v), (v, v)))
    x, y = offset[:, (axis + 1) % 3], offset[:, (axis + 2) % 3]
    colour = (0.5 + SH_C0 * splats.f_dc).clip(0)[which]
    starts = np.flatnonzero(np.diff(ray, prepend=-1))
    lengths = np.diff(starts, append=len(ray))
    for index, pixel in enumerate(PIXEL_SIZES):
        blur = _SCREEN_FILTER * (rays.grain[rays.leaf[ray]] * pixel) ** 2
        a, c = xx + blur, yy + blur
        squared = (c * x * x - 2 * xy * x * y + a * y * y) / (a * c - xy * xy)
        alpha = np.nan_to_num(splats.opacity[which] * np.exp(-0.5 * squared)).clip(0, 0.99)
        absorbed = np.log1p(-alpha.astype(np.float64))
        before = absorbed.cumsum() - absorbed
        weight = alpha * np.exp(before - np.repeat(before[starts], lengths))
        colours[ray[starts], index] = np.add.reduceat(weight[:, None] * colour, starts)


def _rotation_row(wxyz: Array, index: int) -> Array:
    """One row of each rotation matrix."""
    w, vector = wxyz[:, :1], wxyz[:, 1:]
    unit = np.eye(3, dtype=np.float32)[index]
    return (2 * w * w - 1) * unit + 2 * vector[:, index : index + 1] * vector - 2 * w * np.cross(vector, unit)


def _without_sh(chunk: Chunk) -> Chunk:
    return replace(chunk, coding=replace(chunk.coding, sh_bands=0))
