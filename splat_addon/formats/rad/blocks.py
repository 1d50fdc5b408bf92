"""A chunk's property blocks, inflated to no more than their shape, as planar (components, rows) numbers."""

import math
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.errors import SplatError, quoted
from ...sources.base import too_large
from .. import documents
from ..diagnosis import failed_download
from ..documents import Fields, real_number
from .header import CHUNK_BYTES, PREFIX_BYTES, ChunkEntry, check_rows, check_version, json_length, padded

ELEMENT_BYTES = {
    **dict.fromkeys(("r8", "r8_delta", "s8", "s8_delta", "ln_0r8", "oct88r8"), 1),
    **dict.fromkeys(("f16", "f16_lebytes", "ln_f16", "u16"), 2),
    **dict.fromkeys(("f32", "f32_lebytes", "u32"), 4),
}
INTEGERS = ("u16", "u32")
NEED_MIN = ("r8", "r8_delta", "ln_0r8")
NEED_MAX = (*NEED_MIN, "s8", "s8_delta")

_BYTES = np.arange(256, dtype=np.uint8)
_DESCRIPTION_BYTES = limits.MB
_PAYLOAD_LENGTH_BYTES = 8
_NUMBERS = ELEMENT_BYTES.keys() - {*INTEGERS, "oct88r8"}


@dataclass(frozen=True)
class Coded:
    """Exact values, as indices into a list of them, so that a byte encoding is never expanded."""

    levels: Array  # float32
    codes: Array  # unsigned (components, rows)

    @classmethod
    def of(cls, values: Array) -> "Coded":
        codes = np.arange(values.size, dtype=np.uint32).reshape(values.shape)
        return cls(values.astype(np.float32).ravel(), codes)

    @classmethod
    def join(cls, parts: Sequence["Coded"], axis: int) -> "Coded":
        if all(np.array_equal(part.levels, parts[0].levels) for part in parts[1:]):
            return cls(parts[0].levels, np.concatenate([part.codes for part in parts], axis))
        firsts = np.cumsum([0] + [len(part.levels) for part in parts[:-1]]).astype(np.uint32)
        codes = [part.codes + first for part, first in zip(parts, firsts, strict=True)]
        return cls(np.concatenate([part.levels for part in parts]), np.concatenate(codes, axis))

    def values(self) -> Array:
        return self.levels[self.codes]

    def finite_rows(self) -> Array:
        finite = np.isfinite(self.levels)
        if finite.all():
            return np.ones(self.codes.shape[1], bool)
        return np.asarray(finite[self.codes].all(axis=0))


def integers(encoding: str, data: bytes) -> Array:
    return np.frombuffer(data, f"<u{ELEMENT_BYTES[encoding]}").astype(np.uint32)


def numbers(encoding: str, data: bytes, components: int, low: float, high: float) -> Coded:
    """Any encoding but the integers and oct88r8. `low` and `high` are the property's `min` and `max`."""
    size = ELEMENT_BYTES[encoding]
    stored = np.frombuffer(data, np.uint8)
    if size == 1:
        codes = stored.reshape(components, -1)
        if encoding.endswith("_delta"):
            codes = np.cumsum(codes, axis=1, dtype=np.uint8)
        return Coded(_byte_levels(encoding, low, high).astype(np.float32), codes)
    if encoding.endswith("_lebytes"):
        stored = np.stack(list(stored.reshape(size, -1)), axis=1)
    values = stored.view(f"<f{size}").reshape(components, -1).astype(np.float32)
    return Coded.of(np.exp(values) if encoding == "ln_f16" else values)


def _byte_levels(encoding: str, low: float, high: float) -> Array:
    if encoding == "ln_0r8":
        return np.where(_BYTES == 0, 0, np.exp(low + (_BYTES - 1.0) * (high - low) / 254))
    if encoding.startswith("s8"):
        return _BYTES.view(np.int8) / 127 * high
    return _BYTES / 255 * (high - low) + low


def quaternions(orientation: Array) -> Array:
    """(4, rows) as w, x, y, z, from oct88r8's uint8 u, v and angle, or from float x, y and z."""
    if orientation.dtype != np.uint8:
        xyz = orientation.astype(np.float64)
        wxyz = np.vstack([np.sqrt(np.maximum(0, 1 - (xyz**2).sum(axis=0))), xyz])
        return wxyz / np.linalg.norm(wxyz, axis=0)
    folded = orientation[:2] * (2 / 255) - 1
    z = 1 - np.abs(folded).sum(axis=0)
    axis = np.vstack([folded - np.copysign(np.maximum(-z, 0), folded), z])
    half_angle = orientation[2] * (np.pi / 510)
    return np.vstack([np.cos(half_angle), axis / np.linalg.norm(axis, axis=0) * np.sin(half_angle)])


class Blocks:
    """Properties that nobody asks for are never looked at."""

    def __init__(self, name: str, data: memoryview, entry: ChunkEntry) -> None:
        self.name, self.rows = name, entry.count
        fields, self._payload = _unframe(name, data)
        check_version(fields)
        check_rows(fields, entry.base, entry.count)
        self._inflated_bytes = 0
        self._properties: dict[str, Fields] = {}
        for each in fields.children("properties"):
            key = each.text("property")
            if key in self._properties:
                raise SplatError(f"{name}: it has the property {quoted(key)} twice")
            self._properties[key] = Fields(name, each.values, f"{key}.")

    def has(self, key: str) -> bool:
        return key in self._properties

    def integers(self, key: str) -> Array:
        encoding = self._encoding(key, INTEGERS)
        return integers(encoding, self._data(key, ELEMENT_BYTES[encoding], [self.rows]))

    def numbers(self, key: str, components: int, other_length: int | None = None) -> Coded:
        """`other_length` is a number of entries that the block may have in place of the chunk's rows."""
        encoding = self._encoding(key, _NUMBERS)
        low = self._limit(key, "min") if encoding in NEED_MIN else 0.0
        high = self._limit(key, "max") if encoding in NEED_MAX else 0.0
        data = self._data(key, components * ELEMENT_BYTES[encoding], [self.rows, other_length or self.rows])
        return numbers(encoding, data, components, low, high)

    def orientation(self) -> Array:
        """(3, rows): uint8 for oct88r8, which is kept as it is, and otherwise float32."""
        if self._encoding("orientation", ELEMENT_BYTES) == "oct88r8":
            return np.frombuffer(self._data("orientation", 3, [self.rows]), np.uint8).reshape(-1, 3).T
        return self.numbers("orientation", 3).values()

    def _encoding(self, key: str, allowed: Collection[str]) -> str:
        if not self.has(key):
            raise SplatError(f"{self.name}: it lacks the property {key}")
        encoding = self._properties[key].text("encoding")
        if encoding not in allowed:
            raise SplatError(
                f"{self.name}: {key} has the encoding {quoted(encoding)}, which is not supported"
            )
        return encoding

    def _limit(self, key: str, end: str) -> float:
        value = real_number(self._properties[key].values.get(end))
        if value is None or not math.isfinite(value):
            raise self._properties[key].wrong(end, "a finite number")
        return value

    def _data(self, key: str, row_bytes: int, lengths: list[int]) -> bytes:
        fields, most = self._properties[key], row_bytes * max(lengths)
        offset, size = fields.integer("offset"), fields.integer("bytes")
        if offset + size > len(self._payload):
            raise SplatError(f"{self.name}: the chunk is truncated: its {key} block runs past the end")
        self._inflated_bytes += most
        if self._inflated_bytes > CHUNK_BYTES:
            raise too_large(self.name, CHUNK_BYTES, "the inflated chunk")
        stored = self._payload[offset : offset + size]
        if not fields.has("compression"):
            data = bytes(stored[: most + 1])
        elif fields.text("compression") == "gz":
            data = self._inflate(key, stored, most)
        else:
            raise fields.wrong("compression", '"gz"')
        if len(data) > most:
            raise SplatError(f"{self.name}: its {key} block inflates past its stated shape of {most:,} bytes")
        if len(data) not in [row_bytes * length for length in lengths]:
            raise SplatError(f"{self.name}: its {key} block is truncated: {len(data):,} of {most:,} bytes")
        return data

    def _inflate(self, key: str, stored: memoryview, most: int) -> bytes:
        # "gz" is raw DEFLATE, whatever its name says.
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        try:
            return inflater.decompress(stored, most + 1)
        except zlib.error:
            raise SplatError(f"{self.name}: its {key} block is damaged and cannot be inflated") from None


def _unframe(name: str, data: memoryview) -> tuple[Fields, memoryview]:
    """A chunk's description and its payload."""
    if bytes(data[:4]) != b"RADC":
        raise SplatError(f"{name}: {failed_download(bytes(data[:256])) or 'it is not a RAD chunk'}")
    length = json_length(data)
    if length > _DESCRIPTION_BYTES:
        raise too_large(name, _DESCRIPTION_BYTES, "its description")
    start = PREFIX_BYTES + padded(length) + _PAYLOAD_LENGTH_BYTES
    end = start + int.from_bytes(data[start - _PAYLOAD_LENGTH_BYTES : start], "little")
    if end > len(data):
        raise SplatError(f"{name}: the chunk is truncated: it has {len(data):,} of {end:,} bytes")
    return documents.parse(name, bytes(data[PREFIX_BYTES : PREFIX_BYTES + length])), data[start:end]
