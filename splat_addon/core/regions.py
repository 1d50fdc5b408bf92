"""Conditions on where a splat's centre lies, in file coordinates."""

import base64
import zlib
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from .arrays import Array, expand_ranges
from .rules import Condition, Probe
from .view import Projection, View

MOST_SEEN_CELLS = 128  # along a side
_DEPTH_STEPS = 254
CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))
_COARSE_CELLS = 64
# A splat is seen if its centre lies no more than this many of its sizes behind the surface.
_SEEN_SIZES = 2.0
_PAIRS_AT_ONCE = 1 << 19
# Rays along this odd direction meet no edge of an ordinary mesh exactly.
_SLANT = np.array([(1, 0, -0.0137171), (0, 1, -0.0291317), (0, 0, 1)])


@dataclass(frozen=True, eq=False)
class Solid(Condition):
    """The cube [-1, 1]^3, or the unit ball."""

    from_file: Array  # (3, 4)
    is_ball: bool

    def may_hold(self, middle: Array, half: Array) -> Array:
        return self._contains(middle, -half)

    def must_hold(self, middle: Array, half: Array) -> Array:
        return self._contains(middle, half)

    def holds(self, probe: Probe, rows: Array) -> Array:
        return self._contains(probe.places(rows)[0], np.zeros(3))

    def _contains(self, points: Array, margin: Array) -> Array:
        linear = self.from_file[:, :3]
        corner = (np.abs(points @ linear.T + self.from_file[:, 3]) + margin @ np.abs(linear).T).clip(0)
        return np.asarray((np.linalg.norm(corner, axis=1) if self.is_ball else corner.max(axis=1)) <= 1)


@dataclass(frozen=True)
class SeenDepths:
    """Of the surface, in cells that span a region's box. Each is a byte of a range of logarithms."""

    width: int
    low: float
    high: float
    data: str

    @classmethod
    def of(cls, depths: Array) -> "SeenDepths | None":
        """Infinite where there is no surface. They are rounded up."""
        if not np.isfinite(depths).any():
            return None
        logs = np.log(depths.clip(1e-30))
        low, high = float(logs.min()), float(logs[np.isfinite(logs)].max())
        steps = np.ceil((logs - low) / ((high - low) or 1) * _DEPTH_STEPS - 1e-3).clip(0, _DEPTH_STEPS + 1)
        data = base64.b64encode(zlib.compress(steps.astype(np.uint8).tobytes()))
        return cls(depths.shape[1], low, high, data.decode())

    def depths(self) -> Array:
        raw = zlib.decompressobj().decompress(base64.b64decode(self.data), MOST_SEEN_CELLS**2)
        steps = np.frombuffer(raw, np.uint8).reshape(-1, self.width)
        return np.where(
            steps > _DEPTH_STEPS, np.inf, np.exp(self.low + (self.high - self.low) / _DEPTH_STEPS * steps)
        )


@dataclass(frozen=True, eq=False)
class ScreenRegion(Condition):
    """What lay under a polygon, or under a brush's path, in one view."""

    # (4, 4): to a pixel's x and y, both times w; w; and the depth beyond the near plane.
    from_file: Array
    points: Array  # (n, 2) pixels
    radius: int  # of the brush; 0 fills the polygon
    seen: SeenDepths | None = None  # with none, it goes through the scene

    @staticmethod
    def projection_of(view: View) -> Array:
        """As `from_file`, but from the world."""
        w = np.array((0.0, 0, -1, 0) if view.projection == Projection.PERSPECTIVE else (0.0, 0, 0, 1))
        x, y = np.eye(2, 4) * np.array(view.focal)[:, None] + np.outer(view.centre, w)
        return np.array([x, y, w, (0, 0, -1, -view.near)]) @ view.world_to_camera

    @staticmethod
    def box_of(points: Array, radius: int) -> tuple[Array, Array]:
        """Its first pixel, and its size."""
        return points.min(axis=0) - radius, np.ptp(points, axis=0) + 2 * radius + 1

    def may_hold(self, middle: Array, half: Array) -> Array:
        inside = self._planes[:, :3] @ middle.T + np.abs(self._planes[:, :3]) @ half.T + self._planes[:, 3:]
        return np.asarray((inside >= 0).all(axis=0))

    def must_hold(self, middle: Array, half: Array) -> Array:
        if self.seen:
            return np.zeros(len(middle), bool)
        if (is_within := self.may_hold(middle, -half)).any():
            corners = middle[is_within, None] + half[is_within, None] * CORNERS
            gaps, side = self._gaps
            cells = (self._project(corners.reshape(-1, 3))[0] // side).reshape(-1, 8, 2)
            (left, low), (right, high) = cells.min(axis=1).T, cells.max(axis=1).T + 1
            is_within[is_within] = gaps[high, right] - gaps[high, left] == gaps[low, right] - gaps[low, left]
        return is_within

    def holds(self, probe: Probe, rows: Array) -> Array:
        position, size = probe.places(rows)
        held = self.may_hold(position, np.zeros((1, 3)))
        pixel, depth = self._project(position[held])
        is_under = self._bitmap()[pixel[:, 1], pixel[:, 0]]
        if self.seen:
            seen, unit = self.seen.depths(), np.linalg.norm(self.from_file[3, :3])
            column, row = (pixel * seen.shape[::-1] // self._box[1]).T
            is_under &= depth <= seen[row, column] + _SEEN_SIZES * unit * size[held]
        held[held] = is_under
        return held

    @cached_property
    def _box(self) -> tuple[Array, Array]:
        return self.box_of(self.points, self.radius)

    @cached_property
    def _planes(self) -> Array:
        (first, size), (x, y, w, depth) = self._box, self.from_file
        (left, low), (right, high) = first, first + size
        return np.array([x - left * w, right * w - x, y - low * w, high * w - y, depth])

    def _project(self, points: Array) -> tuple[Array, Array]:
        """Pixels within the box, and depths. The points lie within `_planes`."""
        seen, (first, size) = points @ self.from_file[:, :3].T + self.from_file[:, 3], self._box
        return (seen[:, :2] / seen[:, 2:3].clip(1e-30) - first).clip(0, size - 1).astype(np.intp), seen[:, 3]

    def _bitmap(self) -> Array:
        """It is drawn each time: hundreds of them would fill the memory."""
        from PIL import Image, ImageDraw

        first, size = self._box
        pen = ImageDraw.Draw(image := Image.new("1", tuple(size.tolist())))
        points = [(x, y) for x, y in (self.points - first).tolist()]
        if self.radius:
            pen.line(points, 1, 2 * self.radius + 1)
            for x, y in points:
                pen.ellipse((x - self.radius, y - self.radius, x + self.radius, y + self.radius), 1)
        elif len(points) > 2:
            pen.polygon(points, 1)
        return np.asarray(image)

    @cached_property
    def _gaps(self) -> tuple[Array, int]:
        """A summed-area table of the coarse cells that are not wholly covered, and their side."""
        bitmap = self._bitmap()
        side = -(-max(bitmap.shape) // _COARSE_CELLS)
        bitmap = np.pad(bitmap, [(0, -length % side) for length in bitmap.shape], constant_values=True)
        has_gap = ~bitmap.reshape(len(bitmap) // side, side, -1, side).all(axis=(1, 3))
        return np.pad(has_gap.cumsum(axis=0).cumsum(axis=1), (1, 0)).astype(np.int16), side


@dataclass(frozen=True, eq=False)
class MeshInterior(Condition):
    """Of a closed mesh. Where its parts overlap they add up, unless its normals are inconsistent."""

    from_file: Array  # (3, 4)
    positions: Array
    triangles: Array

    def may_hold(self, middle: Array, half: Array) -> Array:
        linear, low, high = self.from_file[:, :3], self.positions.min(axis=0), self.positions.max(axis=0)
        centre, extent = middle @ linear.T + self.from_file[:, 3], half @ np.abs(linear).T
        return np.asarray(((centre + extent >= low) & (centre - extent <= high)).all(axis=1))

    def holds(self, probe: Probe, rows: Array) -> Array:
        position = probe.places(rows)[0]
        held = self.may_hold(position, np.zeros((1, 3)))
        points = (position[held] @ self.from_file[:, :3].T + self.from_file[:, 3]) @ _SLANT.T
        corners = (self.positions.astype(np.float64) @ _SLANT.T)[self.triangles]
        winding = _Columns(corners).winding(points)
        held[held] = winding != 0 if _is_oriented(self.triangles) else winding % 2 == 1
        return held


class _Columns:
    """Triangles by the cells of a grid in x and y that they reach."""

    def __init__(self, corners: Array) -> None:
        self._corners, self._side = corners, min(int(len(corners) ** 0.5) + 1, 256)
        self._low = corners[..., :2].min(axis=(0, 1))
        self._cell = np.ptp(corners[..., :2], axis=(0, 1)).clip(1e-30) / self._side
        first, last = (self._cell_of(end(corners, axis=1)) for end in (np.min, np.max))
        spans = last - first + 1
        step, triangle = expand_ranges(np.zeros(len(corners), np.intp), spans.prod(axis=1))
        cell = (first[triangle] + np.column_stack(np.divmod(step, spans[triangle, 1]))) @ (self._side, 1)
        self._triangles = triangle[np.argsort(cell)]
        self._counts = np.bincount(cell, minlength=self._side**2)

    def winding(self, points: Array) -> Array:
        """The triangles above each point, counted by the way that they face."""
        cell, winding = (self._cell_of(points) @ (self._side, 1)).astype(np.intp), np.zeros(len(points), int)
        firsts, counts = (np.cumsum(self._counts) - self._counts)[cell], self._counts[cell]
        for own in np.array_split(np.arange(len(points)), counts.sum() // _PAIRS_AT_ONCE + 1):
            entry, point = expand_ranges(firsts[own], counts[own])
            x, y, z = (self._corners[self._triangles[entry]] - points[own][point, None]).T
            areas = np.roll(x, -1, 0) * np.roll(y, -2, 0) - np.roll(y, -1, 0) * np.roll(x, -2, 0)
            facing = (areas > 0).all(axis=0).astype(int) - (areas < 0).all(axis=0)
            winding[own] = np.bincount(point, facing * (facing * (areas * z).sum(axis=0) > 0), len(own))
        return winding

    def _cell_of(self, points: Array) -> Array:
        return ((points[:, :2] - self._low) / self._cell).astype(np.intp).clip(0, self._side - 1)


def is_closed(triangles: Array) -> bool:
    edges = np.sort(_edges(triangles), axis=1) @ (1 << 32, 1)
    return len(edges) > 0 and not (np.unique(edges, return_counts=True)[1] % 2).any()


def _is_oriented(triangles: Array) -> bool:
    edges = _edges(triangles)
    return np.array_equal(np.sort(edges @ (1 << 32, 1)), np.sort(edges @ (1, 1 << 32)))


def _edges(triangles: Array) -> Array:
    return np.column_stack([triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()]).astype(np.int64)
