"""`.ksplat`: sections of rows, at one of three levels of compression."""

import struct
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.asset import ReadOptions
from ...core.chunk import SH_COEFFICIENTS, Splats
from ...core.errors import SplatError
from ...sources import Source
from .scan import FlatFile, FlatScan, ScanPart, by_coefficient, check_count, check_size, dc_of
from .staging import RowTable, Staging

EXTENSIONS = (".ksplat",)
_HEADER_BYTES, _SECTION_BYTES = 4096, 1024
_HEADER = struct.Struct("<4xI12xH14xff")
_SECTION = struct.Struct("<IIIIfH2xI4xIIH")
# Of a position, of scales and rotations, and of SH, for each level.
_TYPES = (("<f4", "<f4", "<f4"), ("<u2", "<f2", "<f2"), ("<u2", "<f2", "u1"))


def recognises(name: str, head: bytes) -> bool:
    is_padded = len(head) > 64 and not any(head[2:4] + head[44:])
    return head.startswith(b"\0\1") and (is_padded or name.lower().endswith(EXTENSIONS))


def read_asset(file: Source, options: ReadOptions) -> FlatFile:
    name, size = file.name, file.size(options)
    check_size(name, size, _HEADER_BYTES)
    slots, level, low, high = _HEADER.unpack(file.read_range(options, 0, _HEADER.size))
    if level > 2:
        raise SplatError(f"{name}: .ksplat compression level {level} is unknown; levels 0 to 2 can be read")
    if slots > limits.SECTIONS:
        raise SplatError(f"{name}: it has more than the limit of {limits.SECTIONS:,} sections")
    at, sections = _HEADER_BYTES + slots * _SECTION_BYTES, []
    check_size(name, size, at)
    headers = file.read_range(options, _HEADER_BYTES, slots * _SECTION_BYTES)
    for slot in range(slots):
        count, row_slots, bucket_rows, buckets, block, bucket_bytes, reach, full, partials, bands = (
            _SECTION.unpack_from(headers, slot * _SECTION_BYTES)
        )
        has_buckets = full + partials <= buckets and bucket_bytes == 12 and bucket_rows > 0
        if bands > 2 or count > row_slots or (level and count and not has_buckets):
            raise SplatError(f"{name}: the header of its section {slot} is damaged")
        position, real, sh = _TYPES[level]
        fields = [("position", position, 3), ("scale", real, 3), ("wxyz", real, 4), ("rgba", "u1", 4)]
        row = np.dtype([*fields, ("sh", sh, (3 * SH_COEFFICIENTS[bands],))])
        centres_at = at + 4 * partials
        rows_at = centres_at + buckets * bucket_bytes
        rows = KsplatRows(
            count,
            bands,
            RowTable(name, "", rows_at, row),
            RowTable(name, "", at, np.dtype("<u4")),
            RowTable(name, "", centres_at, np.dtype(("<f4", (3,)))),
            (bucket_rows, full, partials),
            (block, reach or 32767),
            (low or -1.5, high or 1.5),
        )
        sections.append(rows)
        at = rows_at + row_slots * row.itemsize
        check_size(name, size, rows_at + count * row.itemsize)
    check_count(name, sum(rows.count for rows in sections))
    return FlatFile(name, ".ksplat", [file], partial(_stage, file, sections))


def _stage(file: Source, sections: list["KsplatRows"], staging: Staging) -> FlatScan:
    at = partial(replace, path=staging.local(file))
    return FlatScan(
        [
            ScanPart(replace(s, table=at(s.table), lengths=at(s.lengths), centres=at(s.centres)))
            for s in sections
        ]
    )


@dataclass(frozen=True)
class KsplatRows:
    count: int
    sh_bands: int
    table: RowTable
    lengths: RowTable  # of the buckets that are not full
    centres: RowTable
    buckets: tuple[int, int, int]  # the rows of a full one; how many are full; how many are not
    grid: tuple[float, int]  # a bucket's width, and the steps from its centre to its side
    sh_range: tuple[float, float]

    def read(self, rows: Array) -> Splats:
        stored = self.table.take(rows)
        position = stored["position"].astype(np.float64)
        if stored["position"].dtype.kind == "u":
            width, reach = self.grid
            position = self._centres(rows) + (position - reach) * (width / 2 / reach)
        rgba, sh = stored["rgba"] / np.float32(255), stored["sh"].astype(np.float32)
        if stored["sh"].dtype.kind == "u":
            low, high = self.sh_range
            sh = low + sh * np.float32((high - low) / 255)
        return Splats(
            position,
            stored["wxyz"].astype(np.float32),
            stored["scale"].astype(np.float32),
            dc_of(rgba[:, :3]),
            rgba[:, 3],
            np.hstack([by_coefficient(sh[:, :9]), by_coefficient(sh[:, 9:])]),
        )

    def _centres(self, rows: Array) -> Array:
        size, full, partials = self.buckets
        ends = size * full + np.cumsum(self.lengths.take(np.arange(partials)), dtype=np.float64)
        bucket = np.where(
            rows < float(size * full), rows // size, full + np.searchsorted(ends, rows, "right")
        )
        numbers, owner = np.unique(bucket, return_inverse=True)
        if len(numbers) and numbers[-1] >= full + partials:
            raise SplatError(f"{self.table.name}: its buckets hold fewer splats than it has")
        return self.centres.take(numbers)[owner]
