"""The Mist pass as an antialiased depth: unlike the Depth pass, it is averaged over a pixel's samples."""

import numpy as np

from ...core.arrays import Array
from ...core.view import Projection, View, Window

_LONGEST_RANGE = 1e4
# Below this alpha, rounding outweighs the surface. EEVEE's pass has half precision.
_LEAST_ALPHA = {"CYCLES": 0.05, "BLENDER_EEVEE": 0.9995}


def linear_settings(view: View) -> dict[str, float | str]:
    return {"start": 0.0, "depth": _range(view), "falloff": "LINEAR"}


def mean_depth(mist: Array, alpha: Array, engine: str, view: View, window: Window) -> Array:
    """The mean depth of the surfaces in each pixel; NaN where the pass does not tell."""
    # The world counts as full mist.
    share = (mist - (1 - alpha)) / np.maximum(alpha, 1e-6)
    known = (alpha >= _LEAST_ALPHA[engine]) & (share > 0) & (share < 0.99)
    distance = np.where(known, share * _range(view), np.float32(np.nan))
    if view.projection != Projection.PERSPECTIVE:
        return distance
    x = (np.arange(window.width, dtype=np.float32) + window.x + 0.5 - view.centre[0]) / view.focal[0]
    y = (np.arange(window.height, dtype=np.float32) + window.y + 0.5 - view.centre[1]) / view.focal[1]
    return distance / np.sqrt(1 + x**2 + y[:, None] ** 2)


def _range(view: View) -> float:
    return min(view.far, _LONGEST_RANGE)
