"""What a writer knows of the whole before it encodes a part, and the values that several formats share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Protocol

import numpy as np

from ..core.arrays import Array
from ..core.chunk import SH_COEFFICIENTS, Splats
from ..core.errors import SplatError
from ..formats.flat.scan import FlatScan

# Steps between positions, in typical splat sizes. At half the coarsest, a real scan's picture kept 44 dB.
_EXACT_STEP, _COARSEST_STEP = 0.25, 1.0
_THINNEST = 1e-4
_SMALLEST_SCALE = np.float32(1e-30)


@dataclass(frozen=True)
class Contents:
    name: str  # of the output, for messages
    count: int
    sh_bands: int
    low: Array
    high: Array
    middle: Array
    typical_size: float
    has_cores: bool  # opacities above 1
    is_antialiased: bool
    is_linear: bool
    up_axis: str | None  # if it is known

    @property
    def reach(self) -> float:
        return float(np.abs([self.low, self.high]).max())

    @property
    def fits_float32(self) -> bool:
        """At the middle of the scan. A few far splats, such as a sky's, need no precision."""
        return self.resolves(float(np.spacing(np.float32(np.abs(self.middle).max()))), _EXACT_STEP)

    def resolves(self, step: float, in_sizes: float = _COARSEST_STEP) -> bool:
        return step <= in_sizes * self.typical_size or not self.typical_size

    def too_far(self, format_name: str) -> SplatError:
        return SplatError(
            f"{self.name}: splats lie {self.reach:,.0f} units from the origin, too far for {format_name} to "
            "place them: move the scan nearer, crop it, or write a PLY or a Streamed SOG"
        )

    def not_finite(self) -> SplatError:
        return SplatError(f"{self.name}: a transform or a grade has made some splats infinite")

    def read(self, scan: FlatScan, rows: Array) -> Splats:
        splats = scan.read(rows)[0]
        if len(splats) < len(rows):
            raise self.not_finite()
        return replace(splats, sh=splats.sh[:, : SH_COEFFICIENTS[self.sh_bands]])


type Plane = Callable[[], Iterator[bytes]]  # gives it in blocks


class Writer(Protocol):
    """A format that is one file. Its data is *planes*: arrays with a row for each splat or group."""

    def prepare(self, scan: FlatScan, contents: Contents) -> Any:
        """What `planes` needs to know. Raises SplatError if the format cannot hold these contents."""

    def planes(self, splats: Splats, prepared: Any) -> Sequence[Array]: ...

    def assemble(
        self, file: BinaryIO, planes: Sequence[Plane], contents: Contents, prepared: Any
    ) -> None: ...


def without_cores(splats: Splats) -> Splats:
    """For a format whose opacity ends at 1. A splat grows instead, until it stops as much light."""
    if not (splats.opacity > 1).any():
        return splats
    growth = np.sqrt(np.maximum(splats.opacity, 1))[:, None]
    return replace(splats, scale=splats.scale * growth, opacity=np.minimum(splats.opacity, 1))


def log_scales(splats: Splats, thinnest: float = _THINNEST) -> Array:
    """An axis that is too thin to see is held to a share of the longest, so that it takes up no range."""
    least = splats.scale.max(axis=1, keepdims=True) * np.float32(thinnest) + _SMALLEST_SCALE
    return np.asarray(np.log(np.maximum(splats.scale, least)))


def as_bytes(values: Array) -> Array:
    return np.rint(values).clip(0, 255).astype(np.uint8)
