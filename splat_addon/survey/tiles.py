"""Rows from all over a tree of tiles, whose counts and shape are known only from loading it."""

from collections.abc import Callable

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset, ChunkSource, RowSample
from ..core.chunk import Chunk
from ..core.rules import Rule
from ..core.tile_tree import TileTree

_MOST_LOADS, _MOST_AT_A_DEPTH, _MOST_BRANCHES = 24, 12, 64
_ENOUGH_ROWS, _ROWS_OF_A_TILE = 4000, 20_000


def tile_sample(
    asset: Asset,
    load: Callable[[ChunkSource], Chunk],
    rule: Rule,
    is_kept: Callable[[int, Array], Array] | None,
) -> tuple[list[RowSample], Array, Array]:
    """As `Hierarchy.sample`. It goes deeper only while too few rows are kept."""
    tree = asset.layout
    assert isinstance(tree, TileTree)
    samples, unread, kept, branches = list[RowSample](), [np.zeros(0, np.int64)], 0, 0
    tiles, is_covered = np.zeros(1, np.int64), np.zeros(1, bool)
    while len(tiles):
        is_wanted = rule.may_hold(*tree.boxes(tiles)) & ~(is_covered & (kept >= _ENOUGH_ROWS))
        tiles, is_covered = tiles[is_wanted], is_covered[is_wanted]
        goes_on = ~tree.has_content[tiles] | tree.is_branch[tiles]
        places = np.flatnonzero(~goes_on)
        for place in places[:: len(places) // _MOST_AT_A_DEPTH + 1].tolist():
            if len(samples) >= _MOST_LOADS or branches >= _MOST_BRANCHES:
                break
            chunk, goes_on[place] = load(asset.chunks[tile := int(tiles[place])]), True
            if tree.extend(tile, chunk.links):
                branches += 1
            elif count := chunk.coding.count:
                rows = np.arange(0, count, stride := 1 + count // _ROWS_OF_A_TILE)
                samples.append(RowSample(tile, rows, np.full(len(rows), float(stride)), stride))
                kept += int(np.count_nonzero(is_kept(tile, rows))) if is_kept else len(rows)
                is_covered[place] = True
        unread.append(tiles[~goes_on & ~is_covered])
        tiles, parent = tree.children(tiles[goes_on])
        is_covered = is_covered[goes_on][parent]
    # Two corners stand for a tile that was not read.
    middle, half = tree.boxes(np.concatenate(unread))
    weight = np.mean([each.weights.sum() for each in samples] or [1.0]) / 2
    return samples, np.vstack([middle - half, middle + half]), np.full(2 * len(middle), weight)
