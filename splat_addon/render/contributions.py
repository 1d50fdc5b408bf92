"""Measures the pixels that each span contributes: the sum of alpha x transmittance over its splats."""

import math
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from ..core.chunk import PAGE_ROWS
from ..core.view import Occluder, Projection, View, Window
from ..lod import overlap
from ..lod.leaves.contributions import Totals, measured_grades
from ..streaming.sizes import LIST_BITS, MEASURED_WORDS
from . import device, ellipses, variants
from .occluder import upload_occluder
from .programs import ShaderSource, compiled
from .renderer import Batches, DrawPass, Renderer
from .textures import Texture

_USUAL_BATCH, _SMALLEST_BATCH = 2048, 512
# A moving view is measured this far beyond each side, for what is about to come into it.
_WIDENING = 0.12
# What is this many pixels from showing, to an eye within reach, counts as another surface.
_PARALLAX_PIXELS = 16.0


class Measurement:
    """Work that the GPU may still be doing. Collect it in a later redraw, and that work holds nothing up."""

    def __init__(self, renderer: Renderer, totals: Totals | None = None) -> None:
        self._renderer, self._totals = renderer, totals
        self._texture: Texture | None = None
        self._span_count = self.bytes = 0

    def start(self, span_count: int, is_carried: bool) -> None:
        """Gather the weights that the last pass has left."""
        renderer, self._span_count = self._renderer, span_count
        renderer.make_room()
        self._texture = renderer.memory.array("list", span_count * MEASURED_WORDS, LIST_BITS, "R32UI")
        self.bytes, renderer.spare.held[self] = self._texture.bytes, self
        compiled(variants.TOTAL, CARRIED=is_carried).dispatch(
            span_count, spans=renderer.spans, weights=renderer.sorter.spare, totals=self._texture
        )

    def collect(self) -> Totals | None:
        """None if its texture had to be freed first."""
        self.give_way()
        return self._totals

    def give_way(self) -> None:
        if self._texture is not None:
            words = self._renderer.read_words(self._texture, self._span_count * MEASURED_WORDS)
            grades, pixels = np.split(words, [self._span_count * (MEASURED_WORDS - 1)])
            rows = grades.view(np.uint8).reshape(-1, PAGE_ROWS)
            self._totals = Totals(rows, np.nan_to_num(pixels.view(np.float32), posinf=0.0))
        self.free()

    def free(self) -> None:
        if self._texture is not None:
            self._texture.free()
        self._texture = None
        self._renderer.spare.held.pop(self, None)


class _Method(NamedTuple):
    weigh: ShaderSource
    cover: ShaderSource
    texel_bytes: int  # of this batch, of what `cover` keeps, and of the occluder if there can be one
    batch_counts: tuple[int, int]


_STILL = _Method(variants.WEIGH, variants.COVER, 16, (160, 160))
# A tile of a moving view holds fewer depths than the whole picture.
_CARRIED = _Method(variants.WEIGH_CARRIED, variants.COVER_CARRIED, 24, (8, 64))


def measure(renderer: Renderer, draw_pass: DrawPass, occluder: Occluder | None) -> Measurement:
    """For a view that stands still."""
    if renderer.suits_software and draw_pass.draw_list.splats:
        return by_ellipses(renderer, draw_pass, occluder)
    return _by_drawing(renderer, draw_pass, _STILL, occluder)


def by_ellipses(renderer: Renderer, draw_pass: DrawPass, occluder: Occluder | None) -> Measurement:
    found, window = ellipses.read(renderer, draw_pass, occluder), draw_pass.window
    pixels = overlap.contributions(found).reshape(-1, PAGE_ROWS)
    pixels *= window.width * window.height / math.prod(found.size)
    totals = pixels.sum(axis=1)
    return Measurement(renderer, Totals(measured_grades(pixels, draw_pass.draw_list.masks), totals))


def measure_to_carry(
    renderer: Renderer, draw_pass: DrawPass, reach: float, least_pixels: float
) -> Measurement:
    """For eyes within `reach`, and for pruning at `least_pixels`. Meshes may move, so they hide nothing."""
    view = draw_pass.view
    is_flat = view.projection == Projection.ORTHOGRAPHIC
    parallax = 0.0 if is_flat else reach * abs(view.focal[1]) / _PARALLAX_PIXELS
    return _by_drawing(renderer, draw_pass, _CARRIED, None, parallax, least_pixels)


def widened(view: View) -> Window:
    if view.projection == Projection.EQUIRECTANGULAR:
        return view.whole
    x, y = round(_WIDENING * view.width), round(_WIDENING * view.height)
    return Window(-x, -y, view.width + 2 * x, view.height + 2 * y)


def _by_drawing(
    renderer: Renderer,
    draw_pass: DrawPass,
    method: _Method,
    occluder: Occluder | None,
    parallax: float = 0.0,
    least_pixels: float = 0.0,
) -> Measurement:
    """Draws the pass small, front to back, in batches.

    Footprints keep their full-size shape and are sampled sparsely, so coverage is not biased.
    """
    total, view = renderer.sort(draw_pass), draw_pass.view
    if draw_pass.draw_list.splats == 0:
        return Measurement(renderer, Totals(np.zeros((0, PAGE_ROWS), np.uint8), np.zeros(0, np.float32)))
    memory, sorter = renderer.memory, renderer.sorter
    size = ellipses.grid_over(draw_pass.window, renderer.scratch_bytes // method.texel_bytes)
    batch_count = int(np.clip(total // _USUAL_BATCH, *method.batch_counts))
    step = min(renderer.batch_size, max(_SMALLEST_BATCH, -(-total // batch_count)))
    with ExitStack() as textures:
        surface = textures.enter_context(upload_occluder(memory, occluder, view, draw_pass.window, size))
        own = textures.enter_context(memory.texture("staging", size, "RGBA16F"))
        covers = {
            n: textures.enter_context(memory.texture("staging", size, "R32F")) for n in method.cover.updated
        }
        for texture in covers.values():
            texture.clear()
        compiled(variants.CLEAR_WEIGHTS).dispatch(draw_pass.draw_list.splats, weights=sorter.spare)
        framebuffer = own.framebuffer()
        batches = renderer.batches(draw_pass, None, colour=False, depth=False)
        shared: dict[str, Any] = {
            "own": own,
            "footprints": renderer.footprints,
            "parallax": parallax,
            **covers,
        }
        weigh = compiled(method.weigh).call(
            **_weighing_inputs(renderer, draw_pass),
            depth_mapping=surface.mapping if surface else (0, 0, 0),
            is_occluded=int(surface is not None),
            occluder=surface.texture if surface else own,
            **shared,
        )
        cover = compiled(method.cover).call(
            **{name: shared[name] for name in method.cover.inputs & shared.keys()}
        )
        for end in range(total, 0, -step):
            first, count = max(0, end - step), min(step, end)
            batches.project(first, count)
            with device.drawing("ALPHA_PREMULT"), framebuffer.bind():
                framebuffer.clear(color=(0, 0, 0, 0))
                batches.draw(count)
            weigh.dispatch(count, first=first, count=count)
            cover.dispatch(size[0] * size[1], **dict.fromkeys(method.cover.inputs & {"count"}, count))
        if least_pixels:
            _draw_kept(renderer, batches, total, least_pixels, own)
            _raise_weights_at_gaps(renderer, draw_pass, batches, total, least_pixels, covers["nearer"], own)
        # They hold these textures, which must really go now that the budget has them back.
        del weigh, cover, framebuffer
    measurement = Measurement(renderer)
    measurement.start(draw_pass.draw_list.span_count, method is _CARRIED)
    return measurement


def _weighing_inputs(renderer: Renderer, draw_pass: DrawPass) -> dict[str, Any]:
    return {
        "region": draw_pass.region,
        "wraps": int(draw_pass.view.projection == Projection.EQUIRECTANGULAR),
        "spans": renderer.spans,
        "order": renderer.sorter.order,
        "weights": renderer.sorter.spare,
    }


def _draw_kept(renderer: Renderer, batches: Batches, total: int, least_pixels: float, kept: Texture) -> None:
    """The picture that pruning would leave of the splats that have just been weighed."""
    prune = compiled(variants.PRUNE).call(
        least_pixels=least_pixels,
        spans=renderer.spans,
        order=renderer.sorter.order,
        weights=renderer.sorter.spare,
        footprints=renderer.footprints,
    )
    kept.clear()
    framebuffer = kept.framebuffer()
    for first, count in batches.over(total):
        batches.project(first, count)
        prune.dispatch(count, first=first, count=count)
        with device.drawing("ALPHA_PREMULT"), framebuffer.bind():
            batches.draw(count)


def _raise_weights_at_gaps(
    renderer: Renderer,
    draw_pass: DrawPass,
    batches: Batches,
    total: int,
    least_pixels: float,
    whole: Texture,
    kept: Texture,
) -> None:
    """Splats that cover a spot together may each be too faint to keep."""
    back = compiled(variants.BACK).call(
        **_weighing_inputs(renderer, draw_pass),
        least_pixels=least_pixels,
        footprints=renderer.footprints,
        nearer=whole,
        kept=kept,
    )
    for first, count in batches.over(total):
        batches.project(first, count)
        back.dispatch(count, first=first, count=count)
