"""A tree of tiles, as in 3D Tiles. It is known only as far as it has been read.

Tile n's content is chunk n, and holds either splats or a *branch*: more of the tree. A branch is a chunk with
no rows, whose `links` list its tiles breadth first:

    middle, half  float64 (n, 3)  a box around the tile's centres, and its descendants'
    error         float64 (n,)    in file units, of drawing it without its children
    adds          bool (n,)       its children are drawn beside it, and not in its place
    has_content   bool (n,)
    child_count   int64 (n,)

Its reader keeps more there. `extend` adds `first`, the number that the branch's root has been given.
"""

from bisect import bisect_right, insort
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from . import limits
from .arrays import Array, expand_ranges
from .asset import Hierarchy
from .errors import SplatError, changed

type Links = dict[str, Array]

TOP = -1  # the owner of the first branch
_FIELDS = ("error", "adds", "has_content", "child_count")


class Branch(NamedTuple):
    first: int
    owner: int  # the tile whose content it is
    links: Links


class TileTree(Hierarchy):
    """Its arrays may be longer than `size`."""

    def __init__(self, name: str, top: Links) -> None:
        self.name, self.size = name, 0
        self.middle, self.half = np.zeros((2, 0, 3))
        self.error = np.zeros(0)
        self.adds, self.has_content, self.is_branch = np.zeros((3, 0), bool)
        self.first_child, self.child_count = np.zeros((2, 0), np.int64)
        self._branches: list[Branch] = []  # in the order of their numbers
        self._by_owner: dict[int, Branch] = {}
        self.extend(TOP, top)

    @cached_property
    def facts(self) -> dict[str, Any]:
        ends = (self.middle[0] + sign * self.half[0] for sign in (-1, 1))
        return {"bounds": dict(zip(("min", "max"), (end.tolist() for end in ends), strict=True))}

    def extend(self, chunk: int, links: Mapping[str, Array]) -> Links:
        """A copy of the tree in another process takes the numbers that it is given."""
        if not links:
            return {}
        if known := self._by_owner.get(chunk):
            if not all(np.array_equal(links[name], known.links[name]) for name in ("middle", *_FIELDS)):
                raise changed(self.name)
            return known.links
        first, counts = int(links["first"][0]) if "first" in links else self.size, links["child_count"]
        if first + len(counts) > limits.TILES:
            raise SplatError(
                f"{self.name}: more than the limit of {limits.TILES:,} of its tiles were reached"
            )
        own = self._reserve(first, first + len(counts))
        for name in ("middle", "half", *_FIELDS):
            getattr(self, name)[own] = links[name]
        self.first_child[own] = first + 1 + np.cumsum(counts) - counts
        if chunk != TOP:
            self._reserve(chunk, chunk + 1)
            self.is_branch[chunk], self.first_child[chunk] = True, first
        branch = self._by_owner[chunk] = Branch(first, chunk, {**links, "first": np.array([first])})
        insort(self._branches, branch, key=lambda each: each.first)
        return branch.links

    def branch_of(self, tile: int) -> Branch:
        return self._branches[bisect_right(self._branches, tile, key=lambda each: each.first) - 1]

    def owners_of(self, tiles: Array) -> set[int]:
        """The tiles whose branches lead to these."""
        firsts, owners = [branch.first for branch in self._branches], set[int]()
        while len(tiles):
            places = np.unique(np.searchsorted(firsts, tiles, side="right")) - 1
            owners |= (new := {self._branches[place].owner for place in places} - owners - {TOP})
            tiles = np.array(list(new))
        return owners

    def children(self, tiles: Array) -> tuple[Array, Array]:
        """With the place of each one's parent among `tiles`. A branch's root is its owner's one child."""
        return expand_ranges(self.first_child[tiles], self.child_count[tiles] + self.is_branch[tiles])

    def is_finest(self, tiles: Array | int) -> Array:
        """Whether their splats, if they have any, are drawn at full detail."""
        return np.asarray(self.adds[tiles] | (self.child_count[tiles] == 0))

    def boxes(self, tiles: Array) -> tuple[Array, Array]:
        """With room for the rounding of a tiler, and of its compression."""
        half = self.half[tiles]
        return self.middle[tiles], half + 0.01 * half.max(axis=1, keepdims=True, initial=0) + 1e-3

    def _reserve(self, first: int, end: int) -> slice:
        self.size = max(self.size, end)
        if (added := self.size - len(self.error)) > 0:
            for name in ("middle", "half", *_FIELDS, "is_branch", "first_child"):
                old = getattr(self, name)
                setattr(self, name, np.pad(old, [(0, max(added, len(old))), (0, 0)][: old.ndim]))
        return slice(first, end)
