"""One SOG: its codebooks, its images, and the zip that holds them."""

import io
import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from ..building.buckets import BATCH_ROWS
from ..core.arrays import Array
from ..core.chunk import SH_COEFFICIENTS, Splats
from ..core.errors import SplatError
from ..formats.flat.scan import FlatScan
from ..formats.quantising import HALVES, fit_table, half_codes, smallest_three
from .contents import Contents, Plane, as_bytes, log_scales
from .palette import Palette

# An image is encoded whole, and that takes some 40 bytes a pixel.
MOST_SPLATS = 25_000_000
_PALETTE_SAMPLES = 1 << 19
_PALETTE_COLUMNS = 64
_IMAGES = ("means_l", "means_u", "quats", "scales", "sh0", "shN_labels")


@dataclass(frozen=True)
class Codebooks:
    version: int
    low: Array  # of the positions' logarithms
    high: Array
    scale: tuple[Array, Array]  # each as `fit_table` gives it
    color: tuple[Array, Array]
    palette: Palette | None

    @classmethod
    def of(cls, scan: FlatScan, contents: Contents, version: int) -> "Codebooks":
        scales, colors = np.zeros((2, len(HALVES)), np.int64)
        ends, sample, stride = [], [], scan.count // (_PALETTE_SAMPLES + 1) + 1
        for first in range(0, scan.count, BATCH_ROWS):
            splats = contents.read(scan, np.arange(first, min(first + BATCH_ROWS, scan.count)))
            scales += np.bincount(half_codes(log_scales(splats)).ravel(), minlength=len(HALVES))
            colors += np.bincount(half_codes(splats.f_dc).ravel(), minlength=len(HALVES))
            ends += [splats.position.min(axis=0), splats.position.max(axis=0)]
            sample.append(splats.sh.reshape(len(splats), -1)[::stride].copy())
        palette = Palette.of(np.vstack(sample)) if contents.sh_bands else None
        low, high = _logarithms(np.min(ends, axis=0)), _logarithms(np.max(ends, axis=0))
        return cls(version, low, high, fit_table(HALVES, scales), fit_table(HALVES, colors), palette)

    def steps(self, position: Array) -> Array:
        span = np.where(self.high > self.low, self.high - self.low, 1)
        return np.rint((_logarithms(position) - self.low) / span * 65535).astype(np.uint16)

    def as_read(self, position: Array) -> Array:
        logarithms = self.low + (self.high - self.low) * self.steps(position) / 65535
        return np.asarray(np.copysign(np.expm1(np.abs(logarithms)), logarithms))

    def planes(self, splats: Splats) -> list[Array]:
        """RGBA pixels for each of `_IMAGES`."""
        planes = np.full((len(_IMAGES), len(splats), 4), 255, np.uint8)
        low, high, rotation, scale, color, label = planes
        high[:, :3], low[:, :3] = np.divmod(self.steps(splats.position), 256)
        scale[:, :3] = self.scale[1][half_codes(log_scales(splats))]
        color[:, :3] = self.color[1][half_codes(splats.f_dc)]
        if self.version == 2:
            kept, left_out = smallest_three(splats.rotation_wxyz)
            rotation[:, :3], rotation[:, 3], color[:, 3] = (
                as_bytes(kept.T),
                252 + left_out,
                as_bytes(splats.opacity * 255),
            )
        else:
            rotation[:, :3], color[:, 3] = (
                _rotation_vectors(splats.rotation_wxyz),
                as_bytes(np.sqrt(splats.opacity) * 204),
            )
        if not self.palette:
            return list(planes[:-1])
        label[:, 1], label[:, 0] = np.divmod(self.palette.labels(splats.sh.reshape(len(splats), -1)), 256)
        label[:, 2] = 0
        return list(planes)

    def files(self, planes: Iterator[Array], count: int, contents: Contents) -> Iterator[tuple[str, bytes]]:
        """With their names. A plane is asked for only when its turn has come."""
        width = 4 * math.ceil(count**0.5 / 4)
        for name, plane in zip(_IMAGES, planes, strict=False):
            yield f"{name}.webp", _webp(plane, width)
        meta: dict[str, Any] = {
            "version": self.version,
            "asset": {"generator": "Splat Stream"},
            "count": count,
            "means": {
                "mins": self.low.tolist(),
                "maxs": self.high.tolist(),
                "files": ["means_l.webp", "means_u.webp"],
            },
            "scales": {"codebook": _short(self.scale[0]), "files": ["scales.webp"]},
            "quats": {"files": ["quats.webp"]},
            "sh0": {"codebook": _short(self.color[0]), "files": ["sh0.webp"]},
        }
        if contents.is_antialiased:
            meta["model"] = "antialiased"
        if self.palette:
            codes = half_codes(self.palette.entries).reshape(-1, 3)
            table, nearest = fit_table(HALVES, np.bincount(codes.ravel(), minlength=len(HALVES)))
            pixels = np.pad(nearest[codes], ((0, 0), (0, 1)), constant_values=255)
            yield "shN_centroids.webp", _webp(pixels, _PALETTE_COLUMNS * SH_COEFFICIENTS[contents.sh_bands])
            meta["shN"] = {
                "count": len(self.palette.entries),
                "bands": contents.sh_bands,
                "codebook": _short(table),
                "files": ["shN_centroids.webp", "shN_labels.webp"],
            }
        yield "meta.json", json.dumps(meta, separators=(",", ":")).encode()


class SogWriter:
    def prepare(self, scan: FlatScan, contents: Contents) -> Codebooks:
        if contents.count > MOST_SPLATS:
            cause = f"{contents.count:,} splats are more than the limit of {MOST_SPLATS:,} for one SOG"
            raise SplatError(f"{contents.name}: {cause}: write a Streamed SOG")
        # More programs read version 2.
        codebooks = Codebooks.of(scan, contents, 3 if contents.has_cores or contents.sh_bands > 3 else 2)
        steps = (codebooks.high - codebooks.low) / 65535 * (1 + np.abs(contents.middle))
        if not contents.resolves(steps.max()):
            raise contents.too_far("one SOG")
        return codebooks

    def planes(self, splats: Splats, prepared: Codebooks) -> list[Array]:
        return prepared.planes(splats)

    def assemble(
        self, file: BinaryIO, planes: Sequence[Plane], contents: Contents, prepared: Codebooks
    ) -> None:
        pixels = (np.frombuffer(b"".join(plane()), np.uint8).reshape(-1, 4) for plane in planes)
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in prepared.files(pixels, contents.count, contents):
                archive.writestr(zipfile.ZipInfo(name), data)


def _logarithms(position: Array) -> Array:
    return np.asarray(np.copysign(np.log1p(np.abs(position)), position))


def _rotation_vectors(wxyz: Array) -> Array:
    """Half the angle, in quarter turns, along the axis."""
    half_angle = np.arccos(np.minimum(np.abs(wxyz[:, :1]), 1))
    along = np.copysign(2 / np.pi, wxyz[:, :1]) / np.sinc(half_angle / np.pi)
    return as_bytes(wxyz[:, 1:] * along * 127 + 128)


def _short(table: Array) -> list[float]:
    return [float(f"{value:.6g}") for value in table]


def _webp(pixels: Array, width: int) -> bytes:
    from PIL import Image

    padded = np.pad(pixels, ((0, -len(pixels) % width), (0, 0)), "edge")
    Image.fromarray(padded.reshape(-1, width, 4)).save(
        data := io.BytesIO(), "WEBP", lossless=True, exact=True
    )
    return data.getvalue()
