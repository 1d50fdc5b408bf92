"""The finest splats of what is exported, as they are to be written: edited, graded and in their place."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from ..building.buckets import BUCKET_ROWS, Writable, spilled, unspilled
from ..core.arrays import Array
from ..core.asset import UNBOUNDED, Asset, Edition, Leaves, ReadOptions, Upright
from ..core.chunk import PAGE_ROWS, SH_COEFFICIENTS, Model, Splats, unpack
from ..core.color_space import recolored
from ..core.gamut import linear_to_srgb
from ..core.geometry import transformed
from ..core.partition import boxes, spatial_order
from ..core.placement import Look
from ..core.rules import EVERY_SPLAT, Rule, Traits, packed, unpacked
from ..core.tile_tree import TileTree
from ..formats.edition import LocalEdition, stamps_of
from ..formats.flat.scan import MOST_OPACITY, FlatFile, FlatScan
from ..formats.flat.staging import RowTable, Staging
from ..formats.opening import open_asset
from ..formats.tiles.content import TileContent
from ..sources.base import with_refetch
from ..streaming.decoding import load
from ..streaming.masking import holds_for
from ..streaming.tile_walk import in_jobs, splat_tiles
from ..streaming.traits import AssetTraits, finest_rows

type Report = Callable[[float], None]

# A chunk may have millions of rows. They are unpacked this many at a time.
_BLOCK_ROWS = 1 << 17


@dataclass(frozen=True)
class Item:
    """One appearance of a scan."""

    location: str
    matrix: Array  # from its file to the output
    rule: Rule = EVERY_SPLAT
    look: Look = Look()
    unnamed_environment: bool = False


@dataclass(frozen=True)
class OpenedScan:
    name: str
    rows: FlatScan | Asset
    edition: Edition | None
    upright: Upright
    is_linear: bool


@dataclass(frozen=True)
class SpilledRows:
    table: RowTable
    count: int

    @property
    def sh_bands(self) -> int:
        return SH_COEFFICIENTS.index(self.table.dtype["sh"].shape[0])

    def read(self, rows: Array) -> Splats:
        splats = unspilled(self.table.take(rows))
        return replace(splats, sh=splats.sh.astype(np.float32))


@dataclass(frozen=True)
class Gathered:
    rows: SpilledRows
    low: Array
    high: Array
    middle: Array
    typical_size: float
    most_opacity: float
    model: Model


def open_scan(
    location: str, options: ReadOptions, staging: Path, folder: Writable, progress: Report
) -> OpenedScan:
    found = open_asset(location, options)
    if not isinstance(found, FlatFile):
        found = with_all_tiles(found, options)
        return OpenedScan(found.name, found, found.edition, found.upright, found.is_linear)

    def stage(own: ReadOptions) -> FlatScan:
        return found.stage(Staging(staging / own.refetch, own, progress))

    with folder.writing():
        scan = with_refetch(found.files[0].is_remote, stage, options)
    return OpenedScan(found.name, scan, found.edition, scan.upright, scan.is_linear)


def with_all_tiles(asset: Asset, options: ReadOptions) -> Asset:
    """A tileset's whole tree, and an edition that knows all its files."""
    if not isinstance(tree := asset.layout, TileTree):
        return asset
    tiles = [*splat_tiles(asset, options), *np.flatnonzero(tree.is_branch).tolist()]
    if not isinstance(asset.edition, LocalEdition):
        return asset
    sources = cast(Sequence[TileContent], asset.chunks)
    paths = {file.local_path for tile in tiles for file in sources[tile].every_file(options)}
    return replace(asset, edition=LocalEdition(stamps_of(paths) | asset.edition.stamps))


def pieces_of(item: Item, rows: FlatScan | Asset) -> Sequence[Sequence[int]]:
    """What one job takes: rows of a flat file, or chunks that may hold something."""
    if isinstance(rows, FlatScan):
        return [range(rows.count)[at : at + BUCKET_ROWS] for at in range(0, rows.count, BUCKET_ROWS)]
    layout, sky = rows.layout, rows.environment
    if isinstance(layout, TileTree):
        tiles = np.flatnonzero(layout.has_content & ~layout.is_branch)
        return in_jobs(tiles[layout.is_finest(tiles) & item.rule.may_hold(*layout.boxes(tiles))].tolist())
    if not isinstance(layout, Leaves):
        return [[number] for number in range(len(rows.chunks))]
    is_left = item.rule.may_hold((layout.low + layout.high) / 2, (layout.high - layout.low) / 2)
    chunks = np.unique(layout.chunk[(is_left | (len(is_left) == 1)) & (layout.count[:, 0] > 0), 0]).tolist()
    chunks += [sky.chunk] if sky and (sky.named or item.unnamed_environment) else []
    return [[number] for number in chunks]


@dataclass(frozen=True)
class Gathering:
    """One job."""

    item: Item
    scan: OpenedScan
    piece: Sequence[int]
    counted: Asset | None  # where a flat file's neighbours are counted
    keeps_linear: bool
    options: ReadOptions

    def run(self, path: Path, folder: Writable, progress: Report) -> list[Gathered]:
        """One for each run of blocks with the same SH bands and model; none if nothing is left."""
        rows, runs = self.scan.rows, list[list[Gathered]]()
        blocks = self._from_flat(rows) if isinstance(rows, FlatScan) else self._from_chunks(rows, progress)
        with folder.writing(), path.open("wb") as file:
            for block, model in blocks:
                if not len(splats := self._finished(block)):
                    continue
                table = spilled(splats, "f4")
                if not runs or (runs[-1][0].rows.table.dtype, runs[-1][0].model) != (table.dtype, model):
                    runs.append([])
                runs[-1].append(
                    Gathered(
                        SpilledRows(
                            RowTable(self.scan.name, str(path), file.tell(), table.dtype), len(table)
                        ),
                        splats.position.min(axis=0),
                        splats.position.max(axis=0),
                        np.median(splats.position[::16], axis=0),
                        float(np.median(splats.scale[::16].max(axis=1))),
                        float(splats.opacity.max()),
                        model,
                    )
                )
                file.write(table.view(np.uint8).data)
        return [
            replace(joined(run), rows=replace(run[0].rows, count=sum(part.rows.count for part in run)))
            for run in runs
        ]

    def _from_flat(self, scan: FlatScan) -> Iterator[tuple[Splats, Model]]:
        splats = scan.read(np.array(self.piece))[0]
        if self.item.rule.is_selective and len(splats):
            probe = ExactProbe(splats, AssetTraits(self.counted, self.options) if self.counted else None)
            held = unpacked(self.item.rule.mask(probe, packed(np.ones(len(splats), bool)))).ravel()
            splats = splats[np.sort(probe.order[held[: len(splats)]])]
        yield splats, scan.model

    def _from_chunks(self, asset: Asset, progress: Report) -> Iterator[tuple[Splats, Model]]:
        for done, number in enumerate(self.piece):
            chunk = load(asset.chunks[number], self.options)
            rows, owner = finest_rows(asset, number, chunk), chunk.coding.palette_chunk
            if self.item.rule.is_selective:
                rows = rows[holds_for(rows, self.item.rule, asset, number, self.options)]
            palette = None if owner is None else load(asset.chunks[owner], self.options)
            for first in range(0, len(rows), _BLOCK_ROWS):
                progress((done + first / len(rows)) / len(self.piece))
                yield unpack(chunk, rows[first : first + _BLOCK_ROWS], palette), chunk.coding.model

    def _finished(self, splats: Splats) -> Splats:
        look, is_linear = self.item.look, self.scan.is_linear
        splats = replace(
            splats,
            scale=splats.scale * np.float32(look.splat_size),
            opacity=np.minimum(splats.opacity * np.float32(look.opacity), MOST_OPACITY),
            sh=splats.sh[:, : SH_COEFFICIENTS[look.sh_bands]],
        )
        is_drawn = (splats.opacity > 0) & (np.abs(splats.position).max(axis=1, initial=0) < UNBOUNDED)
        splats = look.grade.applied_to(splats if is_drawn.all() else splats[is_drawn], is_linear)
        if is_linear and not self.keeps_linear:
            splats = recolored(splats, linear_to_srgb)
        is_moved = len(splats) and not np.array_equal(self.item.matrix, np.eye(4))
        return transformed(splats, self.item.matrix) if is_moved else splats


def joined(parts: Sequence[Gathered]) -> Gathered:
    """The figures of all, and otherwise the largest."""
    return replace(
        max(parts, key=lambda part: part.rows.count),
        low=np.min([part.low for part in parts], axis=0),
        high=np.max([part.high for part in parts], axis=0),
        most_opacity=max(part.most_opacity for part in parts),
    )


class ExactProbe:
    """Its pages are of the splats in `order`, so that their boxes are small however the file is sorted."""

    def __init__(self, splats: Splats, counted: AssetTraits | None) -> None:
        self.order = spatial_order(splats.position)
        self.traits = Traits.of(splats)[self.order]
        self._counted = counted

    @cached_property
    def bounds(self) -> Array:
        counts = np.diff(np.arange(0, len(self.order), PAGE_ROWS), append=len(self.order))
        low, high = boxes(self.traits.position, self.traits.position, counts)
        return np.hstack([(low + high) / 2, (high - low) * 0.500001])

    def places(self, rows: Array) -> tuple[Array, Array]:
        return self.traits.position[rows], self.traits.size[rows]

    def neighbours(self, distance: float) -> Array:
        assert self._counted
        return self._counted.neighbours(self.traits.position, distance)
