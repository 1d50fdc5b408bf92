"""Small SOG and Streamed SOG scenes for tests. It shares no code with the reader."""

import io
import json
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from PIL import Image

SH_C0 = 0.28209479177387814
COEFFICIENTS = (0, 3, 8, 15, 24)


@dataclass
class Splats:
    """Splats in file coordinates. Every field but `position` may be one value for all of them."""

    position: np.ndarray  # (n, 3)
    scale: np.ndarray = 0.05  # (n, 3), linear
    color: np.ndarray = 1.0  # (n, 3), display values
    opacity: np.ndarray = 1.0  # (n,); above 1 needs version 3
    rotation_wxyz: np.ndarray = (1.0, 0.0, 0.0, 0.0)  # (n, 4)
    sh: np.ndarray = None  # (n, 3, 8, 15 or 24, 3)

    def __post_init__(self):
        self.position = np.array(self.position, float).reshape(-1, 3)
        count = len(self.position)
        if self.sh is None:
            self.sh = np.zeros((0, 3))
        shapes = {"scale": (3,), "color": (3,), "opacity": (), "rotation_wxyz": (4,)}
        for name, shape in (shapes | {"sh": np.shape(self.sh)[-2:]}).items():
            setattr(self, name, np.array(np.broadcast_to(getattr(self, name), (count, *shape)), float))

    def __len__(self):
        return len(self.position)

    def __getitem__(self, rows):
        return Splats(*(getattr(self, field.name)[rows] for field in fields(self)))


def join(parts):
    return Splats(
        *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Splats))
    )


def random_splats(count, seed=0, centre=(0, 0, 0), radius=1.0, bands=0):
    """A cube of varied splats."""
    random = np.random.default_rng(seed)
    rotation = random.normal(size=(count, 4))
    return Splats(
        position=np.add(centre, random.uniform(-radius, radius, (count, 3))),
        scale=radius * random.uniform(0.02, 0.1, (count, 3)),
        color=random.uniform(0.1, 1, (count, 3)),
        opacity=random.uniform(0.3, 0.95, count),
        rotation_wxyz=rotation / np.linalg.norm(rotation, axis=1, keepdims=True),
        sh=random.uniform(-0.2, 0.2, (count, COEFFICIENTS[bands], 3)),
    )


def write_sog(path, splats, version=2, model=None):
    """A zip if `path` ends in .sog, else a folder (or its meta.json). Returns the file to open."""
    path = Path(path)
    files = sog_files(splats, version, model)
    if path.suffix.lower() == ".sog":
        return write_zip(path, files)
    folder = path.parent if path.name == "meta.json" else path
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder / "meta.json"


def write_streamed(
    folder, leaves, errors=None, environment=None, version=2, leaves_per_chunk=None, bundled=False
):
    """Returns the manifest's path.

    `leaves[i][level]` is Splats, or None where leaf i lacks that level; `errors[i][level]` is its error.
    Each level's runs go in order into chunks named LEVEL_N, `leaves_per_chunk` to each (default: all).
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)

    def write_chunk(stem, splats):
        path = write_sog(folder / (f"{stem}.sog" if bundled else stem), splats, version)
        return path.relative_to(folder).as_posix()

    levels = max(map(len, leaves), default=1)
    nodes = [{"bound": _bound([run for run in leaf if run]), "lods": {}} for leaf in leaves]
    filenames = []
    for level in range(levels):
        present = [index for index, leaf in enumerate(leaves) if level < len(leaf) and leaf[level]]
        step = leaves_per_chunk or len(leaves) or 1
        for start in range(0, len(present), step):
            group, offset = present[start : start + step], 0
            for index in group:
                count = len(leaves[index][level])
                nodes[index]["lods"][str(level)] = {"file": len(filenames), "offset": offset, "count": count}
                offset += count
            filenames.append(write_chunk(f"{level}_{start // step}", join([leaves[i][level] for i in group])))

    manifest = {"version": 1, "lodLevels": levels, "filenames": filenames}
    if errors is not None:
        manifest["lodErrors"] = True
        for node, leaf_errors in zip(nodes, errors, strict=True):
            node["errors"] = np.asarray(leaf_errors).tolist()
    if environment is not None:
        manifest["environment"] = write_chunk("env", environment)
    path = folder / "lod-meta.json"
    path.write_text(json.dumps(manifest | {"tree": _tree(nodes)}))
    return path


def write_zip(path, files, compression=zipfile.ZIP_STORED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def sog_files(splats, version=2, model=None):
    """The bytes of meta.json and of each image, by name."""
    count = len(splats)
    t = np.sign(splats.position) * np.log1p(np.abs(splats.position))
    q, means = _ramp(t, 65535)
    planes = {"means_l": q & 255, "means_u": q >> 8, "quats": _rotations(splats.rotation_wxyz, version)}
    meta = {"means": means | {"files": ["means_l.webp", "means_u.webp"]}, "quats": {"files": ["quats.webp"]}}
    log_scale, f_dc = np.log(splats.scale), (splats.color - 0.5) / SH_C0
    if version == 1:
        opacity = splats.opacity.clip(1e-4, 1 - 1e-4)
        meta["means"]["shape"] = [count, 3]
        planes["scales"], meta["scales"] = _ramp(log_scale)
        planes["sh0"], meta["sh0"] = _ramp(np.column_stack([f_dc, np.log(opacity / (1 - opacity))]))
    else:
        meta |= {"version": version, "count": count}
        planes["scales"], meta["scales"] = _codebook(log_scale)
        colour, meta["sh0"] = _codebook(f_dc)
        alpha = splats.opacity * 255 if version == 2 else np.sqrt(splats.opacity) * 204
        planes["sh0"] = np.column_stack([colour, alpha.round().clip(0, 255)])
    meta["scales"]["files"], meta["sh0"]["files"] = ["scales.webp"], ["sh0.webp"]
    if model:
        meta["model"] = model

    files = {}
    if splats.sh.size:
        entries, labels = np.unique(splats.sh, axis=0, return_inverse=True)
        coefficients = entries.shape[1]
        if version == 1:
            palette, ends = _ramp(entries.reshape(-1, 1))
            meta["shN"] = {key: value[0] for key, value in ends.items()}
        else:
            palette, meta["shN"] = _codebook(entries)
            meta["shN"] |= {"count": len(entries), "bands": COEFFICIENTS.index(coefficients)}
        meta["shN"]["files"] = ["shN_centroids.webp", "shN_labels.webp"]
        files["shN_centroids.webp"] = image_bytes(palette.reshape(-1, 3), 64 * coefficients)
        planes["shN_labels"] = labels.reshape(-1, 1) >> np.array([0, 8, 16]) & 255
    width = int(np.sqrt(count)) // 4 * 4 + 4
    files |= {f"{name}.webp": image_bytes(plane, width) for name, plane in planes.items()}
    return files | {"meta.json": json.dumps(meta).encode()}


def image_bytes(values, width):
    """A lossless WebP whose pixel i is row i of `values`, which has 3 or 4 channels."""
    pixels = np.full((max(1, -(-len(values) // width)) * width, 4), 255, np.uint8)
    pixels[: len(values), : values.shape[1]] = values
    buffer = io.BytesIO()
    image = Image.fromarray(pixels.reshape(-1, width, 4))
    image.save(buffer, "WEBP", lossless=True, exact=True, quality=0, method=0)
    return buffer.getvalue()


def _ramp(values, top=255):
    low, high = (values.min(axis=0), values.max(axis=0)) if len(values) else np.zeros((2, values.shape[1]))
    steps = ((values - low) / np.where(high > low, high - low, 1) * top).round().astype(int)
    return steps, {"mins": low.tolist(), "maxs": high.tolist()}


def _codebook(values):
    """Exact for up to 255 distinct values. Values that are not finite get a last entry of null."""
    finite = np.isfinite(values)
    size = 256 if finite.all() else 255
    book = np.unique(values[finite]) if finite.any() else np.zeros(1)
    book = (
        np.linspace(book[0], book[-1], size)
        if len(book) > size
        else np.pad(book, (0, size - len(book)), "edge")
    )
    indices = np.where(finite, np.searchsorted((book[1:] + book[:-1]) / 2, values), 255)
    return indices, {"codebook": book.tolist() + [None] * (256 - size)}


def _rotations(wxyz, version):
    wxyz = wxyz / np.linalg.norm(wxyz, axis=1, keepdims=True)
    if version == 3:
        wxyz = np.where(wxyz[:, :1] < 0, -wxyz, wxyz)
        sine = np.linalg.norm(wxyz[:, 1:], axis=1, keepdims=True)
        vector = wxyz[:, 1:] / np.maximum(sine, 1e-12) * np.arctan2(sine, wxyz[:, :1]) * 2 / np.pi
        return (vector * 127 + 128).round()
    largest = np.abs(wxyz).argmax(axis=1)[:, None]
    wxyz = wxyz * np.sign(np.take_along_axis(wxyz, largest, axis=1))
    kept = wxyz[np.arange(4) != largest].reshape(-1, 3)
    return np.column_stack([((kept * 2**0.5 + 1) / 2 * 255).round(), 252 + largest])


def _bound(runs):
    if not runs:
        return {"min": [0, 0, 0], "max": [0, 0, 0]}
    position = np.concatenate([run.position for run in runs])
    scale = np.concatenate([run.scale for run in runs])
    reach = np.where(np.isfinite(scale), scale, 0).max(axis=1, keepdims=True)
    return {"min": (position - reach).min(axis=0).tolist(), "max": (position + reach).max(axis=0).tolist()}


def _tree(nodes):
    if len(nodes) <= 1:
        return nodes[0] if nodes else {"bound": _bound([]), "lods": {}}
    children = [_tree(nodes[: len(nodes) // 2]), _tree(nodes[len(nodes) // 2 :])]
    low, high = ([child["bound"][end] for child in children] for end in ("min", "max"))
    return {"bound": {"min": np.min(low, 0).tolist(), "max": np.max(high, 0).tolist()}, "children": children}
