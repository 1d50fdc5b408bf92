"""Resident pages: equal slots in two textures, so the pool cannot fragment."""

import numpy as np

from ..arrays import Array
from ..formats.chunk import PAGE_ROWS
from ..streaming.budget import AllocationError
from .memory import GpuMemory
from .programs import Source, compiled
from .sizes import STAGED_PAGE_BYTES, pool_bits

_STORE = Source(
    "store_pages",
    constants={"count": "INT", "pool_bits": "INT"},
    samplers={"staging": "FLOAT_2D"},
    written={"records": "RGBA32UI", "extras": "R32UI"},
)


_COPY = Source(
    "copy_pool",
    constants={"count": "INT", "pool_bits": "INT", "old_bits": "INT"},
    samplers={"old_records": "UINT_2D", "old_extras": "UINT_2D"},
    written=_STORE.written,
)


class Pool:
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

    def store(self, slots: Array, pages: Array) -> None:
        """`pages` is uint32 (n, 320): 64 records, then their extras."""
        staged = np.empty((len(slots), STAGED_PAGE_BYTES // 4), np.uint32)
        staged[:, :320] = pages
        staged.view(np.float32)[:, 320:] = slots[:, None]
        with self._memory.texture("staging", (81, len(slots)), "RGBA32F", staged) as staging:
            count = len(slots) * PAGE_ROWS
            compiled(_STORE).dispatch(
                count,
                count=count,
                pool_bits=self.bits,
                staging=staging,
                records=self.records,
                extras=self.extras,
            )

    def copy_from(self, old: "Pool") -> None:
        count = old.slots * PAGE_ROWS
        compiled(_COPY).dispatch(
            count,
            count=count,
            pool_bits=self.bits,
            old_bits=old.bits,
            old_records=old.records,
            old_extras=old.extras,
            records=self.records,
            extras=self.extras,
        )

    def free(self) -> None:
        self.records.free()
        self.extras.free()
