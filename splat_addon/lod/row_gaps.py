"""How far points lie outside a view or a set of crops. Never an overestimate; negative inside."""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from .placement import Crop
from .view import Projection, View

# The screen filter spreads every splat this much further.
_MARGIN_PIXELS = 2.0


def view_gap(view: View, points: Array, distance: Array) -> Array:
    """In world units, for float32 (3, n) points in camera space."""
    x, y, z = points
    # Each axis of the picture as a middle and a half-width, in the units of `View`'s p.
    (middle_x, half_x), (middle_y, half_y) = (
        (float((size / 2 - centre) / focal), float((size / 2 + _MARGIN_PIXELS) / abs(focal)))
        for size, centre, focal in zip((view.width, view.height), view.centre, view.focal, strict=True)
    )
    depth = -z
    if view.projection == Projection.PERSPECTIVE:
        across = (np.abs(x - middle_x * depth) - half_x * depth) / math.hypot(1, abs(middle_x) + half_x)
        upward = (np.abs(y - middle_y * depth) - half_y * depth) / math.hypot(1, abs(middle_y) + half_y)
    elif view.projection == Projection.ORTHOGRAPHIC:
        across, upward = np.abs(x - middle_x) - half_x, np.abs(y - middle_y) - half_y
    else:
        level = np.sqrt(x * x + z * z)
        longitude = (np.arctan2(x, depth) - middle_x + math.pi) % math.tau - math.pi
        across = level * np.sin(np.clip(np.abs(longitude) - half_x, 0, math.pi / 2))
        upward = distance * np.sin(np.clip(np.abs(np.arctan2(y, level) - middle_y) - half_y, 0, math.pi / 2))
        depth = distance
    gap = np.maximum(np.maximum(across, upward), float(view.near) - depth)
    return np.maximum(gap, depth - float(view.far)) if math.isfinite(view.far) else gap


class CropGap:
    """In file units, for float32 (3, n) points in file coordinates."""

    def __init__(self, crops: Sequence[Crop], file_to_world: Array) -> None:
        # A crop that is squashed flat contains nothing.
        self._shapes = [
            (crop, np.linalg.solve(crop.matrix, file_to_world)[:3])
            for crop in crops
            if np.linalg.det(crop.matrix) != 0
        ]
        self._keeps_inside = any(crop.keep_inside for crop in crops)

    def __call__(self, points: Array) -> Array:
        to_kept = np.full(points.shape[1], np.inf if self._keeps_inside else -np.inf)
        into_removed = np.full(points.shape[1], -np.inf)
        for crop, to_shape in self._shapes:
            local = to_shape[:, :3] @ points + to_shape[:, 3:]
            if crop.ellipsoid:
                stretch = max(float(np.linalg.norm(to_shape[:, :3], 2)), 1e-30)
                outside = (np.linalg.norm(local, axis=0) - 1) / stretch
            else:
                stretches = np.linalg.norm(to_shape[:, :3], axis=1, keepdims=True).clip(1e-30)
                outside = ((np.abs(local) - 1) / stretches).max(axis=0)
            if crop.keep_inside:
                to_kept = np.minimum(to_kept, outside)
            else:
                into_removed = np.maximum(into_removed, -outside)
        return np.maximum(to_kept, into_removed)
