"""The packed form of splats: what every format decodes to, the cache stores and the GPU reads.

A row is 20 bytes and stays quantised; the shader does the look-ups. `records` is uint8 (rows, 16):

    0-2   position, low bytes     3   rotation byte 0
    4-6   position, high bytes    7   rotation byte 1
    8-10  scale indices           11  rotation byte 2
    12-14 colour indices          15  opacity index

`extras` is uint32: bits 0-17 the SH label, 18-19 the left-out quaternion component of
`Rotation.SMALLEST_THREE`, 20-31 four further position bits for each of x, y and z.
With `Rotation.REFINED` there is no label. Bits 0-8 then add eighths of a step to the three scale
indices, and bits 9-17 to the three rotation bytes.
"""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from .arrays import Array, Columns

PAGE_ROWS = 64
SH_C0 = 0.28209479177387814
LABEL_MASK = (1 << 18) - 1
FINE_ROTATION_SHIFT = 9
LEFT_OUT_SHIFT = 18
FINE_POSITION_SHIFT = 20
SH_COEFFICIENTS = (0, 3, 8, 15, 24)
# Palette entries are padded to whole 16-byte texels.
PALETTE_ENTRY_BYTES = (0, 16, 32, 48, 80)
# Splats further out are not drawn, and a float32 could not hold their grid's unit.
_LARGEST_LOG_ANCHOR = 35.0
_AXES = np.arange(3)
# For each left-out component, the places in (w, x, y, z) of the three that were kept.
_KEPT = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])


class Rotation(IntEnum):
    SMALLEST_THREE = 0  # SOG 1 and 2
    ROTATION_VECTOR = 1  # SOG 3
    OCTAHEDRAL = 2  # RAD's oct88r8
    REFINED = 3  # SMALLEST_THREE with further bits, as in the levels that we build


class Model(IntEnum):
    """How opacity becomes pixels."""

    STANDARD = 0  # opacity above 1 grows a solid core
    ANTIALIASED = 1  # the same, with a smaller screen filter that conserves energy
    SPARK = 2  # as STANDARD up to 1; a value above 1 is Spark's density D, drawn by Spark's rule


@dataclass(frozen=True)
class PositionGrid:
    """position = origin + unit * sign(t) * (exp|t| - 1), where t = low + step * q.

    q is the 16-bit value plus the four further bits as sixteenths.
    """

    low: tuple[float, float, float]
    step: tuple[float, float, float]
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    unit: float = 1.0

    def positions(self, q: Array) -> Array:
        t = np.asarray(self.low) + np.asarray(self.step) * q
        return np.asarray(self.origin) + self.unit * np.copysign(np.expm1(np.abs(t)), t)

    @cached_property
    def anchored(self) -> Array:
        """The same grid, as rows of low, step, unit and origin, with its origin among its own positions.

        Single precision is then enough for a position relative to that origin, wherever the chunk lies.
        """
        low, step = np.array(self.low), np.array(self.step)
        t = np.clip(0, low, low + step * 65535).clip(-_LARGEST_LOG_ANCHOR, _LARGEST_LOG_ANCHOR)
        origin = self.origin + self.unit * np.copysign(np.expm1(np.abs(t)), t)
        return np.array([low - t, step, self.unit * np.exp(np.abs(t)), origin])


@dataclass(frozen=True)
class Coding:
    """What turns a chunk's bytes into splats."""

    count: int
    grid: PositionGrid
    rotation: Rotation
    model: Model
    # float32 (2, 256, 4), all finite, indexed by a record's byte.
    # [0]: linear scale x, y, z and opacity. [1]: 0.5 + 0.28209479 f_dc for r, g, b, and SH value.
    # A negative scale marks a splat that is not drawn.
    tables: Array
    sh_bands: int = 0
    # A label at or past this count means no SH.
    palette_entries: int = 0
    # Entry i belongs to row i, whatever the label, so only the entries of resident rows are uploaded.
    palette_per_row: bool = False
    # The scene's chunk whose palette the labels index, when it is not this one.
    palette_chunk: int | None = None
    # What the user should know of how it is drawn, as a clause.
    warning: str = ""


@dataclass(frozen=True)
class Chunk:
    coding: Coding
    # Both are padded with zeros to a multiple of PAGE_ROWS rows.
    records: Array
    extras: Array
    # uint8 (entries, PALETTE_ENTRY_BYTES[sh_bands]); byte 3 j + c is coefficient j of channel c.
    # It has no rows when there is no SH or when `palette_chunk` holds it.
    palette: Array
    # Per-row arrays for the CPU alone, such as a row hierarchy's links.
    links: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Splats(Columns):
    """Splats as plain floats, in file coordinates."""

    position: Array  # (n, 3)
    rotation_wxyz: Array  # (n, 4)
    scale: Array  # (n, 3), linear
    f_dc: Array  # (n, 3)
    opacity: Array  # (n,)
    sh: Array  # (n, coefficients, 3)


def positions(chunk: Chunk, rows: Array) -> Array:
    """float64 (n, 3), in file coordinates."""
    records = chunk.records[rows]
    fine = chunk.extras[rows][:, None] >> (FINE_POSITION_SHIFT + 4 * _AXES) & 15
    return chunk.coding.grid.positions(records[:, 0:3] + 256.0 * records[:, 4:7] + fine / 16)


def places(chunk: Chunk, rows: Array) -> tuple[Array, Array]:
    """Their positions, and about their longest scales."""
    return positions(chunk, rows), chunk.coding.tables[0][chunk.records[rows, 8:11], _AXES].max(axis=1)


def without_harmonics(chunk: Chunk) -> Chunk:
    return replace(chunk, coding=replace(chunk.coding, sh_bands=0))


def unpack(chunk: Chunk, rows: Array, palette_owner: Chunk | None = None) -> Splats:
    """`palette_owner` is the chunk that `coding.palette_chunk` names, if it names one.

    A splat that is not drawn comes back with no size and no opacity.
    """
    records, tables = chunk.records[rows], chunk.coding.tables
    scale = tables[0][records[:, 8:11], _AXES]
    if chunk.coding.rotation is Rotation.REFINED:
        following = tables[0][np.minimum(records[:, 8:11], 254) + 1, _AXES]
        scale += (following - scale) * _eighths(chunk.extras[rows])
    drawn = (scale >= 0).all(axis=1)
    return Splats(
        position=positions(chunk, rows),
        rotation_wxyz=_rotations(chunk.coding.rotation, records[:, 3:12:4], chunk.extras[rows]),
        scale=np.where(drawn[:, None], scale, 0),
        f_dc=(tables[1][records[:, 12:15], _AXES] - 0.5) / SH_C0,
        opacity=np.where(drawn, tables[0][records[:, 15], 3], 0),
        sh=_harmonics(chunk, rows, palette_owner),
    )


def _eighths(bits: Array) -> Array:
    return (bits[:, None] >> (3 * _AXES).astype(np.uint32) & 7).astype(np.float32) / 8


def _rotations(kind: Rotation, stored: Array, extras: Array) -> Array:
    values = stored.astype(np.float32)
    if kind is Rotation.REFINED:
        values += _eighths(extras >> FINE_ROTATION_SHIFT)
    if kind in (Rotation.SMALLEST_THREE, Rotation.REFINED):
        wxyz = _from_smallest_three(values, extras >> LEFT_OUT_SHIFT & 3)
    elif kind is Rotation.ROTATION_VECTOR:
        vector = (values - 128) / 127
        length = np.linalg.norm(vector, axis=1, keepdims=True)
        wxyz = np.hstack([np.cos(length * np.pi / 2), vector * np.sinc(length / 2) * np.pi / 2])
    else:
        wxyz = _from_octahedral(values)
    return wxyz / np.linalg.norm(wxyz, axis=1, keepdims=True)


def _from_smallest_three(values: Array, left_out: Array) -> Array:
    kept = (values * 2 / 255 - 1) * 0.5**0.5
    largest = np.sqrt(np.maximum(0, 1 - (kept**2).sum(axis=1, keepdims=True)))
    wxyz = np.repeat(largest, 4, axis=1)
    np.put_along_axis(wxyz, _KEPT[left_out], kept, axis=1)
    return wxyz


def _from_octahedral(values: Array) -> Array:
    xy = values[:, :2] * 2 / 255 - 1
    z = 1 - np.abs(xy).sum(axis=1, keepdims=True)
    axis = np.hstack([xy - np.copysign(np.maximum(-z, 0), xy), z])
    axis /= np.linalg.norm(axis, axis=1, keepdims=True)
    half_angle = values[:, 2:] * (np.pi / 510)
    return np.hstack([np.cos(half_angle), axis * np.sin(half_angle)])


def _harmonics(chunk: Chunk, rows: Array, palette_owner: Chunk | None) -> Array:
    coefficients = SH_COEFFICIENTS[chunk.coding.sh_bands]
    sh = np.zeros((len(rows), coefficients, 3), np.float32)
    if not coefficients:
        return sh
    owner = chunk if chunk.coding.palette_chunk is None else palette_owner
    if owner is None:
        raise ValueError("this chunk's palette lies in another chunk, which was not given")
    labels = rows if chunk.coding.palette_per_row else chunk.extras[rows] & LABEL_MASK
    known = labels < min(chunk.coding.palette_entries, len(owner.palette))
    entries = owner.palette[labels[known], : 3 * coefficients]
    sh[known] = owner.coding.tables[1][entries, 3].reshape(-1, coefficients, 3)
    return sh
