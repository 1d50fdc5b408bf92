"""The jobs of a build. Each holds one batch or one bucket in memory, whatever the size of the scan.

A *bucket* is a region with a few hundred thousand splats. It becomes one chunk at each level.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, expand_ranges
from ..core.asset import Asset, ReadOptions
from ..core.chunk import SH_COEFFICIENTS, Model, Splats, unpack
from ..core.errors import SplatError, changed, enough_memory
from ..formats.flat.scan import FlatFile, FlatScan
from ..formats.flat.staging import RowTable
from ..streaming.decoding import StoredChunk
from . import preview
from .built import BuildStage, BuiltAsset, File, Manifest
from .folder import BuildFolder, remove
from .merging import coarser_levels
from .packing import pack
from .partition import Splits, boxes, in_cubes, morton_order
from .sources import folder_of, scan_of

BUCKET_ROWS = 1 << 18
BATCH_ROWS = 1 << 16
# A scan has about this many leaves, unless they would then hold fewer or more rows than this.
_LEAVES, _LEAF_ROWS = 1024, (256, 4096)
_COARSEST_LEAF_ROWS = 16
_SAMPLES_PER_LEAF = 256
_LARGE_SHARE, _LARGE_LEAF_ROWS = 0.125, 256

type Report = Callable[[float], None]


class BucketLevel(NamedTuple):
    """One chunk, with a run for each leaf of its bucket."""

    file: File
    counts: Array
    low: Array
    high: Array
    errors: Array


def survey(source: FlatFile | Asset, options: ReadOptions, progress: Report) -> BuiltAsset:
    """The build that is there already; otherwise a preview."""
    folder = folder_of(source, options)
    if found := BuiltAsset.find(source, folder):
        return found
    with folder.writing(), enough_memory(source.name, "open"):
        options.cache.make_folder()
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.sweep()
        try:
            scan = scan_of(source, folder, options, progress)
            rows = preview.sampled_rows(scan.count)
            sample = scan.read(rows)[0] if len(rows) else None
            if not sample:
                raise SplatError(f"{source.name}: it has no splats that can be drawn")
        except SplatError:
            if found := BuiltAsset.find(source, folder):
                return found
            remove(folder.staging)
            raise
        sample = preview.enlarged(sample, scan.count / len(rows))
        runs = _stored(folder, sample, np.array([len(sample)]), scan.model)
    warnings = [scan.warning] if scan.warning else []
    upright = scan.upright
    manifest = Manifest(
        BuildStage.PREVIEW,
        [runs.file],
        len(sample),
        scan.model,
        scan.is_linear,
        upright.axis,
        upright.is_stated,
        warnings,
    )
    buckets = Splits.of(sample.position, scan.count / BUCKET_ROWS)
    return BuiltAsset.of(
        source, folder, manifest, _arrays([[runs]], np.zeros((1, 1), int)), scan=scan, buckets=buckets
    )


def scatter(
    scan: FlatScan, rows: range, buckets: Splits, folder: BuildFolder, path: Path, progress: Report
) -> tuple[Array, int]:
    """Write the rows out, each batch by bucket. Gives (batches, buckets) counts, and the unusable rows."""
    counts, unusable = [], 0
    with folder.writing():
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            for first in range(rows.start, rows.stop, BATCH_ROWS):
                splats, dropped = scan.read(np.arange(first, min(first + BATCH_ROWS, rows.stop)))
                bucket = buckets.cell_of(splats.position).astype(np.uint16)
                spilled = np.empty(len(splats), spill_type(scan.sh_bands))
                for name, values in vars(splats).items():
                    spilled[name] = values
                file.write(_as_bytes(spilled).take(np.argsort(bucket, kind="stable"), axis=0).data)
                counts.append(np.bincount(bucket, minlength=buckets.cells).astype(np.int32))
                unusable += dropped
                progress((first - rows.start) / len(rows))
    return np.array(counts), unusable


def spill_type(sh_bands: int) -> np.dtype:
    floats = [("rotation_wxyz", "f4", 4), ("scale", "f4", 3), ("f_dc", "f4", 3), ("opacity", "f4")]
    return np.dtype(
        [("position", "f8", 3), *floats, ("sh", "f2", (SH_COEFFICIENTS[sh_bands], 3))], align=True
    )


def _as_bytes(rows: Array) -> Array:
    """numpy moves these many times faster than it does records."""
    return rows.view(np.uint8).reshape(len(rows), rows.dtype.itemsize)


def finest(
    pieces: Sequence[tuple[RowTable, Array, Array]],
    count: int,
    model: Model,
    folder: BuildFolder,
    _progress: Report,
) -> BucketLevel:
    """One bucket's leaves. A piece is a spilled file, with the first rows and the lengths of its runs."""
    rows = np.concatenate([_as_bytes(table.take(expand_ranges(*runs)[0])) for table, *runs in pieces])
    dtype = pieces[0][0].dtype
    position = np.ascontiguousarray(rows.view(dtype)["position"][:, 0])
    leaf = _leaves(position, _leaf_rows(count))
    # A few large splats would widen a leaf's box, and share the fate of its many small ones.
    order, counts = _by_leaf(leaf)
    is_large = np.empty(len(rows), bool)
    side = in_cubes(position[order], counts)[2].repeat(counts)
    is_large[order] = rows.view(dtype)["scale"][order, 0].max(axis=1) > _LARGE_SHARE * side
    if is_large.any():
        leaf[is_large] = leaf.max() + 1 + _leaves(position[is_large], _LARGE_LEAF_ROWS)
        order, counts = _by_leaf(leaf)
    order = order[morton_order(in_cubes(position[order], counts)[0].T, leaf[order])]
    spilled = rows.take(order, axis=0).view(dtype)[:, 0]
    with folder.writing():
        return _stored(folder, Splats(*(spilled[name] for name in dtype.names or ())), counts, model)


def _leaves(position: Array, rows: int) -> Array:
    sample = position[:: max(rows // _SAMPLES_PER_LEAF, 1)]
    return Splits.of(sample, len(position) / rows / 2**0.5).cell_of(position)


def _by_leaf(leaf: Array) -> tuple[Array, Array]:
    counts = np.bincount(leaf)
    return np.argsort(leaf.astype(np.uint16), kind="stable"), counts[counts > 0]


def coarser(
    source: StoredChunk, counts: Array, levels: int, folder: BuildFolder, progress: Report
) -> list[BucketLevel]:
    """From level 0 as it is stored, so that another process can take over from there."""
    chunk, found = source.load(ReadOptions()), list[BucketLevel]()
    splats = unpack(chunk, np.arange(chunk.coding.count))
    with folder.writing():
        for level, own_counts, errors in coarser_levels(splats, counts, levels):
            found.append(_stored(folder, level, own_counts, chunk.coding.model)._replace(errors=errors))
            progress(1 - 0.5 ** len(found))
    return found


def coarser_level_count(count: int) -> int:
    return max(0, math.floor(math.log2(min(count, _leaf_rows(count)) / _COARSEST_LEAF_ROWS)))


def finish_finest(
    asset: BuiltAsset, buckets: list[BucketLevel], unusable: int, options: ReadOptions
) -> BuiltAsset:
    if asset.edition and asset.edition.has_changed(options, ()):
        raise changed(asset.name)
    warnings = asset.manifest.warnings + [
        f"{unusable:,} of its splats are not finite, and are left out"
    ] * bool(unusable)
    files = [asset.manifest.files[0], *(runs.file for runs in buckets)]
    manifest = replace(asset.manifest, stage=BuildStage.FINEST, files=files, warnings=warnings)
    built = _saved(
        asset, manifest, _arrays([[runs] for runs in buckets], 1 + np.arange(len(buckets))[:, None])
    )
    remove(asset.folder.staging)
    return built


def finish_coarser(asset: BuiltAsset, buckets: list[list[BucketLevel]]) -> BuiltAsset:
    files, own = asset.manifest.files, asset.arrays
    numbers = len(files) + np.arange(len(buckets) * len(buckets[0])).reshape(len(buckets), -1)
    arrays = _arrays(buckets, numbers) if buckets[0] else own
    if buckets[0]:
        arrays |= {
            name: np.hstack([own[name], arrays[name]]) for name in ("chunk", "offset", "count", "errors")
        }
        arrays |= {
            "low": np.minimum(own["low"], arrays["low"]),
            "high": np.maximum(own["high"], arrays["high"]),
        }
    files = [*files, *(runs.file for levels in buckets for runs in levels)]
    return _saved(asset, replace(asset.manifest, stage=BuildStage.COMPLETE, files=files), arrays)


def _saved(asset: BuiltAsset, manifest: Manifest, arrays: dict[str, Array]) -> BuiltAsset:
    built = BuiltAsset.of(asset.source, asset.folder, manifest, arrays)
    with asset.folder.writing():
        built.save()
    return built


def _leaf_rows(count: int) -> int:
    return int(np.clip(count // _LEAVES, *_LEAF_ROWS))


def _stored(folder: BuildFolder, splats: Splats, counts: Array, model: Model) -> BucketLevel:
    chunk = pack(splats, model)
    # The margin is for what packing rounds.
    reach = 1.1 * splats.scale.max(axis=1, keepdims=True)
    low, high = boxes(splats.position - reach, splats.position + reach, counts)
    return BucketLevel(folder.add_chunk(chunk), counts, low, high, np.zeros(len(counts)))


def _arrays(buckets: list[list[BucketLevel]], chunks: Array) -> dict[str, Array]:
    """Those of `Leaves`. `chunks` has a number for each bucket and level."""

    def gathered(name: str) -> list[Array]:
        return [np.stack([getattr(runs, name) for runs in levels], axis=1) for levels in buckets]

    counts = gathered("counts")
    return {
        "low": np.vstack(gathered("low")).min(axis=1),
        "high": np.vstack(gathered("high")).max(axis=1),
        "chunk": chunks.repeat(list(map(len, counts)), axis=0).astype(np.int32),
        "offset": np.vstack([np.cumsum(own, axis=0) - own for own in counts]).astype(np.int32),
        "count": np.vstack(counts).astype(np.int32),
        "errors": np.vstack(gathered("errors")).astype(np.float32),
    }
