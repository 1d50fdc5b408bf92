"""Depth of field and motion blur, each as many sharp views."""

import math
from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import bpy
import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.placement import Placement
from ...core.view import Projection, View

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_CURVE_STEPS = 256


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

    def extremes(self) -> Array:
        """The corners of a square that holds the aperture."""
        return self.radius * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]) * (1 / self.ratio, 1)


@dataclass(frozen=True, eq=False)
class Moment:
    time: float  # in frames
    view: View
    placements: Sequence[Placement]

    @property
    def signature(self) -> tuple[Hashable, ...]:
        """Equal for moments between which nothing moves."""
        return self.view.signature, frozenset((p.key, p.matrix.tobytes()) for p in self.placements)


def shutter_interval(render: bpy.types.RenderSettings, frame: float) -> tuple[float, float]:
    lead = {"START": 0.0, "CENTER": 0.5, "END": 1.0}[render.motion_blur_position]
    opens = frame - lead * render.motion_blur_shutter
    return opens, opens + render.motion_blur_shutter


def shutter_weights(render: bpy.types.RenderSettings) -> Array:
    """How far the shutter is open, in even steps across its interval."""
    mapping = render.motion_blur_shutter_curve
    steps = (np.arange(_CURVE_STEPS) + 0.5) / _CURVE_STEPS
    openings: list[float] = [mapping.evaluate(mapping.curves[0], step) for step in steps]
    weights = np.array(openings).clip(0)
    return weights if weights.any() else np.ones(_CURVE_STEPS)


def shutter_shares(weights: Array, count: int) -> Array:
    """`count` times in 0..1 that each stand for the same amount of light.

    They are shuffled by a fixed rule, so that time does not follow the spiral of the lens's points.
    """
    light = np.concatenate([[0], np.cumsum(weights)]) / weights.sum()
    shares = np.interp((np.arange(count) + 0.5) / count, light, np.linspace(0, 1, len(light)))
    return shares[np.argsort(np.arange(count) * np.sqrt(2) % 1)]


def at(time: float, frame: Moment, moments: Sequence[Moment], middles: Sequence[Array]) -> Moment:
    """`frame` with its camera and objects where they are at `time`. `moments` are sorted by time.

    Each placement turns about its middle, in file coordinates: a file's origin may be far from its splats.
    """
    after = min(max(bisect_right([moment.time for moment in moments], time), 1), len(moments) - 1)
    first, second = moments[after - 1], moments[after]
    share = (time - first.time) / (second.time - first.time)
    view = replace(
        frame.view,
        camera_to_world=_between(first.view.camera_to_world, second.view.camera_to_world, share, np.zeros(3)),
        focal=_lerp(first.view.focal, second.view.focal, share),
        centre=_lerp(first.view.centre, second.view.centre, share),
    )
    starts, ends = ({p.key: p.matrix for p in moment.placements} for moment in (first, second))
    placements = []
    for placement, middle in zip(frame.placements, middles, strict=True):
        start, end = (known.get(placement.key, placement.matrix) for known in (starts, ends))
        placements.append(_moved(placement, _between(start, end, share, middle)))
    return Moment(time, view, placements)


def _moved(placement: Placement, matrix: Array) -> Placement:
    """Crops go along, so that the same splats are kept throughout the frame."""
    carry = matrix @ np.linalg.inv(placement.matrix)
    crops = tuple(replace(crop, matrix=carry @ crop.matrix) for crop in placement.crops)
    return replace(placement, matrix=matrix, crops=crops)


def _between(start: Array, end: Array, share: float, pivot: Array) -> Array:
    if np.array_equal(start, end):
        return start
    matrix = start + share * (end - start)
    # `Matrix.lerp` turns rather than shrinks, but it has single precision, so it gets no translation.
    turned = np.array(Matrix(start[:3, :3]).lerp(Matrix(end[:3, :3]), share))
    matrix[:3, 3] += (matrix[:3, :3] - turned) @ pivot
    matrix[:3, :3] = turned
    return matrix


def _lerp(start: tuple[float, float], end: tuple[float, float], share: float) -> tuple[float, float]:
    return start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])
