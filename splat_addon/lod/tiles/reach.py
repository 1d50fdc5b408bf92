"""The tiles that one view reaches, as far as the tree has been decoded."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Columns, expand_ranges
from ...core.chunk import PAGE_ROWS
from ...core.chunk_index import ChunkIndex
from ...core.quality import Quality
from ...core.tile_tree import TileTree
from ...core.view import Projection
from ..culling import Culler, lengths

NO_PARENT = -1
_ALL_LANES = np.uint64(2**64 - 1)
# A volume may cover only its splats' centres. They are taken to reach this many half-sides past it.
_OVERHANG = 2.0
_SEAM_ERROR_PIXELS = 1.0
_MOST_OUTSIDE = 256  # in each generation


@dataclass(frozen=True)
class Nodes(Columns):
    """Tiles that have splats, or may have. Empty tiles and branches are passed over. Parents come first."""

    tile: Array
    parent: Array  # a node
    generation: Array
    is_seen: Array  # the others are children of what is seen, or at the top of the tree
    is_inside: Array  # its box itself is in view
    is_opened: Array  # its children were looked at
    magnification: Array  # pixels for each file unit
    foveation: Array


@dataclass(frozen=True)
class Pages(Columns):
    chunk: Array
    page: Array
    mask: Array

    @classmethod
    def of(cls, tiles: Array, index: ChunkIndex) -> "Pages":
        """All of these decoded tiles."""
        page, owner = expand_ranges(0 * tiles, -(-index.rows[tiles] // PAGE_ROWS))
        spare = (PAGE_ROWS * (page + 1) - index.rows[tiles[owner]]).clip(0)
        return cls(tiles[owner], page, _ALL_LANES >> spare.astype(np.uint64))

    @property
    def keys(self) -> Array:
        return np.asarray(self.chunk << 24 | self.page)


class TileView:
    """It keeps what is in view of each decoded tile, until the view changes."""

    def __init__(self, culler: Culler, quality: Quality) -> None:
        tree = culler.placement.asset.layout
        assert isinstance(tree, TileTree)
        self.culler, self.tree, self._quality = culler, tree, quality
        self._pages = Pages(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.uint64))
        self._first, self._count = np.zeros((2, 0), np.int64)  # by tile; no first is -1

    def pages(self, tiles: Array, index: ChunkIndex) -> tuple[Pages, Array]:
        """Those in view of these decoded tiles, and the place of each one's tile among them."""
        self._look_at(tiles, index)
        which, owner = expand_ranges(self._first[tiles], self._count[tiles])
        return self._pages[which], owner

    def reach(self, index: ChunkIndex, refines: bool, is_unlimited: bool, keeps_surround: bool) -> Nodes:
        """Where nothing limits it, a tile that will be replaced is passed over."""
        tree, found, count = self.tree, list[Nodes](), 0
        tiles, parent, is_seen = np.zeros(1, np.int64), np.full(1, NO_PARENT), np.ones(1, bool)
        may_surround = np.full(1, keeps_surround)
        while len(tiles):
            nodes = self._weighed(tiles, parent, is_seen, len(found), index, is_unlimited)
            outside = np.flatnonzero(may_surround & ~nodes.is_seen & self._is_left(tiles))
            outside = outside[np.argsort(-nodes.magnification[outside], kind="stable")[:_MOST_OUTSIDE]]
            kept = np.union1d(np.flatnonzero(nodes.is_seen), outside)
            nodes, may_surround = nodes[kept], may_surround[kept]
            nodes.is_opened[:] &= refines
            tiles = nodes.tile
            is_passed = ~tree.has_content[tiles] | (tree.is_branch[tiles] & index.decoded[tiles])
            is_passed |= is_unlimited & nodes.is_opened & ~tree.adds[tiles]
            found.append(nodes[~is_passed])
            above = np.where(is_passed, nodes.parent, count + np.cumsum(~is_passed) - 1)
            count += len(found[-1])
            going = np.flatnonzero(is_passed | nodes.is_opened)
            # What adds to its parent leaves no hole by its absence.
            may_surround = np.where(is_passed, may_surround, keeps_surround & ~tree.adds[tiles])
            tiles, owner = tree.children(tiles[going])
            parent, is_seen, may_surround = (
                each[going[owner]] for each in (above, nodes.is_seen, may_surround)
            )
        return Nodes.join(found)

    def _weighed(
        self,
        tiles: Array,
        parent: Array,
        may_be_seen: Array,
        generation: int,
        index: ChunkIndex,
        is_unlimited: bool,
    ) -> Nodes:
        tree, culler, quality = self.tree, self.culler, self._quality
        middle, half = tree.boxes(tiles)
        is_seen = may_be_seen & self._is_left(tiles) & culler.sees(middle, half, _OVERHANG * half.max(axis=1))
        is_inside, distance = culler.sees(middle, half), lengths(culler.nearest(middle, half))
        magnification, foveation = culler.magnification(middle, distance), np.ones(len(tiles))
        if quality.foveation.strength > 0:
            radius = lengths(half.T) * magnification / 2
            foveation = culler.foveation_weight(culler.in_camera(middle.T), radius, quality.foveation)

        is_opened = is_seen & (tree.child_count[tiles] > 0)
        # A tree may go on far below the pixel, and all of it would be loaded for a seam.
        if most_error := max(quality.max_error_pixels, _SEAM_ERROR_PIXELS if culler.only else 0):
            is_parallel = culler.view.projection == Projection.ORTHOGRAPHIC
            pixels = culler.scale * abs(culler.view.focal[1]) / (1 if is_parallel else distance.clip(1e-30))
            is_opened &= tree.error[tiles] * pixels * np.sqrt(foveation) > most_error
        if not is_unlimited:
            is_opened &= index.decoded[tiles]
            self._look_at(tiles[is_opened], index)
            is_opened[is_opened] = is_inside[is_opened] | (self._count[tiles[is_opened]] > 0)
        generations = np.full(len(tiles), generation)
        return Nodes(tiles, parent, generations, is_seen, is_inside, is_opened, magnification, foveation)

    def _is_left(self, tiles: Array) -> Array:
        """By crops and edits."""
        kept, boxes = self.culler.placement.kept, self.tree.boxes(tiles)
        return np.asarray(self.culler.survives_crops(*boxes) & (kept.may_hold(*boxes) if kept else True))

    def _look_at(self, tiles: Array, index: ChunkIndex) -> None:
        if (added := len(index.decoded) - len(self._first)) > 0:
            self._first, self._count = (
                np.pad(self._first, (0, added), constant_values=-1),
                np.pad(self._count, (0, added)),
            )
        if not len(new := np.sort(tiles[self._first[tiles] < 0])):
            return
        pages = Pages.of(new, index)
        if index.kept:
            pages.mask[:] &= index.kept.at(pages.chunk, pages.page)[0]
        pages = pages[self.culler.sees_pages(index.page_bounds(pages.chunk, pages.page)) & (pages.mask != 0)]
        firsts = np.searchsorted(pages.chunk, new)
        self._first[new], self._count[new] = len(self._pages) + firsts, np.diff(firsts, append=len(pages))
        self._pages = Pages.join([self._pages, pages])
