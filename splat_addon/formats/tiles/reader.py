"""A tileset as an asset. Its file coordinates are east, north and up at the middle of its root tile."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.asset import Asset, ReadOptions, Upright
from ...core.errors import NotSplats, SplatError, Undelivered
from ...core.globe import Anchor
from ...core.tile_tree import TOP, TileTree
from ...sources import MissingFile, Source
from . import volumes
from .branches import Inherited, as_links, explicit_tiles, recipe_of, transform_of
from .content import TileContent, parse_tileset
from .held import HeldFile

EXTENSIONS = (".3tz",)
TOP_FILE = "tileset.json"
# A tileset's first splats are sought in at most this many files.
_MOST_PROBED = 80


def recognises(name: str, head: bytes) -> bool:
    """One under another name is found by a longer look, in `formats.opening`."""
    return name.lower().endswith(("/" + TOP_FILE, "\\" + TOP_FILE))


def read_asset(file: Source, options: ReadOptions) -> Asset:
    tileset = parse_tileset(HeldFile.of(file, options))
    root = tileset.child("root")
    anchor = Anchor.at(volumes.middle_of(*volumes.read_volume(root), transform_of(root)))
    from_ecef = anchor.from_ecef if anchor else np.eye(4)
    tiles = explicit_tiles(tileset, Inherited(from_ecef, False, from_ecef))
    tree = TileTree(file.name, as_links(file.name, tiles, from_ecef))
    is_linear = _first_is_linear(TileContents(file, tree, from_ecef, False), options)
    chunks = TileContents(file, tree, from_ecef, is_linear)
    return Asset(
        file.name, "3D Tiles", chunks, tree, is_linear=is_linear, upright=Upright("+Z", True), anchor=anchor
    )


@dataclass(frozen=True, eq=False)
class TileContents(Sequence[Any]):
    """One for each tile that has been reached."""

    top: Source
    tree: TileTree
    from_ecef: Array
    is_linear: bool

    def __len__(self) -> int:
        return self.tree.size

    def __getitem__(self, tile: Any) -> Any:
        tree = self.tree
        if not 0 <= tile < tree.size:
            raise IndexError(tile)
        first, _, links = tree.branch_of(tile)
        return TileContent(
            self._tilesets(tile),
            recipe_of(links, tile - first),
            Inherited(links["matrix"][tile - first], bool(tree.adds[tile]), self.from_ecef),
            np.vstack(tree.boxes(np.array([tile]))),
            bool(tree.child_count[tile]),
            self.is_linear,
        )

    def _tilesets(self, tile: int) -> tuple[Source, ...]:
        uris = []
        while (tile := self.tree.branch_of(tile).owner) != TOP:
            first, _, links = self.tree.branch_of(tile)
            uris += json.loads(recipe_of(links, tile - first)).get("uris", [])
        files = [self.top]
        for uri in reversed(uris):
            files.append(files[-1].linked(uri))
        return tuple(files)


def _first_is_linear(contents: TileContents, options: ReadOptions) -> bool:
    """Only a tile says whether it is of splats at all. Other faults are left to the frames that need it."""
    tree, waiting, probed = contents.tree, [0], 0
    while waiting and probed < _MOST_PROBED:
        if tree.has_content[tile := waiting.pop()]:
            probed += 1
            try:
                found = contents[tile].contents(options)
            except SplatError as error:
                is_passing = isinstance(error, Undelivered) and not isinstance(error, MissingFile)
                if is_passing or isinstance(error, NotSplats):
                    raise
                return False
            if isinstance(found, dict):
                tree.extend(tile, found)
            elif found[0]:
                return found[1].is_linear
        waiting += tree.children(np.array([tile]))[0].tolist()[::-1]
    return False
