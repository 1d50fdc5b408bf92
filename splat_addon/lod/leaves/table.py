"""A placement's leaves as arrays for the allocators: all of them, and those in one view."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ...core.arrays import Array, Columns, expand_ranges, spread_points
from ...core.asset import UNBOUNDED, Asset, Environment, Leaves
from ...core.chunk import PAGE_ROWS
from ...core.chunk_index import ChunkIndex
from ...core.placement import Placement
from ...core.rules import Rule
from ..culling import Culler, lengths
from .greedy import NOTHING

_ALL_LANES = np.uint64(0xFFFF_FFFF_FFFF_FFFF)
_LEAST_COVERAGE = np.float32(0.02)
# A few coarse slices say little of how much of a leaf this large is in view, so its box is sampled too.
_LARGE_LEAF = 8192
# A backdrop's leaf has at most this many coarse splats. Its radius is in those of the median leaf.
_BACKDROP_SPLATS, _VAST_RADIUS, _LARGE_RADIUS = 32, 4, 2
# A backdrop is small if its finest level is less than this share of all the coarsest levels.
_SMALL_BACKDROP = 0.1
_BOX_SAMPLES = spread_points(np.arange(1, 49)) * 2 - 1


@dataclass(frozen=True)
class Slices(Columns):
    """The parts of runs that lie in one page each."""

    leaf: Array
    level: Array
    chunk: Array
    page: Array
    mask: Array

    @classmethod
    def none(cls) -> "Slices":
        index = np.zeros(0, np.intp)
        return cls(index, index, index, index, np.zeros(0, np.uint64))

    def page_numbers(self, which: Array) -> Array:
        """One number for each page of the scene, in the order of their rows."""
        return self.chunk[which].astype(np.int64) << 24 | self.page[which]

    @property
    def counts(self) -> Array:
        return np.bitwise_count(self.mask).astype(np.int64)


class LeafTable:
    """Arrays are (levels, leaves), and level 0 is the finest in the range.

    The environment is one more leaf, with the same run at every level.
    """

    def __init__(self, leaves: Leaves, finest: int, coarsest: int, environment: Environment | None):
        last = leaves.count.shape[1] - 1
        self.finest = min(finest, last)
        levels = slice(self.finest, min(max(coarsest, self.finest), last) + 1)
        extra = [environment] if environment else []

        def by_level(values: Array, environment_values: list[int]) -> Array:
            own = values[:, levels].T
            added = np.tile(np.array(environment_values, values.dtype), (len(own), 1))
            return np.ascontiguousarray(np.hstack([own, added]))

        self.chunk = by_level(leaves.chunk, [e.chunk for e in extra])
        self.offset = by_level(leaves.offset, [0] * len(extra))
        self.count = by_level(leaves.count, [e.count for e in extra])
        self.errors = None if leaves.errors is None else by_level(leaves.errors, [0] * len(extra))
        # With one level there is no choice, so it need not hold back the assets that have one.
        self.errors_problem = (
            (leaves.errors_problem or "it has no errors") if leaves.errors is None and last else ""
        )
        self.levels, self.size = self.count.shape
        self.own_leaves = len(leaves.count)
        self.numbers = np.arange(self.size)
        # (leaves, 3), but stored by axis: that is how every view reads them.
        self.middle = np.asfortranarray(
            np.vstack([(leaves.low + leaves.high) / 2, np.zeros((len(extra), 3))])
        )
        self.half = np.asfortranarray(
            np.vstack([(leaves.high - leaves.low) / 2, np.full((len(extra), 3), UNBOUNDED)])
        )
        self.is_bounded = self.half.max(axis=1) < UNBOUNDED
        # A lone SOG's box holds only its centres, so it is never culled by it.
        self.never_culled = ~self.is_bounded | (self.own_leaves == 1)
        self._left: WeakKeyDictionary[Rule, Array] = WeakKeyDictionary()

    def left_by(self, kept: Rule | None) -> Array:
        """False for the leaves that are wholly erased."""
        if kept is None:
            return np.ones(self.size, bool)
        if kept not in self._left:
            self._left[kept] = kept.may_hold(self.middle, self.half)
        return self._left[kept]

    @cached_property
    def radius(self) -> Array:
        return np.linalg.norm(self.half, axis=1)

    @cached_property
    def is_backdrop(self) -> Array:
        """Vast leaves of a few splats, as in a sky. Each level covers other parts, so a mix has holes."""
        median = np.median(self.radius if self.size else 0)
        radius = self.radius * (self.is_bounded & (self.count[-1] <= _BACKDROP_SPLATS))
        # A sky's leaves come in all sizes, so the next largest count too, as long as that is cheap.
        large = np.flatnonzero(radius > _LARGE_RADIUS * median)
        large = large[np.argsort(-radius[large], kind="stable")]
        is_backdrop = np.asarray(radius > _VAST_RADIUS * median)
        is_backdrop[large[self.count[0, large].cumsum() < _SMALL_BACKDROP * self.coarsest_count.sum()]] = True
        return is_backdrop

    @cached_property
    def has_small_backdrop(self) -> bool:
        return bool(self.count[0] @ self.is_backdrop < _SMALL_BACKDROP * self.coarsest_count.sum())

    @cached_property
    def area(self) -> Array:
        """The mean area of the box's silhouette."""
        x, y, z = self.half.T
        return 2 * (x * y + y * z + z * x)

    @cached_property
    def pages(self) -> Array:
        """How many pages each run touches."""
        last = (self.offset + self.count - 1) // PAGE_ROWS
        return np.where(self.count > 0, last - self.offset // PAGE_ROWS + 1, 0)

    @cached_property
    def coarsest(self) -> Array:
        """Each leaf's coarsest level that has splats."""
        filled = self.count[::-1] > 0
        return np.where(filled.any(axis=0), self.levels - 1 - filled.argmax(axis=0), NOTHING)

    @cached_property
    def coarsest_count(self) -> Array:
        return self.count[self.coarsest, self.numbers]

    def slices(self, leaf: Array, level: Array) -> Slices:
        drawn = (level != NOTHING) & (self.count[level, leaf] > 0)
        leaf, level = leaf[drawn], level[drawn]
        first, count, pages = self.offset[level, leaf], self.count[level, leaf], self.pages[level, leaf]
        page, run = expand_ranges(first // PAGE_ROWS, pages)
        mask = np.full(len(page), _ALL_LANES)
        ends = np.cumsum(pages)
        mask[ends - pages] <<= (first % PAGE_ROWS).astype(np.uint64)
        mask[ends - 1] &= _ALL_LANES >> (-(first + count) % PAGE_ROWS).astype(np.uint64)
        return Slices(leaf.take(run), level.take(run), self.chunk[level, leaf].take(run), page, mask)


_tables: WeakKeyDictionary[Asset, dict[tuple[int, int, Environment | None], LeafTable]] = WeakKeyDictionary()
_MOST_RANGES = 8


def leaf_table(placement: Placement) -> LeafTable:
    """Shared by all placements of a scene with the same range."""
    tables = _tables.setdefault(placement.asset, {})
    assert isinstance(placement.asset.layout, Leaves)
    key = (placement.finest_level, placement.coarsest_level, placement.environment)
    if key not in tables:
        if len(tables) >= _MOST_RANGES:
            del tables[next(iter(tables))]
        tables[key] = LeafTable(placement.asset.layout, *key)
    return tables[key]


class VisibleLeaves:
    """A *column* is a leaf that is in view. Run `level * columns + column` is one of its levels."""

    def __init__(self, table: LeafTable, culler: Culler, cull: bool) -> None:
        self.table = table
        self.culler = culler
        self._cull = cull
        is_left = table.left_by(culler.placement.kept)
        if cull or culler.placement.crops:
            is_left = is_left & (culler.sees_leaves if cull else culler.survives_crops)(
                table.middle, table.half
            )
        self.leaves = np.flatnonzero(is_left | table.never_culled)
        self.columns = table.numbers[: len(self.leaves)]
        self.count, self.chunk, self.coarsest = map(self._in_view, (table.count, table.chunk, table.coarsest))
        self.has_splats = self.count > 0
        self.is_sliced = ~self.has_splats
        # Of the slices in view, for the runs that have been cut.
        self.splats, self.pages = np.zeros((2, *self.count.shape), np.float32)
        self.slices = Slices.none()
        self.slice_run = self.slice_column = np.zeros(0, np.intp)

    @property
    def name(self) -> Hashable:
        """The same for this placement from one view to the next."""
        return self.culler.placement.key, self.table

    @cached_property
    def middle(self) -> Array:
        return self._in_view(self.table.middle.T).T

    @cached_property
    def half(self) -> Array:
        return self._in_view(self.table.half.T).T

    @cached_property
    def is_backdrop(self) -> Array:
        return self._in_view(self.table.is_backdrop)

    @cached_property
    def whole_splats(self) -> Array:
        return self.count.astype(np.float32)

    @cached_property
    def whole_pages(self) -> Array:
        return self._in_view(self.table.pages).astype(np.float32)

    @cached_property
    def nearest(self) -> Array:
        return self.culler.nearest(self.middle, self.half)

    @cached_property
    def distance(self) -> Array:
        return lengths(self.nearest)

    @cached_property
    def magnification(self) -> Array:
        return self.culler.magnification(self.middle, self.distance)

    @cached_property
    def box_pixels(self) -> Array:
        """The area of each box on screen, were the screen endless."""
        return (self._in_view(self.table.area) * self.magnification**2).clip(1e-6, 1e12).astype(np.float32)

    def covered_pixels(self) -> Array:
        """The pixels that each leaf's box would cover if it were solid."""
        covered = self.box_pixels.clip(1, self.culler.view.width * self.culler.view.height)
        if not len(self.slices):
            return covered
        share = self.at(self.splats, self.coarsest) / self.at(self.whole_splats, self.coarsest).clip(1)
        return covered * np.where(self.lacks(self.coarsest), 1, np.maximum(share, _LEAST_COVERAGE))

    def share_in_view(self) -> Array:
        """Of each leaf's splats. It errs low: a run that is underestimated is then cut and counted."""
        whole = (self.whole_splats * self.is_sliced).sum(axis=0)
        share = np.where(whole > 0, self.splats.sum(axis=0) / whole.clip(1), np.float32(1))
        large = np.flatnonzero((self.count[0] >= _LARGE_LEAF) & (whole > 0) & (whole < _LARGE_LEAF))
        large = large[self.table.is_bounded[self.leaves[large]]]
        if len(large):
            points = (self.middle[large, None] + self.half[large, None] * _BOX_SAMPLES).reshape(-1, 3)
            sampled = self.culler.sees(points, np.zeros_like(points)).reshape(len(large), -1).mean(axis=1)
            share[large] = np.minimum(share[large], sampled)
        return share

    def at(self, values: Array, levels: Array) -> Array:
        """Each column's value at its level; zero where it has none."""
        return np.where(
            levels == NOTHING, values.dtype.type(0), values.take(levels * len(levels) + self.columns)
        )

    def lacks(self, levels: Array) -> Array:
        """The columns whose run at `levels` has not been cut."""
        return (levels != NOTHING) & ~self.is_sliced.take(levels * len(levels) + self.columns)

    def slice_runs(self, levels: Array, index: ChunkIndex) -> bool:
        """Cut those of these runs whose chunks are decoded. Returns whether any was new."""
        if not index.decoded.any():
            return False
        columns = np.flatnonzero(self.lacks(levels))
        columns = columns[index.decoded[self.chunk[levels[columns], columns]]]
        if not len(columns):
            return False
        self.is_sliced[levels[columns], columns] = True
        slices = self.table.slices(self.leaves[columns], levels[columns])
        if self._cull:
            slices = slices[self.culler.sees_pages(index.page_bounds(slices.chunk, slices.page))]
        elif self.culler.placement.crops:
            bounds = index.page_bounds(slices.chunk, slices.page)
            slices = slices[self.culler.survives_crops(bounds[:, :3], bounds[:, 3:6])]
        if index.kept:
            slices = replace(slices, mask=slices.mask & index.kept.at(slices.chunk, slices.page)[0])
            slices = slices[slices.mask != 0]
        column_of = np.empty(self.table.size, np.intp)
        column_of[self.leaves] = self.columns
        column = column_of.take(slices.leaf)
        run = slices.level * len(self.leaves) + column
        self.splats += self.per_run(slices.counts, run)
        self.pages += self.per_run(None, run)
        self.slices = Slices.join([self.slices, slices])
        self.slice_run = np.concatenate([self.slice_run, run])
        self.slice_column = np.concatenate([self.slice_column, column])
        return True

    def per_run(self, values: Array | None, run: Array) -> Array:
        """Sums of one value for each slice, or counts of slices, as (levels, columns)."""
        return np.bincount(run, values, self.count.size).reshape(self.count.shape).astype(np.float32)

    def within(self, levels: Array) -> Array:
        """Which slices belong to the runs at `levels`."""
        return self.slices.level == levels.take(self.slice_column)

    def cost_of(self, levels: Array) -> tuple[float, float]:
        """The splats and pages of the runs at `levels`, or more where they have not been sliced."""
        runs = (levels * len(levels) + self.columns)[levels != NOTHING]
        splats = np.where(self.is_sliced.take(runs), self.splats.take(runs), self.count.take(runs))
        return float(splats.sum()), float(self._in_view(self.table.pages).take(runs).sum())

    def in_row_order(self, selected: Array) -> Array:
        """The slices marked non-zero. Ties in depth keep this order, so it must not depend on the slicing."""
        slices = np.flatnonzero(selected)
        # Two runs that share a page are told apart by the last lane of each.
        last_lane = np.frexp(self.slices.mask.take(slices).astype(np.float64))[1]
        return slices[np.argsort(self.slices.page_numbers(slices) << 7 | last_lane, kind="stable")]

    def _in_view(self, values: Array) -> Array:
        return values if len(self.leaves) == self.table.size else values.take(self.leaves, axis=-1)
