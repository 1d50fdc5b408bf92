"""What refining an interior row is worth from one view, in pixels."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ...core.arrays import Array
from ...core.placement import Placement
from ...core.quality import Foveation
from ...core.view import Projection, View
from ..culling import CropGap, view_gap

HIGHEST_PRIORITY = 1e9
_LOWEST_PRIORITY = 1e-12
# The share of a row's reach within which most of its descendants lie.
_CORE = 0.5
# A projected Gaussian is an affine approximation, which can reach further than the Gaussian itself.
_PROJECTION_SLACK = 1.3
# A faint stand-in may still have solid descendants.
_FAINTEST = 0.05
# Out of view, the surround is refined down to rows of this angle in radians, at this share of their worth.
_SURROUND_ANGLE = 1 / 40
_SURROUND_WORTH = 0.2


class Outside(Enum):
    """What becomes of rows that are out of view."""

    SAME = auto()  # ranked like any other, and crops are ignored too
    LAST = auto()  # all kept, but refined after those in view
    COARSE = auto()  # kept as a coarse cut
    DROPPED = auto()


@dataclass(frozen=True)
class Cone:
    """Worth falls from 1 to `edge` between two full angles about the view axis, and to `behind` at 180."""

    inner_degrees: float = 90.0
    outer_degrees: float = 120.0
    edge: float = 0.4
    behind: float = 0.2

    def worth(self, cosine: Array) -> Array:
        inner, outer = (math.cos(math.radians(a / 2)) for a in (self.inner_degrees, self.outer_degrees))
        to_edge = (cosine / outer).clip(0, 1)
        to_middle = ((cosine - outer) / (inner - outer)).clip(0, 1)
        return self.behind + (self.edge - self.behind) * to_edge + (1 - self.edge) * to_middle


@dataclass(frozen=True)
class Ranking:
    outside: Outside = Outside.DROPPED
    cone: Cone = Cone()  # perspective views only
    gaze: Foveation = Foveation()
    opacity_power: float = 0.5


class RowWeigher:
    def __init__(self, placement: Placement, view: View, ranking: Ranking) -> None:
        self._view, self._ranking = view, ranking
        to_camera = view.world_to_camera @ placement.matrix
        self._turn = to_camera[:3, :3].astype(np.float32)
        # Rows are taken relative to the eye first, or float32 would blur survey coordinates.
        self._eye = (-np.linalg.pinv(to_camera[:3, :3]) @ to_camera[:3, 3:]).astype(np.float32)
        self._shift = (to_camera[:3, :3] @ self._eye + to_camera[:3, 3:]).astype(np.float32)
        stretches = np.linalg.svd(to_camera[:3, :3], compute_uv=False)
        self._size_scale = float(np.sqrt(np.mean(stretches**2)))
        self._radius_scale = float(stretches[0]) * max(placement.look.splat_size, 1.0)
        self._focal = float(max(np.abs(view.focal)))
        self._crop_gap = CropGap(placement.crops, placement.matrix) if placement.crops else None
        self._gaze = self._gaze_pixel() if ranking.gaze.strength > 0 else None

    # Absurd coordinates overflow float32. Such rows end up with the lowest priority.
    @np.errstate(all="ignore")
    def __call__(self, shape: Array) -> tuple[Array, Array]:
        """Each row's priority (0: never refine it), and whether it is drawn while it is not refined."""
        view, ranking = self._view, self._ranking
        centre, (file_size, reach, bound, opacity) = shape[:3], shape[3:]
        point = self._turn @ (centre - self._eye) + self._shift
        distance = np.maximum(np.sqrt(np.einsum("ij,ij->j", point, point)), 1e-6)
        size = file_size * self._size_scale
        pixels = size * self._focal
        if view.projection != Projection.ORTHOGRAPHIC:
            pixels /= distance
        worth = np.maximum(opacity, _FAINTEST) ** ranking.opacity_power
        if view.projection == Projection.PERSPECTIVE:
            worth *= ranking.cone.worth(-point[2] / distance)
        if self._gaze:
            worth *= self._gaze_worth(self._gaze, point, pixels)

        shown, wanted = np.ones(len(size), bool), np.ones(len(size), bool)
        if ranking.outside != Outside.SAME:
            gap = view_gap(view, point, distance)
            pixels *= _nearness(size, gap - reach * (self._radius_scale * _CORE))
            if ranking.outside != Outside.LAST:
                wanted = ~(gap > bound * (self._radius_scale * _PROJECTION_SLACK))
            if ranking.outside == Outside.DROPPED:
                shown = ~(gap > reach * (self._radius_scale * _PROJECTION_SLACK))
            elif ranking.outside == Outside.COARSE:
                parallel = view.projection == Projection.ORTHOGRAPHIC
                angle = size / (np.maximum(gap, 0) + view.height / self._focal if parallel else distance)
                surround = angle * (angle > _SURROUND_ANGLE)
                wanted |= surround > 0
                pixels = np.maximum(
                    pixels, surround * (_SURROUND_WORTH * min(view.height, self._focal_angle))
                )
            if self._crop_gap:
                gap = self._crop_gap(centre)
                pixels *= _nearness(file_size, gap - reach * _CORE)
                if ranking.outside != Outside.LAST:
                    shown &= gap <= 0
                    wanted &= gap <= bound
        return np.fmin(np.fmax(pixels * worth, _LOWEST_PRIORITY), HIGHEST_PRIORITY) * wanted, shown

    @property
    def _focal_angle(self) -> float:
        """Pixels per radian; a parallel view is given those of an ordinary lens."""
        return self._view.height if self._view.projection == Projection.ORTHOGRAPHIC else self._focal

    def _project(self, point: Array) -> tuple[Array, Array]:
        view, (x, y, z) = self._view, point
        if view.projection == Projection.PERSPECTIVE:
            depth = np.maximum(-z, 1e-6)
            x, y = x / depth, y / depth
        elif view.projection == Projection.EQUIRECTANGULAR:
            x, y = np.arctan2(x, -z), np.arctan2(y, np.hypot(x, z))
        return view.centre[0] + view.focal[0] * x, view.centre[1] + view.focal[1] * y

    def _gaze_pixel(self) -> tuple[float, float]:
        view, gaze = self._view, self._ranking.gaze
        if gaze.target is None:
            return gaze.centre[0] * view.width, gaze.centre[1] * view.height
        x, y = self._project((view.world_to_camera @ np.append(gaze.target, 1))[:3])
        return float(x.clip(0, view.width)), float(y.clip(0, view.height))

    def _gaze_worth(self, pixel: tuple[float, float], point: Array, footprint: Array) -> Array:
        gaze, (x, y) = self._ranking.gaze, self._project(point)
        # From the row's edge, or a large row would hold back its descendants under the gaze.
        away = (np.hypot(x - pixel[0], y - pixel[1]) - footprint) / self._view.height
        return 1 / (1 + gaze.strength * (away - gaze.radius).clip(0, 2))


def _nearness(size: Array, clearance: Array) -> Array:
    """1 for a row whose core is in sight, and ever less the further its descendants would have to stray."""
    return np.square(size / (size + np.maximum(clearance, 0)))
