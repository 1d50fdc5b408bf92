"""Depth of field: a thin lens as many pinhole views that agree on the plane of focus."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.view import Projection, View

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True)
class Lens:
    radius: float
    focus: float
    blades: int = 0
    rotation: float = 0.0
    ratio: float = 1.0  # anamorphic squeeze

    def points(self, count: int) -> Array:
        """(count, 2) evenly spread points on the aperture, with their mean at its centre."""
        index = np.arange(count)
        angle, reach = index * _GOLDEN_ANGLE, np.sqrt((index + 0.5) / count)
        if self.blades >= 3:
            # Each sector of the disc becomes a triangle, whose outer side faces `rotation`, as in Cycles.
            half = math.pi / self.blades
            sector, within = np.divmod(angle, 2 * half)
            bearing = np.arctan((within / half - 1) * math.tan(half))
            reach *= math.cos(half) / np.cos(bearing)
            angle = self.rotation + 2 * half * sector + bearing
        points = self.radius * reach[:, None] * np.column_stack([np.cos(angle) / self.ratio, np.sin(angle)])
        return points - points.mean(axis=0)

    def through(self, view: View, point: Array) -> View:
        """The view from `point` on the aperture."""
        move = np.eye(4)
        move[:2, 3] = point
        if view.projection == Projection.PERSPECTIVE:
            centre = np.add(view.centre, np.multiply(view.focal, point) / self.focus)
            return replace(view, camera_to_world=view.camera_to_world @ move, centre=tuple(centre.tolist()))
        # Parallel rays cannot be aimed by a shift, so the camera turns towards the point of focus.
        back = np.array([*point, self.focus]) / math.hypot(*point, self.focus)
        right = np.array([back[2], 0.0, -back[0]]) / math.hypot(back[2], back[0])
        move[:3, :3] = np.column_stack([right, np.cross(back, right), back])
        focal = (view.focal[0] / float(move[0, 0]), view.focal[1] / float(move[1, 1]))
        return replace(view, camera_to_world=view.camera_to_world @ move, focal=focal)

    def sky_blur_pixels(self, view: View) -> float:
        """The radius of the circle that a point at infinity becomes."""
        return view.focal[1] * self.radius / self.focus if view.projection == Projection.PERSPECTIVE else 0.0
