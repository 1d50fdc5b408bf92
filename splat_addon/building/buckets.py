"""Sorting a scan of any size by place, by way of the disk.

A *bucket* is a region with a few hundred thousand splats, which one job can hold.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

import numpy as np

from ..core.arrays import Array, expand_ranges
from ..core.chunk import SH_COEFFICIENTS, Splats
from ..core.partition import Splits, in_cubes, morton_order
from ..formats.flat.scan import FlatScan
from ..formats.flat.staging import RowTable

BUCKET_ROWS = 1 << 18
BATCH_ROWS = 1 << 16
_SCATTERED_ROWS = 8 * BATCH_ROWS
# A scan has about this many leaves, unless they would then hold fewer or more rows than this.
_LEAVES, _LEAF_ROWS = 1024, (256, 4096)
_SAMPLES_PER_LEAF = 256
_LARGE_SHARE, _LARGE_LEAF_ROWS = 0.125, 256


class Writable(Protocol):
    def writing(self) -> AbstractContextManager[None]:
        """Turns an OSError into a SplatError that names the place."""


type Scattering = tuple[FlatScan, range, Splits, Writable, Path]
# Of one bucket: spilled files, each with the first rows and the lengths of its runs.
type Pieces = list[tuple[RowTable, Array, Array]]


def scattering(scan: FlatScan, buckets: Splits, folder: Writable, work: Path) -> list[Scattering]:
    """The arguments of each `scatter`."""
    firsts = range(0, scan.count, _SCATTERED_ROWS)
    return [
        (scan, range(scan.count)[at : at + _SCATTERED_ROWS], buckets, folder, work / str(at)) for at in firsts
    ]


def bucket_pieces(name: str, calls: Sequence[Scattering], counts: Sequence[Array]) -> Iterator[Pieces]:
    """The pieces of each. One that the sample has misjudged is cut, so that no job outgrows its memory."""
    tables = [RowTable(name, str(path), 0, spill_type(scan.sh_bands)) for scan, *_, path in calls]
    firsts = [np.cumsum(own).reshape(own.shape) - own for own in counts]
    for bucket in range(counts[0].shape[1]):
        pieces, rows = list[tuple[RowTable, Array, Array]](), 0
        for table, own_firsts, own in zip(tables, firsts, counts, strict=True):
            for batch in np.flatnonzero(own[:, bucket]):
                if rows + own[batch, bucket] > 1.5 * BUCKET_ROWS:
                    yield pieces
                    pieces, rows = [], 0
                pieces.append((table, own_firsts[batch, bucket, None], own[batch, bucket, None]))
                rows += own[batch, bucket]
        if pieces:
            yield pieces


def scatter(
    scan: FlatScan,
    rows: range,
    buckets: Splits,
    folder: Writable,
    path: Path,
    progress: Callable[[float], None],
) -> tuple[Array, int]:
    """Write the rows out, each batch by bucket. Gives (batches, buckets) counts, and the unusable rows."""
    counts, unusable = [], 0
    with folder.writing():
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            for first in range(rows.start, rows.stop, BATCH_ROWS):
                splats, dropped = scan.read(np.arange(first, min(first + BATCH_ROWS, rows.stop)))
                bucket = buckets.cell_of(splats.position).astype(np.uint16)
                file.write(_as_bytes(spilled(splats)).take(np.argsort(bucket, kind="stable"), axis=0).data)
                counts.append(np.bincount(bucket, minlength=buckets.cells).astype(np.int32))
                unusable += dropped
                progress((first - rows.start) / len(rows))
    return np.array(counts), unusable


def spilled(splats: Splats, sh_type: str = "f2") -> Array:
    rows = np.empty(len(splats), spill_type(SH_COEFFICIENTS.index(splats.sh.shape[1]), sh_type))
    for name, values in vars(splats).items():
        rows[name] = values
    return rows


def unspilled(rows: Array) -> Splats:
    return Splats(*(rows[name] for name in rows.dtype.names or ()))


def spill_type(sh_bands: int, sh_type: str = "f2") -> np.dtype:
    floats = [("rotation_wxyz", "f4", 4), ("scale", "f4", 3), ("f_dc", "f4", 3), ("opacity", "f4")]
    return np.dtype(
        [("position", "f8", 3), *floats, ("sh", sh_type, (SH_COEFFICIENTS[sh_bands], 3))], align=True
    )


def _as_bytes(rows: Array) -> Array:
    """numpy moves these many times faster than it does records."""
    return rows.view(np.uint8).reshape(len(rows), rows.dtype.itemsize)


def in_leaves(pieces: Pieces, count: int) -> tuple[Splats, Array]:
    """One bucket's splats in order, and how many each leaf has. `count` is of the whole scan."""
    rows = np.concatenate([_as_bytes(table.take(expand_ranges(*runs)[0])) for table, *runs in pieces])
    dtype = pieces[0][0].dtype
    position = np.ascontiguousarray(rows.view(dtype)["position"][:, 0])
    leaf = _leaves(position, leaf_rows(count))
    # A few large splats would widen a leaf's box, and share the fate of its many small ones.
    order, counts = _by_leaf(leaf)
    is_large = np.empty(len(rows), bool)
    side = in_cubes(position[order], counts)[2].repeat(counts)
    is_large[order] = rows.view(dtype)["scale"][order, 0].max(axis=1) > _LARGE_SHARE * side
    if is_large.any():
        leaf[is_large] = leaf.max() + 1 + _leaves(position[is_large], _LARGE_LEAF_ROWS)
        order, counts = _by_leaf(leaf)
    order = order[morton_order(in_cubes(position[order], counts)[0].T, leaf[order])]
    return unspilled(rows.take(order, axis=0).view(dtype)[:, 0]), counts


def _leaves(position: Array, rows: int) -> Array:
    sample = position[:: max(rows // _SAMPLES_PER_LEAF, 1)]
    return Splits.of(sample, len(position) / rows / 2**0.5).cell_of(position)


def _by_leaf(leaf: Array) -> tuple[Array, Array]:
    counts = np.bincount(leaf)
    return np.argsort(leaf.astype(np.uint16), kind="stable"), counts[counts > 0]


def leaf_rows(count: int) -> int:
    return int(np.clip(count // _LEAVES, *_LEAF_ROWS))
