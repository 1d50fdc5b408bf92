"""The depths at which each pixel reaches a little, half and nearly all of its opacity."""

from collections.abc import Iterable
from contextlib import ExitStack

import numpy as np

from ..core.arrays import Array
from ..streaming.sizes import placement_texels
from . import device, variants
from .programs import compiled
from .renderer import DrawPass, Renderer

SHARES = (0.05, 0.5, 0.95)
BYTES_PER_PIXEL = 16 + 4 + 4 + 8 * len(SHARES)
# Within a batch only the mean depth is known, so each is a thin slice of the order.
_BATCHES = 48
_SMALLEST_BATCH = 32


def depth_quantiles(renderer: Renderer, near_to_far: Iterable[DrawPass], opacity: Array) -> Array:
    """(shares, height, width, 2): the depth, or 0 where there is nothing, and the placement's number."""
    memory, size, texels = renderer.memory, opacity.shape[::-1], [0]
    with ExitStack() as stack:
        own, nearer, *found = (
            stack.enter_context(memory.texture("target", size, kind))
            for kind in ("RGBA32F", "R32F", *["RG32F"] * len(SHARES))
        )
        whole = stack.enter_context(memory.texture("target", size, "R32F", opacity))
        for texture in (nearer, *found):
            texture.clear()
        written = dict(zip(variants.QUANTILES.written, found, strict=True))
        for draw_pass in near_to_far:
            texels = [placement_texels(placement) for placement in draw_pass.draw_list.placements]
            if not (total := renderer.sort(draw_pass)):
                continue
            batches = renderer.batches(draw_pass, None, colour=False, depth=True)
            framebuffer, step = own.framebuffer(), max(_SMALLEST_BATCH, -(-total // _BATCHES))
            for end in range(total, 0, -step):
                with device.drawing("ALPHA_PREMULT"), framebuffer.bind():
                    framebuffer.clear(color=(0, 0, 0, 0))
                    for first in range(max(0, end - step), end, batches.size):
                        batches.project(first, count := min(batches.size, end - first))
                        batches.draw(count)
                compiled(variants.QUANTILES).dispatch(
                    opacity.size, shares=SHARES, own=own, opacity=whole, nearer=nearer, **written
                )
            # It holds a texture, which must really go when the budget has it back.
            del framebuffer
        quantiles = np.array([texture.read() for texture in found])
    # The shaders know a placement by its first texel.
    firsts = np.cumsum(texels) - texels
    quantiles[..., 1] = np.searchsorted((firsts[1:] + firsts[:-1]) / 2, quantiles[..., 1])
    return quantiles
