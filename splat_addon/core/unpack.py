"""Packed rows as plain floats: what the shader computes, for the CPU."""

import numpy as np

from .arrays import Array
from .chunk import (
    FINE_POSITION_SHIFT,
    LABEL_MASK,
    LEFT_OUT_SHIFT,
    SH_C0,
    SH_COEFFICIENTS,
    Chunk,
    Rotation,
    Splats,
)

_AXES = np.arange(3)
# For each left-out component, the places in (w, x, y, z) of the three that were kept.
_KEPT = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])


def positions(chunk: Chunk, rows: Array) -> Array:
    """float64 (n, 3), in file coordinates."""
    records = chunk.records[rows]
    fine = chunk.extras[rows][:, None] >> (FINE_POSITION_SHIFT + 4 * _AXES) & 15
    return chunk.coding.grid.positions(records[:, 0:3] + 256.0 * records[:, 4:7] + fine / 16)


def unpack(chunk: Chunk, rows: Array, palette_owner: Chunk | None = None) -> Splats:
    """`palette_owner` is the chunk that `coding.palette_chunk` names, if it names one.

    A splat that is not drawn comes back with no size and no opacity.
    """
    records, tables = chunk.records[rows], chunk.coding.tables
    scale = tables[0][records[:, 8:11], _AXES]
    drawn = (scale >= 0).all(axis=1)
    return Splats(
        position=positions(chunk, rows),
        rotation_wxyz=_rotations(chunk.coding.rotation, records[:, 3:12:4], chunk.extras[rows]),
        scale=np.where(drawn[:, None], scale, 0),
        f_dc=(tables[1][records[:, 12:15], _AXES] - 0.5) / SH_C0,
        opacity=np.where(drawn, tables[0][records[:, 15], 3], 0),
        sh=_harmonics(chunk, rows, palette_owner),
    )


def _rotations(kind: Rotation, stored: Array, extras: Array) -> Array:
    values = stored.astype(np.float32)
    if kind is Rotation.SMALLEST_THREE:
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
