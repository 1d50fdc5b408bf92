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
# How far to look for what a line hides. Lines run together towards the horizon.
_REACHES = (1, 1, 2, 4, 8)
_UNKNOWN = -1


def erase(depth: Array, overlay_alpha: Array, view: View, projection: Array) -> None:
    """Give the grid's pixels the depth of what lies behind them, judged from their neighbours."""
    planes = _floor_planes(view, projection)
    if planes is None:
        return
    columns, rows = np.arange(view.width, dtype=np.float32), np.arange(view.height, dtype=np.float32)[:, None]
    floor, nearest, farthest = (
        (columns * x + (rows * y + origin)).reshape(-1) for x, y, origin in planes.astype(np.float32)
    )
    flat = depth.reshape(-1)
    pixels = np.flatnonzero((flat >= nearest) & (flat <= farthest) & (flat < 1))
    # A mesh that lies right on the floor has its exact depth, over more than a line's width.
    is_exact = np.abs(flat - floor) <= _DEPTH_STEPS
    is_mesh = is_exact[pixels]
    for step in (1, view.width, view.width + 1, view.width - 1):
        is_mesh &= np.logical_or(*_either_side(is_exact, pixels, step))
    # Other meshes near it have no overlay on them. Nor have the faintest dashes, but those stand alone.
    beside = [np.minimum(*_either_side(flat, pixels, step)) for step in (1, view.width)]
    pixels = pixels[~is_mesh & ((overlay_alpha.reshape(-1)[pixels] > 0) | (np.maximum(*beside) == 1))]
    flat[pixels] = _UNKNOWN
    for reach in _REACHES:
        behind = np.max(
            [_either_side(flat, pixels, step) for step in (reach, reach * view.width)], axis=(0, 1)
        )
        is_found = behind >= nearest[pixels]
        flat[pixels[is_found]] = behind[is_found]
        pixels = pixels[~is_found]
    flat[pixels] = 1


def _either_side(flat: Array, pixels: Array, step: int) -> list[Array]:
    return [flat.take(pixels + offset, mode="clip") for offset in (-step, step)]


def _floor_planes(view: View, projection: Array) -> Array | None:
    """The floor's depth, and the grid's least and greatest, as coefficients of (column, row, 1)."""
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
    return np.vstack([floor, band]) if np.abs(band).max() < 1e6 else None
