"""What filters go by, for a chunk of any level. It is taken from the finest splats, and cached.

A merged splat is larger and more opaque than its parts, so its own values would give another answer.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import product

import numpy as np

from ..core.arrays import Array, expand_ranges, spread_points
from ..core.asset import MAX_GENERATIONS, Asset, Leaves, ReadOptions, RowTree
from ..core.chunk import Chunk, unpack, without_harmonics
from ..core.errors import SplatError
from ..core.partition import bounded_shares, morton_order
from ..core.rules import Traits
from ..core.tile_tree import TileTree
from . import cache_entry
from .decoding import load
from .tile_walk import finest_tiles, splat_tiles

_VERSION = 1
# A merged splat's parts are sought this many places to each side, along this many Z curves.
_REACH, _CURVES = 3, 2
_LARGEST_PART = 1.5
_BLOCK_ROWS = 1 << 17
# A cell's key is a sum of its coordinates times these, so a neighbour's is a constant away.
_CELL_KEY = np.array([0x1E3779B97F4A7C15, 0x3C6EF372FE94F82B, 0x2545F4914F6CDD1D])
_AROUND = np.array(list(product((-1, 0, 1), repeat=3))) @ _CELL_KEY
# Three cells across hold about as much of a surface as a disc of one distance around a splat.
_CELL_SIDE = 0.6


class AssetTraits:
    def __init__(self, asset: Asset, options: ReadOptions) -> None:
        self._asset, self._options = asset, options
        self._load: Callable[[int], Chunk] = lru_cache(maxsize=64)(self._read)

    def of_chunk(self, number: int) -> Traits:
        own = self._own(number, np.arange(self._load(number).coding.count))
        if len(self._finest_rows(number)) == len(own):
            return own
        ways = {Leaves: self._from_leaves, RowTree: self._from_descendants, TileTree: self._from_tiles}
        inherit = ways[self._asset.layout.kind]
        return Traits(**self._cached("traits", number, lambda: vars(inherit(number, own))))

    def neighbours(self, points: Array, distance: float) -> Array:
        """Of the finest splats at these points."""
        side = distance * _CELL_SIDE
        cells, cell_of = np.unique(_cell_keys(points, side), return_inverse=True)
        counts = np.zeros(len(cells), np.int64)
        for number in self._finest_chunks(points.min(axis=0) - 2 * side, points.max(axis=0) + 2 * side):
            found = self._cached(f"cells {side!r}", number, partial(self._cell_counts, number, side))
            for step in _AROUND if len(found["cells"]) else ():
                at = np.searchsorted(found["cells"], cells + step).clip(max=len(found["cells"]) - 1)
                counts += found["counts"][at] * (found["cells"][at] == cells + step)
        return counts[cell_of] - 1

    def _read(self, number: int) -> Chunk:
        return without_harmonics(load(self._asset.chunks[number], self._options))

    def _own(self, number: int, rows: Array) -> Traits:
        blocks = np.array_split(rows, len(rows) // _BLOCK_ROWS + 1)
        return Traits.join([Traits.of(unpack(self._load(number), block)) for block in blocks])

    def _finest_rows(self, number: int) -> Array:
        return finest_rows(self._asset, number, self._load(number))

    def _finest_chunks(self, low: Array, high: Array) -> list[int]:
        layout = self._asset.layout
        if isinstance(layout, TileTree):
            centre, reach = (low + high) / 2, (high - low) / 2
            return finest_tiles(
                self._asset,
                self._options,
                lambda middle, half: (np.abs(middle - centre) <= half + reach).all(axis=1),
            )
        if not isinstance(layout, Leaves):
            return list(range(len(self._asset.chunks)))
        is_near = ((layout.low <= high) & (layout.high >= low)).all(axis=1) & (layout.count[:, 0] > 0)
        return np.unique(layout.chunk[is_near, 0]).tolist()

    def _cell_counts(self, number: int, side: float) -> dict[str, Array]:
        finest = self._own(number, self._finest_rows(number))
        cells, counts = np.unique(_cell_keys(finest.position[finest.opacity > 0], side), return_counts=True)
        return {"cells": cells, "counts": counts.astype(np.int32)}

    def _from_leaves(self, number: int, own: Traits) -> Traits:
        """Nothing says which splats were merged, but they are near, and in the same leaf."""
        layout, traits = self._asset.layout, own[np.arange(len(own))]
        assert isinstance(layout, Leaves)
        leaf, level = np.nonzero((layout.chunk == number) & (layout.count > 0) & (layout.count[:, :1] > 0))
        leaf, level = leaf[level > 0], level[level > 0]
        for finest in np.unique(layout.chunk[leaf, 0]).tolist():
            shared = layout.chunk[leaf, 0] == finest
            runs = leaf[shared], level[shared]
            rows, group = expand_ranges(layout.offset[runs], layout.count[runs])
            parts, part_group = expand_ranges(layout.offset[runs[0], 0], layout.count[runs[0], 0])
            candidates = self._own(finest, parts)
            _put(traits, rows, candidates[_main_parts(own[rows], group, candidates, part_group)])
        return traits

    def _from_tiles(self, number: int, own: Traits) -> Traits:
        """From the tiles that replace it, which have theirs in the same way."""
        tree = self._asset.layout
        assert isinstance(tree, TileTree)
        tiles = list(splat_tiles(self._asset, self._options, below=number))
        for tile in tiles:
            tiles += splat_tiles(self._asset, self._options, below=tile) if tree.adds[tile] else ()
        parts = Traits.join([own[:0], *map(self.of_chunk, tiles)])
        if not len(parts):
            return own
        return parts[_main_parts(own, np.zeros(len(own), int), parts, np.zeros(len(parts), int))]

    def _from_descendants(self, number: int, own: Traits) -> Traits:
        """Each interior row's heaviest child, that one's heaviest, and so on."""
        tree, links = self._asset.layout, self._load(number).links
        assert isinstance(tree, RowTree)
        rows, start, count = (links[name].astype(np.int64) for name in ("row", "child_start", "child_count"))
        for _ in range(MAX_GENERATIONS):
            if not len(rows):
                return own
            children, parent = expand_ranges(start, count)
            order = np.argsort(children, kind="stable")
            traits, start, count = self._rows_of_tree(tree, children[order])
            heaviest = _best(traits.opacity * traits.size**2, parent[order])
            _put(own, rows, traits[heaviest])
            goes_on = count[heaviest] > 0
            rows, start, count = rows[goes_on], start[heaviest][goes_on], count[heaviest][goes_on]
        raise SplatError(f"{self._asset.name}: the tree is more than {MAX_GENERATIONS} generations deep")

    def _rows_of_tree(self, tree: RowTree, ascending: Array) -> tuple[Traits, Array, Array]:
        """With the first child of each, and the number of its children."""
        traits, families = [], []
        for number, rows in _by_chunk(ascending, tree.chunk_rows):
            links, family = self._load(number).links, np.zeros((2, tree.chunk_rows), np.int64)
            family[:, links["row"]] = links["child_start"], links["child_count"]
            traits.append(self._own(number, rows))
            families.append(family[:, rows])
        start, count = np.hstack(families)
        return Traits.join(traits), start, count

    def _cached(self, what: str, number: int, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
        fingerprint = self._asset.chunks[number].fingerprint(self._options)
        return cached_arrays(
            self._options, f"{what} {_VERSION} {edition_of(self._asset)} {fingerprint}", make
        )


def finest_rows(asset: Asset, number: int, chunk: Chunk) -> Array:
    """Those of its rows that are drawn at full detail."""
    layout = asset.layout
    if isinstance(layout, TileTree):
        if chunk.links:
            raise SplatError(
                f"{asset.chunks[number].name}: it is a tileset, so its name must not end in .glb"
            )
        return np.arange(chunk.coding.count * int(layout.is_finest(number)))
    if isinstance(layout, Leaves) and not (asset.environment and asset.environment.chunk == number):
        is_here = layout.chunk[:, 0] == number
        return np.sort(expand_ranges(layout.offset[is_here, 0], layout.count[is_here, 0])[0])
    return np.delete(np.arange(chunk.coding.count), chunk.links.get("row", np.zeros(0, int)))


def edition_of(asset: Asset) -> str:
    """For the cache: a chunk's traits depend on other chunks."""
    return asset.edition.fingerprint if asset.edition else ""


def cached_arrays(options: ReadOptions, key: str, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    if (path := options.cache.find(key)) and (entry := cache_entry.read(path)):
        with suppress(OSError, ValueError):
            return {name: np.array(stored.mapped()) for name, stored in entry[1].items()}
    arrays = make()
    options.cache.store(key, lambda file: cache_entry.write(file, {}, arrays))
    return arrays


def _main_parts(merged: Traits, group: Array, parts: Traits, part_group: Array) -> Array:
    """For each merged splat, the part of its own group that stops the most light where it is."""
    shares = bounded_shares(np.vstack([merged.position, parts.position]))
    groups, ends = np.append(group, part_group), np.cumsum(np.bincount(part_group))
    first, last = np.append(0, ends)[group], ends[group] - 1
    weight, size = np.log(parts.opacity * parts.size**2.0 + 1e-30), merged.size + np.float64(1e-30)
    best, most = first.copy(), np.full(len(merged), -np.inf)
    for shift in spread_points(np.arange(_CURVES)):
        order = morton_order((shares + shift[:, None]) / 2, groups & 0x7FFF)
        order = order[np.argsort(groups[order] >> 15, kind="stable")]
        is_part, place = order >= len(merged), np.empty(len(merged), np.intp)
        place[order[~is_part]], along = np.cumsum(is_part)[~is_part], order[is_part] - len(merged)
        for step in range(-_REACH, _REACH):
            part = along[np.clip(place + step, first, last)]
            gap = np.linalg.norm(parts.position[part] - merged.position, axis=1) / size
            excess = np.maximum(parts.size[part] / size - _LARGEST_PART, 0)
            worth = weight[part] - 2 * gap**2 - 16 * excess
            best, most = np.where(worth > most, part, best), np.maximum(worth, most)
    return best


def _best(values: Array, group: Array) -> Array:
    """The place of the greatest in each group, in the groups' order."""
    order = np.lexsort((values, group))
    return order[np.flatnonzero(np.diff(group[order], append=-1))]


def _put(traits: Traits, rows: Array, values: Traits) -> None:
    for name, column in vars(traits).items():
        column[rows] = getattr(values, name)


def _by_chunk(ascending: Array, chunk_rows: int) -> Iterator[tuple[int, Array]]:
    numbers, firsts = np.unique(ascending // chunk_rows, return_index=True)
    return zip(numbers.tolist(), np.split(ascending % chunk_rows, firsts[1:]), strict=True)


def _cell_keys(points: Array, side: float) -> Array:
    return np.floor(points / side).clip(-(2**62), 2**62).astype(np.int64) @ _CELL_KEY
