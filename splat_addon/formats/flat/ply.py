"""PLY in the dialects of the trainers, and SuperSplat's compressed PLY."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.asset import ReadOptions
from ...core.chunk import SH_COEFFICIENTS, Model, Splats
from ...core.errors import NotSplats, SplatError
from ...sources import Source
from . import ply_body, ply_header
from .ply_header import Element, PlyHeader
from .scan import (
    FlatFile,
    FlatScan,
    Rows,
    ScanPart,
    by_coefficient,
    check_count,
    check_size,
    dc_of,
    sigmoid,
    with_largest,
)
from .staging import RowTable, Staging

EXTENSIONS = (".ply",)
_POSITION, _RGB = ("x", "y", "z"), ("red", "green", "blue")
_SCALE, _ROTATION, _DC = (
    tuple(f"{name}_{i}" for i in range(count)) for name, count in (("scale", 3), ("rot", 4), ("f_dc", 3))
)
_PACKED = ("packed_position", "packed_rotation", "packed_scale", "packed_color")
_RANGES = {"position": _POSITION, "scale": ("scale_x", "scale_y", "scale_z"), "colour": ("r", "g", "b")}
_CHUNK_ROWS = 256
# A disc of 2DGS has no thickness.
_THIN = 1e-6
_SAMPLED_ROWS = 256


def recognises(name: str, head: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?ply[ \t]*\r?\n", head) is not None


def read_asset(file: Source, options: ReadOptions) -> FlatFile:
    header = ply_header.parse(file.name, file.read_range(options, 0, limits.HEADER_BYTES))
    vertex = header.element("vertex") or Element("vertex", 0)
    is_compressed = _PACKED[0] in vertex.names
    if is_compressed:
        _check_compressed(file.name, header, vertex)
    else:
        _check_plain(file.name, header, vertex)
    check_count(file.name, vertex.count)
    check_size(file.name, file.size(options), ply_body.least_size(header))
    return FlatFile(
        file.name, "compressed PLY" if is_compressed else "PLY", [file], partial(_stage, file, header)
    )


def _check_plain(name: str, header: PlyHeader, vertex: Element) -> None:
    if header.element("codebook_centers"):
        raise SplatError(f"{name}: it is a reduced 3DGS file with codebooks; export it as a plain PLY")
    if not {_SCALE[0], _ROTATION[0]} & {*vertex.names}:
        if (faces := header.element("face")) and faces.count:
            raise NotSplats(f"{name}: it is a mesh, not splats; open it with File > Import > Stanford PLY")
        raise NotSplats(
            f"{name}: it is a point cloud, not splats: its points have no scale or rotation. Export the "
            "trained scene as Gaussian splats, or open the points with File > Import > Stanford PLY"
        )
    colour = _RGB if _DC[0] not in vertex.names and _RGB[0] in vertex.names else _DC
    opacity = "opacity_linear" if "opacity_linear" in vertex.names else "opacity"
    _require(
        name, vertex, [*_POSITION, *_SCALE[:2], *_ROTATION, *colour, opacity, *_rest(name, vertex.names)]
    )


def _check_compressed(name: str, header: PlyHeader, vertex: Element) -> None:
    chunk, sh = header.element("chunk") or Element("chunk", 0), header.element("sh")
    _require(name, vertex, _PACKED)
    kinds = [kind for kind in _RANGES if kind != "colour" or "min_r" in chunk.names]
    _require(
        name, chunk, [f"{end}_{own}" for end in ("min", "max") for kind in kinds for own in _RANGES[kind]]
    )
    if sh:
        _require(name, sh, _rest(name, sh.names))
    if chunk.count * _CHUNK_ROWS < vertex.count or (sh and sh.count < vertex.count):
        raise SplatError(f"{name}: it has too few chunks or SH rows for its {vertex.count:,} splats")


def _require(name: str, element: Element, columns: Sequence[str]) -> None:
    present = set(element.names)
    if missing := [column for column in columns if column not in present]:
        raise SplatError(
            f"{name}: its element {element.name} lacks the column {missing[0]}, which splats need"
        )


def _rest(name: str, columns: Sequence[str]) -> list[str]:
    count = sum(column.startswith("f_rest_") for column in columns)
    if count / 3 not in SH_COEFFICIENTS:
        raise SplatError(f"{name}: it has {count} f_rest columns; SH have 9, 24, 45 or 72")
    return [f"f_rest_{i}" for i in range(count)]


def _stage(file: Source, header: PlyHeader, staging: Staging) -> FlatScan:
    vertex = header.element("vertex")
    assert vertex
    is_compressed = _PACKED[0] in vertex.names
    wanted = ("vertex", "chunk", "sh") if is_compressed else ("vertex",)
    tables = ply_body.tables(file.name, staging.local(file), header, wanted, staging)
    has_byte_colours = dict(vertex.properties).get("red", ("",))[0].endswith("u1")
    rows: Rows = (
        CompressedRows(vertex.count, tables["vertex"], tables["chunk"], tables.get("sh"))
        if is_compressed
        else PlainRows(vertex.count, tables["vertex"], 255 if has_byte_colours else 1)
    )
    mode = header.says(r"SplatRenderMode: *(\w+)")
    is_antialiased = (mode and mode[1].lower() == "mip") or header.says(r"postshot\.anti_aliasing=1")
    has_thickness = is_compressed or _SCALE[2] in vertex.names
    return FlatScan(
        [ScanPart(rows, is_linear=bool(header.says(r"postshot\.color\.eotf=linear")))],
        header.upright,
        Model.ANTIALIASED if is_antialiased and has_thickness else Model.STANDARD,
        _warning(rows),
    )


def _warning(rows: Rows) -> str:
    with np.errstate(all="ignore"):
        sample = rows.read(np.arange(0, rows.count, rows.count // _SAMPLED_ROWS + 1))
    if len(sample) > 16 and sample.scale[:, :2].min() >= 1:
        return "no splat is under a unit wide: its scales may have been stored without their logarithm"
    return ""


def _columns(rows: Any, names: Sequence[str], dtype: type = np.float32) -> Array:
    types = {field[0] for field in rows.dtype.fields.values()}
    if len(types) == 1:
        whole = np.ascontiguousarray(rows).view(types.pop()).reshape(len(rows), len(rows.dtype))
        return whole.take([rows.dtype.names.index(name) for name in names], axis=1).astype(dtype, copy=False)
    return np.array([rows[name] for name in names], dtype).reshape(len(names), len(rows)).T


def _bands(table: RowTable | None) -> int:
    return SH_COEFFICIENTS.index(len(_rest("", table.dtype.names or ())) // 3) if table else 0


@dataclass(frozen=True)
class PlainRows:
    count: int
    vertex: RowTable
    white: int  # in the columns red, green and blue

    @property
    def sh_bands(self) -> int:
        return _bands(self.vertex)

    def read(self, rows: Array) -> Splats:
        table: Any = self.vertex.take(rows)
        names, take = table.dtype.names, partial(_columns, table)
        scale = np.exp(take([name for name in _SCALE if name in names]))
        scale = np.pad(scale, ((0, 0), (0, 3 - scale.shape[1])), constant_values=_THIN)
        is_linear = "opacity_linear" in names
        opacity = take(["opacity_linear"])[:, 0] if is_linear else sigmoid(take(["opacity"])[:, 0])
        if "filter_3D" in names:
            filtered = np.hypot(scale, take(["filter_3D"]))
            scale, opacity = filtered, opacity * np.nan_to_num(scale / filtered, nan=1).prod(axis=1)
        f_dc = take(_DC) if _DC[0] in names else dc_of(take(_RGB) / np.float32(self.white))
        sh = by_coefficient(take(_rest("", names)))
        return Splats(take(_POSITION, np.float64), take(_ROTATION), scale, f_dc, opacity, sh)


@dataclass(frozen=True)
class CompressedRows:
    count: int
    vertex: RowTable
    chunk: RowTable
    sh: RowTable | None

    @property
    def sh_bands(self) -> int:
        return _bands(self.sh)

    def read(self, rows: Array) -> Splats:
        position, rotation, scale, colour = _columns(self.vertex.take(rows), _PACKED, np.uint32).T
        numbers, owner = np.unique(rows // _CHUNK_ROWS, return_inverse=True)
        chunks: Any = self.chunk.take(numbers)

        def between(kind: str, shares: Array) -> Array:
            if f"min_{_RANGES[kind][0]}" not in chunks.dtype.names:
                return shares
            low, high = (
                _columns(chunks, [f"{end}_{own}" for own in _RANGES[kind]], np.float64)[owner]
                for end in ("min", "max")
            )
            return np.asarray(low + (high - low) * shares)

        rgba, sh = _shares(colour, (8, 8, 8, 8)), np.zeros((len(rows), 0), np.float32)
        if self.sh:
            stored = _columns(self.sh.take(rows), _rest("", self.sh.dtype.names or ()))
            sh = np.select([stored == 0, stored == 255], [-4, 4], (stored + 0.5) / 32 - 4).astype(np.float32)
        return Splats(
            between("position", _shares(position, (11, 10, 11))),
            with_largest((_shares(rotation, (10, 10, 10)) - 0.5) * 2**0.5, rotation >> 30),
            np.exp(between("scale", _shares(scale, (11, 10, 11)))).astype(np.float32),
            dc_of(between("colour", rgba[:, :3])).astype(np.float32),
            rgba[:, 3].astype(np.float32),
            by_coefficient(sh),
        )


def _shares(words: Array, widths: tuple[int, ...]) -> Array:
    """Fields of these widths, the last in the lowest bits, from 0 to 1."""
    shifts, most = sum(widths) - np.cumsum(widths), (1 << np.array(widths)) - 1
    return np.asarray((words[:, None] >> shifts & most) / most)
