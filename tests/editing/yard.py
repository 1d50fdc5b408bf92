"""A green floor with red floaters above it, a blue pillar on it, and one large white blob. +Z is up."""

import numpy as np

from tests.flat.helpers import exact, ply
from tests.support.sog_writer import Splats, join
from tests.support.worlds import patch

FLOATERS = 40
PILLAR, BLOB = np.array([1.0, 1.0, 0.4]), np.array([-1.0, -1.0, 0.5])


def splats(side=128):
    random = np.random.default_rng(1)
    floor = patch((0, 0, 0), side, width=4, colour=(0, 1, 0))
    # Faint ones among them: a filter on opacity must take these without opening holes in a coarse level.
    faint = Splats(random.uniform(-2, 2, (side**2 // 2, 3)) * (1, 1, 0.005), 0.02, (0, 1, 0), 0.04)
    grid = np.column_stack(np.divmod(np.arange(FLOATERS), 8)) * (0.7, 0.45) - 1.5
    floaters = Splats(np.column_stack([grid, random.uniform(1.5, 2.5, FLOATERS)]), 0.03, (1, 0, 0))
    pillar = Splats(PILLAR + random.uniform(-1, 1, (2000, 3)) * (0.15, 0.15, 0.3), 0.02, (0, 0, 1))
    return join([floor, faint, floaters, pillar, Splats(BLOB, 0.2, (1, 1, 1))])


def write_ply(path):
    path.write_bytes(ply(exact(splats())))
    return path
