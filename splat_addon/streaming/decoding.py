"""The workers' jobs: above all one chunk, from the cache or from its source, ready to be cut into pages."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..core.arrays import Array
from ..core.asset import SHAPE_FIELDS, UNBOUNDED, ChunkSource, ReadOptions
from ..core.chunk import PAGE_ROWS, PALETTE_ENTRY_BYTES, Chunk, Coding, Model, PositionGrid, Rotation
from ..core.chunk_index import page_bounds
from ..core.errors import Misplaced, SplatError, changed
from . import cache_entry
from .cache_entry import StoredArray

PAGE_WORDS = PAGE_ROWS * 5
_RECORD_WORDS = PAGE_ROWS * 4
_PAYLOAD = ("records", "extras", "palette")
_LINK = "link:"
_LAYOUT_VERSION = 3


@dataclass(frozen=True)
class DecodedChunk:
    """Small enough to send between processes, unless the cache could not take its payload."""

    fingerprint: str
    coding: Coding
    bounds: Array
    links: dict[str, Array]
    payload: dict[str, Array | StoredArray]
    palette_pages: int

    @property
    def ram_bytes(self) -> int:
        # The chunk index keeps the bounds again, with room to grow, and a row tree's index the links.
        metadata = (
            3 * self.bounds.nbytes
            + self.coding.tables.nbytes
            + 2 * sum(a.nbytes for a in self.links.values())
        )
        return metadata + self.payload_ram_bytes

    @property
    def box(self) -> Array:
        """The middle and half-size of a box around its centres and, in a row tree, all their descendants."""
        middle, half = self.bounds[:, :3], self.bounds[:, 3:6]
        low, high = (
            (middle - half).min(axis=0, initial=UNBOUNDED),
            (middle + half).max(axis=0, initial=-UNBOUNDED),
        )
        beyond = (
            self.links["shape"][SHAPE_FIELDS.index("bound")].max(initial=0) if "shape" in self.links else 0
        )
        return np.array([(low + high) / 2, (high - low).clip(0) / 2 + beyond])

    @property
    def payload_ram_bytes(self) -> int:
        return sum(array.nbytes for array in self.payload.values() if isinstance(array, np.ndarray))

    def pages(self, numbers: Array, palette: Array) -> Array:
        """uint32 (n, PAGE_WORDS). Raises OSError or ValueError when the cache entry has gone."""
        words = np.zeros((len(numbers), PAGE_WORDS), np.uint32)
        if palette.any():
            words[palette, :_RECORD_WORDS] = self._array("palette")[numbers[palette]]
        rows = ~palette
        words[rows, :_RECORD_WORDS] = self._array("records")[numbers[rows]]
        words[rows, _RECORD_WORDS:] = self._array("extras")[numbers[rows]]
        return words

    def chunk(self) -> Chunk:
        """Raises OSError or ValueError when the cache entry has gone."""
        entry_bytes = PALETTE_ENTRY_BYTES[self.coding.sh_bands] or 16
        raw = self._array("palette").view(np.uint8).ravel()
        palette = raw[: len(raw) // entry_bytes * entry_bytes].reshape(-1, entry_bytes)
        records = self._array("records").view(np.uint8).reshape(-1, 16)
        return Chunk(self.coding, records, self._array("extras").ravel(), palette, self.links)

    def _array(self, name: str) -> Array:
        array = self.payload[name]
        return array.mapped() if isinstance(array, StoredArray) else array


@dataclass(frozen=True)
class StoredChunk(ChunkSource):
    """A chunk that `write_chunk` has written. It is mapped where it lies, and never enters the cache."""

    file_name: str
    path: Path

    @property
    def name(self) -> str:
        return self.file_name

    @property
    def local_paths(self) -> list[str]:
        return []

    def fingerprint(self, options: ReadOptions) -> str:
        return self.path.name

    def load(self, options: ReadOptions) -> Chunk:
        return self.decoded().chunk()

    def decoded(self) -> DecodedChunk:
        if found := _read_entry(self.path, self.path.name):
            return found
        # Without it the build counts as absent, and is made again.
        with suppress(OSError):
            self.path.unlink()
        raise SplatError(f"{self.name}: its levels in the cache were damaged or deleted; start again")


def decode(source: ChunkSource, options: ReadOptions, in_memory: bool = False) -> DecodedChunk:
    """`in_memory` sends the payload along, for a chunk that the cache keeps losing."""
    if isinstance(source, StoredChunk):
        return source.decoded()
    fingerprint = source.fingerprint(options)
    if not in_memory and (cached := _from_cache(options, fingerprint)):
        return cached
    chunk, fingerprint = _load_unchanged(source, options, fingerprint)
    decoded = _in_pages(chunk, fingerprint)
    if in_memory:
        return decoded
    path = options.cache.store(_key(fingerprint), lambda file: _write_entry(file, decoded))
    if entry := path and cache_entry.read(path, verify=False):
        return replace(decoded, payload={name: entry[1][name] for name in _PAYLOAD})
    # Another process may have stored it meanwhile, and Windows cannot replace an entry that is in use.
    return _from_cache(options, fingerprint) or decoded


def write_chunk(file: BinaryIO, chunk: Chunk) -> None:
    _write_entry(file, _in_pages(chunk, ""))


def load(source: ChunkSource, options: ReadOptions) -> Chunk:
    """By way of the cache, where whoever draws it next will find it."""
    with suppress(OSError, ValueError):
        return decode(source, options).chunk()
    return source.load(options)


def misplacement(source: ChunkSource, options: ReadOptions, decoding: bool) -> str:
    """The error, if it lies outside its bounds. An unreadable one fails only the frames that need it."""
    try:
        if decoding:
            decode(source, options)
        else:
            source.check_bounds(options)
    except SplatError as error:
        return str(error) if isinstance(error, Misplaced) else ""
    return ""


def _key(fingerprint: str) -> str:
    return f"chunk {_LAYOUT_VERSION} {fingerprint}"


def _load_unchanged(source: ChunkSource, options: ReadOptions, fingerprint: str) -> tuple[Chunk, str]:
    """The chunk, and the fingerprint that its files had both before and after they were read."""
    # A load that replaces a bad download changes the fingerprint itself.
    for _ in range(2):
        before, chunk, fingerprint = fingerprint, source.load(options), source.fingerprint(options)
        if fingerprint == before:
            return chunk, fingerprint
    raise changed(source.name)


def _in_pages(chunk: Chunk, fingerprint: str) -> DecodedChunk:
    palette = chunk.palette.ravel()
    palette = np.concatenate([palette, np.zeros(-len(palette) % (4 * _RECORD_WORDS), np.uint8)])
    if chunk.coding.palette_per_row:
        palette.resize(len(chunk.records) * PALETTE_ENTRY_BYTES[chunk.coding.sh_bands], refcheck=False)
    payload: dict[str, Array | StoredArray] = {
        "records": np.ascontiguousarray(chunk.records).view(np.uint32).reshape(-1, _RECORD_WORDS),
        "extras": chunk.extras.reshape(-1, PAGE_ROWS),
        "palette": palette.view(np.uint32).reshape(-1, _RECORD_WORDS),
    }
    palette_pages = payload["palette"].shape[0]
    return DecodedChunk(fingerprint, chunk.coding, page_bounds(chunk), chunk.links, payload, palette_pages)


def _write_entry(file: BinaryIO, decoded: DecodedChunk) -> None:
    arrays: dict[str, Any] = decoded.payload | {"bounds": decoded.bounds, "tables": decoded.coding.tables}
    arrays |= {_LINK + name: array for name, array in decoded.links.items()}
    cache_entry.write(file, asdict(replace(decoded.coding, tables=np.zeros(0))) | {"tables": None}, arrays)


def _from_cache(options: ReadOptions, fingerprint: str) -> DecodedChunk | None:
    path = options.cache.find(_key(fingerprint))
    return _read_entry(path, fingerprint) if path else None


def _read_entry(path: Path, fingerprint: str) -> DecodedChunk | None:
    if (entry := cache_entry.read(path)) is None:
        return None
    header, stored = entry
    try:
        small = {name: np.array(array.mapped()) for name, array in stored.items() if name not in _PAYLOAD}
        fields: dict[str, Any] = header | {
            "grid": PositionGrid(**header["grid"]),
            "rotation": Rotation(header["rotation"]),
            "model": Model(header["model"]),
            "tables": small["tables"],
        }
        links = {name.removeprefix(_LINK): array for name, array in small.items() if name.startswith(_LINK)}
        payload: dict[str, Array | StoredArray] = {name: stored[name] for name in _PAYLOAD}
        palette_pages = stored["palette"].shape[0]
        return DecodedChunk(fingerprint, Coding(**fields), small["bounds"], links, payload, palette_pages)
    except (OSError, ValueError, KeyError, TypeError):
        return None
