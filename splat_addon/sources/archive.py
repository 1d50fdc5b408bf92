"""Entries of a zip, wherever the zip itself lies. Nothing is ever extracted to disk."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial

from ..core import limits
from ..core.asset import ReadOptions
from ..core.errors import SplatError, printable
from .base import RangeReader, Source, contained_name, folded, linked_name, too_large

_BLOCK_BYTES = 64 << 10
_UTF8_NAME = 0x800
_ENCRYPTED = 0x1


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\3\4", b"PK\5\6"))


class Archive:
    """A zip's directory. It holds no open file, so it can be kept without locking one."""

    def __init__(self, name: str, read_range: RangeReader, size: int) -> None:
        self._name = name
        file = _RangeFile(read_range, size)
        file.refusal = too_large(name, limits.ZIP_DIRECTORY_BYTES, "the zip's directory")
        with _zip_errors(name):
            self._zip = zipfile.ZipFile(file)
        file.refusal = None
        # A zip that is cut short after a zip within it would pass for the inner one.
        if min((info.header_offset for info in self._zip.infolist()), default=0) > 0:
            raise _damaged(name)
        entries = ((_entry_name(info), info) for info in self._zip.infolist())
        self._entries = {name: info for name, info in entries if not _is_clutter(name, info)}
        self._folded = {folded(name): info for name, info in self._entries.items()}

    @classmethod
    def of_bytes(cls, name: str, data: bytes) -> "Archive":
        return cls(name, lambda start, length: data[start : start + length], len(data))

    def names(self) -> list[str]:
        return list(self._entries)

    def entry(self, member: str) -> zipfile.ZipInfo:
        info = self._entries.get(member) or self._folded.get(folded(member))
        if info is None:
            raise SplatError(f"{self.name_of(member)}: no such file in the zip")
        return info

    def name_of(self, member: str) -> str:
        return f"{self._name}/{printable(member)}"

    def read(self, member: str, limit: int) -> bytes:
        size = self.entry(member).file_size
        if size > limit:
            raise too_large(self.name_of(member), limit)
        data = self.read_range(member, 0, size)
        if len(data) < size:
            raise _damaged(self.name_of(member))
        return data

    def read_range(self, member: str, start: int, length: int) -> bytes:
        return b"".join(self.blocks(member, start, start + length, max(length, 1)))

    def blocks(self, member: str, start: int, end: int, size: int) -> Iterator[bytes]:
        """In one pass: a seek in a deflated entry begins again at its start."""
        info, name = self.entry(member), self.name_of(member)
        if info.flag_bits & _ENCRYPTED:
            raise SplatError(f"{name}: the zip needs a password; unpack it first")
        # zipfile inflates the other methods without a bound on their output.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise SplatError(f"{name}: it is neither stored nor deflated; unpack the zip first")
        if info.file_size > max(limits.INFLATED_BYTES, limits.INFLATION_RATIO * info.compress_size):
            raise too_large(name, limits.INFLATED_BYTES, "what it unpacks to")
        with _zip_errors(name), self._zip.open(info) as file:
            file.seek(start)
            for at in range(start, end, size):
                yield file.read(min(size, end - at))


def open_archive(source: Source, options: ReadOptions) -> Archive:
    """The zip that `source` holds, read in parts. Its directory is parsed once per process."""
    return _open_version(source, options, source.fingerprint(options))


@lru_cache(maxsize=4)
def _open_version(source: Source, options: ReadOptions, _fingerprint: str) -> Archive:
    return Archive(source.name, partial(source.read_range, options), source.size(options))


@dataclass(frozen=True)
class ZipMember:
    archive: Source
    member: str

    @property
    def name(self) -> str:
        return f"{self.archive.name}/{printable(self.member)}"

    @property
    def is_remote(self) -> bool:
        return self.archive.is_remote

    @property
    def local_path(self) -> str:
        return self.archive.local_path

    def sibling(self, relative: str) -> "ZipMember":
        folder = posixpath.dirname(self.member)
        return ZipMember(self.archive, posixpath.join(folder, contained_name(self.name, relative)))

    def linked(self, uri: str) -> "ZipMember":
        return ZipMember(self.archive, linked_name(self.name, posixpath.dirname(self.member), uri))

    def fingerprint(self, options: ReadOptions) -> str:
        info = open_archive(self.archive, options).entry(self.member)
        return f"{self.archive.fingerprint(options)} {info.header_offset} {info.CRC}"

    def size(self, options: ReadOptions) -> int:
        return open_archive(self.archive, options).entry(self.member).file_size

    def read(self, options: ReadOptions, limit: int) -> bytes:
        return open_archive(self.archive, options).read(self.member, limit)

    def read_range(self, options: ReadOptions, start: int, length: int) -> bytes:
        return open_archive(self.archive, options).read_range(self.member, start, length)

    def blocks(self, options: ReadOptions, start: int, end: int, size: int) -> Iterator[bytes]:
        return open_archive(self.archive, options).blocks(self.member, start, end, size)


class _RangeFile(io.BufferedIOBase):
    """The seekable file that zipfile wants. Its many small reads share aligned blocks."""

    def __init__(self, read_range: RangeReader, size: int) -> None:
        self._read_range = read_range
        self._block = lru_cache(maxsize=4)(lambda index: read_range(index * _BLOCK_BYTES, _BLOCK_BYTES))
        self._size = size
        self._position = 0
        # Raised for a read longer than a directory may be. zipfile takes the directory in one read.
        self.refusal: SplatError | None = None

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        stop = self._size if size is None or size < 0 else min(start + size, self._size)
        if stop <= start:
            return b""
        if self.refusal and stop - start > limits.ZIP_DIRECTORY_BYTES:
            raise self.refusal
        self._position = stop
        if stop - start > _BLOCK_BYTES:
            return self._read_range(start, stop - start)
        blocks = range(start // _BLOCK_BYTES, (stop - 1) // _BLOCK_BYTES + 1)
        skip = start % _BLOCK_BYTES
        return b"".join(map(self._block, blocks))[skip : skip + stop - start]


@contextmanager
def _zip_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError):
        raise _damaged(name) from None


def _damaged(name: str) -> SplatError:
    return SplatError(f"{name}: the zip is truncated or damaged")


def _entry_name(info: zipfile.ZipInfo) -> str:
    # macOS and Info-ZIP write UTF-8 without saying so, and zipfile then reads it as cp437.
    name = info.filename.encode("utf-8" if info.flag_bits & _UTF8_NAME else "cp437").decode(errors="replace")
    return posixpath.normpath(name.replace("\\", "/"))


def _is_clutter(name: str, info: zipfile.ZipInfo) -> bool:
    parts = name.split("/")
    return info.filename.endswith(("/", "\\")) or "__MACOSX" in parts or parts[-1].startswith("._")
