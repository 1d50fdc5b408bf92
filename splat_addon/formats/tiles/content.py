"""A tile's content as a chunk: the splats of its glTFs, or a branch of the tree."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.asset import ChunkSource, ReadOptions
from ...core.chunk import Chunk, Coding, Model, PositionGrid, Rotation, Splats
from ...core.color_space import recolored
from ...core.errors import Misplaced, NotSplats, SplatError, enough_memory
from ...core.gamut import linear_to_srgb, srgb_to_linear
from ...core.partition import spatial_order
from ...core.tile_tree import Links
from ...sources import Source
from ...sources.base import digest, with_refetch
from .. import documents
from ..diagnosis import failed_download
from ..documents import Fields
from ..flat import gltf
from ..flat.gltf_document import GLB_MAGIC, Document
from ..flat.scan import FlatScan
from ..flat.staging import Staging
from ..packing import pack
from . import implicit
from .branches import Inherited, Tile, as_links, explicit_tiles, turn_of
from .held import HeldFile, buffer_files

_MESH_FORMATS = (b"b3dm", b"i3dm", b"pnts", b"cmpt", b"vctr", b"geom")


@dataclass(frozen=True, eq=False)
class TileContent(ChunkSource):
    tilesets: tuple[Source, ...]  # the file that names it comes last, after those that led to that one
    recipe_text: str  # see `Tile`
    inherited: Inherited
    box: Array  # its middle and half-size
    has_children: bool
    is_linear: bool  # as the whole tileset is blended

    @cached_property
    def recipe(self) -> dict[str, Any]:
        return dict(json.loads(self.recipe_text))

    @property
    def files(self) -> list[Source]:
        uris = self.recipe.get("uris", [])
        if tiling := self.recipe.get("tiling"):
            uris = [implicit.filled(tiling["subtrees"], implicit.subtree_place(tiling, self.recipe["place"]))]
        if any(uri.startswith("data:") for uri in uris):
            raise SplatError(f"{self.tilesets[-1].name}: a tile's content is a data: URI, and not a file")
        return [self.tilesets[-1].linked(uri) for uri in uris]

    @property
    def name(self) -> str:
        try:
            return next(iter(self.files), self.tilesets[-1]).name
        except SplatError:
            return self.tilesets[-1].name

    @property
    def local_paths(self) -> list[str]:
        return [file.local_path for file in self.files]

    def every_file(self, options: ReadOptions) -> list[Source]:
        return [each for file in self.files for each in (file, *buffer_files(file, options))]

    def fingerprint(self, options: ReadOptions) -> str:
        arrays = (self.inherited.matrix, self.inherited.from_ecef, self.box)
        flags = (self.inherited.adds, self.has_children, self.is_linear, len(self.tilesets))
        files = [file.fingerprint(options) for file in self.every_file(options)]
        return digest(files, self.recipe_text, [each.tobytes() for each in arrays], flags)

    def may_be_branch(self, options: ReadOptions) -> bool:
        """A remote file is taken at its name: looking would download every tile, one after another."""
        if self.has_children or len(files := self.files) != 1 or "tiling" in self.recipe:
            return "tiling" in self.recipe
        if files[0].is_remote:
            return not files[0].name.lower().endswith(".glb")
        return files[0].read_range(options, 0, 4) != GLB_MAGIC

    def load(self, options: ReadOptions) -> Chunk:
        with enough_memory(self.name):
            return with_refetch(self.tilesets[0].is_remote, self._load, options)

    def contents(self, options: ReadOptions) -> Links | tuple[Splats | None, FlatScan]:
        """A branch; or its exact splats, in their own colour space, with what is known of them."""
        held = [HeldFile.of(file, options) for file in self.files]
        if tiling := self.recipe.get("tiling"):
            return self._links(implicit.implicit_tiles(tiling, self.recipe["place"], held[0], self.inherited))
        for file in held:
            if file.is_json and (fields := parse_tileset(file)).has("root"):
                return self._external(file, fields, len(held))
        try:
            with tempfile.TemporaryDirectory(
                prefix="splat-stream-tile-", ignore_cleanup_errors=True
            ) as folder:
                scan = self._scan(held, Staging(Path(folder), options, lambda _: None))
                return scan.read(np.arange(scan.count))[0] if scan.count else None, scan
        except OSError as error:
            raise SplatError(f"{self.name}: the temporary folder cannot take it ({error.strerror})") from None

    def _load(self, options: ReadOptions) -> Chunk:
        found = self.contents(options)
        if isinstance(found, dict):
            return _without_rows(found)
        splats, scan = found
        if not splats:
            return _without_rows({})
        (middle, half), size = self.box, np.median(splats.scale.max(axis=1))
        if np.median((np.abs(splats.position - middle) - half).max(axis=1)) > 0.1 * half.max() + 3 * size:
            raise Misplaced(f"{self.name}: its splats lie outside its tile's bounding volume")
        if scan.is_linear != self.is_linear:
            splats = recolored(splats, srgb_to_linear if self.is_linear else linear_to_srgb)
        return pack(splats[spatial_order(splats.position)], scan.model)

    def _external(self, file: HeldFile, fields: Fields, contents: int) -> Links:
        if file.file in self.tilesets:
            raise SplatError(f"{file.name}: the tilesets form a cycle: this one leads back to itself")
        if len(self.tilesets) >= limits.TILESET_NESTING:
            raise SplatError(
                f"{file.name}: tilesets are nested deeper than the limit of {limits.TILESET_NESTING}"
            )
        if self.has_children or contents > 1:
            raise SplatError(
                f"{file.name}: a tile that names this tileset also has children or other contents"
            )
        return self._links(explicit_tiles(fields, self.inherited))

    def _links(self, tiles: list[Tile]) -> Links:
        return as_links(self.name, tiles, self.inherited.from_ecef)

    def _scan(self, files: Sequence[HeldFile], staging: Staging) -> FlatScan:
        scans = [gltf.read_asset(file, file.options).stage(staging) for file in files if _has_splats(file)]
        matrix = self.inherited.matrix @ turn_of(self.recipe) if scans else np.eye(4)
        sections = [
            replace(section, matrix=matrix if section.matrix is None else matrix @ section.matrix)
            for scan in scans
            for section in scan.sections
        ]
        scan = FlatScan(sections, model=scans[0].model if scans else Model.STANDARD)
        if scan.count > limits.TILE_SPLATS:
            raise SplatError(
                f"{self.name}: it has more than the limit of {limits.TILE_SPLATS:,} splats in a tile"
            )
        return scan


def parse_tileset(file: HeldFile) -> Fields:
    # Counting is far quicker than parsing.
    if file.data.count(b'"boundingVolume"') > limits.TILES_IN_A_FILE:
        raise SplatError(
            f"{file.name}: it has more than the limit of {limits.TILES_IN_A_FILE:,} tiles in one file"
        )
    return documents.parse(file.name, file.data)


def _has_splats(file: HeldFile) -> bool:
    """False for a glTF with nothing in it."""
    if cause := failed_download(file.data[:256]):
        raise SplatError(f"{file.name}: {cause}")
    if not file.data.startswith(_MESH_FORMATS):
        if not (file.is_json or file.data.startswith(GLB_MAGIC)):
            raise SplatError(f"{file.name}: it is neither a glTF nor a tileset")
        document = Document(file, file.options)
        if gltf.has_splats(document) or not document.listed("meshes"):
            return gltf.has_splats(document)
    raise NotSplats(f"{file.name}: this tile holds meshes or points; only tilesets of splats can be read")


def _without_rows(links: Links) -> Chunk:
    grid, tables = PositionGrid((0, 0, 0), (0, 0, 0)), np.zeros((2, 256, 4), np.float32)
    coding, nothing = Coding(0, grid, Rotation.REFINED, Model.STANDARD, tables), np.zeros((0, 16), np.uint8)
    return Chunk(coding, nothing, np.zeros(0, np.uint32), nothing, links)
