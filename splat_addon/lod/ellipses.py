"""Splats as they lie in a picture, for numpy. They are packed by render/shaders/ellipses.comp.glsl."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Columns

# Sizes are bytes on a logarithmic scale. A centre is in fixed point, with this many steps across the picture.
STEPS_PER_OCTAVE, ONE_STEP, PICTURE_STEPS = 8, 104, 8192
SIZES = (2.0 ** ((np.arange(256) - ONE_STEP) / STEPS_PER_OCTAVE)).astype(np.float32)
# A narrow splat's deviation is below about one texel.
IS_WIDE = 1 << 23
TEXEL_MASK = IS_WIDE - 1
_COSINES, _SINES = (turn(np.pi * np.arange(256) / 256).astype(np.float32) for turn in (np.cos, np.sin))


@dataclass(frozen=True)
class Shapes(Columns):
    x: Array
    y: Array
    major: Array  # one deviation
    minor: Array
    cosine: Array
    sine: Array
    opacity: Array  # above 1, it is 1 + the radius of a solid core, as a share of three deviations

    def points(self, along: Array, across: Array) -> tuple[Array, Array]:
        """From deviations along the two axes."""
        along, across = along * self.major, across * self.minor
        return (
            self.x + along * self.cosine - across * self.sine,
            self.y + along * self.sine + across * self.cosine,
        )


class Ellipses(NamedTuple):
    """Of every lane of some spans, in a grid of texels over the picture."""

    size: tuple[int, int]
    order: Array  # uint64, for those that are drawn: a key that rises with depth, above the lane's number
    spots: Array  # uint32: the size byte of its area in the picture, IS_WIDE, and the texel of its centre
    packed: Array  # uint64: x, y, and a byte each for the two deviations, the angle and the opacity

    @property
    def drawn(self) -> Array:
        return self.order.view(np.uint32)[::2]

    def shapes(self, lanes: Array, scale: float = 1.0) -> Shapes:
        """In texels times `scale`."""
        packed, sizes = self.packed.take(lanes), SIZES * np.float32(scale)
        x, y = packed.view(np.uint16).reshape(-1, 4)[:, :2].T.astype(np.float32, "C") - 32768
        major, minor, angle, opacity = packed.view(np.uint8).reshape(-1, 8)[:, 4:].T.astype(np.intp, "C")
        return Shapes(
            x * (scale * self.size[0] / PICTURE_STEPS),
            y * (scale * self.size[1] / PICTURE_STEPS),
            sizes.take(major),
            sizes.take(minor),
            _COSINES.take(angle),
            _SINES.take(angle),
            SIZES.take(opacity),
        )
