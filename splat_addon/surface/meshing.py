"""From the matter in the cells to quads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import SplatError
from .grid import KEY_STEPS, CellGrid, corners_of, keys_of
from .matter import MASS, MOMENT, PAINT, Matter

# The optical depth, through three cells, from which they count as solid.
_SOLID = 0.5
# In cells, back towards their corners, so that the two sides of a sheet stay apart.
_GAP = 0.05
_FEWEST_QUADS = 200
_MOST_CELLS = 3_000_000
_AROUND = np.array(list(product((0, 1), repeat=3)))


@dataclass(frozen=True)
class Shell:
    positions: Array  # in the world
    quads: Array
    colors: Array  # display values, for each position
    grid: CellGrid


def shell_of(
    paths: Sequence[Path], grid: CellGrid, most_faces: int, name: str, progress: Callable[[float], None]
) -> Shell:
    """The cells grow until there are few enough faces. Decimating would thin out a flat wall's colours."""
    matter, factor = Matter.none(), 1.0
    for path in paths:
        with np.load(path) as stored:
            part = Matter(stored["keys"], stored["sums"])
        matter = Matter.join([matter, part.coarser(factor) if factor > 1 else part]).merged()
        while len(matter) > _MOST_CELLS:
            matter, factor = matter.coarser(2), 2 * factor
    own, growth = matter, 1.0
    while True:
        progress(0.3)
        gathered = own.gathered()
        corners, quads = _quads(gathered.keys[gathered.sums[:, MASS] > 9 * _SOLID])
        if len(quads) <= most_faces:
            break
        growth *= max((len(quads) / most_faces) ** 0.5, 1.0) * 1.03
        own = matter.coarser(growth)
    if not len(quads):
        raise SplatError(f"{name}: nothing in the region is solid enough for a surface")
    progress(0.7)
    sums = sum(gathered.at(corners - step) for step in _AROUND @ KEY_STEPS)
    assert isinstance(sums, np.ndarray)
    places = sums[:, MOMENT] / sums[:, MASS, None]
    colors = _colors(own, places, sums[:, PAINT] / sums[:, MASS, None])
    grid = replace(grid, cell=grid.cell * factor * growth)
    outward = corners_of(corners) - places
    places += _GAP * outward / np.linalg.norm(outward, axis=1, keepdims=True).clip(1e-9)
    return Shell(grid.to_world(places), quads.astype(np.int32), colors, grid)


def _quads(solid: Array) -> tuple[Array, Array]:
    """The faces between solid and empty cells: the keys of their corners, and four of those for each."""
    faces = []
    for axis, is_upper in product(range(3), (False, True)):
        along, across, upward = np.roll(KEY_STEPS, -axis)
        bare = solid[~np.isin(solid + (along if is_upper else -along), solid, assume_unique=True)]
        ring = np.array([0, across, across + upward, upward])
        faces.append(bare[:, None] + (ring + along if is_upper else ring[::-1]))
    corners, quads = np.unique(np.vstack(faces), return_inverse=True)
    if not len(quads := quads.reshape(-1, 4)):
        return corners, quads
    # A floater would cast shadows, and catch what is dropped.
    sizes = np.bincount(part := _parts(quads, len(corners))[quads[:, 0]])
    used, quads = np.unique(quads[sizes[part] >= min(_FEWEST_QUADS, sizes.max())], return_inverse=True)
    return corners[used], quads.reshape(-1, 4)


def _parts(quads: Array, corners: int) -> Array:
    """For each corner, the lowest of those that it is joined to."""
    root = np.arange(corners)
    while len(quads := quads[np.ptp(root[quads], axis=1) > 0]):
        np.minimum.at(root, root[quads].ravel(), root[quads].min(axis=1).repeat(4))
        while not np.array_equal(root, further := root[root]):
            root = further
    return root


def _colors(matter: Matter, places: Array, blurred: Array) -> Array:
    """Between the nearest cells, which is sharper than the matter that gave the places."""
    first, share = keys_of(places - 0.5), (places - 0.5) % 1
    sums = np.zeros((len(places), 7), np.float32)
    for offset in _AROUND:
        sums += matter.at(first + offset @ KEY_STEPS) * np.where(offset, share, 1 - share).prod(
            axis=1, keepdims=True
        )
    return np.asarray((sums[:, PAINT] + 0.01 * blurred) / (sums[:, MASS, None] + 0.01), np.float32)
