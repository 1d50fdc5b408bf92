"""Going through a tree of tiles with no view, for the jobs that need all of it, or all of a region."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset, ReadOptions
from ..core.errors import SplatError
from ..core.tile_tree import TileTree
from .decoding import load

type BoxTest = Callable[[Array, Array], Array]

_MOST_JOBS = 256


def splat_tiles(
    asset: Asset,
    options: ReadOptions,
    may_hold: BoxTest | None = None,
    below: int | None = None,
    problems: list[str] | None = None,
) -> Iterator[int]:
    """Every tile with splats or, `below` one, only the nearest. The asset's tree grows by what is found.

    With `problems`, a branch that cannot be read is noted there, and passed over.
    """
    tree = asset.layout
    assert isinstance(tree, TileTree)
    tiles = np.zeros(1, np.int64) if below is None else tree.children(np.array([below]))[0]
    while len(tiles := tiles[may_hold(*tree.boxes(tiles))] if may_hold else tiles):
        goes_on = np.ones(len(tiles), bool)
        for place in np.flatnonzero(tree.has_content[tiles] & ~tree.is_branch[tiles]).tolist():
            source = asset.chunks[tile := int(tiles[place])]
            try:
                if source.may_be_branch(options) and tree.extend(tile, load(source, options).links):
                    continue
            except SplatError as error:
                if problems is None:
                    raise
                problems.append(str(error))
                continue
            goes_on[place] = below is None
            yield tile
        tiles = tree.children(tiles[goes_on])[0]


def finest_tiles(asset: Asset, options: ReadOptions, may_hold: BoxTest | None = None) -> list[int]:
    tree = asset.layout
    assert isinstance(tree, TileTree)
    return [tile for tile in splat_tiles(asset, options, may_hold) if tree.is_finest(tile)]


def in_jobs(tiles: Sequence[int]) -> list[Sequence[int]]:
    """Each job is sent the whole tree, so there must not be one for each tile."""
    size = max(len(tiles) // _MOST_JOBS + 1, 16)
    return [tiles[first : first + size] for first in range(0, len(tiles), size)]
