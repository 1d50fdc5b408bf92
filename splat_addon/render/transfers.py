"""Integers between numpy and the GPU, through staging textures of a bounded size.

Blender fills a texture from floats only, and a GPU may change the bits of one that is denormal or
not a number. So a word travels as its two halves, which are exact as floats.
"""

import numpy as np

from ..core.arrays import Array
from ..core.chunk import PAGE_ROWS
from ..streaming.budget import AllocationError
from ..streaming.sizes import LIST_BITS, STAGED_PAGE_BYTES, TABLE_TEXELS, pool_bits
from . import programs, variants
from .draw_list import DrawList
from .programs import compiled
from .textures import GpuMemory, Texture


def halves(words: Array) -> Array:
    """uint32 (..., n) as uint16 (..., 2n), the low half first."""
    return np.ascontiguousarray(words, "<u4").view("<u2")


class ListTextures:
    """A draw list on the GPU. Its words, four to a texel, can be uploaded a part at a time."""

    def __init__(self, memory: GpuMemory, draw_list: DrawList) -> None:
        self._memory, self._words, self._uploaded = memory, draw_list.words, 0
        self.spans = memory.array("list", -(-len(self._words) // 4), LIST_BITS, "RGBA32UI")
        size = (TABLE_TEXELS, len(draw_list.table_texels))
        self.tables = memory.texture("list", size, "RGBA32F", draw_list.table_texels)
        self.bytes = self.spans.bytes + self.tables.bytes

    def upload_some(self, staging_bytes: int) -> bool:
        """Returns whether any was left."""
        first = self._uploaded
        part = self._words[first : first + (staging_bytes // 32 >> LIST_BITS << LIST_BITS + 2)]
        if len(part):
            with self._memory.array_of("staging", halves(part), LIST_BITS) as staging:
                texels = -(-len(part) // 4)
                compiled(variants.STORE_LIST).dispatch(
                    texels, first=first // 4, staging=staging, spans=self.spans
                )
            self._uploaded += len(part)
        return len(part) > 0

    def free(self) -> None:
        self.spans.free()
        self.tables.free()

    give_way = free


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
                programs.fill_framebuffer(copy, "NONE")
            parts.append(staging.read().ravel())
    return np.concatenate(parts)[:count]


class PoolTextures:
    def __init__(self, memory: GpuMemory, slots: int) -> None:
        self._memory = memory
        self.slots = slots
        self.bits = pool_bits(slots)
        self.records = memory.array("pool", slots * PAGE_ROWS, self.bits, "RGBA32UI")
        try:
            self.extras = memory.array("pool", slots * PAGE_ROWS, self.bits, "R32UI")
        except AllocationError:
            self.records.free()
            raise
        self.bindings = {"pool_bits": self.bits, "records": self.records, "extras": self.extras}

    def store(self, slots: Array, pages: Array) -> None:
        """`pages` is uint32 (n, 320): 64 records, then their extras."""
        staged = np.empty((len(slots), STAGED_PAGE_BYTES // 4), np.float32)
        staged[:, :-4] = halves(pages)
        staged[:, -4:] = halves(np.column_stack([slots, slots]))
        size = (STAGED_PAGE_BYTES // 16, len(slots))
        with self._memory.texture("staging", size, "RGBA32F", staged) as staging:
            compiled(variants.STORE_PAGES).dispatch(len(slots) * PAGE_ROWS, staging=staging, **self.bindings)

    def copy_from(self, old: "PoolTextures") -> None:
        source = {"old_bits": old.bits, "old_records": old.records, "old_extras": old.extras}
        compiled(variants.COPY_POOL).dispatch(old.slots * PAGE_ROWS, **source, **self.bindings)

    def free(self) -> None:
        self.records.free()
        self.extras.free()
