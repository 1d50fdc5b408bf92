"""Splats are blended as their file stores them: most as display values, a few as linear light."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from .arrays import Array
from .asset import Asset
from .chunk import SH_C0, Splats
from .errors import SplatError
from .gamut import linear_to_srgb

_SLOPE_STEP = np.float32(0.05)


def blends_linear(assets: Iterable[Asset]) -> bool:
    """Of assets whose splats share one picture."""
    by_space = {asset.is_linear: asset for asset in assets}
    if len(by_space) > 1:
        raise SplatError(
            f"{by_space[True].name} has linear colours and {by_space[False].name} has sRGB ones, so they "
            "cannot be blended in one picture: export both alike, or put them in separate view layers"
        )
    return True in by_space


def for_display(picture: Array) -> Array:
    """Premultiplied display values, from premultiplied light."""
    alpha = picture[..., 3:]
    shown = linear_to_srgb(picture[..., :3] / alpha.clip(1e-6)) * alpha
    return np.concatenate([shown, alpha], axis=-1)


def recolored(splats: Splats, curve: Callable[[Array], Array]) -> Splats:
    """The SH follow the slope of the curve."""
    before = (0.5 + SH_C0 * splats.f_dc).clip(0)
    after = curve(before)
    slope = (curve(before + _SLOPE_STEP) - after) / _SLOPE_STEP
    return replace(splats, f_dc=(after - 0.5) / SH_C0, sh=splats.sh * slope[:, None])
