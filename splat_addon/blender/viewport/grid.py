"""Taking the floor grid out of a depth buffer.

Blender's grid writes depth. Left in, it would score dark lines through every part of a scan that
lies below the floor.
"""

import numpy as np

from ...arrays import Array
from ...lod.view import Projection, View

# In perspective Blender pushes the grid's clip-space z back by an amount in this range.
_PUSH = (1e-4, 3e-4)
# A line's depth is taken up to this far from a pixel's centre.
_PIXELS_OFF = 0.75
_DEPTH_STEPS = 4 / (1 << 24)
# Lines run together towards the horizon.
_PASSES = 3


def erase(depth: Array, view: View, projection: Array) -> None:
    """Give each pixel that lies on the floor the depth of its farthest neighbour.

    A line vanishes. A mesh at the height of the floor keeps very nearly the depth that it had.
    """
    band = _floor_band(view, projection)
    if band is None:
        return
    columns, rows = np.arange(view.width, dtype=np.float32), np.arange(view.height, dtype=np.float32)[:, None]
    nearest, farthest = (columns * x + (rows * y + origin) for x, y, origin in band.astype(np.float32))
    flat = depth.reshape(-1)
    pixels = np.flatnonzero((depth >= nearest) & (depth <= farthest) & (depth < 1))
    for _ in range(_PASSES):
        around = [flat.take(pixels + step, mode="clip") for step in (-view.width, -1, 0, 1, view.width)]
        filled = np.maximum.reduce(around)
        flat[pixels] = filled
        pixels = pixels[(filled <= farthest.reshape(-1)[pixels]) & (filled < 1)]


def _floor_band(view: View, projection: Array) -> Array | None:
    """The least and the greatest depth of the grid, each as coefficients of (column, row, 1)."""
    world_to_clip = projection @ view.world_to_camera
    from_floor = world_to_clip[:, [0, 1, 3]]
    to_screen = from_floor[[0, 1, 3]]
    pixel_to_screen = np.array(
        [[2 / view.width, 0, 1 / view.width - 1], [0, 2 / view.height, 1 / view.height - 1], [0, 0, 1]]
    )
    try:
        # To (x, y, 1) / w on the floor.
        pixel_to_floor = np.linalg.solve(to_screen, pixel_to_screen)
    except np.linalg.LinAlgError:  # seen edge on
        return None
    floor = from_floor[2] @ pixel_to_floor / 2 + (0, 0, 0.5)
    push = _PUSH if view.projection == Projection.PERSPECTIVE else (0, 0)
    band = floor + np.outer(push, pixel_to_floor[2]) / 2
    band[:, 2] += np.array([-1, 1]) * (np.abs(floor[:2]).sum() * _PIXELS_OFF + _DEPTH_STEPS)
    return band if np.abs(band).max() < 1e6 else None
