"""What every flat reader gives: a file that has been recognised, and then its rows in any order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.asset import UNBOUNDED, Edition, Upright
from ...core.chunk import SH_C0, SH_COEFFICIENTS, Model, Splats
from ...core.color_space import recolored
from ...core.errors import SplatError
from ...core.gamut import linear_to_srgb, srgb_to_linear
from ...core.geometry import transformed
from ...sources import Source
from .staging import Staging

# As an opacity, it marks a row that is not part of the picture and is no fault either.
LEFT_OUT = -1e30
# As SOG 3 holds it, and as the converter draws a PLY that holds more.
MOST_OPACITY = 1.5625
_LARGEST_VALUE = 1000.0


class Rows(Protocol):
    """Small to pickle. It holds no open file."""

    @property
    def count(self) -> int: ...

    @property
    def sh_bands(self) -> int: ...

    def read(self, rows: Array) -> Splats:
        """`rows` ascend. The values are as stored, and may be unusable."""


@dataclass(frozen=True)
class ScanPart:
    rows: Rows
    matrix: Array | None = None  # to the scan's coordinates
    is_linear: bool = False  # its colours are light, not display values


@dataclass(frozen=True)
class FlatScan:
    sections: Sequence[ScanPart]
    upright: Upright = Upright()
    model: Model = Model.STANDARD
    warning: str = ""

    @cached_property
    def count(self) -> int:
        return sum(section.rows.count for section in self.sections)

    @cached_property
    def sh_bands(self) -> int:
        return max((section.rows.sh_bands for section in self.sections), default=0)

    @cached_property
    def is_linear(self) -> bool:
        """One picture is blended in one way, so the sections that have most of the rows decide."""
        return 2 * sum(section.rows.count for section in self.sections if section.is_linear) > self.count

    def read(self, rows: Array) -> tuple[Splats, int]:
        """Those of the rows that can be drawn, and how many were unusable. There is at least one row."""
        firsts = np.cumsum([0, *(section.rows.count for section in self.sections)])
        cuts, parts, unusable = np.searchsorted(rows, firsts), [], 0
        for number in np.flatnonzero(np.diff(cuts)):
            section = self.sections[number]
            with np.errstate(all="ignore"):
                splats = section.rows.read(rows[cuts[number] : cuts[number + 1]] - firsts[number])
                unusable += int(np.count_nonzero(splats.opacity != np.float32(LEFT_OUT)))
                splats = _usable(splats)
                if section.matrix is not None:
                    splats = _usable(transformed(splats, section.matrix))
                if section.is_linear != self.is_linear:
                    splats = recolored(splats, srgb_to_linear if self.is_linear else linear_to_srgb)
            unusable -= len(splats)
            if missing := SH_COEFFICIENTS[self.sh_bands] - splats.sh.shape[1]:
                splats = replace(splats, sh=np.pad(splats.sh, ((0, 0), (0, missing), (0, 0))))
            parts.append(splats)
        return Splats.join(parts) if len(parts) > 1 else parts[0], unusable


@dataclass(frozen=True)
class FlatFile:
    name: str  # safe to show
    format: str
    files: Sequence[Source]  # all that it is read from
    # Downloads and unpacks what cannot be read in place, which may take long.
    stage: Callable[[Staging], FlatScan]
    edition: Edition | None = None


def check_count(name: str, count: int) -> None:
    if count > limits.FLAT_SPLATS:
        raise SplatError(f"{name}: it has {count:,} splats, more than the limit of {limits.FLAT_SPLATS:,}")


def check_size(name: str, size: int, promised: int) -> None:
    if size < promised:
        raise SplatError(
            f"{name}: the file is truncated: it has {size:,} of {promised:,} bytes; copy it again"
        )


def dc_of(colour: Array) -> Array:
    return (colour - np.float32(0.5)) / np.float32(SH_C0)


def sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits)))


def by_coefficient(by_channel: Array) -> Array:
    """From rows of all red, then green, then blue."""
    return by_channel.reshape(len(by_channel), 3, by_channel.shape[1] // 3).transpose(0, 2, 1)


def with_largest(kept: Array, left_out: Array) -> Array:
    """Quaternions from three of their components, and the place of the fourth, which is not negative."""
    whole = np.empty((len(kept), 4), np.float32)
    is_largest = np.arange(4) == left_out[:, None]
    whole[is_largest] = np.sqrt((1 - np.einsum("ij,ij->i", kept, kept)).clip(0))
    whole[~is_largest] = kept.ravel()
    return whole


def _usable(splats: Splats) -> Splats:
    length = np.sqrt(np.einsum("ij,ij->i", splats.rotation_wxyz, splats.rotation_wxyz))
    # A sum is not finite if any of its terms is not.
    extent = np.einsum("ij->i", np.abs(splats.position)) + np.einsum("ij->i", np.abs(splats.scale))
    colour = np.einsum("ij->i", splats.f_dc) + np.einsum("ijk->i", splats.sh)
    is_usable = (extent < UNBOUNDED) & (length > 0) & np.isfinite(length + colour + splats.opacity)
    is_usable &= splats.opacity >= 0
    splats = replace(
        splats,
        rotation_wxyz=splats.rotation_wxyz / length[:, None],
        scale=np.abs(splats.scale),
        f_dc=splats.f_dc.clip(-_LARGEST_VALUE, _LARGEST_VALUE),
        opacity=np.minimum(splats.opacity, MOST_OPACITY),
        sh=splats.sh.clip(-_LARGEST_VALUE, _LARGEST_VALUE),
    )
    return splats if is_usable.all() else splats[is_usable]
