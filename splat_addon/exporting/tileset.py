"""3D Tiles: a tree over the leaves of the sorted buckets, a GLB for each tile, and the tileset.

Tiles hold SPZ, the one form that CesiumJS draws, in the tileset's own axes about their middles.
"""

import io
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..building.buckets import Writable
from ..core.arrays import Array, expand_ranges
from ..core.chunk import Splats
from ..core.globe import Anchor
from ..core.partition import boxes, spatial_order
from ..core.placement import file_to_world
from ..formats.flat.scan import FlatScan, ScanPart
from . import glb
from .contents import Contents
from .spz import SpzWriter, fractional_bits
from .streamed import SpilledLevel

_PACKED = "KHR_gaussian_splatting_compression_spz_2"
_EXTENSIONS = [glb.EXTENSION, _PACKED]
_TILE_ROWS = 8192
# Viewers refine at 16 pixels of error. A tile's typical splat then has a deviation of two.
_ERROR_IN_SIZES = 8.0

type Buckets = Sequence[Sequence[SpilledLevel]]


@dataclass(frozen=True)
class PlannedTile:
    level: int
    runs: Array  # (3, n): the bucket, the first row and the count of each of its leaves
    children: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class WrittenTile:
    low: Array
    high: Array
    typical_size: float


def plan(buckets: Buckets, contents: Contents, _progress: object) -> list[PlannedTile]:
    """Parents come first. Each has the finest level at which it is no larger than a tile should be."""
    counts = np.hstack([[level.counts for level in levels] for levels in buckets])
    firsts = np.hstack([[np.cumsum(level.counts) - level.counts for level in levels] for levels in buckets])
    bucket = np.arange(len(buckets)).repeat([len(levels[0].counts) for levels in buckets])
    middles = np.vstack([_middles(levels[-1], contents) for levels in buckets])

    def halves(leaves: Array) -> list[Array]:
        if len(leaves) < 2 or counts[0, leaves].sum() <= _TILE_ROWS:
            return [leaves]
        spread = np.ptp(np.quantile(middles[leaves], (0.05, 0.95), axis=0), axis=0)
        order = leaves[np.argsort(middles[leaves, spread.argmax()], kind="stable")]
        sums = counts[0, order].cumsum()
        return np.split(order, [np.clip(np.searchsorted(sums, sums[-1] / 2), 0, len(order) - 2) + 1])

    tiles, waiting = [], [np.arange(len(bucket))]
    for leaves in waiting:
        parts = (
            [quarter for half in halves(leaves) for quarter in halves(half)] if len(counts) > 1 else [leaves]
        )
        level, children = 0, []
        if len(parts) > 1:
            level = min(math.ceil(math.log2(counts[0, leaves].sum() / _TILE_ROWS)), len(counts) - 1)
            children = list(range(len(waiting), len(waiting) + len(parts)))
            waiting += parts
        own = np.sort(leaves)
        tiles.append(
            PlannedTile(level, np.array([bucket[own], firsts[level, own], counts[level, own]]), children)
        )
    return tiles


def write_tiles(
    tiles: dict[Path, PlannedTile],
    buckets: Buckets,
    contents: Contents,
    folder: Writable,
    progress: Callable[[float], None],
) -> list[WrittenTile]:
    written = []
    for done, (path, tile) in enumerate(tiles.items()):
        progress(done / len(tiles))
        bucket, first, count = tile.runs
        splats = Splats.join(
            [
                _read(
                    buckets[number][tile.level],
                    expand_ranges(first[bucket == number], count[bucket == number])[0],
                    contents,
                )
                for number in np.unique(bucket)
            ]
        )
        size = splats.scale.max(axis=1, keepdims=True)
        low, high = (splats.position - 1.1 * size).min(axis=0), (splats.position + 1.1 * size).max(axis=0)
        written.append(WrittenTile(low, high, float(np.median(size))))
        with folder.writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_glb(splats[spatial_order(splats.position)], written[-1].typical_size, contents))
    return written


def write_tileset(
    tiles: Sequence[tuple[str, PlannedTile, WrittenTile]], anchor: Anchor | None, path: Path, folder: Writable
) -> None:
    """Each tile comes with its URI."""

    def described(number: int) -> tuple[dict[str, Any], Array]:
        uri, planned, written = tiles[number]
        children = [described(child) for child in planned.children]
        corners = np.vstack([written.low, written.high, *(own for _, own in children)])
        corners = np.array([corners.min(axis=0), corners.max(axis=0)])
        errors = [_ERROR_IN_SIZES * written.typical_size, *(child["geometricError"] for child, _ in children)]
        box = [*corners.mean(axis=0).tolist(), *np.diag(np.ptp(corners, axis=0) / 2).ravel().tolist()]
        tile = {
            "boundingVolume": {"box": box},
            "geometricError": max(errors) * bool(children),
            "content": {"uri": uri},
        }
        return tile | ({"children": [child for child, _ in children]} if children else {}), corners

    root, corners = described(0)
    root["refine"] = "REPLACE"
    if anchor:
        root["transform"] = anchor.frame.T.ravel().tolist()
    tileset = {
        "asset": {"version": "1.1"},
        # CesiumJS draws splats only where the tileset itself requires them.
        "extensionsUsed": ["3DTILES_content_gltf"],
        "extensions": {
            "3DTILES_content_gltf": dict.fromkeys(("extensionsUsed", "extensionsRequired"), _EXTENSIONS)
        },
        "geometricError": max(float(np.linalg.norm(np.ptp(corners, axis=0))), root["geometricError"]),
        "root": root,
    }
    with folder.writing():
        path.write_text(json.dumps(tileset, separators=(",", ":")))


def _read(level: SpilledLevel, rows: Array, contents: Contents) -> Splats:
    return contents.read(FlatScan([ScanPart(level.rows)]), rows)


def _middles(level: SpilledLevel, contents: Contents) -> Array:
    position = _read(level, np.arange(level.rows.count), contents).position
    return np.asarray(np.mean(boxes(position, position, level.counts), axis=0))


def _glb(splats: Splats, typical_size: float, contents: Contents) -> bytes:
    low, high = splats.position.min(axis=0), splats.position.max(axis=0)
    middle = (low + high) / 2
    own = replace(
        contents, count=len(splats), low=low - middle, high=high - middle, typical_size=typical_size
    )
    bits, packed = fractional_bits(own), io.BytesIO()
    planes = SpzWriter().planes(replace(splats, position=splats.position - middle), bits)
    SpzWriter().assemble(packed, [[plane.tobytes()].__iter__ for plane in planes], own, bits)

    kinds = {
        "POSITION": "VEC3",
        "COLOR_0": "VEC4",
        f"{glb.EXTENSION}:SCALE": "VEC3",
        f"{glb.EXTENSION}:ROTATION": "VEC4",
    }
    for band in range(1, contents.sh_bands + 1):
        kinds |= {f"{glb.EXTENSION}:SH_DEGREE_{band}_COEF_{n}": "VEC3" for n in range(2 * band + 1)}
    accessors: list[dict[str, Any]] = [
        {"componentType": glb.FLOAT, "count": len(splats), "type": kind} for kind in kinds.values()
    ]
    accessors[0] |= {"min": own.low.astype(np.float32).tolist(), "max": own.high.astype(np.float32).tolist()}
    accessors[1] |= {"componentType": glb.BYTE, "normalized": True}
    extension = {
        "kernel": "ellipse",
        "colorSpace": "srgb_rec709_display",
        "extensions": {_PACKED: {"bufferView": 0}},
    }
    primitive = {
        "mode": glb.POINTS,
        "attributes": {name: n for n, name in enumerate(kinds)},
        "extensions": {glb.EXTENSION: extension},
    }
    placed = np.eye(4)
    placed[:3, 3], data = middle, packed.getvalue()
    document = {
        "asset": {"version": "2.0", "generator": "Splat Stream"},
        "extensionsUsed": _EXTENSIONS,
        "extensionsRequired": _EXTENSIONS,
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "matrix": (file_to_world("+Y").T @ placed).T.ravel().tolist()}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "buffers": [{"byteLength": len(data)}],
    }
    data += bytes(-len(data) % 4)
    return glb.head(document, len(data)) + data
