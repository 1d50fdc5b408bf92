"""Checks a manifest's boxes against its chunks. Leaves are culled by them, so a wrong one loses splats."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.chunk import Chunk, PositionGrid
from ...core.errors import Misplaced
from ...core.hierarchy import UNBOUNDED, Leaves

# Of a box's longest side. Writers take their boxes before they round the positions.
_SLACK = 0.02
_FLOAT32_ROUNDING = 2.0**-22
_GRID_STEPS = 2


@dataclass(frozen=True)
class Runs:
    """What a manifest says of one chunk. Bytes, so that it compares and hashes as a value."""

    # float64 rows of offset, count, and the low and high corners of the leaf's box.
    table: bytes = b""

    def _columns(self) -> tuple[Array, Array, Array, Array]:
        table = np.frombuffer(self.table).reshape(-1, 8)
        low, high = table[:, 2:5], table[:, 5:]
        slack = _SLACK * (high - low).max(axis=1, keepdims=True) + _FLOAT32_ROUNDING * np.abs(table[:, 2:5])
        return table[:, 0].astype(np.intp), table[:, 1].astype(np.intp), low - slack, high + slack

    def check(self, name: str, chunk: Chunk) -> None:
        """Every splat that is drawn has its centre in its leaf's box."""
        offset, count, low, high = self._columns()
        if not len(offset):
            return
        records, table = chunk.records, chunk.coding.tables[0]
        # Runs may overlap or leave gaps, so each is reduced between its own two ends.
        order = np.argsort(offset)
        ends = np.column_stack([offset, offset + count])[order].ravel()
        q = np.zeros((3, len(records) + 1), np.uint16)
        q[:, :-1] = records[:, 4:7].T
        q <<= 8
        q[:, :-1] |= records[:, 0:3].T
        least, most = (reduce.reduceat(q, ends, axis=1)[:, ::2].T for reduce in (np.minimum, np.maximum))
        for run in order[_is_outside(chunk.coding.grid, least, most, low[order], high[order])]:
            rows = slice(offset[run], offset[run] + count[run])
            is_drawn = (table[records[rows, 15], 3] > 0) & (table[records[rows, 8:11], range(3)] >= 0).all(1)
            drawn = q[:, rows].T[is_drawn]
            if _is_outside(chunk.coding.grid, drawn, drawn, low[run], high[run]).any():
                raise _misplaced(name, f"the run at row {offset[run]:,} lies outside its leaf's bound")

    def check_range(self, name: str, grid: PositionGrid) -> None:
        """What needs no images: every leaf's box meets the range of the chunk's positions."""
        offset, _, low, high = self._columns()
        first, last = grid.positions(np.array([[-_GRID_STEPS], [65535 + _GRID_STEPS]]))
        apart = ((low > last) | (high < first)).any(axis=1)
        if apart.any():
            raise _misplaced(name, f"the run at row {offset[apart][0]:,} lies outside its leaf's bound")


def runs_by_chunk(leaves: Leaves, chunks: int) -> list[Runs]:
    leaf, level = np.nonzero(leaves.count > 0)
    chunk = leaves.chunk[leaf, level]
    table = np.column_stack(
        [leaves.offset[leaf, level], leaves.count[leaf, level], leaves.low[leaf], leaves.high[leaf]]
    )
    ends = np.bincount(chunk, minlength=chunks).cumsum()
    return [Runs(part.tobytes()) for part in np.split(table[np.argsort(chunk, kind="stable")], ends)[:-1]]


def _is_outside(grid: PositionGrid, least: Array, most: Array, low: Array, high: Array) -> Array:
    first, last = (
        grid.positions(end + steps).clip(-UNBOUNDED, UNBOUNDED)
        for end, steps in ((least, float(_GRID_STEPS)), (most, -float(_GRID_STEPS)))
    )
    return np.asarray(((first < low) | (last > high)).any(axis=1))


def _misplaced(name: str, cause: str) -> Misplaced:
    return Misplaced(f"{name}: {cause}; the manifest does not belong to this chunk")
