"""Checks a chunk's child links and turns them into `Chunk.links`."""

import numpy as np

from ...core.arrays import Array, expand_ranges
from ...core.errors import SplatError
from ...core.hierarchy import MAX_GENERATIONS
from .splats import RadSplats, density

# A parent is an average, not a bounding volume. Where its descendants lie in another chunk, they are taken
# to stay within this many times its reach.
STRAY_FACTOR = 16.0
# The size of a parent that cannot be drawn: it is refined as soon as it is reached.
_BOUNDLESS = 1e18


def build_links(splats: RadSplats, base: int, total_rows: int) -> dict[str, Array]:
    """`base` is the scene's row at which `splats` start."""
    rows = np.flatnonzero(splats.child_count)
    starts, counts = splats.child_start[rows].astype(np.int64), splats.child_count[rows].astype(np.int64)
    _check(rows + base, starts, counts, total_rows)
    if base == 0 and total_rows > 1 and not splats.child_count[0]:
        raise SplatError("the root row has no children, so no other row can be reached")

    drawn = splats.drawn
    centre = np.where(drawn, splats.centre, 0).astype(np.float64)
    scale = np.where(drawn, np.abs(splats.scale.values()), 0).astype(np.float64)
    alpha = np.where(drawn, splats.alpha.values()[0], 1)
    widening = 0.7 * (np.maximum(density(alpha), 1) - 1)
    size = 2 * (1 + widening) * scale.mean(axis=0)
    reach = (3 + widening) * scale.max(axis=0)
    blank = rows[~drawn[rows]]
    size[blank] = reach[blank] = _BOUNDLESS
    bound = _bounds(centre, reach, rows, starts - base, counts)
    lengths = [np.minimum(length[rows], _BOUNDLESS) for length in (size, reach, bound)]
    return {
        "row": rows.astype(np.uint32),
        "child_start": starts.astype(np.uint32),
        "child_count": counts.astype(np.uint16),
        "shape": np.array([*centre[:, rows], *lengths, alpha[rows].clip(0, 1)], np.float32),
    }


def _check(rows: Array, starts: Array, counts: Array, total_rows: int) -> None:
    ends = starts + counts
    if len(bad := np.flatnonzero(ends > total_rows)):
        row, end = rows[bad[0]], ends[bad[0]]
        raise SplatError(f"row {row} has a child link out of range: row {end - 1} of {total_rows}")
    # Links that only go forwards cannot form a cycle.
    if len(bad := np.flatnonzero(starts <= rows)):
        row, start = rows[bad[0]], starts[bad[0]]
        raise SplatError(f"row {row} has a child link that points backwards or forms a cycle: to row {start}")
    order = np.argsort(starts, kind="stable")
    if len(bad := np.flatnonzero(starts[order[1:]] < ends[order[:-1]])):
        first, second = order[bad[0]], order[bad[0] + 1]
        raise SplatError(f"row {starts[second]} has two parents: rows {rows[first]} and {rows[second]}")


def _bounds(centre: Array, reach: Array, rows: Array, starts: Array, counts: Array) -> Array:
    """For every row, a radius that covers its subtree: for certain where all of that is in this chunk."""
    bound = reach.copy()
    inside = np.clip(len(reach) - starts, 0, counts)
    bound[rows[inside < counts]] *= STRAY_FACTOR
    first_child, child_count = np.zeros((2, len(reach)), np.int64)
    first_child[rows], child_count[rows] = starts, inside

    is_top = child_count > 0
    is_top[expand_ranges(starts, inside)[0]] = False
    parents = np.flatnonzero(is_top)
    generations: list[tuple[Array, Array]] = []
    while len(parents):
        if len(generations) == MAX_GENERATIONS:
            raise SplatError(f"the tree is more than {MAX_GENERATIONS} generations deep")
        children, owner = expand_ranges(first_child[parents], child_count[parents])
        generations.append((parents[owner], children))
        parents = children[child_count[children] > 0]
    for parents, children in reversed(generations):
        distance = np.linalg.norm(centre[:, children] - centre[:, parents], axis=0)
        np.maximum.at(bound, parents, (distance + bound[children]) * (bound[children] > 0))
    return bound
