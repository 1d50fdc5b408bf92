"""Small scenes and cameras for the tests of selecting, streaming and drawing."""

import numpy as np

from splat_addon.core.asset import Asset, Leaves
from splat_addon.core.view import View, look_at
from tests.support.sog_writer import Splats, write_streamed


def camera(eye=(0, 0, 10), target=(0, 0, 0), size=(96, 64), fov_y=50):
    return View.perspective(look_at(eye, target, (0, 1, 0)), size, fov_y)


def manifest_only(counts, errors=None, middles=None):
    """A scene with no chunks behind it, for allocators that read only the manifest."""
    counts = np.array(counts, np.int32)
    middles = np.arange(len(counts))[:, None] * (2.0, 0, 0) if middles is None else np.array(middles, float)
    errors = None if errors is None else np.array(errors, np.float32)
    chunk = np.where(counts > 0, 0, -1).astype(np.int32)
    layout = Leaves(middles - 1, middles + 1, chunk, np.zeros_like(counts), counts, errors, "it has none")
    return Asset("made up", "Streamed SOG", [None], layout)


def patch(centre, side, width=2.0, colour=None, seed=0, bands=0):
    """An opaque square that faces +Z, stored in 8 x 8 tiles. Without a colour it is speckled."""
    random = np.random.default_rng(seed)
    row, column = np.divmod(np.arange(side * side), side)
    order = np.lexsort((column // 8, row // 8))
    plane = (np.column_stack([column, row])[order] + 0.5) / side * width - width / 2
    position = np.column_stack([plane, random.uniform(-0.01, 0.01, side * side)]) + centre
    colours = random.uniform(0, 1, (side * side, 3)) if colour is None else colour
    sh = random.uniform(-0.1, 0.1, (side * side, bands * (bands + 2), 3))
    return Splats(position, np.array([0.7, 0.7, 0.01]) * width / side, colours, 0.95, sh=sh)


def write_patches(folder, centres, sides=(64, 32, 8), colours=None, bands=0, **options):
    """A leaf for each centre, with a level for each side."""
    colours = colours or [None] * len(centres)
    leaves = [
        [patch(centre, side, colour=colour, seed=100 * leaf + side, bands=bands) for side in sides]
        for leaf, (centre, colour) in enumerate(zip(centres, colours, strict=True))
    ]
    return str(write_streamed(folder, leaves, **options))


WALL = [(x, y, 0) for x in (-3, -1, 1, 3) for y in (-2, 0, 2)]
