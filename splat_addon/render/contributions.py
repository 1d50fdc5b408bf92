"""Measures the pixels that each span contributes: the sum of alpha x transmittance over its splats."""

import math
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.view import Occluder, Projection, View, Window
from ..streaming.sizes import LIST_BITS, MEASURED_WORDS
from . import device, variants
from .occluder import upload_occluder
from .programs import compiled
from .renderer import DrawPass, Renderer
from .textures import Texture

_BYTES_PER_TEXEL = 16  # this batch, the nearer batches and the occluder
_CARRIED_BYTES_PER_TEXEL = 20  # with a surface's coverage and depth in place of the occluder
_TEXELS = 480 * 270
_BATCHES = 160
# For a tile of a moving view, which holds fewer depths than the whole picture.
_TILE_BATCH, _TILE_BATCHES = 2048, (8, 64)
_SMALLEST_BATCH = 512
# A moving view is measured this far beyond each side, for what is about to come into it.
_WIDENING = 0.2
# What is this many pixels from showing, to an eye within reach, counts as another surface.
_PARALLAX_PIXELS = 16.0


class Totals(NamedTuple):
    grades: Array  # a row of 64 for each span
    pixels: Array  # for each span


class Measurement:
    """Work that the GPU may still be doing. Collect it in a later redraw, and that work holds nothing up."""

    def __init__(self, renderer: Renderer, span_count: int) -> None:
        self._renderer = renderer
        self._span_count = span_count
        self._words: Array | None = None if span_count else np.zeros(0, np.uint32)
        self.texture: Texture | None = None
        self.bytes = 0
        if span_count:
            renderer.make_room()
            self.texture = renderer.memory.array("list", span_count * MEASURED_WORDS, LIST_BITS, "R32UI")
            self.bytes, renderer.spare.held[self] = self.texture.bytes, self

    def collect(self) -> Totals | None:
        """None if its texture had to be freed first."""
        self.give_way()
        if self._words is None:
            return None
        grades, pixels = np.split(self._words, [self._span_count * (MEASURED_WORDS - 1)])
        rows = grades.view(np.uint8).reshape(-1, 4 * (MEASURED_WORDS - 1))
        return Totals(rows, np.nan_to_num(pixels.view(np.float32), posinf=0.0))

    def give_way(self) -> None:
        if self.texture is not None:
            self._words = self._renderer.read_words(self.texture, self._span_count * MEASURED_WORDS)
        self.free()

    def free(self) -> None:
        if self.texture is not None:
            self.texture.free()
        self.texture = None
        self._renderer.spare.held.pop(self, None)


def measure(
    renderer: Renderer, draw_pass: DrawPass, occluder: Occluder | None, reach: float | None = None
) -> Measurement:
    """Draws the pass small, front to back, in batches. With `reach`, the grades are for carrying.

    Footprints keep their full-size shape and are sampled sparsely, so coverage is not biased.
    """
    total, view, is_carried = renderer.sort(draw_pass), draw_pass.view, reach is not None
    if draw_pass.draw_list.splats == 0:
        return Measurement(renderer, 0)
    memory, sorter = renderer.memory, renderer.sorter
    texel_bytes = _CARRIED_BYTES_PER_TEXEL if is_carried else _BYTES_PER_TEXEL
    size = _size(draw_pass.window, min(_TEXELS, renderer.scratch_bytes // texel_bytes))
    batch_count = int(np.clip(total // _TILE_BATCH, *_TILE_BATCHES)) if is_carried else _BATCHES
    step = min(renderer.batch_size, max(_SMALLEST_BATCH, -(-total // batch_count)))
    with ExitStack() as textures:
        surface = textures.enter_context(upload_occluder(memory, occluder, view, draw_pass.window, size))
        own = textures.enter_context(memory.texture("staging", size, "RGBA16F"))
        names = ("nearer", "skin", "skin_depth") if is_carried else ("nearer",)
        shared: dict[str, Any] = {
            n: textures.enter_context(memory.texture("staging", size, "R32F")) for n in names
        }
        for texture in shared.values():
            texture.clear()
        compiled(variants.CLEAR_WEIGHTS).dispatch(draw_pass.draw_list.splats, weights=sorter.spare)
        framebuffer = own.framebuffer()
        batches = renderer.batches(draw_pass, None, colour=False, depth=False)
        if reach is not None:
            is_flat = view.projection == Projection.ORTHOGRAPHIC
            parallax = 0.0 if is_flat else reach * abs(view.focal[1]) / _PARALLAX_PIXELS
            shared |= {"parallax": parallax, "footprints": renderer.footprints}
        weigh = compiled(variants.WEIGH_CARRIED if is_carried else variants.WEIGH).call(
            region=draw_pass.region,
            wraps=int(view.projection == Projection.EQUIRECTANGULAR),
            depth_mapping=surface.mapping if surface else (0, 0, 0),
            is_occluded=int(surface is not None),
            spans=renderer.spans,
            order=sorter.order,
            own=own,
            occluder=surface.texture if surface else own,
            weights=sorter.spare,
            **shared | {"footprints": renderer.footprints},
        )
        cover = compiled(variants.COVER_CARRIED if is_carried else variants.COVER).call(own=own, **shared)
        for end in range(total, 0, -step):
            first, count = max(0, end - step), min(step, end)
            batches.project(first, count)
            with device.drawing("ALPHA_PREMULT"), framebuffer.bind():
                framebuffer.clear(color=(0, 0, 0, 0))
                batches.draw(count)
            weigh.dispatch(count, first=first, count=count)
            cover.dispatch(size[0] * size[1], **({"count": count} if is_carried else {}))
        # They hold these textures, which must really go now that the budget has them back.
        del weigh, cover, framebuffer
    measurement = Measurement(renderer, spans := draw_pass.draw_list.span_count)
    program = compiled(variants.TOTAL, CARRIED=is_carried)
    program.dispatch(spans, spans=renderer.spans, weights=sorter.spare, totals=measurement.texture)
    return measurement


def widened(view: View) -> Window:
    if view.projection == Projection.EQUIRECTANGULAR:
        return view.whole
    x, y = round(_WIDENING * view.width), round(_WIDENING * view.height)
    return Window(-x, -y, view.width + 2 * x, view.height + 2 * y)


def texel_pixels(pixels: int) -> float:
    """The side of a measurement's texel, in a picture of this many pixels."""
    return max(1.0, math.sqrt(pixels / _TEXELS))


def _size(window: Window, texels: int) -> tuple[int, int]:
    scale = min(1.0, math.sqrt(texels / (window.width * window.height)))
    return max(1, int(window.width * scale)), max(1, int(window.height * scale))
