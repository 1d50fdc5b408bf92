"""A glTF's container, nodes, buffers and accessors. It knows nothing of splats."""

import base64
import binascii
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.asset import ReadOptions
from ...core.errors import SplatError
from ...core.geometry import rotation_matrices
from ...sources import Source
from ...sources.base import too_large
from .. import documents
from ..documents import Fields, whole_number
from .scan import check_size
from .staging import RowTable, Staging

GLB_MAGIC = b"glTF"
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}


class ByteRange(NamedTuple):
    path: str
    start: int
    size: int


@dataclass(frozen=True)
class Accessor:
    count: int
    table: RowTable
    is_normalised: bool

    def take(self, rows: Array) -> Array:
        stored = self.table.take(rows)
        if self.is_normalised and stored.dtype.kind != "f":
            return np.maximum(stored / np.float32(np.iinfo(stored.dtype).max), -1)
        return stored.astype(np.float32)


class Document:
    def __init__(self, file: Source, options: ReadOptions) -> None:
        self.file, self._options = file, options
        self._binary: tuple[int, int] | None = None
        self._buffers: dict[int, ByteRange] = {}
        head = file.read_range(options, 0, 20)
        if head.startswith(GLB_MAGIC):
            check_size(file.name, len(head), 20)
            version, size, length = struct.unpack_from("<III", head, 4)
            if version != 2:
                raise SplatError(f"{file.name}: GLB version {version} cannot be read; export it as glTF 2")
            if length > limits.MANIFEST_BYTES:
                raise too_large(file.name, limits.MANIFEST_BYTES, "its JSON")
            check_size(file.name, file.size(options), max(size, 20 + length))
            text = file.read_range(options, 20, length)
            self._binary = (28 + length, max(size - 28 - length, 0))
        else:
            text = file.read(options, limits.MANIFEST_BYTES)
        self.fields = documents.parse(file.name, text)

    def entry(self, kind: str, owner: Fields, key: str) -> Fields:
        """The one of the document's list `kind` whose number is `owner`'s field `key`."""
        return self._numbered(kind, owner.values.get(key))

    def listed(self, kind: str) -> list[Fields]:
        return list(self.fields.children(kind)) if self.fields.has(kind) else []

    def meshes(self) -> Iterator[tuple[Fields, Array]]:
        """Those of the scene, each with its matrix. With no scene, every mesh as it is."""
        if not self.listed("scenes"):
            yield from ((mesh, np.eye(4)) for mesh in self.listed("meshes"))
            return
        scene = self._numbered("scenes", self.fields.values.get("scene", 0))
        waiting = [
            (number, np.eye(4)) for number in reversed(scene.items("nodes") if scene.has("nodes") else [])
        ]
        seen = set()
        while waiting:
            number, parent = waiting.pop()
            node = self._numbered("nodes", number)
            if number in seen:
                raise SplatError(f"{self.file.name}: its nodes form a cycle, or one has two parents")
            seen.add(number)
            with np.errstate(all="ignore"):
                matrix = parent @ _matrix(node)
            if not np.abs(matrix).max() < 1e12:
                raise node.error("matrix", "is not finite, or is far too large")
            if node.has("mesh"):
                yield self.entry("meshes", node, "mesh"), matrix
            waiting += [
                (child, matrix) for child in reversed(node.items("children") if node.has("children") else [])
            ]

    def buffer_files(self) -> list[Source]:
        uris = [buffer.text("uri") for buffer in self.listed("buffers") if buffer.has("uri")]
        return [self.file.sibling(unquote(uri)) for uri in uris if not uri.startswith("data:")]

    def view(self, owner: Fields, staging: Staging) -> ByteRange:
        """The bytes of `owner`'s bufferView."""
        view = self.entry("bufferViews", owner, "bufferView")
        buffer, start = self._buffer(view, staging), _optional(view, "byteOffset")
        check_size(self.file.name, buffer.size, start + view.integer("byteLength"))
        return ByteRange(buffer.path, buffer.start + start, view.integer("byteLength"))

    def accessor(self, owner: Fields, key: str, widths: tuple[int, ...], staging: Staging) -> Accessor:
        fields = self.entry("accessors", owner, key)
        if fields.has("sparse"):
            raise fields.error("sparse", "is not supported for splats")
        if (width := _WIDTHS.get(fields.text("type"))) not in widths:
            raise fields.wrong("type", f"that of {widths[0]} numbers")
        if (component := _COMPONENTS.get(fields.integer("componentType"))) is None:
            raise fields.wrong("componentType", "a type of glTF 2")
        dtype, count = np.dtype((component, (width,))), fields.integer("count", limits.FLAT_SPLATS)
        view, start = self.view(fields, staging), _optional(fields, "byteOffset")
        stride = _optional(self.entry("bufferViews", fields, "bufferView"), "byteStride") or dtype.itemsize
        if (
            not dtype.itemsize <= stride <= limits.ROW_BYTES
            or start + (count - 1) * stride + dtype.itemsize > view.size
        ):
            raise fields.error("count", "does not fit its bufferView")
        table = RowTable(self.file.name, view.path, view.start + start, dtype, stride)
        return Accessor(count, table, fields.values.get("normalized") is True)

    def _numbered(self, kind: str, value: object) -> Fields:
        items, number = self.fields.items(kind), whole_number(value)
        if number is None or not 0 <= number < len(items):
            raise self.fields.error(kind, "lacks an entry that the file refers to")
        return Fields(self.file.name, {f"{kind}[{number}]": items[number]}).child(f"{kind}[{number}]")

    def _buffer(self, view: Fields, staging: Staging) -> ByteRange:
        buffer, number = self.entry("buffers", view, "buffer"), view.integer("buffer")
        if number in self._buffers:
            return self._buffers[number]
        if not buffer.has("uri") and self._binary:
            found = ByteRange(staging.local(self.file), *self._binary)
        elif (uri := buffer.text("uri")).startswith("data:"):
            try:
                data = base64.b64decode(uri.partition(",")[2])
            except (binascii.Error, ValueError):
                raise buffer.error("uri", "is not valid base64") from None
            found = ByteRange(staging.write(("buffer", number), [data]), 0, len(data))
        else:
            file = self.file.sibling(unquote(uri))
            found = ByteRange(staging.local(file), 0, file.size(self._options))
        return self._buffers.setdefault(number, found)


def _optional(fields: Fields, key: str) -> int:
    return fields.integer(key) if fields.has(key) else 0


def _matrix(node: Fields) -> Array:
    def numbers(key: str, default: list[float]) -> Array:
        values = node.numbers(key) if node.has(key) else default
        if len(values) != len(default):
            raise node.wrong(key, f"{len(default)} numbers")
        return np.array(values, np.float64)

    if node.has("matrix"):
        return numbers("matrix", [0.0] * 16).reshape(4, 4).T
    matrix = np.eye(4)
    turn = rotation_matrices(numbers("rotation", [0, 0, 0, 1])[None, [3, 0, 1, 2]])[..., 0]
    matrix[:3, :3], matrix[:3, 3] = turn * numbers("scale", [1, 1, 1]), numbers("translation", [0, 0, 0])
    return matrix
