"""Cuts a selection that does not fit into depth slabs that do, and the picture into tiles.

A slab draws the splats whose own depth lies in it, so slabs blend to exactly the unbounded picture.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.view import View, Window
from ..lod.culling import Culler
from ..render.draw_list import placement_texels
from ..streaming import sizes
from ..streaming.chunk_store import ChunkStore
from ..streaming.memory_plan import MOST_CHUNKS, MemoryPlan, Selection, demand
from ..streaming.residency import chunk_of

# Pages that reach through many slabs are drawn in each. Past this much repetition, smaller tiles are better.
_MOST_REPETITION = 4
_LONGEST_TILE_SIDE = 8192


@dataclass(frozen=True)
class Slab:
    selection: Selection
    depths: tuple[float, float] = (-math.inf, math.inf)


def tiles(window: Window, most_pixels: int) -> Iterator[Window]:
    if window.width * window.height <= most_pixels and max(window.width, window.height) <= _LONGEST_TILE_SIDE:
        yield window
    else:
        for half in halves(window):
            yield from tiles(half, most_pixels)


def halves(window: Window) -> tuple[Window, Window]:
    x, y, width, height = window.x, window.y, window.width, window.height
    if width >= height:
        return Window(x, y, width // 2, height), Window(x + width // 2, y, width - width // 2, height)
    return Window(x, y, width, height // 2), Window(x, y + height // 2, width, height - height // 2)


def in_window(library: ChunkStore, selection: Selection, view: View, window: Window) -> Selection:
    kept = []
    for placement, spans in selection:
        bounds = library.shelf(placement.asset).known.page_bounds(spans.chunk, spans.page)
        kept.append((placement, spans[Culler(placement, view, window).sees_pages(bounds)]))
    return kept


def slabs(library: ChunkStore, selection: Selection, view: View, allowance: MemoryPlan) -> list[Slab] | None:
    """Far to near. None when too much lies at one depth."""
    if demand(library, selection).fits(allowance):
        return [Slab(selection)]
    costs = _Costs(library, selection, view)
    room = allowance.work_bytes - sizes.WORK_ROUNDING - 16 * sum(placement_texels(p) for p, _ in selection)
    waiting = np.argsort(-costs.far, kind="stable")
    ends = np.cumsum([len(spans) for _, spans in selection])
    found, upper, drawn = [], math.inf, 0
    while len(waiting):
        count = costs.affordable(waiting[: min(allowance.pages, sizes.MOST_SPANS)], allowance.pages, room)
        # The bound is compared in float32, and must lie beyond every span that is left out.
        lower = -math.inf
        if count < len(waiting):
            left_out: Any = np.float32(costs.far[waiting[count]])
            lower = float(np.nextafter(left_out, np.inf))
        drawn += count
        if count == 0 or lower >= upper or drawn > _MOST_REPETITION * len(costs.far):
            return None
        chosen = np.sort(waiting[:count])
        parts = zip(selection, np.split(chosen, np.searchsorted(chosen, ends[:-1])), ends, strict=True)
        found.append(
            Slab([(p, spans[own - (end - len(spans))]) for (p, spans), own, end in parts], (lower, upper))
        )
        waiting, upper = waiting[costs.near[waiting] < lower], lower
    return found


class _Costs:
    """For every span of a selection, in order."""

    def __init__(self, library: ChunkStore, selection: Selection, view: View) -> None:
        columns = []
        for number, (placement, spans) in enumerate(selection):
            shelf = library.shelf(placement.asset)
            known, with_sh = shelf.known, placement.look.sh_bands > 0
            bounds = known.page_bounds(spans.chunk, spans.page)
            near, far = Culler(placement, view).depths(bounds[:, :3], bounds[:, 3:6])
            owner = known.palette_owner[spans.chunk]
            columns.append(
                (
                    near,
                    far,
                    spans.counts,
                    chunk_of(shelf.row_keys(spans.chunk, spans.page)),
                    chunk_of(shelf.row_keys(owner, spans.page)),
                    (number << 32) + owner,
                    known.palette_pages[spans.chunk] * with_sh,
                    known.row_palette_pages[spans.chunk] * with_sh,
                )
            )
        joined = [np.concatenate(column) for column in zip(*columns, strict=True)]
        self.near, self.far, self._splats, self._chunk, self._palette, self._directory = joined[:6]
        self._palette_pages, self._row_palette_pages = joined[6:]

    def affordable(self, spans: Array, pages: int, work_bytes: int) -> int:
        """How many of these, from the first, fit together."""
        new_chunk = _is_first(self._chunk[spans])
        own_palette, shared_palette = self._row_palette_pages[spans], self._palette_pages[spans]
        # A placement that shows no SH does not bring its chunk's palette in.
        new_palette = _is_first(np.where(shared_palette > 0, self._palette[spans], -1))
        directory = own_palette + shared_palette * _is_first(self._directory[spans])
        work = (
            self._splats[spans] * sizes.WORK_PER_SPLAT
            + sizes.WORK_PER_SPAN
            + new_chunk * sizes.WORK_PER_CHUNK
            + directory * sizes.WORK_PER_PALETTE_PAGE
        )
        fits = np.cumsum(1 + own_palette + shared_palette * new_palette) <= pages
        fits &= (np.cumsum(work) <= work_bytes) & (np.cumsum(new_chunk) < MOST_CHUNKS // 2)
        return int(np.count_nonzero(fits))


def _is_first(values: Array) -> Array:
    first = np.zeros(len(values), bool)
    first[np.unique(values, return_index=True)[1]] = True
    return first
