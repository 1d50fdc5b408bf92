"""The `.rad` file's header, and the framing that it shares with a chunk."""

from dataclasses import dataclass

from ...core import limits
from ...core.asset import ReadOptions
from ...core.errors import SplatError
from ...sources import Source
from ...sources.base import too_large
from .. import documents
from ..documents import Fields

HEADER_BYTES = 64 * limits.MB
ROWS = 2_000_000_000
FILE_CHUNKS = 1_000_000
CHUNK_ROWS = 1 << 24
# Of one chunk, both stored and inflated.
CHUNK_BYTES = 2048 * limits.MB

PREFIX_BYTES = 8
# Holds nearly any header, which saves a server a request.
_FIRST_READ_BYTES = 64 << 10
_FURTHEST_OFFSET = 1 << 48


@dataclass(frozen=True)
class Header:
    count: int
    chunk_rows: int
    sh_bands: int
    has_tree: bool
    # If the file has a codebook. A header that does not say means the rows of the first chunk.
    codebook_entries: int


@dataclass(frozen=True)
class ChunkEntry:
    """Where one of the file's chunks is."""

    number: int
    base: int
    count: int
    # A file of its own, or else `size` bytes of the `.rad` from `offset`.
    filename: str | None
    offset: int
    size: int


def padded(length: int) -> int:
    return -(-length // 8) * 8


def json_length(prefix: bytes | memoryview) -> int:
    return int.from_bytes(prefix[4:PREFIX_BYTES], "little")


def check_version(fields: Fields) -> None:
    if (version := fields.integer("version")) != 1:
        raise SplatError(f"{fields.file}: it is RAD version {version}, and only version 1 can be read")


def read_header(source: Source, name: str, options: ReadOptions) -> tuple[Header, list[ChunkEntry]]:
    data = source.read_range(options, 0, _FIRST_READ_BYTES)
    if not data.startswith(b"RAD0"):
        raise SplatError(f"{name}: it is not a RAD file")
    length = json_length(data)
    if length > HEADER_BYTES:
        raise too_large(name, HEADER_BYTES, "its header")
    end = PREFIX_BYTES + length
    if len(data) == _FIRST_READ_BYTES < end:
        data += source.read_range(options, len(data), end - len(data))
    if len(data) < end or not length:
        raise SplatError(f"{name}: its header is truncated")
    fields = documents.parse(name, data[PREFIX_BYTES:end])
    header = _header(fields)
    return header, _entries(fields, header, PREFIX_BYTES + padded(length))


def _header(fields: Fields) -> Header:
    check_version(fields)
    if fields.text("type") != "gsplat":
        raise fields.wrong("type", '"gsplat"')
    count = fields.integer("count", ROWS)
    if not count:
        raise SplatError(f"{fields.file}: it holds no splats")
    chunk_rows = min(fields.integer("chunkSize"), count) if fields.has("chunkSize") else count
    if not chunk_rows:
        raise fields.wrong("chunkSize", "1 or more")
    if chunk_rows > CHUNK_ROWS:
        raise SplatError(f"{fields.file}: its chunks have more than the limit of {CHUNK_ROWS:,} rows")
    if fields.has("lodTree") and not isinstance(fields.values["lodTree"], bool):
        raise fields.wrong("lodTree", "true or false")
    entries = fields.integer("shCodeCount", limits.PALETTE_ENTRIES) if fields.has("shCodeCount") else 0
    return Header(
        count=count,
        chunk_rows=chunk_rows,
        sh_bands=fields.integer("maxSh", 3) if fields.has("maxSh") else 0,
        has_tree=bool(fields.values.get("lodTree")),
        codebook_entries=entries or min(chunk_rows, limits.PALETTE_ENTRIES),
    )


def _entries(fields: Fields, header: Header, data_start: int) -> list[ChunkEntry]:
    listed, expected = fields.items("chunks"), -(-header.count // header.chunk_rows)
    if len(listed) > FILE_CHUNKS:
        raise fields.error("chunks", f"has more than the limit of {FILE_CHUNKS:,} entries")
    if len(listed) != expected:
        rows = f"{header.count:,} rows at {header.chunk_rows:,} a chunk"
        raise fields.error("chunks", f"has {len(listed):,} entries, but {rows} make {expected:,}")
    entries = []
    for number, chunk in enumerate(fields.children("chunks")):
        base = number * header.chunk_rows
        count = min(header.chunk_rows, header.count - base)
        check_rows(chunk, base, count)
        if chunk.has("filename"):
            entries.append(ChunkEntry(number, base, count, chunk.text("filename"), 0, 0))
        else:
            offset = data_start + chunk.integer("offset", _FURTHEST_OFFSET)
            entries.append(ChunkEntry(number, base, count, None, offset, chunk.integer("bytes", CHUNK_BYTES)))
    return entries


def check_rows(fields: Fields, base: int, count: int) -> None:
    for key, expected in (("base", base), ("count", count)):
        if fields.has(key) and fields.integer(key) != expected:
            raise fields.wrong(key, f"{expected} for this chunk of the scene")
