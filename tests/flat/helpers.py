"""Small files in each format, written from the formats' descriptions and not by the readers' code."""

import gzip
import json
import struct

import numpy as np
import zstandard

from benchmarks import ply_writer
from splat_addon.core.chunk import SH_C0, Splats
from splat_addon.core.geometry import covariances
from splat_addon.formats.flat.staging import Staging
from splat_addon.formats.opening import open_asset
from tests.support import sog_writer

K = "KHR_gaussian_splatting"


def exact(splats):
    """From those of `sog_writer`."""
    rest = (splats.rotation_wxyz, splats.scale, (splats.color - 0.5) / SH_C0, splats.opacity, splats.sh)
    return Splats(splats.position, *(each.astype(np.float32) for each in rest))


def some_splats(count=40, bands=1, **options):
    return exact(sog_writer.random_splats(count, bands=bands, **options))


def staged(path, options, folder):
    return open_asset(str(path), options).stage(Staging(folder / "staged", options, lambda _: None))


def read_all(path, options):
    scan = staged(path, options, options.cache.folder / path.name)
    return scan.read(np.arange(scan.count))[0]


def assert_same(found, expected, tolerance=1e-5):
    for name in ("position", "f_dc", "opacity", "sh"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), 0, tolerance, err_msg=name)
    ours, theirs = (covariances(each.rotation_wxyz, each.scale) for each in (found, expected))
    np.testing.assert_allclose(ours, theirs, 0, tolerance * theirs.max() * 2)


def _bytes(values):
    return np.rint(values).clip(0, 255).astype("u1")


def ply(splats):
    columns = ply_writer.columns_of(splats)
    return (
        ply_writer.header(columns, len(splats)) + np.column_stack([*columns.values()]).astype("<f4").tobytes()
    )


def text_ply(splats):
    columns = ply_writer.columns_of(splats)
    lines = (" ".join(map(str, row)) + "\n" for row in np.column_stack([*columns.values()]).tolist())
    return ply_writer.header(columns, len(splats), kind="ascii") + "".join(lines).encode()


def compressed_ply(count=40):
    """Of arbitrary splats."""
    limits = [f"{end}_{kind}{axis}" for kind in ("", "scale_") for end in ("min", "max") for axis in "xyz"]
    chunk = ["element chunk 1", *(f"property float {name}" for name in limits)]
    names = [f"packed_{name}" for name in ("position", "rotation", "scale", "color")]
    body = np.repeat([-1, 1, -4, -2], 3).astype("<f4").tobytes() + np.random.default_rng(0).bytes(16 * count)
    return ply_writer.header(names, count, chunk, number="uint") + body


def spz(splats, version=2, flags=0, tail=b""):
    fixed = np.rint(splats.position * 4096).astype("<i4", order="C").view("u1").reshape(-1, 4)[:, :3]
    xyzw = splats.rotation_wxyz[:, [1, 2, 3, 0]]
    if version == 2:
        rotation = _bytes((xyzw[:, :3] * np.sign(xyzw[:, 3:]) + 1) * 127.5)
    else:
        rotation = np.zeros(len(splats), "<u4")
        for row, own in enumerate(xyzw):
            word = largest = int(np.abs(own).argmax())
            for value in np.delete(own * np.sign(own[largest]), largest):
                word = word << 10 | 512 * int(value < 0) | round(abs(value) * 511 * 2**0.5)
            rotation[row] = word
    planes = [fixed, _bytes(splats.opacity * 255), _bytes((splats.f_dc * 0.15 + 0.5) * 255)]
    planes += [_bytes((np.log(splats.scale) + 10) * 16), rotation, _bytes(splats.sh * 128 + 128)]
    planes = [plane.tobytes() for plane in planes if plane.size]
    bands = sog_writer.COEFFICIENTS.index(splats.sh.shape[1])
    head = struct.pack(
        "<4sIIBBBB", b"NGSP", version, len(splats), bands, 12, flags, len(planes) * (version == 4)
    )
    if version < 4:
        return gzip.compress(head + b"".join(planes) + tail, mtime=0)
    packed = [zstandard.compress(plane) for plane in planes]
    table = b"".join(struct.pack("<QQ", len(a), len(b)) for a, b in zip(packed, planes, strict=True))
    return head + struct.pack("<I12x", 32 + len(tail)) + tail + table + b"".join(packed)


def _rgba(splats):
    return _bytes(np.column_stack([0.5 + SH_C0 * splats.f_dc, splats.opacity]) * 255)


def _floats(*parts):
    return np.ascontiguousarray(np.hstack(parts), "<f4").view("u1")


def splat(splats):
    return np.hstack(
        [_floats(splats.position, splats.scale), _rgba(splats), _bytes(splats.rotation_wxyz * 128 + 128)]
    ).tobytes()


def ksplat(splats):
    count = len(splats)
    head = struct.pack("<BB2xIIII", 0, 1, 1, 1, count, count).ljust(4096, b"\0")
    rows = np.hstack([_floats(splats.position, splats.scale, splats.rotation_wxyz), _rgba(splats)])
    return head + struct.pack("<II", count, count).ljust(1024, b"\0") + rows.tobytes()


def gltf_parts(splats, **node):
    """The document, and its one buffer."""
    columns = {
        "POSITION": splats.position,
        f"{K}:ROTATION": splats.rotation_wxyz[:, [1, 2, 3, 0]],
        f"{K}:SCALE": splats.scale,
        f"{K}:OPACITY": splats.opacity[:, None],
        f"{K}:SH_DEGREE_0_COEF_0": splats.f_dc,
    }
    names = [f"{K}:SH_DEGREE_{band}_COEF_{n}" for band in range(1, 5) for n in range(2 * band + 1)]
    columns |= dict(zip(names, splats.sh.transpose(1, 0, 2), strict=False))
    rows, widths = _floats(*columns.values()), [each.shape[1] for each in columns.values()]
    accessors = [
        {"bufferView": 0, "byteOffset": 4 * sum(widths[:n]), "componentType": 5126, "count": len(splats)}
        | {"type": f"VEC{width}" if width > 1 else "SCALAR"}
        for n, width in enumerate(widths)
    ]
    primitive = {"mode": 0, "attributes": {name: n for n, name in enumerate(columns)}, "extensions": {K: {}}}
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"children": [1]}, {"mesh": 0, **node}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": [{"buffer": 0, "byteLength": rows.size, "byteStride": rows.shape[1]}],
        "buffers": [{"byteLength": rows.size}],
    }
    return document, rows.tobytes()


def glb(document, buffer):
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = (
        struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN\0") + buffer
    )
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def one_of_each():
    splats = some_splats()
    return {
        "a.ply": ply(splats),
        "text.ply": text_ply(splats),
        "a.compressed.ply": compressed_ply(),
        "v2.spz": spz(splats),
        "v3.spz": spz(splats, 3),
        "v4.spz": spz(splats, 4),
        "a.splat": splat(splats),
        "a.ksplat": ksplat(splats),
        "a.glb": glb(*gltf_parts(splats)),
    }
