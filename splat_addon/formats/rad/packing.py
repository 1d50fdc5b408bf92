"""Decoded rows into the packed form that all formats share."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array
from ...core.chunk import (
    FINE_POSITION_SHIFT,
    LEFT_OUT_SHIFT,
    PAGE_ROWS,
    PALETTE_ENTRY_BYTES,
    Chunk,
    Coding,
    Model,
    Rotation,
)
from ..quantising import ENTRIES, fit_grid, fit_table, smallest_three
from .blocks import Coded, quaternions
from .header import Header
from .splats import RadSplats, density

# Its exponential is 0 in float32.
_LOG_OF_ZERO = -120.0
_BRIGHTEST = 1000.0


def pack(splats: RadSplats, header: Header, links: dict[str, Array]) -> Chunk:
    drawn = splats.drawn
    count = len(drawn)
    rows = -(-count // PAGE_ROWS) * PAGE_ROWS
    padded_records, padded_extras = np.zeros((rows, 16), np.uint8), np.zeros(rows, np.uint32)
    records, extras = padded_records[:count].T, padded_extras[:count]
    tables = np.zeros((2, ENTRIES, 4), np.float32)

    grid, sixteenths = fit_grid(splats.centre, drawn)
    records[0:3], records[4:7] = sixteenths >> 4 & 255, sixteenths >> 12
    for axis in range(3):
        extras |= (sixteenths[axis] & 15) << (FINE_POSITION_SHIFT + 4 * axis)

    rotation, records[3:12:4], left_out = _rotations(splats.orientation, drawn)
    extras |= left_out << LEFT_OUT_SHIFT

    # The last entry of the x scales marks the rows that are not drawn, if there are any.
    marked = not drawn.all()
    for axis in range(3):
        entries = ENTRIES - (marked and axis == 0)
        logs, records[8 + axis] = _indexed(splats.scale, [axis], drawn, _log_scale, entries)
        tables[0, :, axis] = np.exp(logs)
        tables[1, :, axis], records[12 + axis] = _indexed(splats.rgb, [axis], drawn, _colour)
    if marked:
        tables[0, -1, 0], records[8, ~drawn] = -1, ENTRIES - 1
    alphas, records[15] = _indexed(splats.alpha, [0], drawn, lambda alpha: alpha.clip(0, 2))
    tables[0, :, 3] = density(alphas)

    palette = np.zeros((0, PALETTE_ENTRY_BYTES[header.sh_bands]), np.uint8)
    if splats.sh:
        components, length = splats.sh.codes.shape
        palette = np.zeros((length, palette.shape[1]), np.uint8)
        counted = drawn if splats.sh_label is None else np.ones(length, bool)
        tables[1, :, 3], palette.T[:components] = _indexed(
            splats.sh, list(range(components)), counted, _colour
        )
    if splats.sh_label is not None:
        extras |= splats.sh_label
    borrowed = splats.sh_label is not None and not splats.sh
    coding = Coding(
        count=count,
        grid=grid,
        rotation=rotation,
        model=Model.SPARK,
        tables=tables,
        sh_bands=header.sh_bands,
        palette_entries=header.codebook_entries if borrowed else len(palette),
        palette_per_row=bool(splats.sh) and splats.sh_label is None,
        palette_chunk=0 if borrowed else None,
    )
    return Chunk(coding, padded_records, padded_extras, palette, links)


def _log_scale(scale: Array) -> Array:
    return np.maximum(np.log(np.abs(scale)), _LOG_OF_ZERO)


def _colour(value: Array) -> Array:
    return value.clip(-_BRIGHTEST, _BRIGHTEST)


def _indexed(
    coded: Coded,
    components: list[int],
    counted: Array,
    even: Callable[[Array], Array],
    entries: int = ENTRIES,
) -> tuple[Array, Array]:
    """One table for the components, fitted to the `counted` rows, and their indices into it.

    `even` takes values to the scale on which errors matter equally. The table is on that scale.
    """
    levels = even(np.nan_to_num(coded.levels, posinf=0, neginf=0).astype(np.float64))
    codes = coded.codes[components]
    uses = np.bincount((codes if counted.all() else codes[:, counted]).ravel(), minlength=len(levels))
    table, nearest = fit_table(levels, uses, entries)
    return table, nearest[codes]


def _rotations(orientation: Array, drawn: Array) -> tuple[Rotation, Array, Array]:
    """The kind, three bytes a row and the left-out component."""
    if orientation.dtype == np.uint8:
        return Rotation.OCTAHEDRAL, orientation, np.zeros(len(drawn), np.uint32)
    stored, left_out = smallest_three(quaternions(np.where(drawn, orientation, 0)).T)
    return Rotation.SMALLEST_THREE, np.rint(stored).astype(np.uint8), left_out
