"""Measures a moving view's candidates, a tile of the picture in each frame, and keeps the grades a while.

What a far nearer surface hides counts as partly seen, so the grades hold for eyes within a *reach*
of those that they were measured from: see render/shaders/cover.comp.glsl.
"""

import math
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.chunk import PAGE_ROWS
from ..core.selection import Selection
from ..core.view import View
from ..lod.culling import Culler
from ..lod.leaves.contributions import Totals
from ..lod.motion import Coverage, Motion, drift

# Of the splat budget, for one frame's tile.
_TILE_SHARE = 0.45
# So that a tile's list and grades take the main thread no longer under a large budget.
_LARGEST_TILE = 500_000
# This many tiles are resident together.
_TILES_AHEAD = 5
# A round's grades serve until the next is complete, and a little longer.
_LIFETIME_ROUNDS = 3
_LEAD_ROUNDS = 1.75
# Of the typical depth: room for a margin, and for a camera that sets off or speeds up.
_LEAST_REACH = 0.12
_LARGEST_ZOOM = 1.4


class Vantage(NamedTuple):
    """Where a round is measured from."""

    view: View
    reach: float
    least_pixels: float  # below which its grades will be pruned


class Renewal:
    """One round."""

    def __init__(
        self, candidates: Selection, view: View, depth: float, motion: Motion, tiles: list[Array]
    ) -> None:
        """`depth` is typical of what the view sees."""
        self.candidates = candidates
        self.waiting = dict(enumerate(tiles))  # the numbers of each tile's spans
        # Its grades come into use when it is complete, and stay until the next is.
        lead = (_LEAD_ROUNDS * (len(tiles) + 1) + motion.latency) * max(1 - motion.unsteadiness, 0)
        steps = _LIFETIME_ROUNDS * len(tiles) + motion.horizon + motion.latency
        reach = _LEAST_REACH * depth + motion.speed * steps
        self.vantage = Vantage(motion.ahead(view, lead), reach, candidates.least_pixels)
        self.grades = np.zeros((sum(map(len, tiles)), PAGE_ROWS), np.uint8)
        self.pixels = np.zeros(len(self.grades), np.float32)
        self._selections: dict[int, Selection] = {}

    @property
    def next_tiles(self) -> list[Selection]:
        for number in list(self.waiting)[:_TILES_AHEAD]:
            if number not in self._selections:
                is_own = np.zeros(len(self.grades), bool)
                is_own[self.waiting[number]] = True
                self._selections[number] = self.candidates.among(is_own)
        return list(self._selections.values())

    def observe(self, tile: Selection, measured: Totals) -> None:
        for number in [number for number, own in self._selections.items() if own is tile]:
            spans = self.waiting.pop(number)
            self.grades[spans], self.pixels[spans] = measured.grades, measured.pixels
            del self._selections[number]

    def serves(self, coverage: Coverage) -> bool:
        earlier, reach, _ = self.vantage
        return all(
            earlier.projection == view.projection
            and 1 / _LARGEST_ZOOM < view.focal[1] / earlier.focal[1] < _LARGEST_ZOOM
            and drift(earlier, view) + coverage.margin.distance <= reach
            for view in coverage.views
        )


def tiles_of(
    candidates: Selection, view: View, budget: float, new_pages: Array, free_pages: float
) -> list[Array]:
    """Each is measured alone. What hides its splats from another tile is missed, which only keeps more.

    `new_pages` has what each span would add to the pool.
    """
    places, counts = [], []
    for part in candidates.parts:
        culler, spans = Culler(part.placement, view), part.spans
        middles = part.index.page_bounds(spans.chunk, spans.page)[:, :3]
        places.append(culler.pixels(culler.in_camera(middles.T)))
        counts.append(spans.counts)
    (x, y), most_splats = np.hstack(places), max(min(_TILE_SHARE * budget, _LARGEST_TILE), 2 * PAGE_ROWS)
    shares = np.concatenate(counts) / (most_splats - PAGE_ROWS)
    if new_pages.sum() > free_pages:
        shares = np.maximum(shares, new_pages * _TILES_AHEAD / max(free_pages, _TILES_AHEAD))
    count = math.ceil(shares.sum())
    if not count:
        return []
    # Columns with whole numbers of tiles, as near to square as may be.
    tall = max(1, round(math.sqrt(count * view.height / view.width)))
    shares *= count / shares.sum()
    across = np.argsort(x)
    column = np.empty(len(x), np.intp)
    column[across] = (shares[across].cumsum() - shares[across]) // tall
    order = np.lexsort((y, column))
    tile = (shares[order].cumsum() - shares[order]).astype(np.intp)
    return [np.sort(own) for own in np.split(order, np.flatnonzero(np.diff(tile)) + 1)]
