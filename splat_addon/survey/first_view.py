"""From where to see a scan first: inside a room or a place, and outside an object."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from .rooms import free_place
from .sample import Sample, quantile
from .visibility import glance

# An object is seen from the front, a little above and to the right.
TOWARDS_CAMERA = np.array([0.25, -1.0, 0.45]) / np.linalg.norm([0.25, 1.0, 0.45])
_FEWEST_SPLATS = 2000
# A place thins out into its surroundings: a tenth of it is this many times as far out as its inner half.
_LEAST_SPREAD = 2.2
_LEAST_SEEN = 0.75
_TANGENT = 0.5
_TURNS = np.radians(np.arange(-90, 270, 45))
_HEADINGS = np.column_stack([np.cos(_TURNS), np.sin(_TURNS), 0 * _TURNS])
_DISTANCES, _SLOPES = (0.4, 0.8, 1.5, 2.5), (0.15, 0.45)


class FirstView(NamedTuple):
    eye: Array
    target: Array


def view_within(sample: Sample, bounds: Array, to_world: Array, is_room: bool) -> FirstView | None:
    """In the world, whose Z is up. None for an object, which is best framed whole."""
    middle = quantile(sample.position, 0.5, sample.detail) if len(sample) else np.zeros(3)
    headings, up = _HEADINGS @ to_world, to_world[2]
    if is_room:
        # From well back, across the room and a little down.
        middle, size = free_place(sample, bounds), np.ptp(bounds, axis=0)
        views = [FirstView(middle + 0.2 * size * heading, middle - 0.04 * size * up) for heading in headings]
    elif len(sample) < _FEWEST_SPLATS:
        return None
    else:
        inner, outer = quantile(np.linalg.norm(sample.position - middle, axis=1), [0.5, 0.9], sample.detail)
        if not (inner > 0 and (outer > _LEAST_SPREAD * inner or _is_hidden(sample, bounds, to_world))):
            return None
        steps = product(headings, _DISTANCES, _SLOPES)
        views = [
            FirstView(middle + inner * far * (heading + slope * up), middle) for heading, far, slope in steps
        ]
    best = max(views, key=lambda view: _worth(sample, view))
    return FirstView(to_world @ best.eye, to_world @ best.target)


def _is_hidden(sample: Sample, bounds: Array, to_world: Array) -> bool:
    """Whether its own outskirts stand between it and the view that frames it whole."""
    back, size = TOWARDS_CAMERA @ to_world, np.linalg.norm(np.ptp(bounds, axis=0))
    whole, *nearer = (
        sample.detail @ glance(sample, bounds.mean(axis=0) + back * size * share, -back, _TANGENT).seen
        for share in (1.1, 0.5, 0.35, 0.25)
    )
    return bool(whole < _LEAST_SEEN * max(nearer))


def _worth(sample: Sample, view: FirstView) -> float:
    """Highest where every part of the picture has detail: a blur or a void has none."""
    forward = (view.target - view.eye) / np.linalg.norm(view.target - view.eye)
    found = glance(sample, view.eye, forward, _TANGENT)
    return float(np.cbrt(np.bincount(found.region, sample.detail * found.seen)).sum())
