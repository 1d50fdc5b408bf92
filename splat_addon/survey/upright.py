"""Which axis points up: the file's own statement, then the evidence of its splats, then its format's habit.

The axis is the one across which a floor lies under most of the scan. Its sign comes from what stands on
that floor, and from the light. No clue depends on the scan's scale, and a lone object keeps its habit.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.asset import Upright
from ..core.gamut import LUMA
from .rooms import LEVEL_COSINE
from .sample import Sample, quantile

_FEWEST_SPLATS = 500
# Lengths are in radii of the bulk of the scan.
_NEAR, _FAR, _SLAB, _CELL = 2.0, 3.0, 0.1, 0.2
# How much better a floor must be than that across the habit's axis. Almost no file has X up.
_FLOOR_MARGINS = {"X": 0.5, "Y": 0.15, "Z": 0.15}
_LEAST_FLOOR = 0.5
# The evidence that turns over the usual sign of an axis. Both signs of Y are common.
_SIGN_MARGINS = {"X": 0.0, "Y": 0.25, "Z": 0.6}


class _Clues(NamedTuple):
    cover: float  # the share of the scan that has the floor under or over it
    level: float  # the share of its surface that lies across the axis
    height: float
    sign: float  # from -1 to 1


def up_axis(sample: Sample, told: Upright, is_room: bool) -> str:
    if told.is_stated or len(sample) < _FEWEST_SPLATS:
        return told.axis
    clues = {name: _clues(sample, axis, is_room) for name, axis in zip("XYZ", np.eye(3), strict=True)}
    most_level, least_height = max(c.level for c in clues.values()), min(c.height for c in clues.values())
    # Every side of a room is covered, so there the floor is the most level, and the ceiling the nearest.
    floors = {
        name: (is_room or c.cover) * (c.level / (most_level or 1) * least_height / c.height) ** 0.5
        for name, c in clues.items()
    }
    habit = told.axis[1]
    best = max(floors, key=lambda name: floors[name] - _FLOOR_MARGINS[name] * (name != habit))
    if floors[best] < _LEAST_FLOOR:
        # Something tall may still have a base.
        best = habit
        if clues[best].cover < _LEAST_FLOOR:
            return told.axis
    usual = -1 if told.axis == f"-{best}" else 1
    sign = usual if clues[best].sign * usual > -_SIGN_MARGINS[best] else -usual
    # Something flat that is not clearly a floor is as likely a wall or a sign.
    is_doubtful = best != habit and not is_room and clues[best].sign * sign < 0
    return told.axis if is_doubtful else "-+"[sign > 0] + best


def _clues(sample: Sample, axis: Array, is_room: bool) -> _Clues:
    offset = sample.position - quantile(sample.position, 0.5, sample.weight)
    distance = np.linalg.norm(offset, axis=1)
    radius = quantile(distance, 0.8, sample.weight) or 1.0
    offset, distance = offset / radius, distance / radius
    is_near, flatness = distance < _NEAR, np.linalg.norm(sample.normal, axis=1)
    detail = sample.detail * is_near
    area = np.minimum(sample.area, np.quantile(sample.area[is_near], 0.98)) * is_near

    # A scan may be tilted, so the axis is first turned towards the normals near it.
    up = axis
    for _ in range(3):
        cosine = sample.normal @ up
        level = area * (np.abs(cosine) > LEVEL_COSINE * flatness)
        mean = (level * np.sign(cosine)) @ sample.normal
        up = mean / length if (length := np.linalg.norm(mean)) > 0 else up
    level *= flatness
    height = offset @ up
    counts, edges = np.histogram(height, round(4 * _NEAR / _SLAB), (-_NEAR, _NEAR), weights=level)
    in_slab = level * (np.abs(height - edges[np.convolve(counts, np.ones(4), "same").argmax()]) < _SLAB)
    low, middle, high = quantile(height, [0.02, 0.5, 0.98], detail)
    if not (in_slab.any() and high > low):
        return _Clues(0.0, 0.0, max(high - low, 1e-3), 0.0)

    across = np.delete(offset - np.outer(height, up), axis.argmax(), axis=1).clip(-_NEAR, _NEAR)
    cell = np.unique(np.floor(across / _CELL) @ (1, 100), return_inverse=True)[1]
    # A floor is a fair part of all the surface in its column, however finely it is sampled.
    has_floor = np.bincount(cell, in_slab) > 0.02 * np.bincount(cell, area)
    cover = float(np.average(has_floor[cell], weights=detail))

    if is_room:
        is_central = np.linalg.norm(across, axis=1) < 0.8
        stands_on_it = _furniture((height - low) / (high - low), detail, area, is_central)
    else:
        rise = height - quantile(height, 0.5, in_slab)
        stands_on_it = _balance(detail, rise > _SLAB / 2, rise < -_SLAB / 2)
    # A ceiling may have more detail than a bare floor.
    detail_is_low = (high + low - 2 * middle) / (high - low) / (1 + is_room)
    luma = sample.colour @ LUMA
    brightest = area * (luma >= quantile(luma, 0.98, area))
    light_is_high = np.clip(
        np.average(height - np.average(height, weights=area), weights=brightest) / (high - low) * 3, -1, 1
    )
    sky = (distance > _FAR) * sample.area / (radius * distance.clip(1)) ** 2
    sky_is_high = (
        (sky * (2 * sample.colour[:, 2] - sample.colour[:, 0]).clip(0, 1))
        @ (height / distance.clip(1))
        / (0.3 * sky.sum() + 1)
    )
    sign = (stands_on_it + detail_is_low + (light_is_high + np.clip(sky_is_high, -1, 1)) / 2) / 2.5
    return _Clues(cover, level.sum() / (area * flatness).sum(), high - low, float(sign))


def _furniture(height: Array, detail: Array, area: Array, is_central: Array) -> float:
    """Away from the walls, whether more lies just over the lower plane than just under the upper one."""
    halves = [area * is_central * (side * (height - 0.5) > 0) for side in (-1, 1)]
    if not all(each.any() for each in halves):
        return 0.0
    lower, upper = (quantile(height, 0.5, each) for each in halves)
    from_middle = (height - (lower + upper) / 2) / (upper - lower)
    is_between = is_central & (np.abs(from_middle) < 0.35)
    return _balance(detail, is_between & (from_middle < 0), is_between & (from_middle > 0))


def _balance(detail: Array, for_it: Array, against: Array) -> float:
    """A few splats either way count for little."""
    first, second = detail @ for_it, detail @ against
    return float((first - second) / (first + second + 0.02 * detail.sum()))
