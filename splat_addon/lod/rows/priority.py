"""What refining an interior row is worth from one view, in pixels."""

import math
from enum import Enum, auto

import numpy as np

from ...core.arrays import Array
from ...core.quality import Foveation
from ...core.view import Projection
from ..culling import FILTER_PIXELS, Culler, lengths

HIGHEST_PRIORITY = 1e9
_LOWEST_PRIORITY = 1e-12
# The share of a row's reach within which most of its descendants lie.
_CORE = 0.5
# A projected Gaussian is an affine approximation, which can reach further than the Gaussian itself.
_PROJECTION_SLACK = 1.3
# A faint parent may still have solid descendants.
_FAINTEST = 0.05
# Out of view, the surround is refined down to rows of this angle in radians, at this share of their worth.
_SURROUND_ANGLE = 1 / 40
_SURROUND_WORTH = 0.2
# In perspective, worth falls with the angle from the view's axis: these cosines have these worths.
_CONE = (0.0, math.cos(math.radians(60)), math.cos(math.radians(45))), (0.2, 0.4, 1.0)


class Outside(Enum):
    """What becomes of rows that are out of view."""

    LAST = auto()  # all kept, but refined after those in view
    COARSE = auto()  # kept as a coarse cut
    DROPPED = auto()


class RowWeigher:
    def __init__(self, culler: Culler, outside: Outside, foveation: Foveation) -> None:
        self._culler, self._outside, self._foveation = culler, outside, foveation
        stretches = np.linalg.svd(culler.to_camera[:3, :3], compute_uv=False)
        self._size_scale = float(np.sqrt(np.mean(stretches**2)))
        self._radius_scale = float(stretches[0]) * max(culler.placement.look.splat_size, 1.0)
        self._focal = float(max(np.abs(culler.view.focal)))

    # Absurd coordinates overflow float32. Such rows end up with the lowest priority.
    @np.errstate(all="ignore")
    def __call__(self, shape: Array) -> tuple[Array, Array]:
        """Each row's priority (0: never refine it), and whether it is drawn while it is not refined."""
        culler, view, outside = self._culler, self._culler.view, self._outside
        centre, (file_size, reach, bound, opacity) = shape[:3], shape[3:]
        point, is_parallel = culler.in_camera(centre), view.projection == Projection.ORTHOGRAPHIC
        distance, size = np.maximum(lengths(point), 1e-6), file_size * self._size_scale
        pixels = size * self._focal / (1 if is_parallel else distance)
        worth = np.sqrt(np.maximum(opacity, _FAINTEST))
        if view.projection == Projection.PERSPECTIVE:
            worth *= np.interp(-point[2] / distance, *_CONE)
        if self._foveation.strength > 0:
            # From the row's edge, or a large row would hold back its descendants at the centre of attention.
            worth *= culler.foveation_weight(point, pixels, self._foveation)

        shown, wanted = np.ones(len(size), bool), np.ones(len(size), bool)
        gap = culler.view_gap(centre)
        # The filter's margin keeps a row from being culled, but is no reason to refine it.
        filtered = FILTER_PIXELS / self._focal * (1 if is_parallel else distance)
        pixels *= _nearness(size, gap + filtered - reach * (self._radius_scale * _CORE))
        if outside != Outside.LAST:
            wanted = ~(gap > bound * (self._radius_scale * _PROJECTION_SLACK))
        if outside == Outside.DROPPED:
            shown = ~(gap > reach * (self._radius_scale * _PROJECTION_SLACK))
        elif outside == Outside.COARSE:
            angle = size / (np.maximum(gap, 0) + view.height / self._focal if is_parallel else distance)
            surround = angle * (angle > _SURROUND_ANGLE)
            wanted |= surround > 0
            # A parallel view is given the pixels per radian of an ordinary lens.
            per_radian = view.height if is_parallel else min(view.height, self._focal)
            pixels = np.maximum(pixels, surround * (_SURROUND_WORTH * per_radian))
        if culler.placement.crops:
            gap = culler.crop_gap(centre.T)
            pixels *= _nearness(file_size, gap - reach * _CORE)
            if outside != Outside.LAST:
                shown &= gap <= 0
                wanted &= gap <= bound
        return np.fmin(np.fmax(pixels * worth, _LOWEST_PRIORITY), HIGHEST_PRIORITY) * wanted, shown


def _nearness(size: Array, clearance: Array) -> Array:
    """1 for a row whose core is in view, and ever less the further its descendants would have to stray."""
    return np.square(size / (size + np.maximum(clearance, 0)))
