"""One property's inflated bytes as numbers. Everything is planar: (components, rows)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array

ELEMENT_BYTES = {
    **dict.fromkeys(("r8", "r8_delta", "s8", "s8_delta", "ln_0r8", "oct88r8"), 1),
    **dict.fromkeys(("f16", "f16_lebytes", "ln_f16", "u16"), 2),
    **dict.fromkeys(("f32", "f32_lebytes", "u32"), 4),
}
INTEGERS = ("u16", "u32")
NEED_MIN = ("r8", "r8_delta", "ln_0r8")
NEED_MAX = (*NEED_MIN, "s8", "s8_delta")

_BYTES = np.arange(256, dtype=np.uint8)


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
