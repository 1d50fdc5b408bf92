"""Exact splats into the packed form, with tables fitted to them and SH for every row."""

import numpy as np

from ..core.arrays import Array
from ..core.chunk import (
    FINE_POSITION_SHIFT,
    FINE_ROTATION_SHIFT,
    LEFT_OUT_SHIFT,
    PAGE_ROWS,
    PALETTE_ENTRY_BYTES,
    SH_C0,
    SH_COEFFICIENTS,
    Chunk,
    Coding,
    Model,
    Rotation,
    Splats,
)
from .quantising import ENTRIES, HALVES, fit_grid, fit_table, half_codes, smallest_three

# An axis that is this many times thinner than the splat's longest cannot be seen, and needs no entries.
_THINNEST = np.float32(1e-4)
_SMALLEST_SCALE = np.float32(1e-30)
_SAMPLED_ROWS = 4096


def pack(splats: Splats, model: Model) -> Chunk:
    count, bands = len(splats), SH_COEFFICIENTS.index(splats.sh.shape[1])
    rows = count + -count % PAGE_ROWS
    padded_records, padded_extras = np.zeros((rows, 16), np.uint8), np.zeros(rows, np.uint32)
    records, extras = padded_records[:count].T, padded_extras[:count]
    tables = np.zeros((2, ENTRIES, 4), np.float32)

    grid, sixteenths = fit_grid(np.ascontiguousarray(splats.position.T), np.ones(count, bool))
    records[0:3], records[4:7] = sixteenths >> 4 & 255, sixteenths >> 12
    stored, left_out = smallest_three(splats.rotation_wxyz)
    eighths = np.rint(8 * stored).astype(np.uint32)
    records[3:12:4] = eighths >> 3
    extras |= left_out << LEFT_OUT_SHIFT

    scale = np.ascontiguousarray(splats.scale.T)
    scale = np.maximum(scale, scale.max(axis=0) * _THINNEST + _SMALLEST_SCALE)
    for axis in range(3):
        tables[0, :, axis], own = _scale_eighths(scale[axis])
        records[8 + axis] = own >> 3
        extras |= (own & 7) << 3 * axis | (eighths[axis] & 7) << FINE_ROTATION_SHIFT + 3 * axis
        extras |= (sixteenths[axis] & 15) << FINE_POSITION_SHIFT + 4 * axis
        table, records[12 + axis] = _indexed(splats.f_dc[:, axis])
        tables[1, :, axis] = 0.5 + SH_C0 * table
    tables[0, :, 3], records[15] = _indexed(splats.opacity)
    palette = np.zeros((count if bands else 0, PALETTE_ENTRY_BYTES[bands]), np.uint8)
    if bands:
        tables[1, :, 3], palette[:, : splats.sh[0].size] = _indexed(splats.sh.reshape(count, -1))
    coding = Coding(count, grid, Rotation.REFINED, model, tables, bands, len(palette), bands > 0)
    return Chunk(coding, padded_records, padded_extras, palette)


def _scale_eighths(scale: Array) -> tuple[Array, Array]:
    """A table, and places in it. Half its entries go where the scales are, and half evenly by ratio."""
    logs = np.sort(np.log(np.append(scale[:: len(scale) // _SAMPLED_ROWS + 1], (scale.min(), scale.max()))))
    shares = np.linspace(0, 1, len(logs)) + (logs - logs[0]) / (logs[-1] - logs[0] or 1)
    table = np.exp(np.interp(np.linspace(0, shares[-1], ENTRIES), shares, logs)).astype(np.float32)
    return table, np.rint(np.interp(scale, table, 8 * np.arange(ENTRIES))).astype(np.uint32)


def _indexed(values: Array) -> tuple[Array, Array]:
    table, nearest = fit_table(
        HALVES, np.bincount((codes := half_codes(values)).ravel(), minlength=len(HALVES))
    )
    return table, nearest[codes]
