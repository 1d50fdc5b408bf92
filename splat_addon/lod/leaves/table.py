"""A scene's leaves within a placement's level range, laid out for the allocators."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ...core.arrays import Array, Columns, expand_ranges
from ...core.asset import Asset, Environment
from ...core.chunk import PAGE_ROWS
from ...core.hierarchy import UNBOUNDED, Leaves
from ...core.placement import Placement
from .greedy import NOTHING

_ALL_LANES = np.uint64(0xFFFF_FFFF_FFFF_FFFF)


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

    @cached_property
    def radius(self) -> Array:
        return np.linalg.norm(self.half, axis=1)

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
