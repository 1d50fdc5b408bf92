"""What a view can see of one placement, asked of many boxes or points in file coordinates at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ..core.arrays import Array
from ..core.placement import Placement
from ..core.quality import Foveation
from ..core.regions import CORNERS
from ..core.view import Projection, View, Window
from .pixel_mask import PixelMask

# The screen filter and the smallest dot reach this far past a splat's own size.
FILTER_PIXELS = 3.5
# Spark's dense splats reach 5.7 deviations, where others reach 3.
_DENSE_FOOTPRINT = 1.9


@dataclass(frozen=True)
class Margin:
    """Room for the camera to move before a selection stops covering its view."""

    share: float = 0.0  # of the picture, on each side
    distance: float = 0.0  # in the world


EXACT = Margin()


def frustum(view: View, window: Window, margin: Margin, dense: bool) -> tuple[Array, Array]:
    """Camera-space planes, positive inside, and how far past each a splat's unit reach still shows."""
    if view.projection == Projection.EQUIRECTANGULAR:
        return np.zeros((0, 4)), np.zeros(0)
    planes, reaches = [(0.0, 0.0, -1.0, -view.near)], [0.0]
    if math.isfinite(view.far):
        planes.append((0.0, 0.0, 1.0, view.far))
        reaches.append(0.0)
    in_perspective = view.projection == Projection.PERSPECTIVE
    # A footprint is shrunk to a limit, so past the outer sides no splat shows, whatever its size.
    largest = view.largest_radius * (_DENSE_FOOTPRINT if dense else 1)
    sides = ((window.x, window.width, view.width), (window.y, window.height, view.height))
    for beyond in (largest, 0):
        for axis, (start, length, whole) in enumerate(sides):
            focal, centre = view.focal[axis], view.centre[axis]
            steepest = max(-view.tangent_limits[axis], view.tangent_limits[2 + axis])
            # A turn of the camera moves the outer sides further than the inner ones.
            growth = 2 + (steepest + beyond / focal) ** 2 if beyond and in_perspective else 1
            pad = beyond + FILTER_PIXELS + margin.share * whole * growth
            for sign, edge in ((1.0, start - pad), (-1.0, start + length + pad)):
                x, y, limit = sign * (axis == 0), sign * (axis == 1), sign * (edge - centre) / focal
                planes.append((x, y, limit, 0.0) if in_perspective else (x, y, 0.0, -limit))
                reaches.append(0.0 if beyond else math.hypot(1, steepest) if in_perspective else 1.0)
    result = np.array(planes)
    result[:, 3] += margin.distance * np.linalg.norm(result[:, :3], axis=1)
    return result, np.array(reaches)


class Culler:
    """With `others`, a thing is in view when any of them sees it. Sizes are as this one sees them.

    With `only`, a box is in view when it may cover one of those pixels.
    """

    def __init__(
        self,
        placement: Placement,
        view: View,
        window: Window | None = None,
        margin: Margin = EXACT,
        others: "Sequence[Culler]" = (),
        only: PixelMask | None = None,
    ) -> None:
        self.placement = placement
        self.view = view
        self.to_camera = view.world_to_camera @ placement.matrix
        self._window = window or view.whole
        self._margin = margin
        self._others = others
        self.only = only

    @cached_property
    def _frustum(self) -> tuple[Array, Array]:
        planes, reaches = frustum(
            self.view, self._window, self._margin, self.placement.asset.has_dense_splats
        )
        return planes @ self.to_camera, reaches

    @cached_property
    def _sides(self) -> Array:
        """The whole view's planes in camera space, scaled to give how far a splat must reach to show."""
        planes, reaches = frustum(self.view, self.view.whole, EXACT, False)
        # The four before the last four are the limit on a footprint's size.
        return np.delete(planes / reaches.clip(1)[:, None], np.s_[-8:-4], axis=0).astype(np.float32)

    @cached_property
    def scale(self) -> float:
        return abs(np.linalg.det(self.to_camera[:3, :3])) ** (1 / 3)

    @cached_property
    def _eye(self) -> Array:
        return -np.linalg.pinv(self.to_camera[:3, :3]) @ self.to_camera[:3, 3]

    def in_camera(self, points: Array) -> Array:
        """(3, n), in their own precision. They are taken from the eye first, to keep survey coordinates."""
        turn, eye = self.to_camera[:3, :3], self._eye.astype(points.dtype)[:, None]
        return turn.astype(points.dtype) @ (points - eye) + (turn @ eye + self.to_camera[:3, 3:]).astype(
            points.dtype
        )

    def sees(self, middle: Array, half: Array, reach: Array | None = None) -> Array:
        """False only for boxes of centres that surely add nothing to the window."""
        planes, reaches = self._frustum
        inside = planes[:, :3] @ middle.T + np.abs(planes[:, :3]) @ half.T + planes[:, 3:]
        if reach is not None:
            inside += np.outer(reaches * self.placement.stretch, reach)
        seen = (inside >= 0).all(axis=0) & self.survives_crops(middle, half)
        if self.only:
            grown = half if reach is None else half + reach[:, None] * (self.placement.stretch / self.scale)
            seen[seen] = self.only.any_within(*self._rectangles(middle[seen], grown[seen]))
        for other in self._others:
            seen[~seen] = other.sees(middle[~seen], half[~seen], None if reach is None else reach[~seen])
        return seen

    def _rectangles(self, middle: Array, half: Array) -> Array:
        """(4, n): the middle of each box's picture, and how far it reaches across and up."""
        corners = self.in_camera((middle + half * CORNERS[:, None]).reshape(-1, 3).T)
        pixels = self.pixels(corners).reshape(2, len(CORNERS), -1)
        low, high = pixels.min(axis=1), pixels.max(axis=1)
        reach = (high - low) / 2 + FILTER_PIXELS
        # Its corners do not bound a box that passes the eye, or a panorama's seam or pole.
        if self.view.projection == Projection.PERSPECTIVE:
            reach[:, (corners[2].reshape(len(CORNERS), -1) >= 0).any(axis=0)] = np.inf
        elif self.view.projection == Projection.EQUIRECTANGULAR:
            reach[:, reach[0] > self.view.width / 4] = np.inf
        return np.vstack([(low + high) / 2, reach])

    def sees_pages(self, bounds: Array) -> Array:
        return self.sees(bounds[:, :3], bounds[:, 3:6], bounds[:, 6])

    def sees_leaves(self, middle: Array, half: Array) -> Array:
        """A leaf's box holds its splats to one deviation, so three times the box holds them to three."""
        growth = max(1.0, self.placement.look.splat_size)
        return self.sees(middle, half * (3 * growth)) & self.survives_crops(middle, half)

    def view_gap(self, points: Array) -> Array:
        """At least how far (3, n) points lie outside the view, in the world; negative inside."""
        view, seen = self.view, self.in_camera(points)
        if view.projection == Projection.EQUIRECTANGULAR:
            size, distance = np.array([[view.width], [view.height]]), lengths(seen)
            turns = (self.pixels(seen) - size / 2) / np.array(view.focal)[:, None]
            turns[0] = (turns[0] + math.pi) % math.tau - math.pi
            beyond = np.abs(turns) - (size / 2 + FILTER_PIXELS) / np.abs(view.focal)[:, None]
            across, upward = np.sin(beyond.clip(0, math.pi / 2)) * (np.hypot(seen[0], seen[2]), distance)
            gap = np.max([across, upward, view.near - distance, distance - view.far], axis=0)
        else:
            gap = -(self._sides[:, :3] @ seen + self._sides[:, 3:]).min(axis=0)
        return reduce(np.minimum, (other.view_gap(points) for other in self._others), gap)

    def survives_crops(self, middle: Array, half: Array) -> Array:
        return self.crop_gap(middle, half) <= 0

    def crop_gap(self, middle: Array, half: Array | None = None) -> Array:
        """How far boxes or points lie from what the crops keep, in file units. Never an overestimate."""
        crops = self.placement.crops
        to_kept = np.full(len(middle), np.inf if any(crop.keep_inside for crop in crops) else -np.inf)
        into_removed = np.full(len(middle), -np.inf)
        for crop in crops:
            matrix = crop.from_file(self.placement)[:3]
            extent = 0 if half is None else half @ np.abs(matrix[:, :3]).T
            # The box's corner that is the most likely to be kept.
            corner = np.abs(middle @ matrix[:, :3].T + matrix[:, 3]) + (
                -extent if crop.keep_inside else extent
            )
            if crop.ellipsoid:
                outside = (np.linalg.norm(corner.clip(0), axis=1) - 1) / max(
                    np.linalg.norm(matrix[:, :3], 2), 1e-30
                )
            else:
                outside = ((corner - 1) / np.linalg.norm(matrix[:, :3], axis=1).clip(1e-30)).max(axis=1)
            if crop.keep_inside:
                to_kept = np.minimum(to_kept, outside)
            else:
                into_removed = np.maximum(into_removed, -outside)
        return np.maximum(to_kept, into_removed)

    def depths(self, middle: Array, half: Array) -> tuple[Array, Array]:
        """The nearest and farthest depth in each box, with a margin for the shader's float32."""
        if self.view.projection == Projection.EQUIRECTANGULAR:
            depth = np.linalg.norm(middle @ self.to_camera[:3, :3].T + self.to_camera[:3, 3], axis=1)
            extent = np.linalg.norm(half @ np.abs(self.to_camera[:3, :3]).T, axis=1)
        else:
            depth = -(middle @ self.to_camera[2, :3] + self.to_camera[2, 3])
            extent = half @ np.abs(self.to_camera[2, :3])
        extent += 1e-5 * (np.abs(middle - self._eye) + half) @ np.abs(self.to_camera[:3, :3]).max(axis=0)
        return depth - extent, depth + extent

    def nearest(self, middle: Array, half: Array) -> Array:
        """(3, n): the point of each box that is nearest to the eye, in camera space."""
        offset = middle.T - self._eye[:, None]
        offset -= np.copysign(np.minimum(np.abs(offset), half.T), offset)
        return self.to_camera[:3, :3] @ offset

    def magnification(self, middle: Array, to_nearest: Array) -> Array:
        """Pixels per file unit, between the nearest point of each box and its middle."""
        scale = self.scale * abs(self.view.focal[1])
        if self.view.projection == Projection.ORTHOGRAPHIC:
            return np.full(len(middle), scale)
        to_middle = self.to_camera[:3, :3] @ middle.T + self.to_camera[:3, 3:]
        distance = 0.5 * (to_nearest + lengths(to_middle))
        return scale / np.maximum(distance, max(self.view.near, 1e-6))

    def foveation_weight(self, points: Array, radius_pixels: Array, foveation: Foveation) -> Array:
        """What detail around (3, n) points in camera space is worth, from 1 at the centre of attention."""
        size = np.array([[self.view.width], [self.view.height]])
        centre = np.array(foveation.centre)[:, None] * size
        if foveation.target is not None:
            centre = self.pixels((self.view.world_to_camera @ (*foveation.target, 1.0))[:3, None]).clip(
                0, size
            )
        beyond = (
            np.hypot(*(self.pixels(points) - centre)) - radius_pixels
        ) / self.view.height - foveation.radius
        return 1 / (1 + foveation.strength * np.clip(beyond, 0, 2))

    def pixels(self, points: Array) -> Array:
        """(2, n), of (3, n) points in camera space."""
        x, y, depth = points[0], points[1], -points[2]
        match self.view.projection:
            case Projection.PERSPECTIVE:
                plane = np.array([x, y]) / np.maximum(depth, 1e-6)
            case Projection.ORTHOGRAPHIC:
                plane = np.array([x, y])
            case Projection.EQUIRECTANGULAR:
                plane = np.array([np.arctan2(x, depth), np.arctan2(y, np.hypot(x, depth))])
        return np.array(self.view.centre)[:, None] + np.array(self.view.focal)[:, None] * plane


def lengths(vectors: Array) -> Array:
    """Of the columns of a (3, n) array."""
    return np.sqrt(np.einsum("ij,ij->j", vectors, vectors))
