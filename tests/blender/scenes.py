"""Small scenes whose pictures can be read without a reference. All are meant for the +Z up axis."""

import numpy as np

from tests.support.sog_writer import Splats, write_streamed

RED, GREEN, BLUE, YELLOW = (0.8, 0.2, 0.2), (0.2, 0.7, 0.3), (0.2, 0.3, 0.9), (0.9, 0.8, 0.1)
LEVEL_COLOURS = (GREEN, BLUE, RED)
# The ground's leaves: 4 by 4, each with this many splats along a side at each level.
_SIDES = (24, 12, 6)
GROUND_SPLATS = tuple(16 * side**2 for side in _SIDES)

MARKERS = {RED: (1.0, 0.0, 0.0), GREEN: (0.0, 1.5, 0.2), BLUE: (-0.6, -0.4, 1.0)}


def sheet(corner, size, side, colour):
    """An opaque, level square."""
    steps = (np.arange(side) + 0.5) * size / side
    x, y = np.meshgrid(steps, steps)
    position = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)]) + corner
    return Splats(position, scale=(size / side, size / side, 0.002), color=colour)


def write_ground(folder, colours=LEVEL_COLOURS, **options):
    """A floor from -4 to 4 at z = 0, whose colour tells which level is drawn."""
    leaves = [
        [sheet((x, y, 0), 2, side, colour) for side, colour in zip(_SIDES, colours, strict=True)]
        for x in range(-4, 4, 2)
        for y in range(-4, 4, 2)
    ]
    return write_streamed(folder, leaves, **options)


def markers():
    """Three dots that no rotation or mirror maps onto one another."""
    return Splats(np.repeat(list(MARKERS.values()), 8, axis=0), 0.04, np.repeat(list(MARKERS), 8, axis=0))
