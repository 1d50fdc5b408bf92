"""The one authority over GPU bytes."""

import ctypes
import os
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

MB = 1 << 20
AUTOMATIC_CEILING = 2048 * MB
# For a card that has its own memory, of a size that only a window can learn. Blender itself needs 2 GB.
WITHOUT_SIGNAL = 1024 * MB
WEAK_DEVICE_CAP = 512 * MB
# Blender's meshes, textures and render engines need the rest.
VRAM_SHARE = 0.5
FREE_RAM_SHARE = 0.25
# Whether the GPU back end of a Blender with no window holds on to every upload and readback: Metal does.
KEEPS_TRANSFERS = sys.platform == "darwin"


class AllocationError(Exception):
    """The device refused memory that the budget allowed."""


@dataclass(frozen=True)
class Device:
    name: str
    software: bool
    shares_ram: bool
    weak: bool


def automatic_size(vram_bytes: int | None, shared_free_bytes: int | None, weak: bool) -> int:
    signals = [
        int(vram_bytes * VRAM_SHARE) if vram_bytes else None,
        None if shared_free_bytes is None else int(shared_free_bytes * FREE_RAM_SHARE),
        WEAK_DEVICE_CAP if weak else None,
    ]
    return min(AUTOMATIC_CEILING, min((s for s in signals if s is not None), default=WITHOUT_SIGNAL))


def free_ram_bytes() -> int:
    if sys.platform == "win32":
        # MEMORYSTATUSEX as 64-bit words: its own size, total RAM, available RAM, ...
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[2])
    if sys.platform == "linux":
        lines = Path("/proc/meminfo").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("MemAvailable")) * 1024
    # macOS keeps almost nothing free and gives memory up on demand.
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


class Budget:
    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.peak_bytes = 0
        self.by_use: Counter[str] = Counter()

    @property
    def used_bytes(self) -> int:
        return self.by_use.total()

    @property
    def free_bytes(self) -> int:
        return self.limit_bytes - self.used_bytes

    def charge(self, use: str, byte_count: int) -> None:
        if byte_count > self.free_bytes:
            # Everything is planned to fit, so this is a bug; it must not become an overrun.
            raise RuntimeError(f"{byte_count} bytes for {use} exceed {self.limit_bytes} with {self.by_use}")
        self.by_use[use] += byte_count
        self.peak_bytes = max(self.peak_bytes, self.used_bytes)

    def release(self, use: str, byte_count: int) -> None:
        self.by_use[use] -= byte_count
