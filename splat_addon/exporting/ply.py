"""PLY as INRIA's trainer writes it, and SuperSplat's compressed PLY."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from ..core.arrays import Array
from ..core.chunk import SH_C0, SH_COEFFICIENTS, Splats
from ..core.placement import file_to_world
from ..formats.flat.ply_header import OWN_COMMENT
from ..formats.flat.scan import FlatScan
from ..formats.quantising import smallest_three
from .contents import Contents, Plane, as_bytes, log_scales, without_cores

_GROUP_ROWS = 256
_LARGEST_LOGIT = 20.0


class PlyWriter:
    def prepare(self, scan: FlatScan, contents: Contents) -> str:
        """The type of a position."""
        return "<f4" if contents.fits_float32 else "<f8"

    def planes(self, splats: Splats, prepared: str) -> list[Array]:
        splats = without_cores(splats)
        with np.errstate(divide="ignore"):
            logit = (np.log(splats.opacity) - np.log1p(-splats.opacity)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        rest = [splats.f_dc, _by_channel(splats), logit[:, None], log_scales(splats, 0), splats.rotation_wxyz]
        columns = (np.ascontiguousarray(splats.position, prepared), np.hstack(rest, dtype="<f4"))
        return [np.hstack([np.ascontiguousarray(each).view(np.uint8) for each in columns])]

    def assemble(self, file: BinaryIO, planes: Sequence[Plane], contents: Contents, prepared: str) -> None:
        names = [
            *_numbered("f_dc", 3),
            *_rest(contents),
            "opacity",
            *_numbered("scale", 3),
            *_numbered("rot", 4),
        ]
        position = _properties("float" if prepared == "<f4" else "double", "xyz")
        _write(
            file,
            contents,
            [f"element vertex {contents.count}", *position, *_properties("float", names)],
            planes,
        )


class CompressedPlyWriter:
    def prepare(self, scan: FlatScan, contents: Contents) -> None:
        if not contents.fits_float32:
            raise contents.too_far("a compressed PLY")

    def planes(self, splats: Splats, prepared: None) -> list[Array]:
        """All parts but the last have whole groups."""
        splats, limits, shares = without_cores(splats), [], []
        firsts = np.arange(0, len(splats), _GROUP_ROWS)
        group = np.arange(len(splats)) // _GROUP_ROWS
        for values in (splats.position, log_scales(splats), 0.5 + SH_C0 * splats.f_dc):
            low, high = (end.reduceat(values, firsts).astype("<f4") for end in (np.minimum, np.maximum))
            limits += [low, high]
            shares.append((values - low[group]) / np.where(high > low, high - low, 1)[group])
        kept, left_out = smallest_three(splats.rotation_wxyz)
        words = [
            _packed(shares[0], (11, 10, 11)),
            _packed(kept.T / 255, (10, 10, 10)) | left_out << 30,
            _packed(shares[1], (11, 10, 11)),
            _packed(np.column_stack([shares[2], splats.opacity]), (8, 8, 8, 8)),
        ]
        return [
            np.hstack(limits),
            np.column_stack(words).astype("<u4"),
            as_bytes(_by_channel(splats) * 32 + 127.5),
        ]

    def assemble(self, file: BinaryIO, planes: Sequence[Plane], contents: Contents, prepared: None) -> None:
        kinds = (("", "xyz"), ("scale_", "xyz"), ("", "rgb"))
        limits = [f"{end}_{kind}{axis}" for kind, axes in kinds for end in ("min", "max") for axis in axes]
        words = [f"packed_{name}" for name in ("position", "rotation", "scale", "color")]
        lines = [f"element chunk {-(-contents.count // _GROUP_ROWS)}", *_properties("float", limits)]
        lines += [f"element vertex {contents.count}", *_properties("uint", words)]
        if contents.sh_bands:
            lines += [f"element sh {contents.count}", *_properties("uchar", _rest(contents))]
        _write(file, contents, lines, planes)


def _packed(shares: Array, bits: tuple[int, ...]) -> Array:
    """The first column lies at the top."""
    word = np.zeros(len(shares), np.uint32)
    for column, width in zip(shares.T, bits, strict=True):
        word = word << width | np.rint(column.clip(0, 1) * (2**width - 1)).astype(np.uint32)
    return word


def _by_channel(splats: Splats) -> Array:
    return splats.sh.transpose(0, 2, 1).reshape(len(splats), -1)


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}_{number}" for number in range(count)]


def _rest(contents: Contents) -> list[str]:
    return _numbered("f_rest", 3 * SH_COEFFICIENTS[contents.sh_bands])


def _properties(kind: str, names: Sequence[str]) -> list[str]:
    return [f"property {kind} {name}" for name in names]


def _write(file: BinaryIO, contents: Contents, elements: list[str], planes: Sequence[Plane]) -> None:
    comments = [OWN_COMMENT, *["SplatRenderMode: mip"] * contents.is_antialiased]
    if contents.up_axis:
        comments.append("Vertical axis: {:.0f} {:.0f} {:.0f}".format(*file_to_world(contents.up_axis)[2]))
    lines = ["ply", "format binary_little_endian 1.0", *(f"comment {each}" for each in comments), *elements]
    file.write("\n".join([*lines, "end_header\n"]).encode())
    for plane in planes:
        file.writelines(plane())
