"""The jobs of a build. Each holds one batch or one bucket in memory, whatever the size of the scan.

A bucket becomes one chunk at each level.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset, ReadOptions
from ..core.chunk import Model, Splats, unpack
from ..core.errors import SplatError, changed, enough_memory
from ..core.partition import Splits, boxes
from ..formats.flat.scan import FlatFile
from ..formats.packing import pack
from ..streaming.decoding import StoredChunk
from . import preview
from .buckets import BUCKET_ROWS, Pieces, in_leaves, leaf_rows
from .built import BuildStage, BuiltAsset, File, Manifest
from .folder import BuildFolder, remove
from .merging import coarser_levels
from .sources import folder_of, scan_of

_COARSEST_LEAF_ROWS = 16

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


def finest(pieces: Pieces, count: int, model: Model, folder: BuildFolder, _progress: Report) -> BucketLevel:
    splats, counts = in_leaves(pieces, count)
    with folder.writing():
        return _stored(folder, splats, counts, model)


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
    return max(0, math.floor(math.log2(min(count, leaf_rows(count)) / _COARSEST_LEAF_ROWS)))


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
