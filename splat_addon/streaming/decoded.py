"""A worker's job: one chunk, from the cache or from its source, ready to be sliced into pages."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..formats.chunk import PAGE_ROWS, PALETTE_ENTRY_BYTES, Chunk, Coding, Model, PositionGrid, Rotation
from ..formats.scene import Access, ChunkSource
from ..formats.sources.base import changed
from ..lod.pages import page_bounds
from . import cache_entry
from .cache_entry import StoredArray

PAGE_WORDS = PAGE_ROWS * 5
_RECORD_WORDS = PAGE_ROWS * 4
_BULK = ("records", "extras", "palette")
_LINK = "link:"
_LAYOUT_VERSION = 2


@dataclass(frozen=True)
class Decoded:
    """Small enough to send between processes, unless the cache could not take its bulk."""

    fingerprint: str
    coding: Coding
    bounds: Array
    links: dict[str, Array]
    bulk: dict[str, Array | StoredArray]

    @property
    def palette_pages(self) -> int:
        return self.bulk["palette"].shape[0]

    @property
    def ram_bytes(self) -> int:
        # The shelf keeps the bounds again, with room to grow, and a row tree's index the links.
        facts = (
            3 * self.bounds.nbytes
            + self.coding.tables.nbytes
            + 2 * sum(a.nbytes for a in self.links.values())
        )
        return facts + self.bulk_ram_bytes

    @property
    def bulk_ram_bytes(self) -> int:
        return sum(array.nbytes for array in self.bulk.values() if isinstance(array, np.ndarray))

    def pages(self, numbers: Array, palette: Array) -> Array:
        """uint32 (n, PAGE_WORDS). Raises OSError or ValueError when the cache entry has gone."""
        words = np.zeros((len(numbers), PAGE_WORDS), np.uint32)
        if palette.any():
            words[palette, :_RECORD_WORDS] = self._array("palette")[numbers[palette]]
        rows = ~palette
        words[rows, :_RECORD_WORDS] = self._array("records")[numbers[rows]]
        words[rows, _RECORD_WORDS:] = self._array("extras")[numbers[rows]]
        return words

    def mapped(self) -> "Decoded":
        """Raises OSError or ValueError when the cache entry has gone."""
        return replace(self, bulk={name: self._array(name) for name in self.bulk})

    def chunk(self) -> Chunk:
        """Raises OSError or ValueError when the cache entry has gone."""
        entry_bytes = PALETTE_ENTRY_BYTES[self.coding.sh_bands] or 16
        raw = self._array("palette").view(np.uint8).ravel()
        palette = raw[: len(raw) // entry_bytes * entry_bytes].reshape(-1, entry_bytes)
        records = self._array("records").view(np.uint8).reshape(-1, 16)
        return Chunk(self.coding, records, self._array("extras").ravel(), palette, self.links)

    def _array(self, name: str) -> Array:
        array = self.bulk[name]
        return array.mapped() if isinstance(array, StoredArray) else array


def decode(source: ChunkSource, access: Access, in_memory: bool = False) -> Decoded:
    """`in_memory` sends the bulk along, for a chunk that the cache keeps losing."""
    fingerprint = source.fingerprint(access)
    if not in_memory and (cached := _from_cache(access, fingerprint)):
        return cached
    chunk, fingerprint = _load_unchanged(source, access, fingerprint)
    bulk = _as_pages(chunk)
    decoded = Decoded(fingerprint, chunk.coding, page_bounds(chunk), chunk.links, dict(bulk))
    if in_memory:
        return decoded
    arrays = bulk | {"bounds": decoded.bounds, "tables": chunk.coding.tables}
    arrays |= {_LINK + name: array for name, array in chunk.links.items()}
    header = asdict(replace(chunk.coding, tables=np.zeros(0))) | {"tables": None}
    path = access.cache.store(_key(fingerprint), lambda file: cache_entry.write(file, header, arrays))
    if entry := path and cache_entry.read(path, verify=False):
        return replace(decoded, bulk={name: entry[1][name] for name in _BULK})
    # Another process may have stored it meanwhile, and Windows cannot replace an entry that is in use.
    return _from_cache(access, fingerprint) or decoded


def _key(fingerprint: str) -> str:
    return f"chunk {_LAYOUT_VERSION} {fingerprint}"


def _load_unchanged(source: ChunkSource, access: Access, fingerprint: str) -> tuple[Chunk, str]:
    """The chunk, and the fingerprint that its files had both before and after they were read."""
    # A load that replaces a bad download changes the fingerprint itself.
    for _ in range(2):
        before, chunk, fingerprint = fingerprint, source.load(access), source.fingerprint(access)
        if fingerprint == before:
            return chunk, fingerprint
    raise changed(source.name)


def _as_pages(chunk: Chunk) -> dict[str, Array]:
    palette = chunk.palette.ravel()
    palette = np.concatenate([palette, np.zeros(-len(palette) % (4 * _RECORD_WORDS), np.uint8)])
    if chunk.coding.palette_per_row:
        palette.resize(len(chunk.records) * PALETTE_ENTRY_BYTES[chunk.coding.sh_bands], refcheck=False)
    return {
        "records": np.ascontiguousarray(chunk.records).view(np.uint32).reshape(-1, _RECORD_WORDS),
        "extras": chunk.extras.reshape(-1, PAGE_ROWS),
        "palette": palette.view(np.uint32).reshape(-1, _RECORD_WORDS),
    }


def _from_cache(access: Access, fingerprint: str) -> Decoded | None:
    path = access.cache.find(_key(fingerprint))
    entry = cache_entry.read(path) if path else None
    if entry is None:
        return None
    header, stored = entry
    try:
        small = {name: np.array(array.mapped()) for name, array in stored.items() if name not in _BULK}
        fields: dict[str, Any] = header | {
            "grid": PositionGrid(**header["grid"]),
            "rotation": Rotation(header["rotation"]),
            "model": Model(header["model"]),
            "tables": small["tables"],
        }
        links = {name.removeprefix(_LINK): array for name, array in small.items() if name.startswith(_LINK)}
        return Decoded(fingerprint, Coding(**fields), small["bounds"], links, {n: stored[n] for n in _BULK})
    except (OSError, ValueError, KeyError, TypeError):
        return None
