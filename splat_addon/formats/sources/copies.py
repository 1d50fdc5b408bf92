"""Downloaded bytes in the disk cache. An entry is one line of JSON, then the bytes; it holds no URL."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass
from typing import IO, BinaryIO

from ...disk_cache import DiskCache

_LONGEST_RECORD = 1 << 18
# Enough for every file of the chunk in hand, between its fingerprint and its load.
_UNCACHED_KEPT = 16


@dataclass(frozen=True)
class Record:
    """What is known of a remote file."""

    status: int  # 200, or the status with which the server denied the file
    visit: str = ""
    version: str = ""
    etag: str = ""
    modified: str = ""
    size: int = 0
    held: int = 0  # how many of its bytes the entry holds


@dataclass(frozen=True)
class Copy:
    record: Record
    file: IO[bytes]
    start: int = 0

    def read(self, start: int, length: int) -> bytes:
        start = min(start, self.record.held)
        self.file.seek(self.start + start)
        return self.file.read(min(length, self.record.held - start))


# Downloads that the cache could not hold, oldest first, in temporary files.
_uncached: dict[tuple[DiskCache, str], Copy] = {}


@contextmanager
def find(cache: DiskCache, key: str) -> Iterator[Copy | None]:
    """A damaged entry counts as absent."""
    copy = _uncached.get((cache, key))
    with ExitStack() as stack:
        if copy is None and (path := cache.find(key)):
            with suppress(OSError, ValueError, TypeError):
                file = stack.enter_context(path.open("rb"))
                record = Record(*json.loads(file.readline(_LONGEST_RECORD)))
                if os.fstat(file.fileno()).st_size == file.tell() + record.held:
                    copy = Copy(record, file, file.tell())
        yield copy


@contextmanager
def keep(cache: DiskCache, key: str, copy: Copy) -> Iterator[Copy]:
    """Store a fresh download, and take charge of closing its file."""

    def write(entry: BinaryIO) -> None:
        entry.write(json.dumps(astuple(copy.record)).encode() + b"\n")
        copy.file.seek(0)
        shutil.copyfileobj(copy.file, entry)

    if older := _uncached.pop((cache, key), None):
        older.file.close()
    if copy.record.held <= cache.limit_bytes and cache.store(key, write):
        with copy.file:
            yield copy
        return
    # An older version must not be served in its place later.
    with suppress(OSError):
        cache.path(key).unlink()
    _uncached[cache, key] = copy
    if len(_uncached) > _UNCACHED_KEPT:
        _uncached.pop(next(iter(_uncached))).file.close()
    yield copy
