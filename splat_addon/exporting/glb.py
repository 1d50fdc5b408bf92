"""A binary glTF with one primitive of `KHR_gaussian_splatting`."""

import json
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from ..core.arrays import Array
from ..core.chunk import SH_C0, Splats
from ..core.errors import SplatError
from ..core.gamut import srgb_to_linear
from ..formats.flat.scan import FlatScan
from .contents import Contents, Plane, as_bytes, without_cores

EXTENSION = "KHR_gaussian_splatting"
FLOAT, BYTE, POINTS, _VERTEX_BUFFER = 5126, 5121, 0, 34962
_MOST_BYTES = 2**32 - 2**16


class GlbWriter:
    def prepare(self, scan: FlatScan, contents: Contents) -> tuple[Array, bool]:
        """The point that positions are taken from, and whether colours are linear."""
        if (size := contents.count * sum(size for _, _, size in _attributes(contents))) > _MOST_BYTES:
            raise SplatError(f"{contents.name}: it would take {size / 2**30:.1f} GB, and a GLB ends at 4")
        return np.zeros(3) if contents.fits_float32 else np.rint(contents.middle), contents.is_linear

    def planes(self, splats: Splats, prepared: tuple[Array, bool]) -> list[Array]:
        splats, (origin, is_linear) = without_cores(splats), prepared
        rotation, colour = np.roll(splats.rotation_wxyz, -1, axis=1), (0.5 + SH_C0 * splats.f_dc).clip(0, 1)
        floats = [
            splats.position - origin,
            rotation,
            splats.scale,
            splats.opacity,
            splats.f_dc,
            *splats.sh.swapaxes(0, 1),
        ]
        fallback = np.column_stack([colour if is_linear else srgb_to_linear(colour), splats.opacity])
        return [*(each.astype("<f4") for each in floats), as_bytes(fallback * 255)]

    def assemble(
        self, file: BinaryIO, planes: Sequence[Plane], contents: Contents, prepared: tuple[Array, bool]
    ) -> None:
        document = _document(contents, prepared[0])
        file.write(head(document, document["buffers"][0]["byteLength"]))
        for plane in planes:
            file.writelines(plane())


def head(document: dict[str, Any], size: int) -> bytes:
    """All that comes before `size` bytes of data."""
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    start = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + size, len(text), b"JSON")
    return start + text + struct.pack("<I4s", size, b"BIN\0")


def _attributes(contents: Contents) -> list[tuple[str, str, int]]:
    """The name, the type and the bytes of each, in the order of the planes."""
    own = [("ROTATION", "VEC4", 16), ("SCALE", "VEC3", 12), ("OPACITY", "SCALAR", 4)]
    own += [
        (f"SH_DEGREE_{band}_COEF_{n}", "VEC3", 12)
        for band in range(contents.sh_bands + 1)
        for n in range(2 * band + 1)
    ]
    return [
        ("POSITION", "VEC3", 12),
        *((f"{EXTENSION}:{name}", kind, size) for name, kind, size in own),
        ("COLOR_0", "VEC4", 4),
    ]


def _document(contents: Contents, origin: Array) -> dict[str, Any]:
    attributes, views, accessors, size = _attributes(contents), [], list[dict[str, Any]](), 0
    for number, (_, kind, row_bytes) in enumerate(attributes):
        length = row_bytes * contents.count
        views.append({"buffer": 0, "byteOffset": size, "byteLength": length, "target": _VERTEX_BUFFER})
        accessors.append(
            {"bufferView": number, "componentType": FLOAT, "count": contents.count, "type": kind}
        )
        size += length
    low, high = (np.array([contents.low, contents.high]) - origin).astype(np.float32).tolist()
    accessors[0] |= {"min": low, "max": high}
    accessors[-1] |= {"componentType": BYTE, "normalized": True}
    space = "lin_rec709_display" if contents.is_linear else "srgb_rec709_display"
    primitive = {
        "mode": POINTS,
        "attributes": {name: number for number, (name, _, _) in enumerate(attributes)},
        "extensions": {EXTENSION: {"kernel": "ellipse", "colorSpace": space}},
    }
    return {
        "asset": {"version": "2.0", "generator": "Splat Stream"},
        "extensionsUsed": [EXTENSION],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0} | ({"translation": origin.tolist()} if origin.any() else {})],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": size}],
    }
