"""Whether a scan is a room: closed all round, and made to be seen from within."""

from itertools import product

import numpy as np

from ..core.arrays import Array
from .sample import Sample, quantile
from .visibility import glance

_AXES = np.vstack([np.eye(3), -np.eye(3)])
_FEWEST_SPLATS = 200
_LEAST_CLOSED = 0.6
# Of the detail that is seen from outside. A hollow object keeps its own on the outside.
_LEAST_SEEN_WITHIN = 0.6
# Of the surface, with its normal near an axis. A ball has 0.18.
_LEAST_LEVEL = 0.23
LEVEL_COSINE = np.cos(np.radians(20))


def free_place(sample: Sample, bounds: Array) -> Array:
    """Near the middle, and as far as may be from the splats."""
    places = bounds.mean(axis=0) + np.array(list(product((0, -0.15, 0.15), repeat=3))) * np.ptp(
        bounds, axis=0
    )
    gaps = np.linalg.norm(sample.position[:, None] - places, axis=2)
    return np.asarray(places[quantile(gaps, 0.01, sample.detail).argmax()])


def is_room(sample: Sample, bounds: Array) -> bool:
    if len(sample) < _FEWEST_SPLATS:
        return False
    place, distance = free_place(sample, bounds), 1.1 * np.linalg.norm(np.ptp(bounds, axis=0))
    within = [glance(sample, place, axis, 1) for axis in _AXES]
    if np.mean([each.covered for each in within]) < _LEAST_CLOSED:
        return False
    outside = [glance(sample, bounds.mean(axis=0) - distance * axis, axis, 0.5) for axis in _AXES]
    seen_within, seen_outside = (
        sample.detail @ np.max([each.seen for each in own], axis=0) for own in (within, outside)
    )
    flatness = np.linalg.norm(sample.normal, axis=1)
    level = (sample.detail * flatness) @ (np.abs(sample.normal) > LEVEL_COSINE * flatness[:, None])
    # Round splats say nothing of walls, so then the detail alone must tell.
    has_walls = level.sum() > _LEAST_LEVEL * (sample.detail @ flatness) > 0
    return bool(seen_within > seen_outside * (_LEAST_SEEN_WITHIN if has_walls else 1 / _LEAST_SEEN_WITHIN))
