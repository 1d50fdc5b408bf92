"""Cuts a selection that does not fit into depth slabs that do, and the picture into tiles.

A slab draws the splats whose own depth lies in it, so slabs blend to exactly the unbounded picture.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.chunk_index import chunk_of
from ..core.selection import Part, Selection
from ..core.spans import Spans
from ..core.view import View, Window
from ..lod.culling import Culler
from ..streaming import sizes
from ..streaming.memory_plan import MOST_CHUNKS, MemoryPlan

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


def in_window(selection: Selection, view: View, window: Window) -> Selection:
    def seen(part: Part) -> Spans:
        bounds = part.index.page_bounds(part.spans.chunk, part.spans.page)
        return part.spans[Culler(part.placement, view, window).sees_pages(bounds)]

    return selection.with_spans(seen)


def slabs(selection: Selection, view: View, memory: MemoryPlan) -> list[Slab] | None:
    """Far to near. None when too much lies at one depth."""
    if memory.fits(selection):
        return [Slab(selection)]
    costs = _Costs(selection, view)
    texels = sum(sizes.placement_texels(part.placement) for part in selection.parts)
    room = memory.work_bytes - sizes.WORK_ROUNDING - 16 * texels
    waiting = np.argsort(-costs.far, kind="stable")
    found, upper, drawn = [], math.inf, 0
    while len(waiting):
        count = costs.affordable(waiting[: min(memory.pages, sizes.MOST_SPANS)], memory.pages, room)
        # The bound is compared in float32, and must lie beyond every span that is left out.
        lower = -math.inf
        if count < len(waiting):
            left_out: Any = np.float32(costs.far[waiting[count]])
            lower = float(np.nextafter(left_out, np.inf))
        drawn += count
        if count == 0 or lower >= upper or drawn > _MOST_REPETITION * len(costs.far):
            return None
        chosen = np.zeros(len(costs.far), bool)
        chosen[waiting[:count]] = True
        found.append(Slab(selection.among(chosen), (lower, upper)))
        waiting, upper = waiting[costs.near[waiting] < lower], lower
    return found


def fitting_pieces(selection: Selection, memory: MemoryPlan) -> list[Selection]:
    """Its spans, in order, in selections that each fit."""
    count = sum(len(part.spans) for part in selection.parts)
    if count <= 1 or memory.fits(selection):
        return [selection] if count else []
    is_early = np.arange(count) < count // 2
    return [piece for own in (is_early, ~is_early) for piece in fitting_pieces(selection.among(own), memory)]


class _Costs:
    """For every span of a selection, in order."""

    def __init__(self, selection: Selection, view: View) -> None:
        columns = []
        for number, part in enumerate(selection.parts):
            placement = part.placement
            spans = part.spans
            index = part.index
            with_sh = part.placement.look.sh_bands > 0
            bounds = index.page_bounds(spans.chunk, spans.page)
            near, far = Culler(placement, view).depths(bounds[:, :3], bounds[:, 3:6])
            owner = index.palette_owner[spans.chunk]
            columns.append(
                (
                    near,
                    far,
                    spans.counts,
                    chunk_of(index.row_keys(spans.chunk, spans.page)),
                    chunk_of(index.row_keys(owner, spans.page)),
                    (number << 32) + owner,
                    index.palette_pages[spans.chunk] * with_sh,
                    index.row_palette_pages[spans.chunk] * with_sh,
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
