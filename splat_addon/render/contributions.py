"""Measures the pixels that each span contributes: the sum of alpha x transmittance over its splats."""

import math

import numpy as np

from ..core.arrays import Array
from ..core.chunk import PAGE_ROWS
from ..core.view import Occluder, Projection, View
from ..streaming.sizes import LIST_BITS
from . import device, variants
from .occluder import upload_occluder
from .programs import compiled
from .renderer import DrawPass, Renderer
from .textures import Texture

_BYTES_PER_TEXEL = 16  # this batch, the nearer batches and the occluder
_FINE_TEXELS = 480 * 270
_QUICK_TEXELS = 240 * 135
_FINE_BATCHES = 160
_QUICK_BATCHES = 24
_WORDS_PER_GRADED_SPAN = PAGE_ROWS // 4
_SMALLEST_BATCH = 512


class Measurement:
    """Work that the GPU may still be doing. Collect it a redraw later and nothing waits."""

    def __init__(self, renderer: Renderer, totals: Texture | None, span_count: int, graded: bool) -> None:
        self._renderer = renderer
        self._totals = totals
        self._words = span_count * (_WORDS_PER_GRADED_SPAN if graded else 1)
        self._graded = graded

    def collect(self) -> Array:
        """For each span, its pixels or, when graded, 64 grades."""
        words = np.zeros(self._words, np.uint32)
        if self._totals is not None:
            with self._totals:
                words = self._renderer.read_words(self._totals, self._words)
        if self._graded:
            return words.view(np.uint8).reshape(-1, PAGE_ROWS)
        return np.nan_to_num(words.view(np.float32), posinf=0.0)

    def discard(self) -> None:
        if self._totals is not None:
            self._totals.free()


def measure(renderer: Renderer, draw_pass: DrawPass, occluder: Occluder | None, graded: bool) -> Measurement:
    """Draws the pass small, front to back, in batches. `graded` measures more finely, and each splat.

    Footprints keep their full-size shape and are sampled sparsely, so coverage is not biased.
    """
    total = renderer.sort(draw_pass)
    if draw_pass.draw_list.splats == 0:
        return Measurement(renderer, None, draw_pass.draw_list.span_count, graded)
    batch_count = _FINE_BATCHES if graded else _QUICK_BATCHES
    memory, sorter = renderer.memory, renderer.sorter
    size = _size(
        draw_pass.view,
        min(_FINE_TEXELS if graded else _QUICK_TEXELS, renderer.scratch_bytes // _BYTES_PER_TEXEL),
    )
    step = min(renderer.batch_size, max(_SMALLEST_BATCH, -(-total // batch_count)))
    with (
        upload_occluder(memory, occluder, draw_pass.view, draw_pass.window, size) as surface,
        memory.texture("staging", size, "RGBA16F") as own,
        memory.texture("staging", size, "R32F") as nearer,
    ):
        nearer.clear()
        compiled(variants.CLEAR_WEIGHTS).dispatch(draw_pass.draw_list.splats, weights=sorter.spare)
        framebuffer = own.framebuffer()
        batches = renderer.batches(draw_pass, None, colour=False, depth=False)
        weigh = compiled(variants.WEIGH).call(
            region=draw_pass.region,
            wraps=int(draw_pass.view.projection == Projection.EQUIRECTANGULAR),
            depth_mapping=surface.mapping if surface else (0, 0, 0),
            is_occluded=int(surface is not None),
            spans=renderer.spans,
            order=sorter.order,
            footprints=renderer.footprints,
            own=own,
            nearer=nearer,
            occluder=surface.texture if surface else nearer,
            weights=sorter.spare,
        )
        cover = compiled(variants.COVER).call(own=own, nearer=nearer)
        for end in range(total, 0, -step):
            first, count = max(0, end - step), min(step, end)
            batches.project(first, count)
            with device.drawing("ALPHA_PREMULT"), framebuffer.bind():
                framebuffer.clear(color=(0, 0, 0, 0))
                batches.draw(count)
            weigh.dispatch(count, first=first, count=count)
            cover.dispatch(size[0] * size[1])
        # They hold these textures, which must really go now that the budget has them back.
        del weigh, cover, framebuffer
    spans = draw_pass.draw_list.span_count
    totals = memory.array("list", spans * (_WORDS_PER_GRADED_SPAN if graded else 1), LIST_BITS, "R32UI")
    program = compiled(variants.TOTAL, GRADED=graded)
    program.dispatch(spans, spans=renderer.spans, weights=sorter.spare, totals=totals)
    return Measurement(renderer, totals, spans, graded)


def texel_pixels(pixels: int) -> float:
    """The side of a fine measurement's texel, in a picture of this many pixels."""
    return max(1.0, math.sqrt(pixels / _FINE_TEXELS))


def _size(view: View, texels: int) -> tuple[int, int]:
    scale = min(1.0, math.sqrt(texels / (view.width * view.height)))
    return max(1, int(view.width * scale)), max(1, int(view.height * scale))
