"""Downloaded bytes in the disk cache. An entry holds no URL.

It is one line of JSON, then the bytes in blocks. The line and each block end with a checksum, so a read
verifies only what it touches.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass
from typing import IO, BinaryIO

from ..core.disk_cache import DiskCache

_LONGEST_RECORD = 1 << 18
_BLOCK_BYTES = 64 << 10
_CHECKSUM_BYTES = 4
# Enough for every file of the chunk in hand, between its fingerprint and its load.
_UNCACHED_KEPT = 16


class Damaged(Exception):
    """A block of an entry does not match its checksum."""


@dataclass(frozen=True)
class Record:
    """What is known of a remote file."""

    status: int  # 200, or the status with which the server denied the file
    occasion: str = ""  # on which it was downloaded
    version: str = ""
    etag: str = ""
    modified: str = ""
    size: int = 0
    held: int = 0  # how many of its bytes the entry holds
    date: str = ""  # of the reply, by the server's clock


@dataclass(frozen=True)
class Download:
    """A fresh download, as plain bytes."""

    record: Record
    file: IO[bytes]

    def read(self, start: int, length: int) -> bytes:
        start = min(start, self.record.held)
        self.file.seek(start)
        return self.file.read(min(length, self.record.held - start))


@dataclass(frozen=True)
class _Entry(Download):
    first_block: int
    seed: int

    def read(self, start: int, length: int) -> bytes:
        held, parts = self.record.held, []
        stop = min(start + length, held)
        for offset in range(start - start % _BLOCK_BYTES, stop, _BLOCK_BYTES):
            self.file.seek(self.first_block + offset // _BLOCK_BYTES * (_BLOCK_BYTES + _CHECKSUM_BYTES))
            block = self.file.read(min(_BLOCK_BYTES, held - offset))
            if self.file.read(_CHECKSUM_BYTES) != _checksum(block, self.seed, offset):
                raise Damaged
            parts.append(block[max(start - offset, 0) : stop - offset])
        return b"".join(parts)


# Downloads that the cache could not hold, oldest first, in temporary files.
_uncached: dict[tuple[DiskCache, str], Download] = {}


@contextmanager
def find(cache: DiskCache, key: str) -> Iterator[Download | None]:
    """An entry whose record or length is wrong counts as absent."""
    if copy := _uncached.get((cache, key)):
        yield copy
    else:
        with _entry(cache, key) as entry:
            yield entry


@contextmanager
def keep(cache: DiskCache, key: str, copy: Download) -> Iterator[Download]:
    """Store a fresh download, and take charge of closing its file."""

    def write(entry: BinaryIO) -> None:
        line = json.dumps(astuple(copy.record)).encode() + b"\n"
        seed = _seed(key, line)
        entry.write(line + seed.to_bytes(_CHECKSUM_BYTES))
        for offset in range(0, copy.record.held, _BLOCK_BYTES):
            block = copy.read(offset, _BLOCK_BYTES)
            entry.write(block + _checksum(block, seed, offset))

    if older := _uncached.pop((cache, key), None):
        older.file.close()
    if copy.record.held <= cache.limit_bytes and cache.store(key, write):
        with copy.file:
            yield copy
        return
    with _entry(cache, key) as entry:
        is_outdated = entry is not None and entry.record.version != copy.record.version
    if is_outdated:
        cache.discard(key)
    _uncached[cache, key] = copy
    if len(_uncached) > _UNCACHED_KEPT:
        _uncached.pop(next(iter(_uncached))).file.close()
    yield copy


@contextmanager
def _entry(cache: DiskCache, key: str) -> Iterator[_Entry | None]:
    entry = None
    with ExitStack() as stack:
        if path := cache.find(key):
            with suppress(OSError, ValueError, TypeError):
                file = stack.enter_context(path.open("rb"))
                line = file.readline(_LONGEST_RECORD)
                seed = _seed(key, line)
                if file.read(_CHECKSUM_BYTES) == seed.to_bytes(_CHECKSUM_BYTES):
                    record = Record(*json.loads(line))
                    checksums = -(-record.held // _BLOCK_BYTES) * _CHECKSUM_BYTES
                    if os.fstat(file.fileno()).st_size == file.tell() + record.held + checksums:
                        entry = _Entry(record, file, file.tell(), seed)
        yield entry


def _seed(key: str, line: bytes) -> int:
    return zlib.crc32(key.encode(errors="surrogatepass") + line)


def _checksum(block: bytes, seed: int, offset: int) -> bytes:
    """It also tells a sound block that lies in the wrong place, or in the wrong entry."""
    return zlib.crc32(block, zlib.crc32(offset.to_bytes(8), seed)).to_bytes(_CHECKSUM_BYTES)
