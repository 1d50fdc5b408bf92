"""The splat scenes of these tests."""

import numpy as np

from tests.support.sog_writer import Splats, random_splats, write_sog, write_streamed

VEIL_OPACITY = 0.5
_CARD_SIDE = 64


def write_card(path, color):
    """An opaque square from -1 to 1 in X and Z."""
    # The outermost splats lie inside the square by about as much as they reach past their centres.
    steps = np.linspace(-0.955, 0.955, _CARD_SIDE)
    x, z = np.meshgrid(steps, steps)
    position = np.column_stack([x.ravel(), np.zeros(x.size), z.ravel()])
    return write_sog(path, Splats(position, scale=(0.028, 0.001, 0.028), color=color), 3, "antialiased")


def write_veil(path):
    """One large green splat."""
    return write_sog(path, Splats([0, 0, 0], scale=(1, 0.001, 1), color=(0, 1, 0), opacity=VEIL_OPACITY))


def write_row(folder):
    """Six leaves along X, with two levels, each leaf and level in a chunk of its own."""
    leaves = [
        [random_splats(count, seed=index, centre=(index * 1.2 - 3, 0, 0), radius=0.6) for count in (600, 150)]
        for index in range(6)
    ]
    return write_streamed(folder, leaves, leaves_per_chunk=1)
