"""Integers between numpy and the GPU, through staging textures of a bounded size.

Blender fills a texture from floats only, and a GPU may change the bits of one that is denormal or
not a number. So a word travels as its two halves, which are exact as floats.
"""

import numpy as np

from ..core.arrays import Array
from ..streaming.sizes import LIST_BITS
from . import geometry, variants
from .programs import compiled
from .textures import GpuMemory, Texture


def halves(words: Array) -> Array:
    """uint32 (..., n) as uint16 (..., 2n), the low half first."""
    return np.ascontiguousarray(words, "<u4").view("<u2")


def upload_list(memory: GpuMemory, words: Array, staging_bytes: int) -> Texture:
    """A texture that holds `words`, four to a texel."""
    spans = memory.array("list", -(-len(words) // 4), LIST_BITS, "RGBA32UI")
    step = staging_bytes // 32 >> LIST_BITS << LIST_BITS + 2
    for first in range(0, len(words), step):
        part = words[first : first + step]
        with memory.array_of("staging", halves(part), LIST_BITS) as staging:
            texels = -(-len(part) // 4)
            compiled(variants.STORE_LIST).dispatch(texels, first=first // 4, staging=staging, spans=spans)
    return spans


def read_words(memory: GpuMemory, texture: Texture, count: int, staging_bytes: int) -> Array:
    """The first `count` words of an integer texture that a compute shader has written.

    On OpenGL, the barrier that Blender puts after a dispatch covers later shaders but not a readback.
    """
    width = texture.width * texture.channels
    rows, step = -(-count // width), max(1, staging_bytes // (4 * width))
    parts = [np.zeros(0, np.uint32)]
    for first in range(0, rows, step):
        with memory.texture("staging", (width, min(step, rows - first)), "R32UI") as staging:
            copy = compiled(variants.COPY_WORDS).call(
                words=texture, first_row=first, channels=texture.channels
            )
            with staging.framebuffer().bind():
                geometry.fill_framebuffer(copy, "NONE")
            parts.append(staging.read().ravel())
    return np.concatenate(parts)[:count]
