"""Splats as a PLY in INRIA's layout, for tests and benchmarks."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from splat_addon.core.arrays import Array
from splat_addon.core.chunk import Splats


def columns_of(splats: Splats) -> dict[str, Array]:
    opacity = np.clip(splats.opacity.astype(np.float64), 1e-9, 1 - 1e-9)
    groups = {
        "f_dc": splats.f_dc,
        "f_rest": splats.sh.transpose(0, 2, 1).reshape(len(splats), -1),
        "scale": np.log(np.maximum(splats.scale, 1e-30)),
        "rot": splats.rotation_wxyz,
    }
    columns = dict(zip("xyz", splats.position.T, strict=True))
    columns |= {f"{name}_{i}": column for name, group in groups.items() for i, column in enumerate(group.T)}
    return columns | {"opacity": np.log(opacity / (1 - opacity))}


def header(
    names: Collection[str],
    count: int,
    lines: Iterable[str] = (),
    kind: str = "binary_little_endian",
    number: str = "float",
) -> bytes:
    properties = [f"property {number} {name}" for name in names]
    return "\n".join(
        ["ply", f"format {kind} 1.0", *lines, f"element vertex {count}", *properties, "end_header\n"]
    ).encode()


def write_columns(
    path: Path, columns: dict[str, Array], lines: Iterable[str] = (), number: str = "float"
) -> Path:
    rows = np.column_stack(list(columns.values())).astype("<f8" if number == "double" else "<f4")
    path.write_bytes(header(columns, len(rows), lines, number=number) + rows.tobytes())
    return path


def write_ply(path: Path, splats: Splats, lines: Iterable[str] = (), number: str = "float") -> Path:
    return write_columns(path, columns_of(splats), lines, number)


def write_batches(path: Path, batches: Iterable[Splats], count: int) -> Path:
    with path.open("wb") as file:
        for number, splats in enumerate(batches):
            columns = columns_of(splats)
            file.write(b"" if number else header(columns, count))
            file.write(np.column_stack(list(columns.values())).astype("<f4").data)
    return path
