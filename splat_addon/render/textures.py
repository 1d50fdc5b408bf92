"""Textures, each charged to the budget before it exists."""

from typing import Any

import gpu
import numpy as np

from ..core.arrays import Array
from ..streaming.budget import AllocationError, Budget
from ..streaming.sizes import rows_for

LARGEST_FLOAT = 3e38
_TEXEL_BYTES = {
    "R32F": 4,
    "R32UI": 4,
    "RG32F": 8,
    "RGBA16F": 8,
    "RGBA32F": 16,
    "RGBA32UI": 16,
    "DEPTH_COMPONENT32F": 4,
}
_READS_TO_DRAIN = 5
_MOST_UNDRAINED_BYTES = 4 << 20


class Texture:
    def __init__(self, memory: "GpuMemory", handle: Any, texels: str, use: str) -> None:
        self.handle = handle
        self.width: int = handle.width
        self.height: int = handle.height
        self.bytes = self.width * self.height * _TEXEL_BYTES[texels]
        self.channels = len(texels.rstrip("0123456789FUI"))
        self.texels = texels
        self.use = use
        self._memory = memory

    def framebuffer(self, *others: "Texture | None", depth: "Texture | None" = None) -> Any:
        """A new one each time: a framebuffer belongs to one context, and textures outlive windows."""
        colours = [each.handle for each in (self, *others) if each]
        return gpu.types.GPUFrameBuffer(color_slots=colours, depth_slot=depth.handle if depth else None)

    def clear(self) -> None:
        self.handle.clear(format="FLOAT", value=(0,) * self.channels)

    def read(self, rows: int | None = None) -> Array:
        """(rows, width, channels), bottom row first."""
        channels, integer = self.channels, self.texels.endswith("UI")
        kind: Any = "UINT" if integer else "FLOAT"
        values = np.empty((rows or self.height, self.width, channels), np.uint32 if integer else np.float32)
        framebuffer = self.framebuffer()
        with framebuffer.bind():
            framebuffer.read_color(
                0, 0, self.width, len(values), channels, 0, kind, data=_buffer(kind, values)
            )
        return values

    def free(self) -> None:
        if self.handle is not None:
            self.handle = None
            self._memory.released(self)

    def __enter__(self) -> "Texture":
        return self

    def __exit__(self, *_: object) -> None:
        self.free()


class GpuMemory:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        # Vulkan frees textures only when a window presents a frame or something is read back.
        self.frames_are_presented = False
        self._undrained_bytes = 0
        self._live: set[Texture] = set()

    def texture(self, use: str, size: tuple[int, int], texels: Any, data: Array | None = None) -> Texture:
        """`data` is converted to float32. For whole words, see `transfers`."""
        byte_count = size[0] * size[1] * _TEXEL_BYTES[texels]
        if self._undrained_bytes > min(_MOST_UNDRAINED_BYTES, max(0, self.budget.free_bytes - byte_count)):
            self.drain()
        self.budget.charge(use, byte_count)
        try:
            pixels = None if data is None else _buffer("FLOAT", np.ascontiguousarray(data, np.float32))
            texture = Texture(self, gpu.types.GPUTexture(size, format=texels, data=pixels), texels, use)
        except (RuntimeError, MemoryError) as error:
            self.budget.release(use, byte_count)
            raise AllocationError(f"the GPU refused {byte_count >> 20} MB for {use}") from error
        self._live.add(texture)
        return texture

    def array(self, use: str, texel_count: int, width_bits: int, texels: str) -> Texture:
        """An empty texture that holds a flat array."""
        return self.texture(use, (1 << width_bits, rows_for(texel_count, width_bits)), texels)

    def array_of(self, use: str, values: Array, width_bits: int, texels: str = "RGBA32F") -> Texture:
        """A texture that holds the flat array `values`."""
        words = _TEXEL_BYTES[texels] // 4
        rows = rows_for(-(-values.size // words), width_bits)
        padded = np.zeros((rows << width_bits) * words, np.float32)
        padded[: values.size] = values.ravel()
        return self.texture(use, (1 << width_bits, rows), texels, padded)

    def released(self, texture: Texture) -> None:
        self._live.discard(texture)
        self.budget.release(texture.use, texture.bytes)
        if not self.frames_are_presented and gpu.platform.backend_type_get() == "VULKAN":
            self._undrained_bytes += texture.bytes

    def drain(self) -> None:
        if self._undrained_bytes:
            speck = gpu.types.GPUTexture((1, 1), format="R32F")
            for _ in range(_READS_TO_DRAIN):
                speck.clear(format="FLOAT", value=(0.0,))
                speck.read()
            self._undrained_bytes = 0

    def free_all(self) -> None:
        for texture in list(self._live):
            texture.free()


def _buffer(kind: Any, values: Array) -> Any:
    flat: Any = values.reshape(-1)
    return gpu.types.Buffer(kind, flat.size, flat)
