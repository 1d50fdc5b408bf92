"""Resident pages: equal slots in two textures, so the pool cannot fragment."""

import numpy as np

from ..core.arrays import Array
from ..core.chunk import PAGE_ROWS
from ..streaming.budget import AllocationError
from ..streaming.sizes import STAGED_PAGE_BYTES, pool_bits
from . import variants
from .programs import compiled
from .textures import GpuMemory
from .transfers import halves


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
