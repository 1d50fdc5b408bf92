"""A tileset's files are small, and may be gzipped under any name. So each is read whole, and held."""

import struct
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote

from ...core import limits
from ...core.asset import ReadOptions
from ...core.errors import SplatError
from ...sources import Source
from .. import documents

# For each binary container: where the length of its JSON stands, and where that begins.
_CONTAINERS = {b"glTF": (12, 20), b"subt": (8, 24)}


@dataclass(frozen=True)
class HeldFile:
    """A `Source`."""

    file: Source
    options: ReadOptions
    data: bytes = field(repr=False)
    is_remote = False
    local_path = ""

    @classmethod
    def of(cls, file: Source, options: ReadOptions) -> "HeldFile":
        data = documents.inflated(file.name, file.read(options, limits.TILE_BYTES), limits.TILE_BYTES)
        return cls(file, options, data)

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def is_json(self) -> bool:
        return self.data[:256].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")

    def sibling(self, relative: str) -> Source:
        return self.file.linked(quote(relative, safe="/?=&:", errors="replace"))

    def linked(self, uri: str) -> Source:
        return self.file.linked(uri)

    def fingerprint(self, options: ReadOptions) -> str:
        return self.file.fingerprint(options)

    def size(self, options: ReadOptions) -> int:
        return len(self.data)

    def read(self, options: ReadOptions, limit: int) -> bytes:
        return self.data

    def read_range(self, options: ReadOptions, start: int, length: int) -> bytes:
        return self.data[start : start + length]


def buffer_files(file: Source, options: ReadOptions) -> list[Source]:
    """Those that a glTF or a subtree names. It is for loading to find what is wrong with one."""
    head = file.read_range(options, 0, 24)
    with suppress(SplatError, struct.error):
        data = head if head[:4] in _CONTAINERS else HeldFile.of(file, options).data
        if places := _CONTAINERS.get(data[:4]):
            length = min(struct.unpack_from("<I", data, places[0])[0], limits.TILE_BYTES)
            data = file.read_range(options, places[1], length) if data is head else data[places[1] :][:length]
        if b'"buffers"' in data and b'"uri"' in data:
            buffers = documents.parse(file.name, data).children("buffers")
            uris = [buffer.text("uri") for buffer in buffers if buffer.has("uri")]
            return [file.linked(uri) for uri in uris if not uri.startswith("data:")]
    return []
