"""Motion blur: the scene at a few moments of the shutter, and at any time between them."""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import bpy
import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.placement import Placement
from ...core.view import View

_CURVE_STEPS = 256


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
