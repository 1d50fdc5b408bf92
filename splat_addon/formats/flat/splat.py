"""`.splat`: rows of 32 bytes, and no header."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.arrays import Array
from ...core.asset import ReadOptions
from ...core.chunk import Splats
from ...core.errors import SplatError
from ...sources import Source
from .scan import FlatFile, FlatScan, ScanPart, check_count, dc_of
from .staging import RowTable, Staging

EXTENSIONS = (".splat",)
_ROW = np.dtype([("position", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("wxyz", "u1", 4)])
_CHECKED_ROWS = 4096


def recognises(name: str, head: bytes) -> bool:
    """Only the name can tell, so the other readers are asked first."""
    return name.lower().endswith(EXTENSIONS)


def read_asset(file: Source, options: ReadOptions) -> FlatFile:
    count, rest = divmod(file.size(options), _ROW.itemsize)
    if rest:
        raise SplatError(f"{file.name}: it is truncated, or not a .splat file: those have 32 bytes a splat")
    check_count(file.name, count)
    data = file.read_range(options, 0, _CHECKED_ROWS * _ROW.itemsize)
    with np.errstate(invalid="ignore"):
        scale = np.frombuffer(data, _ROW, len(data) // _ROW.itemsize)["scale"]
        if ((scale >= 0) & (scale < 1e9)).all(axis=1).mean() < 0.5:
            raise SplatError(f"{file.name}: it is not a .splat file: its scales make no sense")
    return FlatFile(file.name, ".splat", [file], partial(_stage, file, count))


def _stage(file: Source, count: int, staging: Staging) -> FlatScan:
    return FlatScan([ScanPart(SplatRows(count, RowTable(file.name, staging.local(file), 0, _ROW)))])


@dataclass(frozen=True)
class SplatRows:
    count: int
    table: RowTable
    sh_bands = 0

    def read(self, rows: Array) -> Splats:
        stored = self.table.take(rows)
        rgba = stored["rgba"] / np.float32(255)
        return Splats(
            stored["position"].astype(np.float64),
            stored["wxyz"] / np.float32(128) - 1,
            stored["scale"],
            dc_of(rgba[:, :3]),
            rgba[:, 3],
            np.zeros((len(rows), 0, 3), np.float32),
        )
