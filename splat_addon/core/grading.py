"""A scan's grade. It is affine in the stored colours, so SH follow it, and an export holds it exactly."""

from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array
from .chunk import SH_C0, Splats
from .gamut import LUMA

NEUTRAL_KELVIN = 6500.0
_DISPLAY_GAMMA = 2.2
# Planck's law is taken at one wavelength for each primary, in micrometres, with its second constant.
_WAVELENGTHS, _RADIATION = np.array([0.610, 0.549, 0.465]), 14388.0
_LEAST_RANGE = 1e-3


@dataclass(frozen=True)
class Grade:
    """In the order in which they apply."""

    exposure: float = 0.0  # stops
    tint: tuple[float, float, float] = (1.0, 1.0, 1.0)  # linear
    temperature: float = NEUTRAL_KELVIN  # of the light that is to look white: more is warmer
    black_point: float = 0.0  # display values
    white_point: float = 1.0
    contrast: float = 1.0  # about middle grey
    saturation: float = 1.0

    def matrix(self, is_linear: bool) -> Array:
        """(3, 4), for stored colours."""
        to_stored = _DISPLAY_GAMMA if is_linear else 1.0
        balance = _black_body(NEUTRAL_KELVIN) / _black_body(self.temperature)
        light = np.array(self.tint) * 2.0**self.exposure * balance / np.average(balance, weights=LUMA)
        points = np.array([self.black_point, 0.5, self.white_point])
        black, grey, white = np.sign(points) * np.abs(points) ** to_stored
        slope = self.contrast / max(white - black, _LEAST_RANGE)
        mixing = self.saturation * np.eye(3) + (1 - self.saturation) * LUMA
        offset = grey * (1 - self.contrast) - black * slope
        return np.column_stack([mixing * (slope * light ** (to_stored / _DISPLAY_GAMMA)), np.full(3, offset)])

    def applied_to(self, splats: Splats, is_linear: bool) -> Splats:
        if self == Grade():
            return splats
        matrix = self.matrix(is_linear).astype(np.float32)
        color = (0.5 + SH_C0 * splats.f_dc) @ matrix[:, :3].T + matrix[:, 3]
        sh = (splats.sh.reshape(-1, 3) @ matrix[:, :3].T).reshape(splats.sh.shape)
        return replace(splats, f_dc=(color - 0.5) / SH_C0, sh=sh)


def _black_body(kelvin: float) -> Array:
    return np.asarray(1 / np.expm1(_RADIATION / (_WAVELENGTHS * kelvin)))
