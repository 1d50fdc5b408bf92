"""A Streamed SOG: each bucket's levels, the chunks that they are grouped into, and the manifest."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..building.buckets import Pieces, Writable, in_leaves, spilled
from ..building.merging import coarser_levels
from ..building.steps import coarser_level_count
from ..core.arrays import Array
from ..core.chunk import Splats
from ..core.partition import boxes
from ..formats.flat.scan import FlatScan, ScanPart
from ..formats.flat.staging import RowTable
from .contents import Contents
from .gathering import SpilledRows
from .sog import Codebooks

_CHUNK_ROWS = 1 << 19
# Only this one holds the opacities above 1 with which merged splats keep a surface solid.
_VERSION = 3
_DIGITS = 7

type Report = Callable[[float], None]


@dataclass(frozen=True)
class SpilledLevel:
    """Of one bucket, with a run for each leaf."""

    rows: SpilledRows
    counts: Array
    errors: Array


def sort_bucket(
    pieces: Pieces, contents: Contents, has_levels: bool, stem: Path, folder: Writable, progress: Report
) -> list[SpilledLevel]:
    def spill(splats: Splats, counts: Array, errors: Array) -> SpilledLevel:
        path, rows = f"{stem}-{len(levels)}", spilled(splats)
        with folder.writing():
            rows.tofile(path)
        progress(1 - 0.5 ** len(levels))
        return SpilledLevel(
            SpilledRows(RowTable(contents.name, path, 0, rows.dtype), len(rows)), counts, errors
        )

    splats, counts = in_leaves(pieces, contents.count)
    levels: list[SpilledLevel] = []
    levels.append(spill(splats, counts, np.zeros(len(counts))))
    if has_levels:
        exact = replace(splats, sh=splats.sh.astype(np.float32))
        for level in coarser_levels(exact, counts, coarser_level_count(contents.count)):
            levels.append(spill(*level))
    return levels


def chunks_of(buckets: Sequence[Sequence[SpilledLevel]]) -> Iterator[tuple[str, int, list[SpilledLevel]]]:
    """Each one's name and level. Neighbouring buckets share one, so that a coarse level has few files."""
    for level, parts in enumerate(zip(*buckets, strict=True)):
        groups: list[list[SpilledLevel]] = []
        for part in parts:
            if not groups or sum(each.rows.count for each in (*groups[-1], part)) > _CHUNK_ROWS:
                groups.append([])
            groups[-1].append(part)
        yield from ((f"{level}_{number}", level, group) for number, group in enumerate(groups))


def write_chunk(
    parts: list[SpilledLevel], contents: Contents, path: Path, folder: Writable, progress: Report
) -> Array:
    """Gives (runs, 2, 3): the corners of each run's box."""
    codebooks = Codebooks.of(FlatScan([ScanPart(part.rows) for part in parts]), contents, _VERSION)
    planes, corners = [], []
    for part in parts:
        splats = contents.read(FlatScan([ScanPart(part.rows)]), np.arange(part.rows.count))
        planes.append(codebooks.planes(splats))
        # The margin is for what the codebook rounds.
        centre, reach = codebooks.as_read(splats.position), 1.1 * splats.scale.max(axis=1, keepdims=True)
        corners.append(np.stack(boxes(centre - reach, centre + reach, part.counts), axis=1))
    whole = (np.vstack(own) for own in zip(*planes, strict=True))
    with folder.writing():
        path.mkdir(parents=True)
        for done, (name, data) in enumerate(
            codebooks.files(whole, sum(p.rows.count for p in parts), contents)
        ):
            (path / name).write_bytes(data)
            progress(0.3 + done / 12)
    return np.vstack(corners)


def write_manifest(
    chunks: Sequence[tuple[str, int, list[SpilledLevel], Array]],
    contents: Contents,
    path: Path,
    folder: Writable,
) -> None:
    """A chunk is its file's name, its level, its parts and its runs' boxes."""
    runs: dict[int, list[Array]] = {}
    for number, (_, level, parts, corners) in enumerate(chunks):
        counts, errors = (
            np.hstack([part.counts for part in parts]),
            np.hstack([part.errors for part in parts]),
        )
        columns = [
            np.full(len(counts), number),
            np.cumsum(counts) - counts,
            counts,
            errors,
            corners.reshape(-1, 6),
        ]
        runs.setdefault(level, []).append(np.column_stack(columns))
    table = np.stack([np.vstack(own) for own in runs.values()], axis=1)
    counts = table[..., 2].sum(axis=0).astype(int).tolist()
    manifest = {
        "version": 1,
        "asset": {"generator": "Splat Stream"},
        "count": sum(counts),
        "counts": counts,
        "lodLevels": len(counts),
        "lodErrors": True,
        **({"model": "antialiased"} if contents.is_antialiased else {}),
        "filenames": [name for name, *_ in chunks],
        "tree": _node(table),
    }
    with folder.writing():
        path.write_text(json.dumps(manifest, separators=(",", ":")))


def _node(leaves: Array) -> dict[str, Any]:
    """(leaves, levels, 10): the chunk, offset, count and error of each run, and its box."""
    low, high = leaves[..., 4:7].min(axis=1), leaves[..., 7:].max(axis=1)
    bound = {"min": _outward(low.min(axis=0), -1), "max": _outward(high.max(axis=0), 1)}
    if len(leaves) > 1:
        order = np.argsort((low + high)[:, np.ptp(low + high, axis=0).argmax()], kind="stable")
        return {"bound": bound, "children": [_node(leaves[half]) for half in np.array_split(order, 2)]}
    runs = (
        dict(zip(("file", "offset", "count"), run, strict=True))
        for run in leaves[0, :, :3].astype(int).tolist()
    )
    return {
        "bound": bound,
        "lods": dict(enumerate(runs)),
        "errors": [float(f"{e:.4g}") for e in leaves[0, :, 3]],
    }


def _outward(corner: Array, sign: int) -> list[float]:
    return [float(f"{value + sign * abs(value) * 10 ** (1 - _DIGITS):.{_DIGITS}g}") for value in corner]
