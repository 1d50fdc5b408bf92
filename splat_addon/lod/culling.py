"""What a view can see of one placement, asked of many boxes in file coordinates at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.placement import Crop, Placement
from ..core.quality import Foveation
from ..core.view import Projection, View, Window

# The screen filter and the smallest dot reach this far past a splat's own size.
_FILTER_PIXELS = 3.5
# Spark's dense splats reach 5.7 deviations, where others reach 3.
_DENSE_FOOTPRINT = 1.9
# The screen filter spreads every splat this much further.
_MARGIN_PIXELS = 2.0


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
            pad = beyond + _FILTER_PIXELS + margin.share * whole * growth
            for sign, edge in ((1.0, start - pad), (-1.0, start + length + pad)):
                x, y, limit = sign * (axis == 0), sign * (axis == 1), sign * (edge - centre) / focal
                planes.append((x, y, limit, 0.0) if in_perspective else (x, y, 0.0, -limit))
                reaches.append(0.0 if beyond else math.hypot(1, steepest) if in_perspective else 1.0)
    result = np.array(planes)
    result[:, 3] += margin.distance * np.linalg.norm(result[:, :3], axis=1)
    return result, np.array(reaches)


def covers(earlier: View, margin: Margin, now: View) -> bool:
    """Whether what was in sight of `earlier`, with its margin, is all that `now` sees."""
    if earlier.signature[1:] != now.signature[1:] or now.projection == Projection.EQUIRECTANGULAR:
        return False
    motion = earlier.world_to_camera @ now.camera_to_world
    if np.linalg.norm(motion[:3, 3]) > margin.distance:
        return False
    if now.projection == Projection.ORTHOGRAPHIC:
        return bool(np.allclose(motion[:3, :3], np.eye(3), atol=1e-7))
    pixels = np.array([(0, 0), (now.width, 0), (0, now.height), (now.width, now.height)])
    rays = np.column_stack([(pixels - now.centre) / now.focal, -np.ones(4)]) @ motion[:3, :3].T
    sides = frustum(earlier, earlier.whole, margin, False)[0][-4:, :3]
    return bool((rays @ sides.T >= 0).all())


class Culler:
    def __init__(
        self, placement: Placement, view: View, window: Window | None = None, margin: Margin = EXACT
    ):
        self.placement = placement
        self.view = view
        self.window = window or view.whole
        self.to_camera = view.world_to_camera @ placement.matrix
        self._margin = margin

    @cached_property
    def _frustum(self) -> tuple[Array, Array]:
        planes, reaches = frustum(self.view, self.window, self._margin, self.placement.asset.format == "RAD")
        return planes @ self.to_camera, reaches

    @cached_property
    def _eye(self) -> Array:
        return -np.linalg.solve(self.to_camera[:3, :3], self.to_camera[:3, 3])

    def sees(self, middle: Array, half: Array, reach: Array | None = None) -> Array:
        """False only for boxes of centres that surely add nothing to the window."""
        planes, reaches = self._frustum
        inside = planes[:, :3] @ middle.T + np.abs(planes[:, :3]) @ half.T + planes[:, 3:]
        if reach is not None:
            inside += np.outer(reaches * self.placement.stretch, reach)
        return (inside >= 0).all(axis=0) & self.survives_crops(middle, half)

    def sees_pages(self, bounds: Array) -> Array:
        return self.sees(bounds[:, :3], bounds[:, 3:6], bounds[:, 6])

    def sees_leaves(self, middle: Array, half: Array) -> Array:
        """A leaf's box holds its splats to one deviation, so three times the box holds them to three."""
        growth = max(1.0, self.placement.look.splat_size)
        return self.sees(middle, half * (3 * growth)) & self.survives_crops(middle, half)

    def survives_crops(self, middle: Array, half: Array) -> Array:
        crops = self.placement.crops
        removed = np.zeros(len(middle), bool)
        touches = np.full(len(middle), not any(crop.keep_inside for crop in crops))
        for crop in crops:
            matrix = crop.from_file(self.placement)[:3]
            offset, extent = np.abs(middle @ matrix[:, :3].T + matrix[:, 3]), half @ np.abs(matrix[:, :3]).T
            norm = 2 if crop.ellipsoid else np.inf
            if crop.keep_inside:
                touches |= np.linalg.norm(np.maximum(offset - extent, 0), norm, axis=1) <= 1
            else:
                removed |= np.linalg.norm(offset + extent, norm, axis=1) < 1
        return touches & ~removed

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
        offset = middle - self._eye
        return self.to_camera[:3, :3] @ (offset - np.minimum(np.maximum(offset, -half), half)).T

    def magnification(self, middle: Array, half: Array) -> Array:
        """Pixels per file unit, between the nearest point of each box and its middle."""
        scale = abs(np.linalg.det(self.to_camera[:3, :3])) ** (1 / 3) * abs(self.view.focal[1])
        if self.view.projection == Projection.ORTHOGRAPHIC:
            return np.full(len(middle), scale)
        to_middle = self.to_camera[:3, :3] @ middle.T + self.to_camera[:3, 3:]
        distance = 0.5 * (lengths(self.nearest(middle, half)) + lengths(to_middle))
        return scale / np.maximum(distance, max(self.view.near, 1e-6))

    def foveation_weight(self, middle: Array, half: Array, foveation: Foveation) -> Array:
        """What detail in each box is worth, from 1 at the centre of attention."""
        if foveation.strength <= 0:
            return np.ones(len(middle))
        view = self.view
        centre = np.multiply(foveation.centre, (view.width, view.height))[:, None]
        if foveation.target is not None:
            centre = self._pixels((view.world_to_camera @ (*foveation.target, 1.0))[:3, None])
        pixels = self._pixels(self.to_camera[:3, :3] @ middle.T + self.to_camera[:3, 3:])
        radius = 0.5 * lengths(half.T) * self.magnification(middle, half)
        beyond = (np.hypot(*(pixels - centre)) - radius) / view.height - foveation.radius
        return 1 / (1 + foveation.strength * np.clip(beyond, 0, 2))

    def _pixels(self, points: Array) -> Array:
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
