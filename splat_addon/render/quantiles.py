"""The depths at which each pixel reaches a little, half and nearly all of its opacity."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import numpy as np

from ..core.arrays import Array
from ..core.placement import Placement
from ..streaming.sizes import placement_texels
from . import device, variants
from .programs import compiled
from .renderer import DrawPass, Renderer
from .textures import Texture

SHARES = (0.05, 0.5, 0.95)
BYTES_PER_PIXEL = 16 + 4 + 4 + 8 * len(SHARES)
# Within a batch only the mean depth is known, so each is a thin slice of the order.
_BATCHES = 48
_SMALLEST_BATCH = 32


def depth_quantiles(renderer: Renderer, near_to_far: Iterable[DrawPass], opacity: Array) -> Array:
    """(shares, height, width, 2): the depth, or 0 where there is nothing, and the placement's number."""
    memory, size = renderer.memory, opacity.shape[::-1]
    with ExitStack() as stack:
        found = [stack.enter_context(memory.texture("target", size, "RG32F")) for _ in SHARES]
        whole = stack.enter_context(memory.texture("target", size, "R32F", opacity))
        firsts = first_texels(find(renderer, near_to_far, whole, SHARES, found))
        quantiles = np.array([texture.read() for texture in found])
    quantiles[..., 1] = np.searchsorted((firsts[1:] + firsts[:-1]) / 2, quantiles[..., 1])
    return quantiles


def find(
    renderer: Renderer,
    near_to_far: Iterable[DrawPass],
    opacity: Texture,
    shares: Sequence[float],
    found: Sequence[Texture],
) -> Sequence[Placement]:
    """Fills a texture for each of three shares. Returns the placements, which the passes have in common."""
    memory, size = renderer.memory, (opacity.width, opacity.height)
    placements: Sequence[Placement] = ()
    with memory.texture("target", size, "RGBA32F") as own, memory.texture("target", size, "R32F") as nearer:
        for texture in (nearer, *found):
            texture.clear()
        written = dict(zip(variants.QUANTILES.written, found, strict=True))
        for draw_pass in near_to_far:
            placements = draw_pass.draw_list.placements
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
                    size[0] * size[1], shares=shares, own=own, opacity=opacity, nearer=nearer, **written
                )
            # It holds a texture, which must really go when the budget has it back.
            del framebuffer
    return placements


def first_texels(placements: Sequence[Placement]) -> Array:
    """By which the shaders know them."""
    texels = np.array([placement_texels(placement) for placement in placements], int)
    return np.cumsum(texels) - texels
