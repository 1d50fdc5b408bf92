"""Hands an export's steps to the workers."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..building import preview
from ..building.buckets import BUCKET_ROWS, bucket_pieces, scatter, scattering
from ..building.build import finest_of
from ..building.opening import open_asset
from ..core.asset import ReadOptions
from ..core.chunk import Model
from ..core.errors import SplatError, changed
from ..core.globe import Anchor
from ..core.partition import Splits
from ..formats.edition import LocalEdition
from ..formats.flat.scan import FlatScan, ScanPart
from ..formats.flat.staging import BLOCK_BYTES
from ..streaming.jobs import JobPool
from ..streaming.stepper import Stepper, Steps
from ..streaming.tile_walk import in_jobs
from . import streamed, tileset
from .contents import Contents, Writer
from .destination import Destination
from .gathering import Gathered, Gathering, Item, OpenedScan, Report, joined, open_scan, pieces_of
from .targets import TARGETS, target_of

# Where in the whole time each step ends.
_OPENED, _GATHERED, _SCATTERED, _SORTED, _ENCODED = 0.03, 0.25, 0.3, 0.55, 0.8


class Export(Stepper):
    def __init__(
        self,
        items: Sequence[Item],
        path: str,
        up_axis: str | None,
        in_use: Collection[str],
        options: ReadOptions,
        pool: JobPool,
        anchor: Anchor | None = None,
    ) -> None:
        """`up_axis` and `anchor` are the output's, if known. `in_use` are sources besides the items' own."""
        self._anchor = anchor
        self.count, self.warnings = 0, list[str]()
        self._target, self._destination = target_of(path), Destination.of(Path(path))
        self._items, self._up_axis, self._in_use, self._options = items, up_axis, in_use, options
        super().__init__(self._destination.name, pool)

    def _run(self) -> Steps[None]:
        destination = self._destination
        destination.refuse_if_in_use([*self._in_use, *(item.location for item in self._items)])
        try:
            with destination.writing():
                destination.work.mkdir()
            scan, contents = yield from self._gather()
            if self._target.is_sorted:
                buckets = yield from self._sort(scan, contents)
                scan = FlatScan([ScanPart(levels[0].rows) for levels in buckets])
            if self._target.writer:
                yield from self._write_file(self._target.writer, scan, contents)
            elif self._target is TARGETS["TILES"]:
                yield from self._write_tileset(buckets, contents)
            else:
                yield from self._write_streamed(buckets, contents)
            destination.publish()
            self.count = contents.count
        finally:
            destination.clean_up()

    def _gather(self) -> Steps[tuple[FlatScan, Contents]]:
        destination, options = self._destination, self._options
        locations = list(dict.fromkeys(item.location for item in self._items))
        calls = [
            (each, options, destination.work / f"staged-{n}", destination) for n, each in enumerate(locations)
        ]
        scans = dict(zip(locations, (yield from self._all(open_scan, calls, _OPENED)), strict=True))
        editions = [scan.edition for scan in scans.values() if isinstance(scan.edition, LocalEdition)]
        destination.refuse_if_in_use(path for edition in editions for path in edition.stamps)

        is_linear = self._target is TARGETS["GLB"] and all(scan.is_linear for scan in scans.values())
        jobs = []
        for item in self._items:
            scan, counted = scans[item.location], None
            if isinstance(scan.rows, FlatScan) and item.rule.needs_neighbours:
                # So that its floaters are those that the viewport showed.
                (asset,) = yield from self._all(open_asset, [(item.location, options)], self._done)
                counted = yield from finest_of(asset, self._pool, options)
            jobs += [
                Gathering(item, scan, piece, counted, is_linear, options)
                for piece in pieces_of(item, scan.rows)
            ]
        runs = [(job, destination.work / f"gathered-{n}", destination) for n, job in enumerate(jobs)]
        parts = [part for own in (yield from self._all(Gathering.run, runs, _GATHERED)) for part in own]
        for scan in scans.values():
            if scan.edition and (yield from self._one(scan.edition.has_changed, options, ())):
                raise changed(scan.name)
        if not parts:
            raise SplatError(f"{self.name}: no splats are left to write")
        whole = FlatScan([ScanPart(part.rows) for part in parts])
        return whole, self._contents(whole, parts, list(scans.values()), is_linear)

    def _contents(
        self, scan: FlatScan, parts: list[Gathered], sources: list[OpenedScan], is_linear: bool
    ) -> Contents:
        whole, target = joined(parts), self._target
        if len({part.model == Model.ANTIALIASED for part in parts}) > 1:
            raise SplatError(
                f"{self.name}: only some of the scans are antialiased, and one file cannot say so"
            )
        is_antialiased = whole.model == Model.ANTIALIASED
        losses = {
            f"{target.name} holds only {target.most_bands} SH bands": scan.sh_bands > target.most_bands,
            "GLB cannot say that it is antialiased": is_antialiased and target is TARGETS["GLB"],
            "linear colours became sRGB splat by splat": not is_linear
            and any(each.is_linear for each in sources),
        }
        self.warnings = [f"{self.name}: {loss}" for loss, applies in losses.items() if applies]
        upright = sources[0].upright
        return Contents(
            self.name,
            scan.count,
            min(scan.sh_bands, target.most_bands),
            whole.low,
            whole.high,
            whole.middle,
            whole.typical_size,
            whole.most_opacity > 1,
            is_antialiased,
            is_linear,
            self._up_axis or (upright.axis if upright.is_stated else None),
        )

    def _sort(self, scan: FlatScan, contents: Contents) -> Steps[list[list[streamed.SpilledLevel]]]:
        destination = self._destination
        calls = scattering(
            scan, (yield from self._one(_splits, scan, contents)), destination, destination.work / "scattered"
        )
        counts, unusable = zip(*(yield from self._all(scatter, calls, _SCATTERED)), strict=True)
        if any(unusable):
            raise contents.not_finite()
        self._delete("gathered-*")
        sorts = [
            (pieces, contents, self._target.writer is None, destination.work / f"sorted-{n}", destination)
            for n, pieces in enumerate(bucket_pieces(self.name, calls, counts))
        ]
        buckets = yield from self._all(streamed.sort_bucket, sorts, _SORTED)
        self._delete("scattered/*")
        return buckets

    def _write_file(self, writer: Writer, scan: FlatScan, contents: Contents) -> Steps[None]:
        destination, firsts = self._destination, range(0, scan.count, BUCKET_ROWS)
        prepared = yield from self._one(writer.prepare, scan, contents)
        calls = [(writer, scan, first, contents, prepared, destination) for first in firsts]
        paths = yield from self._all(_encode, calls, _ENCODED)
        yield from self._all(_assemble, [(writer, paths, contents, prepared, destination)], 1)

    def _write_streamed(self, buckets: list[list[streamed.SpilledLevel]], contents: Contents) -> Steps[None]:
        destination, chunks = self._destination, list(streamed.chunks_of(buckets))
        calls = [
            (parts, contents, destination.work / destination.chunks / name, destination)
            for name, _, parts in chunks
        ]
        boxes = yield from self._all(streamed.write_chunk, calls, 1)
        named = [
            (f"{destination.chunks}/{name}/meta.json", level, parts, corners)
            for (name, level, parts), corners in zip(chunks, boxes, strict=True)
        ]
        yield from self._one(streamed.write_manifest, named, contents, destination.made, destination)

    def _write_tileset(self, buckets: tileset.Buckets, contents: Contents) -> Steps[None]:
        destination = self._destination
        (tiles,) = yield from self._all(tileset.plan, [(buckets, contents)], self._done)
        uris = [f"{destination.chunks}/{number // 1000}/{number}.glb" for number in range(len(tiles))]
        calls = [
            (
                {destination.work / uris[number]: tiles[number] for number in own},
                buckets,
                contents,
                destination,
            )
            for own in in_jobs(range(len(tiles)))
        ]
        written = [tile for own in (yield from self._all(tileset.write_tiles, calls, 1)) for tile in own]
        named = list(zip(uris, tiles, written, strict=True))
        yield from self._one(tileset.write_tileset, named, self._anchor, destination.made, destination)

    def _delete(self, pattern: str) -> None:
        with self._destination.writing():
            for path in self._destination.work.glob(pattern):
                path.unlink()


def _splits(scan: FlatScan, contents: Contents) -> Splits:
    return Splits.of(contents.read(scan, preview.sampled_rows(scan.count)).position, scan.count / BUCKET_ROWS)


def _encode(
    writer: Writer,
    scan: FlatScan,
    first: int,
    contents: Contents,
    prepared: Any,
    destination: Destination,
    _: Report,
) -> list[Path]:
    """Gives a file for each plane."""
    planes = writer.planes(
        contents.read(scan, np.arange(first, min(first + BUCKET_ROWS, scan.count))), prepared
    )
    paths = [destination.work / f"plane-{number}-{first}" for number in range(len(planes))]
    with destination.writing():
        for plane, path in zip(planes, paths, strict=True):
            np.ascontiguousarray(plane).tofile(path)
    return paths


def _assemble(
    writer: Writer,
    parts: list[list[Path]],
    contents: Contents,
    prepared: Any,
    destination: Destination,
    progress: Report,
) -> None:
    def blocks(plane: int) -> Iterator[bytes]:
        for done, paths in enumerate(parts):
            progress((plane + done / len(parts)) / len(paths))
            with paths[plane].open("rb") as file:
                yield from iter(partial(file.read, BLOCK_BYTES), b"")
            paths[plane].unlink()

    with destination.writing(), destination.made.open("wb") as file:
        writer.assemble(file, [partial(blocks, plane) for plane in range(len(parts[0]))], contents, prepared)
