"""SPZ, versions 1 to 4. No version has random access, so its planes are unpacked to disk once."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from pathlib import Path

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.asset import ReadOptions, Upright
from ...core.chunk import SH_COEFFICIENTS, Model, Splats
from ...core.errors import SplatError
from ...sources import Source
from ..documents import GZIP_MAGIC
from .scan import LEFT_OUT, FlatFile, FlatScan, ScanPart, check_count, check_size, with_largest
from .staging import BLOCK_BYTES, RowTable, Staging

EXTENSIONS = (".spz",)
_MAGIC = b"NGSP"
_HEADER = struct.Struct("<4sIIBBBB")
_ANTIALIASED, _HAS_EXTENSIONS, _SPARK_TREE = 1, 2, 0x80
_FRAME_EXTENSION = 0xADBE0003
# The directions of +X, +Y and +Z in each of the frames that the extension can name.
_FRAMES = [
    *(x + y + z for z in "BF" for y in "DU" for x in "LR"),
    *(x + y + z for y in "FB" for z in "DU" for x in "LR"),
]
_AS_RUB = dict(zip("RUBLDF", [*np.eye(3), *-np.eye(3)], strict=True))
# Enough of a gzip stream to hold the header, whatever its first block.
_PEEK_BYTES = 4096


def recognises(name: str, head: bytes) -> bool:
    is_named = name.lower().endswith(EXTENSIONS) and head.startswith(GZIP_MAGIC)
    return is_named or _unpacked_start(head).startswith(_MAGIC)


def read_asset(file: Source, options: ReadOptions) -> FlatFile:
    size = file.size(options)
    _read_header(file.name, file.read_range(options, 0, _PEEK_BYTES), size)
    return FlatFile(file.name, "SPZ", [file], partial(_stage, file, size))


def _stage(file: Source, size: int, staging: Staging) -> FlatScan:
    return stage_range(file.name, staging.local(file), 0, size, staging)


@dataclass(frozen=True)
class _Header:
    version: int
    count: int
    sh_bands: int
    fraction_bits: int
    flags: int
    streams: int

    @property
    def widths(self) -> list[int]:
        """Of a row in each plane: position, alpha, colour, scale, rotation, SH, and a tree's child counts."""
        own = [6 if self.version == 1 else 9, 1, 3, 3, 3 if self.version < 3 else 4]
        return [
            *own,
            3 * SH_COEFFICIENTS[self.sh_bands],
            2 * (self.version < 4 and self.flags >= _SPARK_TREE),
        ]

    @property
    def size(self) -> int:
        return self.count * sum(self.widths)


def _unpacked_start(head: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj(31).decompress(head, _HEADER.size)
    return head


def _read_header(name: str, head: bytes, size: int) -> _Header:
    start = _unpacked_start(head)
    if len(start) < _HEADER.size or not start.startswith(_MAGIC):
        raise SplatError(f"{name}: it is not an SPZ file, or is truncated")
    header = _Header(*_HEADER.unpack_from(start)[1:])
    if not 1 <= header.version <= 4:
        raise SplatError(f"{name}: SPZ version {header.version} is unknown; versions 1 to 4 can be read")
    if header.sh_bands > 4 or header.fraction_bits > 30:
        raise SplatError(f"{name}: its SPZ header is damaged")
    check_count(name, header.count)
    if header.size > max(limits.INFLATED_BYTES, limits.INFLATION_RATIO * size):
        raise SplatError(f"{name}: it is truncated, or would unpack past the limit of 100 times its size")
    return header


def stage_range(name: str, path: str, start: int, size: int, staging: Staging) -> FlatScan:
    """The SPZ file that lies in these bytes of a file on disk."""

    def stored(first: int, length: int) -> Iterator[bytes]:
        check_size(name, size, first + length)
        with open(path, "rb") as file:
            file.seek(start + first)
            for at in range(first, first + length, BLOCK_BYTES):
                staging.progress(at / size)
                yield file.read(min(BLOCK_BYTES, first + length - at))

    head = b"".join(stored(0, min(size, _PEEK_BYTES)))
    header = _read_header(name, head, size)
    if header.version < 4:
        blocks = _gunzipped(name, stored(0, size)) if head.startswith(GZIP_MAGIC) else stored(0, size)
        # A tree's links, or extensions, may follow the planes.
        most, first = _HEADER.size + header.size + 4 * header.count + limits.HEADER_BYTES, _HEADER.size
    else:
        check_size(name, len(head), 32)
        (table_at,) = struct.unpack_from("<I", head, 16)
        streams = (
            np.frombuffer(b"".join(stored(table_at, 16 * header.streams)), "<u8").reshape(-1, 2).tolist()
        )
        if [plain for _, plain in streams if plain] != [n for w in header.widths if (n := w * header.count)]:
            raise SplatError(f"{name}: its SPZ streams do not match its header")
        starts = accumulate((packed for packed, _ in streams), initial=table_at + 16 * len(streams))
        planes = (
            _unzstd(name, stored(at, packed), plain)
            for at, (packed, plain) in zip(starts, streams, strict=False)
        )
        blocks = chain(
            chain.from_iterable(planes), stored(32, min(max(table_at - 32, 0), limits.HEADER_BYTES))
        )
        most, first = header.size + limits.HEADER_BYTES, 0
    plain = staging.write((path, start, size), _at_most(blocks, most))
    check_size(name, Path(plain).stat().st_size, first + header.size)
    offsets = accumulate((width * header.count for width in header.widths), initial=first)
    tables = [
        RowTable(name, plain, at, np.dtype(("u1", (w,))))
        for at, w in zip(offsets, header.widths, strict=False)
    ]
    frame = _frame(plain, first + header.size) if header.flags & _HAS_EXTENSIONS else None
    upright, matrix = Upright("+Y"), None
    if frame:
        upright, to_rub = _upright(frame), np.column_stack([_AS_RUB[letter] for letter in frame])
        if np.linalg.det(to_rub) < 0:
            matrix = np.diag([-1.0, 1, 1, 1])
    model = Model.ANTIALIASED if header.flags & _ANTIALIASED else Model.STANDARD
    return FlatScan([ScanPart(SpzRows(header, tables), matrix)], upright, model)


def _frame(path: str, at: int) -> str | None:
    with open(path, "rb") as file:
        file.seek(at)
        data, at = file.read(limits.HEADER_BYTES), 0
    while at + 12 <= len(data):
        kind, length, value = struct.unpack_from("<III", data, at)
        if kind == _FRAME_EXTENSION and 1 <= value <= len(_FRAMES):
            return _FRAMES[value - 1]
        at += 8 + length
    return None


def _upright(frame: str) -> Upright:
    axis = next(axis for axis, letter in enumerate(frame) if letter in "UD")
    return Upright("-+"[frame[axis] == "U"] + "XYZ"[axis], is_stated=True)


def _gunzipped(name: str, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Some writers leave bytes after the stream, which `gzip` would refuse."""
    inflater = zlib.decompressobj(31)
    with suppress(zlib.error):
        for block in blocks:
            yield inflater.decompress(block, BLOCK_BYTES)
            while inflater.unconsumed_tail and not inflater.eof:
                yield inflater.decompress(inflater.unconsumed_tail, BLOCK_BYTES)
            if inflater.eof:
                return
    raise _damaged(name)


def _unzstd(name: str, blocks: Iterator[bytes], size: int) -> Iterator[bytes]:
    import zstandard

    class Blocks:
        def read(self, _size: int) -> bytes:
            return next(blocks, b"")

    with suppress(zstandard.ZstdError):
        for block in zstandard.ZstdDecompressor().read_to_iter(Blocks(), read_size=BLOCK_BYTES):  # type: ignore[arg-type]
            if (size := size - len(block)) < 0:
                break
            yield block
    if size:
        raise _damaged(name)


def _at_most(blocks: Iterable[bytes], size: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[:size]
        if (size := size - len(block)) <= 0:
            return


def _damaged(name: str) -> SplatError:
    return SplatError(f"{name}: its compressed data is truncated or damaged; copy it again")


@dataclass(frozen=True)
class SpzRows:
    header: _Header
    planes: list[RowTable]

    @property
    def count(self) -> int:
        return self.header.count

    @property
    def sh_bands(self) -> int:
        return self.header.sh_bands

    def read(self, rows: Array) -> Splats:
        header = self.header
        position, alpha, colour, scale, rotation, sh, children = (
            plane.take(rows) if width else np.zeros((len(rows), 0), np.uint8)
            for plane, width in zip(self.planes, header.widths, strict=True)
        )
        if header.version == 1:
            position = position.copy().view("<f2").astype(np.float64)
        else:
            low, middle, high = np.moveaxis(position.reshape(-1, 3, 3), 2, 0)
            position = (low + 256.0 * middle + 65536.0 * high.view(np.int8)) / (1 << header.fraction_bits)
        if header.version < 3:
            xyzw = with_largest(rotation / np.float32(127.5) - 1, np.full(len(rows), 3))
        else:
            words = rotation.copy().view("<u4")
            fields = words >> np.array([20, 10, 0], np.uint32)
            kept = np.where(fields & 512, -1, 1) * (fields & 511) / (511 * 2**0.5)
            xyzw = with_largest(kept, words[:, 0] >> 30)
        opacity = alpha[:, 0] / np.float32(255)
        if children.shape[1]:
            # Spark's tree stores alpha halved. Its rows with children are merged ones.
            opacity = np.where(children.any(axis=1), np.float32(LEFT_OUT), 2 * opacity)
        return Splats(
            position,
            xyzw[:, [3, 0, 1, 2]],
            np.exp(scale / np.float32(16) - 10),
            (colour / np.float32(255) - 0.5) / np.float32(0.15),
            opacity,
            (sh / np.float32(128) - 1).reshape(len(rows), sh.shape[1] // 3, 3),
        )
