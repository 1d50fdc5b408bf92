"""What levels are built from: a flat file, or an asset of one level. Both are read by rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, expand_ranges
from ..core.asset import Asset, ChunkSource, Leaves, ReadOptions
from ..core.chunk import Model, Splats, unpack
from ..formats.flat.scan import FlatFile, FlatScan, ScanPart
from ..formats.flat.staging import Staging
from ..sources.base import digest, with_refetch
from ..streaming.decoding import load
from .folder import BuildFolder


def lacks_levels(asset: Asset) -> bool:
    """RAD is left as it is: its opacities above 1 mean something else."""
    layout = asset.layout
    return isinstance(layout, Leaves) and layout.count.shape[1] == 1 and not asset.has_dense_splats


def folder_of(source: FlatFile | Asset, options: ReadOptions) -> BuildFolder:
    parts = source.files if isinstance(source, FlatFile) else source.chunks
    fingerprint = digest([part.fingerprint(options) for part in parts])
    # URLs that differ only in their query have one name.
    place = fingerprint if source.edition and source.edition.is_remote else source.name
    return BuildFolder.of(source.name, place, fingerprint, options.cache)


def scan_of(
    source: FlatFile | Asset, folder: BuildFolder, options: ReadOptions, progress: Callable[[float], None]
) -> FlatScan:
    if isinstance(source, FlatFile):

        def stage(own: ReadOptions) -> FlatScan:
            return source.stage(Staging(folder.staging / own.refetch, own, progress))

        return with_refetch(source.files[0].is_remote, stage, options)
    layout, sections, model = source.layout, [], Model.STANDARD
    assert isinstance(layout, Leaves)
    for done, number in enumerate(used := np.unique(layout.chunk[layout.count > 0]).tolist()):
        progress(done / len(used))
        coding, runs = load(source.chunks[number], options).coding, layout.chunk == number
        rows = ChunkRows(
            source.chunks[number], options, layout.offset[runs], layout.count[runs], coding.sh_bands
        )
        sections.append(ScanPart(rows))
        model = coding.model
    return FlatScan(sections, source.upright, model)


@dataclass(frozen=True)
class ChunkRows:
    source: ChunkSource
    options: ReadOptions
    firsts: Array  # of the runs that leaves name
    counts: Array
    sh_bands: int

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    def read(self, rows: Array) -> Splats:
        return unpack(load(self.source, self.options), expand_ranges(self.firsts, self.counts)[0][rows])
