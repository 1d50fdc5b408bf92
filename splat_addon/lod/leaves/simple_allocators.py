"""The `error` and `distance` allocators: steps ranked from the manifest and the leaves' boxes alone."""

import math
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from ...core.arrays import Array
from ...core.view import Projection
from ..culling import Culler
from .greedy import NOTHING, Allocation, Upgrades, allocate
from .table import LeafTable, VisibleLeaves, leaf_table

_REFERENCE_TANGENT = math.tan(math.radians(45) / 2)
_BEHIND_STRETCH = 1.5
_BAND_RATIO = 3.0

_frontiers: WeakKeyDictionary[LeafTable, Upgrades] = WeakKeyDictionary()
_bands: WeakKeyDictionary[LeafTable, Upgrades] = WeakKeyDictionary()


def usable(cullers: Sequence[Culler], asked: str) -> tuple[str, list[str]]:
    """The allocator to use, and why if it is another."""
    tables = {
        culler.placement.asset.name: leaf_table(culler.placement) for culler in cullers if asked == "error"
    }
    warnings = [
        f"{name}: allocating by distance, because {t.errors_problem}"
        for name, t in tables.items()
        if t.errors_problem
    ]
    return ("distance" if warnings else asked), warnings


def choose(allocator: str, visibles: Sequence[VisibleLeaves], splats: float, pages: float) -> Allocation:
    all_upgrades = list(map(error_upgrades if allocator == "error" else distance_upgrades, visibles))
    if sum(o.start_splats for o in all_upgrades) > splats or sum(o.start_pages for o in all_upgrades) > pages:
        return allocate(
            [_starts_only(*pair) for pair in zip(all_upgrades, visibles, strict=True)], splats, pages
        )
    # Distance bands move together, so nothing is taken past the first step that does not fit.
    return allocate(all_upgrades, splats, pages, fill=allocator == "error")


def error_upgrades(visible: VisibleLeaves) -> Upgrades:
    if (table := visible.table) not in _frontiers:
        _frontiers[table] = frontier(table)
    radius = np.maximum(table.radius.take(visible.leaves) * visible.culler.scale, 1e-12)
    return _weighted(_among(_frontiers[table], visible), (radius / (radius + _distances(visible))) ** 2)


def distance_upgrades(visible: VisibleLeaves) -> Upgrades:
    if (table := visible.table) not in _bands:
        _bands[table] = bands(table)
    return _weighted(_among(_bands[table], visible), 1 / np.maximum(_distances(visible), 1e-9))


def _among(upgrades: Upgrades, visible: VisibleLeaves) -> Upgrades:
    """The steps of the visible leaves alone: cropped leaves cost nothing."""
    if len(visible.leaves) == visible.table.size:
        return upgrades
    kept = np.isin(upgrades.leaf, visible.leaves)
    start = upgrades.start[visible.leaves]
    return Upgrades(
        start,
        visible.at(visible.count, start).sum(),
        visible.at(visible.table.pages[:, visible.leaves], start).sum(),
        np.searchsorted(visible.leaves, upgrades.leaf[kept]),
        *(values[kept] for values in (upgrades.level, upgrades.priority, upgrades.splats, upgrades.pages)),
    )


def _starts_only(upgrades: Upgrades, visible: VisibleLeaves) -> Upgrades:
    """For when even the cheapest levels do not fit: those in view come first, largest on screen first."""
    table, leaves = visible.table, visible.leaves
    pixels = visible.box_pixels.clip(1e-3, 1e9)
    pixels[~visible.culler.sees_leaves(table.middle[leaves], table.half[leaves])] *= 1e-12
    splats = visible.at(visible.count, upgrades.start)
    pages = visible.at(table.pages[:, leaves], upgrades.start)
    nothing = np.full(len(leaves), NOTHING)
    return Upgrades(nothing, 0, 0, visible.columns, upgrades.start, pixels / splats.clip(1), splats, pages)


def frontier(table: LeafTable) -> Upgrades:
    """The levels whose error is strictly below that of every cheaper one, as steps of error per splat."""
    errors = np.zeros(table.count.shape) if table.errors is None else table.errors.astype(np.float64)
    errors = np.where(table.count > 0, errors, np.inf)
    counts = np.where(table.count > 0, table.count, np.inf)
    order = np.lexsort((errors, counts), axis=0)
    errors = np.take_along_axis(errors, order, axis=0)
    kept = np.isfinite(errors)
    kept[1:] &= errors[1:] < np.minimum.accumulate(errors, axis=0)[:-1]

    leaves = np.arange(table.size)
    start = np.where(kept[0], order[0], NOTHING)
    level, error, rate = start.copy(), errors[0].copy(), np.full(table.size, np.inf)
    steps = []
    for rank in range(1, table.levels):
        leaf = leaves[kept[rank]]
        added = table.count[order[rank, leaf], leaf] - table.count[level[leaf], leaf]
        rate[leaf] = np.minimum(rate[leaf], (error[leaf] - errors[rank, leaf]) / added)
        steps.append((leaf, level[leaf], order[rank, leaf], rate[leaf]))
        level[leaf], error[leaf] = order[rank, leaf], errors[rank, leaf]
    return _upgrades(table, start, steps)


def bands(table: LeafTable) -> Upgrades:
    """Every level in turn, each serving a third of the distance of the one before."""
    leaf, coarsest = np.arange(table.size), table.levels - 1
    steps = [
        (
            leaf,
            np.full(table.size, level + 1),
            np.full(table.size, level),
            np.full(table.size, _BAND_RATIO**level),
        )
        for level in reversed(range(coarsest))
    ]
    return _upgrades(table, np.full(table.size, coarsest), steps)


def _upgrades(table: LeafTable, start: Array, steps: list[tuple[Array, Array, Array, Array]]) -> Upgrades:
    none = np.zeros(0, np.intp)
    leaf, before, level, rate = (np.concatenate(c) for c in zip((none,) * 4, *steps, strict=True))
    drawn = np.flatnonzero(start != NOTHING)
    return Upgrades(
        start,
        int(table.count[start[drawn], drawn].sum()),
        int(table.pages[start[drawn], drawn].sum()),
        leaf,
        level,
        np.minimum(rate, 1e25).astype(np.float32),
        (table.count[level, leaf] - table.count[before, leaf]).astype(np.int64),
        (table.pages[level, leaf] - table.pages[before, leaf]).astype(np.int64),
    )


def _weighted(upgrades: Upgrades, weights: Array) -> Upgrades:
    return replace(upgrades, priority=upgrades.priority * weights.astype(np.float32).take(upgrades.leaf))


def _distances(visible: VisibleLeaves) -> Array:
    """To each box, scaled for the field of view and stretched behind the camera."""
    culler, view = visible.culler, visible.culler.view
    if view.projection == Projection.ORTHOGRAPHIC:
        # Depth does not change a leaf's size, so only the way from the middle of the picture counts.
        middle = culler.to_camera[:2, :3] @ visible.middle.T + culler.to_camera[:2, 3:]
        aside = np.maximum(np.abs(middle) - np.abs(culler.to_camera[:2, :3]) @ visible.half.T, 0)
        return np.hypot(*aside) + view.height / view.focal[1] / (2 * _REFERENCE_TANGENT)
    if view.projection == Projection.EQUIRECTANGULAR:
        return visible.distance
    tangent = min(view.width / view.focal[0], view.height / view.focal[1]) / 2
    behind = np.maximum(visible.nearest[2], 0)
    return (visible.distance + (_BEHIND_STRETCH - 1) * behind) * (tangent / _REFERENCE_TANGENT)
