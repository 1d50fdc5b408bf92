"""A manifest's tree, flattened to arrays of leaves, and the check that its boxes hold their splats."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.asset import UNBOUNDED, Leaves
from ...core.chunk import Chunk, PositionGrid
from ...core.errors import Misplaced, SplatError, quoted
from ..documents import Fields, real_number, whole_number

_LEVEL_OF_KEY = {str(level): level for level in range(limits.LEVELS)}
_RUN_KEYS = ("file", "offset", "count")
_LARGEST_ERROR = float(np.finfo(np.float32).max)
# Of a box's longest side. Writers take their boxes before they round the positions.
_SLACK = 0.02
_FLOAT32_ROUNDING = 2.0**-22
_GRID_STEPS = 2


class _Fault(Exception):
    """What is wrong with a node, as a clause that follows the node's path."""


class _Leaf(NamedTuple):
    # Bytes rather than numbers: they are small, join in one call, and cost the garbage collector nothing.
    bound: bytes  # float64: min, max
    runs: bytes  # int32 for each run with splats: level, file, offset, count
    errors: bytes  # float64 for each of those runs; NaN where there is none


def compact_leaf(node: dict[str, Any]) -> object:
    """A hook for the JSON parser that shrinks each leaf as soon as it is read.

    The hook cannot know whether an object is part of the tree, so a faulty one is left for the walk.
    """
    if "lods" not in node or "tree" in node or node["lods"] is None or node.get("children"):
        return node
    try:
        return _leaf(node)
    except _Fault:
        return node


def read_leaves(manifest: Fields, levels: int, files: int) -> Leaves:
    """`manifest` was parsed with `compact_leaf`. Leaves that are empty at every level are left out."""
    leaves = _walk(manifest) if files or manifest.has("tree") else []
    bounds = _joined((leaf.bound for leaf in leaves), np.float64).reshape(-1, 6).clip(-UNBOUNDED, UNBOUNDED)
    level, file, offset, count = _joined((leaf.runs for leaf in leaves), np.int32).reshape(-1, 4).T
    if level.max(initial=-1) >= levels:
        raise manifest.error("lodLevels", f"is {levels}, but a leaf has level {level.max()}")
    if file.max(initial=-1) >= files:
        raise manifest.error("filenames", f"has {files} entries, so file index {file.max()} is out of range")
    owner = np.repeat(np.arange(len(leaves)), np.array([len(leaf.runs) // 16 for leaf in leaves], int))

    def table(values: Array, empty: int, dtype: type) -> Array:
        result: Array = np.full((len(leaves), max(levels, 1)), empty, dtype)
        result[owner, level] = values
        return result

    errors = _joined((leaf.errors for leaf in leaves), np.float64)
    problem = _errors_problem(manifest, errors)
    return Leaves(
        low=bounds[:, :3].copy(),
        high=bounds[:, 3:].copy(),
        chunk=table(file, -1, np.int32),
        offset=table(offset, 0, np.int32),
        count=table(count, 0, np.int32),
        errors=None if problem else table(errors, 0, np.float32),
        errors_problem=problem,
    )


def too_many_leaves(name: str) -> SplatError:
    return SplatError(f"{name}: it has more than the limit of {limits.LEAVES:,} leaves")


def _joined(parts: Iterable[bytes], dtype: type) -> Array:
    return np.frombuffer(b"".join(parts), dtype)


def _errors_problem(manifest: Fields, errors: Array) -> str:
    if manifest.values.get("lodErrors") is not True:
        return "the manifest has no lodErrors"
    if missing := np.count_nonzero(~(np.abs(errors) <= _LARGEST_ERROR)):
        return f"the manifest's errors are missing, null or not finite for {missing:,} of its runs"
    if negative := np.count_nonzero(errors < 0):
        return f"the manifest's errors are negative for {negative:,} of its runs"
    return ""


def _walk(manifest: Fields) -> list[_Leaf]:
    if not manifest.has("tree"):
        raise manifest.wrong("tree", "an object")
    leaves: list[_Leaf] = []
    # Each open branch with how many leaves came before it, and which of its children the walk is in.
    stack: list[tuple[Any, int]] = []
    path: list[int] = []
    node = manifest.values["tree"]
    try:
        while True:
            if not isinstance(node, _Leaf):
                if len(stack) >= limits.TREE_DEPTH:
                    raise manifest.error("tree", f"is deeper than the limit of {limits.TREE_DEPTH}")
                _check_branch(node)
                stack.append((node, len(leaves)))
                path.append(-1)
            elif node.runs:
                leaves.append(node)
            while stack and path[-1] + 1 == len(stack[-1][0]["children"]):
                branch, leaves_before = stack.pop()
                path.pop()
                # Writers leave the bound of an empty region null or inverted.
                if len(leaves) > leaves_before and "bound" in branch:
                    _bound(branch)
            if not stack:
                break
            path[-1] += 1
            node = stack[-1][0]["children"][path[-1]]
    except _Fault as fault:
        where = "".join(f".children[{index}]" for index in path)
        raise manifest.error(f"tree{where}:", str(fault)) from None
    if len(leaves) > limits.LEAVES:
        raise too_many_leaves(manifest.file)
    return leaves


def _check_branch(node: object) -> None:
    if not isinstance(node, dict):
        raise _Fault(f"a node must be an object, not {quoted(node)}")
    if node.get("lods") is not None and not node.get("children"):
        _leaf(node)
    if node.get("lods"):
        raise _Fault("a node must have either children or lods, not both")
    if not isinstance(node.get("children"), list):
        raise _Fault("a node must have either a list of children or lods")


def _leaf(node: dict[str, Any]) -> _Leaf:
    lods = node["lods"]
    if not isinstance(lods, dict):
        raise _Fault(f"lods must be an object, not {quoted(lods)}")
    runs: list[int] = []
    for key, run in lods.items():
        try:
            level, file, offset, count = _LEVEL_OF_KEY[key], run["file"], run["offset"], run["count"]
            usual = type(file) is type(offset) is type(count) is int and 0 <= file < limits.CHUNKS
        except (KeyError, TypeError):
            usual = False
        if usual and 0 <= offset < offset + count <= limits.IMAGE_PIXELS:
            runs += (level, file, offset, count)
        else:
            runs += _unusual_run(key, run)
    if not runs:
        return _Leaf(b"", b"", b"")
    errors = _errors(node.get("errors"), runs[::4])
    return _Leaf(array("d", _bound(node)).tobytes(), array("i", runs).tobytes(), array("d", errors).tobytes())


def _unusual_run(key: str, run: object) -> list[int]:
    """The slow path: an empty run, a run spelled with floats, or a fault."""
    if key not in _LEVEL_OF_KEY:
        raise _Fault(
            f"lods has the key {quoted(key)}, which is not a level below the limit of {limits.LEVELS}"
        )
    if run is None or (isinstance(run, dict) and whole_number(run.get("count")) == 0):
        return []
    if not isinstance(run, dict):
        raise _Fault(f"level {key} must be an object, not {quoted(run)}")
    numbers = []
    for field in _RUN_KEYS:
        number = whole_number(run.get(field))
        if number is None:
            raise _Fault(f"level {key}'s {field} must be a whole number, not {quoted(run.get(field))}")
        numbers.append(number)
    file, offset, count = numbers
    if not 0 <= file < limits.CHUNKS:
        raise _Fault(f"level {key}'s file index {quoted(file)} is out of range")
    if offset < 0 or count < 0:
        raise _Fault(f"level {key}'s offset and count must not be negative")
    if offset + count > limits.IMAGE_PIXELS:
        raise _Fault(f"level {key}'s run goes past the limit of {limits.IMAGE_PIXELS:,} splats in a chunk")
    return [_LEVEL_OF_KEY[key], *numbers]


def _errors(errors: object, levels: list[int]) -> list[float]:
    if not isinstance(errors, list):
        return [math.nan] * len(levels)
    numbers = [real_number(errors[level]) if level < len(errors) else None for level in levels]
    return [math.nan if number is None else number for number in numbers]


def _bound(node: dict[str, Any]) -> list[float]:
    bound = node.get("bound")
    numbers: list[float] = []
    for key in ("min", "max"):
        corner = bound.get(key) if isinstance(bound, dict) else None
        if not isinstance(corner, list) or len(corner) != 3:
            raise _Fault(f"bound.{key} must be a list of 3 numbers")
        for value in corner:
            number = value if type(value) is float else real_number(value)
            if number is None or not math.isfinite(number):
                raise _Fault(f"bound.{key} holds {quoted(value)}, which is not a finite number")
            numbers.append(number)
    if numbers[0] > numbers[3] or numbers[1] > numbers[4] or numbers[2] > numbers[5]:
        raise _Fault("the bound is inverted: min is above max")
    return numbers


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
