"""Cameras. As in Blender, one looks down its -Z with +Y up, and pixel (0, 0) is at the bottom left."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .errors import SplatError

# Splats that are very near or far off the axis are held to limits, which the formats' makers take from
# the frame. A longer lens keeps the limits of one of 47 degrees, whose picture is this many focal
# lengths across, and so gives a crop of that picture.
_NORMAL_FRAME = 0.87
_NORMAL_RADIUS = 1.15
_JACOBIAN_OVERSHOOT = 0.15  # of the frame, on each side
# Nothing is too near for an orthographic camera. This limit only keeps the arithmetic in range.
_ORTHOGRAPHIC_RADIUS = 1e7


class Projection(IntEnum):
    PERSPECTIVE = 0
    ORTHOGRAPHIC = 1
    EQUIRECTANGULAR = 2


@dataclass(frozen=True)
class Window:
    """A rectangle of a view's pixels."""

    x: int
    y: int
    width: int
    height: int

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Its rows and columns in a picture of `outer`."""
        x, y = self.x - outer.x, self.y - outer.y
        return slice(y, y + self.height), slice(x, x + self.width)


@dataclass(frozen=True, eq=False)
class View:
    """pixel = centre + focal * p.

    p is (x, y) / depth in perspective, (x, y) in orthographic, and (longitude, latitude) in a
    panorama. Depth is -z, or the distance in a panorama.
    """

    camera_to_world: Array  # float64 (4, 4), without scale
    width: int
    height: int
    projection: Projection
    focal: tuple[float, float]
    centre: tuple[float, float]
    near: float = 0.2
    far: float = math.inf

    @classmethod
    def perspective(cls, pose: Array, size: tuple[int, int], fov_y: float, near: float = 0.2) -> "View":
        """`fov_y` is in degrees."""
        focal = size[1] / (2 * math.tan(math.radians(fov_y) / 2))
        return cls(pose, *size, Projection.PERSPECTIVE, (focal, focal), _middle(size), near)

    @classmethod
    def orthographic(cls, pose: Array, size: tuple[int, int], height: float, near: float = 0.2) -> "View":
        focal = size[1] / height
        return cls(pose, *size, Projection.ORTHOGRAPHIC, (focal, focal), _middle(size), near)

    @classmethod
    def equirectangular(cls, pose: Array, size: tuple[int, int], near: float = 0.2) -> "View":
        focal = (size[0] / math.tau, size[1] / math.pi)
        return cls(pose, *size, Projection.EQUIRECTANGULAR, focal, _middle(size), near)

    @classmethod
    def from_projection_matrix(cls, pose: Array, size: tuple[int, int], matrix: ArrayLike) -> "View":
        """From an OpenGL projection matrix, as Blender's viewports and cameras give."""
        m = np.asarray(matrix, dtype=np.float64)
        half_x, half_y = _middle(size)
        focal = (float(m[0, 0] * half_x), float(m[1, 1] * half_y))
        if m[3, 2] == 0:
            projection, shift = Projection.ORTHOGRAPHIC, m[:2, 3]
            near, far = (m[2, 3] + 1) / m[2, 2], (m[2, 3] - 1) / m[2, 2]
        else:
            projection, shift = Projection.PERSPECTIVE, -m[:2, 2]
            near = m[2, 3] / (m[2, 2] - 1)
            far = m[2, 3] / (m[2, 2] + 1) if m[2, 2] < -1 else math.inf
        centre = (float(half_x * (1 + shift[0])), float(half_y * (1 + shift[1])))
        return cls(pose, *size, projection, focal, centre, float(near), float(far))

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @cached_property
    def world_to_camera(self) -> Array:
        return np.linalg.inv(self.camera_to_world)

    @cached_property
    def signature(self) -> tuple[Hashable, ...]:
        """Equal for views that see the same."""
        lens = (self.projection, self.focal, self.centre, self.near, self.far)
        return (self.camera_to_world.tobytes(), self.width, self.height, lens)

    @cached_property
    def largest_radius(self) -> float:
        """In pixels. A footprint that reaches further at three deviations is shrunk to it."""
        if self.projection == Projection.ORTHOGRAPHIC:
            return _ORTHOGRAPHIC_RADIUS
        return max(min(self.width, self.height), _NORMAL_RADIUS * max(map(abs, self.focal)))

    @cached_property
    def tangent_limits(self) -> tuple[float, ...]:
        """The least x and y of p, then the greatest, at which a splat's perspective is taken."""
        size, normal = np.array([self.width, self.height]), _NORMAL_FRAME * (0.5 + _JACOBIAN_OVERSHOOT)
        low, high = (
            np.outer((-_JACOBIAN_OVERSHOOT, 1 + _JACOBIAN_OVERSHOOT), size) - self.centre
        ) / self.focal
        return (*np.minimum(low, -normal).tolist(), *np.maximum(high, normal).tolist())

    def resized(self, width: int, height: int) -> "View":
        """The same picture on another grid of pixels."""
        x, y = width / self.width, height / self.height
        focal = (self.focal[0] * x, self.focal[1] * y)
        centre = (self.centre[0] * x, self.centre[1] * y)
        return replace(self, width=width, height=height, focal=focal, centre=centre)


def look_at(eye: ArrayLike, target: ArrayLike, up: ArrayLike) -> Array:
    """The camera-to-world matrix of a camera at `eye`."""
    back = np.asarray(eye, dtype=np.float64) - np.asarray(target, dtype=np.float64)
    right = np.cross(np.asarray(up, dtype=np.float64), back)
    if not np.linalg.norm(back) > 0:
        raise SplatError("the camera's eye and target are the same point")
    if not np.linalg.norm(right) > 0:
        raise SplatError("the camera's up direction lies along its line of sight")
    back /= np.linalg.norm(back)
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(back, right), back, np.asarray(eye)])
    return pose


def _middle(size: tuple[int, int]) -> tuple[float, float]:
    return size[0] / 2, size[1] / 2


@dataclass(frozen=True, eq=False)
class Occluder:
    # float32 (height, width) of the whole view, bottom row first.
    depth: Array
    # False: the view's own depth, in world units. True: a depth buffer, 0 at the view's near
    # plane and 1 at its far plane.
    is_depth_buffer: bool = False
    # Shared with earlier ones that differ only by a lamp's wires, for which no selection need change.
    lineage: object = field(default_factory=object)


@dataclass(frozen=True, eq=False)
class Mesh:
    positions: Array  # (n, 3)
    triangles: Array  # (m, 3)
    matrices: list[Array]  # to the world, for each copy


@dataclass(frozen=True, eq=False)
class MeshOccluder:
    """An occluder that needs no readback. These meshes hide splats; so does all else in the depth buffer."""

    meshes: list[Mesh]
    culls_back_faces: bool = False
    # The least and the greatest depth that the floor grid writes: see blender/viewport/grid.py.
    # Each is (x, y, 1) times these, with x and y from 0 to 1 across the view.
    floor: tuple[tuple[float, ...], ...] = ((0.0, 0.0, 2.0),) * 2
    # Depths from the grid's on hide nothing, except within this (left, bottom, right, top), which has wires.
    wires_beyond_floor: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)

    @cached_property
    def signature(self) -> Hashable:
        """Equal, while both exist, for those that hide the same."""
        meshes = tuple((id(mesh.positions), np.array(mesh.matrices).tobytes()) for mesh in self.meshes)
        return meshes, self.culls_back_faces, self.floor, self.wires_beyond_floor
