"""A `.rad` as a scene, and its chunks as they are asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, pairwise

import numpy as np

from ...core import limits
from ...core.asset import UNBOUNDED, Asset, ChunkSource, Leaves, ReadOptions, RowTree
from ...core.chunk import Chunk
from ...core.errors import SplatError, enough_memory
from ...sources import Source
from ...sources.base import digest, with_refetch
from .blocks import Blocks
from .header import CHUNK_BYTES, ChunkEntry, Header, read_header
from .packing import pack
from .splats import RadSplats, build_links, join_splats, read_splats

EXTENSIONS = (".rad",)
# Each of the asset's chunks costs a table on the GPU and a trip to a worker, so small ones are grouped.
_GROUP_ROWS = 65536
_GROUP_CHUNKS = 256


def recognises(name: str, head: bytes) -> bool:
    return head.startswith(b"RAD0")


def read_asset(source: Source, options: ReadOptions) -> Asset:
    name, fingerprint = source.name, source.fingerprint(options)
    header, entries = read_header(source, name, options)
    for entry in entries:
        if entry.filename is not None:
            source.sibling(entry.filename)  # refuses a name that leaves the folder
    # Now rather than when the last chunk is needed: the whole download would count as another edition.
    if source.is_remote and (size := source.size(options)) < (end := max(e.offset + e.size for e in entries)):
        raise SplatError(f"{name}: the file is truncated: it has {size:,} of {end:,} bytes")
    group = min(max(_GROUP_ROWS // header.chunk_rows, 1), _GROUP_CHUNKS)
    chunks = [
        RadChunk(source, name, fingerprint, header, part) for part in batched(entries, group, strict=False)
    ]
    if len(chunks) > limits.CHUNKS:
        raise SplatError(f"{name}: it has more than the limit of {limits.CHUNKS:,} chunks")
    layout = RowTree(header.count, chunks[0].count) if header.has_tree else _flat_layout(chunks)
    return Asset(name, "RAD", chunks, layout, has_dense_splats=True)


@dataclass(frozen=True)
class RadChunk(ChunkSource):
    """One or more consecutive chunks of the file, as one chunk of the scene."""

    file: Source
    file_name: str
    file_fingerprint: str  # when the header was read
    header: Header
    entries: tuple[ChunkEntry, ...]

    @property
    def name(self) -> str:
        return self._name_of(self.entries[0])

    @property
    def count(self) -> int:
        return sum(entry.count for entry in self.entries)

    @property
    def local_paths(self) -> list[str]:
        return [self._file_of(entry).local_path for entry in self.entries]

    def fingerprint(self, options: ReadOptions) -> str:
        files = dict.fromkeys(map(self._file_of, self.entries))
        return digest(self.file_fingerprint, self.entries[0].number, [f.fingerprint(options) for f in files])

    def load(self, options: ReadOptions) -> Chunk:
        return with_refetch(self.file.is_remote, self._load, options)

    def _load(self, options: ReadOptions) -> Chunk:
        # Values that overflow or are not numbers are found afterwards, and their rows left out.
        with enough_memory(self.name), np.errstate(all="ignore"):
            return self._packed(self.decode(options))

    def decode(self, options: ReadOptions) -> list[RadSplats]:
        """The exact values, for each of the file's chunks."""
        return [
            read_splats(Blocks(self._name_of(entry), data, entry), self.header, entry.number == 0)
            for entry, data in zip(self.entries, self._stored(options), strict=True)
        ]

    def _packed(self, parts: list[RadSplats]) -> Chunk:
        try:
            splats = join_splats(parts)
            links = (
                build_links(splats, self.entries[0].base, self.header.count) if self.header.has_tree else {}
            )
        except SplatError as error:
            raise SplatError(f"{self.file_name}: {error}") from None
        return pack(splats, self.header, links)

    def _file_of(self, entry: ChunkEntry) -> Source:
        return self.file if entry.filename is None else self.file.sibling(entry.filename)

    def _name_of(self, entry: ChunkEntry) -> str:
        return (
            f"{self.file_name}, chunk {entry.number}" if entry.filename is None else self._file_of(entry).name
        )

    def _stored(self, options: ReadOptions) -> Iterator[memoryview]:
        for run in self._runs():
            first = run[0]
            if first.filename is not None:
                yield memoryview(self._file_of(first).read(options, CHUNK_BYTES))
                continue
            data = memoryview(self.file.read_range(options, first.offset, sum(entry.size for entry in run)))
            for entry in run:
                stored = data[entry.offset - first.offset :][: entry.size]
                if len(stored) < entry.size:
                    cause = f"it has {len(stored):,} of {entry.size:,} bytes"
                    raise SplatError(f"{self._name_of(entry)}: the chunk is truncated: {cause}")
                yield stored

    def _runs(self) -> list[list[ChunkEntry]]:
        """The entries, with those that one read can fetch together."""
        runs = [[self.entries[0]]]
        for before, entry in pairwise(self.entries):
            inline = before.filename is None and entry.filename is None
            adjoins = inline and entry.offset == before.offset + before.size
            if adjoins and entry.offset + entry.size - runs[-1][0].offset <= CHUNK_BYTES:
                runs[-1].append(entry)
            else:
                runs.append([entry])
        return runs


def _flat_layout(chunks: list[RadChunk]) -> Leaves:
    """The file states no bounds, so each chunk is a leaf that may be anywhere."""
    extent = np.full((len(chunks), 3), UNBOUNDED)
    index = np.arange(len(chunks), dtype=np.int32)[:, None]
    counts = np.array([[chunk.count] for chunk in chunks], np.int32)
    return Leaves(
        -extent, extent, index, np.zeros_like(index), counts, None, "the file has no level-of-detail tree"
    )
