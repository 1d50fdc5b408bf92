"""Small RAD scenes for tests. It shares no code with the reader."""

import json
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support.sog_writer import Splats, join

# What build-lod usually writes.
USUAL = {
    "center": "f32_lebytes",
    "alpha": "f16",
    "rgb": "r8_delta",
    "scales": "ln_0r8",
    "orientation": "oct88r8",
    "sh": "s8",
    "sh_label": "u16",
    "child_count": "u16",
    "child_start": "u32",
}
EXACT = dict.fromkeys(("center", "alpha", "rgb", "scales", "orientation", "sh"), "f32")
_RANGES = {"alpha": (0, 2), "rgb": (0, 1), "scales": (-12, 9), "sh": (-1, 1)}
_PLAIN = {"f32": "<f4", "f16": "<f2", "u16": "<u2", "u32": "<u4"}


@dataclass
class Tree:
    splats: Splats  # `opacity` is the file's alpha, 0 to 2
    child_start: np.ndarray
    child_count: np.ndarray

    def __len__(self):
        return len(self.splats)

    @property
    def leaves(self):
        return np.flatnonzero(self.child_count == 0)

    def children(self, row):
        return range(self.child_start[row], self.child_start[row] + self.child_count[row])

    def parents(self):
        parents = np.full(len(self), -1)
        for row in np.flatnonzero(self.child_count):
            parents[self.children(row)] = row
        return parents


def build_tree(leaves, seed=0, most_children=6):
    """Splits space unevenly, so fan-out and depth vary and every page mixes leaves with parents."""
    random = np.random.default_rng(seed)
    groups, starts, counts = [np.arange(len(leaves))], [], []
    for members in groups:
        starts.append(len(groups) if len(members) > 1 else 0)
        counts.append(0)
        if len(members) > 1:
            position = leaves.position[members]
            along = members[np.argsort(position[:, np.ptp(position, axis=0).argmax()], kind="stable")]
            counts[-1] = min(len(members), random.integers(2, most_children + 1))
            groups += np.split(along, np.sort(random.choice(len(members) - 1, counts[-1] - 1, False)) + 1)
    splats = leaves[np.array([members[0] for members in groups])]
    for row in np.flatnonzero(counts):
        position, scale = leaves.position[groups[row]], leaves.scale[groups[row]]
        splats.position[row] = position.mean(axis=0)
        splats.scale[row] = np.sqrt(position.var(axis=0) + np.mean(scale**2))
        splats.color[row] = leaves.color[groups[row]].mean(axis=0)
        splats.rotation_wxyz[row] = (1, 0, 0, 0)
    return Tree(splats, np.array(starts), np.array(counts))


def linked(child_start, child_count):
    """Rows that are all alike, with any links."""
    return Tree(join([Splats((0, 0, 0))] * len(child_count)), np.array(child_start), np.array(child_count))


def write_rad(
    path, scene, chunk_rows=65536, separate=False, encodings=None, compressed=True, codebook=False, edit=None
):
    """`scene` is a Tree, or Splats for a file with no tree. Returns `path`.

    `encodings` is laid over USUAL; it may be a function of the chunk's number. `edit(part, number, value)`
    may change the "header" (number None), a chunk's "description", or its "blocks", a dict of inflated bytes.
    """
    path, edit = Path(path), edit or (lambda *_: None)
    columns = _columns(scene)
    header = {"version": 1, "type": "gsplat", "count": len(scene), "chunkSize": chunk_rows, "chunks": []}
    header |= {
        "maxSh": sum(key in columns for key in ("sh1", "sh2", "sh3")),
        "lodTree": isinstance(scene, Tree),
    }
    book = {}
    if codebook:
        keys = [key for key in columns if key.startswith("sh")]
        whole = np.hstack([columns[key] for key in keys])
        _, first, labels = np.unique(whole, axis=0, return_index=True, return_inverse=True)
        book = {f"{key}_code": columns.pop(key)[first] for key in keys}
        columns["sh_label"], header["shCodeCount"] = labels.reshape(-1, 1), len(first)
    inline = b""
    for number, base in enumerate(range(0, len(scene), chunk_rows)):
        values = {key: column[base : base + chunk_rows] for key, column in columns.items()}
        chosen = USUAL | ((encodings(number) if callable(encodings) else encodings) or {})
        data = _chunk(values | (book if number == 0 else {}), number, base, chosen, compressed, edit)
        entry = {"offset": len(inline), "bytes": len(data)}
        if separate:
            entry["filename"] = f"{path.stem}-{number}.radc"
            path.with_name(entry["filename"]).write_bytes(data)
        else:
            inline += data
        header["chunks"].append(entry)
    edit("header", None, header)
    path.write_bytes(_framed(b"RAD0", header) + inline)
    return path


def _columns(scene):
    splats = scene.splats if isinstance(scene, Tree) else scene
    wxyz = splats.rotation_wxyz * np.where(splats.rotation_wxyz[:, :1] < 0, -1, 1)
    columns = {"center": splats.position, "alpha": splats.opacity[:, None], "rgb": splats.color}
    columns |= {"scales": splats.scale, "orientation": wxyz[:, 1:]}
    for degree in (1, 2, 3):
        if splats.sh.shape[1] >= degree**2:
            columns[f"sh{degree}"] = splats.sh[:, degree**2 - 1 : (degree + 1) ** 2 - 1].reshape(
                len(splats), -1
            )
    if isinstance(scene, Tree):
        columns |= {"child_count": scene.child_count[:, None], "child_start": scene.child_start[:, None]}
    return columns


def _chunk(values, number, base, encodings, compressed, edit):
    properties, blocks = [], {}
    for key, column in values.items():
        kind = key if key in encodings else "sh"
        low, high = encodings.get(f"{kind}_range", _RANGES.get(kind, (0, 1)))
        blocks[key] = _encoded(column, encodings[kind], low, high).tobytes()
        properties.append({"property": key, "encoding": encodings[kind], "min": low, "max": high})
    edit("blocks", number, blocks)
    payload = b""
    for entry in properties:
        block = blocks[entry["property"]]
        if compressed:
            block, entry["compression"] = zlib.compress(block, wbits=-15), "gz"
        entry |= {"offset": len(payload), "bytes": len(block)}
        payload += _padded(block)
    description = {"version": 1, "base": base, "count": len(values["center"]), "payloadBytes": len(payload)}
    description["properties"] = properties
    edit("description", number, description)
    return _framed(b"RADC", description) + struct.pack("<Q", len(payload)) + payload


def _encoded(column, encoding, low, high):
    planes = np.ascontiguousarray(column.T)
    if encoding in _PLAIN:
        return planes.astype(_PLAIN[encoding])
    if encoding.endswith("_lebytes"):
        return np.moveaxis(planes.astype(_PLAIN[encoding[:3]])[..., None].view(np.uint8), 2, 0)
    if encoding == "oct88r8":
        return _octahedral(column)
    if encoding.startswith("ln_"):
        with np.errstate(divide="ignore"):
            logs = np.log(planes)
        if encoding == "ln_f16":
            return logs.astype("<f2")
        return np.where(planes > 0, np.rint((logs - low) / (high - low) * 254).clip(0, 254) + 1, 0).astype(
            "u1"
        )
    if encoding.startswith("s8"):
        codes = np.rint(planes / high * 127).clip(-127, 127).astype(int)
    else:
        codes = np.rint((planes - low) / (high - low) * 255).clip(0, 255).astype(int)
    return ((np.diff(codes, prepend=0) if encoding.endswith("_delta") else codes) % 256).astype(np.uint8)


def _octahedral(xyz):
    sine = np.linalg.norm(xyz, axis=1, keepdims=True)
    axis = np.where(sine > 0, xyz, (0, 0, 1))
    axis = axis / np.abs(axis).sum(axis=1, keepdims=True)
    flat = np.where(axis[:, 2:] < 0, np.copysign(1 - np.abs(axis[:, 1::-1]), axis[:, :2]), axis[:, :2])
    return np.rint(np.hstack([(flat + 1) / 2, np.arcsin(sine.clip(0, 1)) / (np.pi / 2)]) * 255).astype(
        np.uint8
    )


def _framed(magic, document):
    text = json.dumps(document).encode()
    return magic + struct.pack("<I", len(text)) + _padded(text)


def _padded(data):
    return data + bytes(-len(data) % 8)
