"""One stable back-to-front order at full float precision, three ways.

The *portable* sort takes eight bytes a splat, and runs everywhere. The *tiled* one takes sixteen and needs
shared memory, for a fifth of the dispatches. A software driver is quicker with numpy.
"""

from collections.abc import Callable

import numpy as np

from ..core.arrays import Array
from ..streaming.sizes import BLOCK, DIGITS, SORT_BITS, TILE, counter_tiers, tile_counters
from . import variants
from .programs import compiled
from .textures import GpuMemory, Texture

_CULLED_KEY = 0xFFFFFFFF
_NUMBER_MASK = 0xFFFFFF

# (which byte of the key to put in each element, whether to write whole keys to `spare` too)
type KeyPass = Callable[[int, bool], None]
# The first words of a texture.
type WordReader = Callable[[Texture, int], Array]


class Sorter:
    """After a sort, `order` holds the elements and `spare` is free for other use."""

    def __init__(self, memory: GpuMemory, capacity: int) -> None:
        self._memory = memory
        self.capacity = capacity
        self.order = memory.array("sort", capacity, SORT_BITS, "R32UI")
        self.spare = memory.array("sort", capacity, SORT_BITS, "R32UI")
        self._counters = memory.array("sort", self._counters_needed(), SORT_BITS, "R32UI")

    def _counters_needed(self) -> int:
        return sum(counter_tiers(self.capacity)[-1])

    def sort_on_gpu(self, count: int, key_pass: KeyPass, first_byte: int) -> int:
        """Returns `count`: the culled splats come last, marked, because asking how many would stall."""
        # The pass for byte 0 also makes the elements.
        if first_byte:
            key_pass(0, False)
        for key_byte in range(first_byte, 4):
            key_pass(key_byte, False)
            self._radix_pass(count, 24, self.order, self.spare)
            self._radix_pass(count, 28, self.spare, self.order)
        return count

    def sort_on_cpu(self, count: int, key_pass: KeyPass, read: WordReader, staging_bytes: int) -> int:
        """The same order from the same keys, for software drivers. Returns how many are not culled."""
        key_pass(0, True)
        keys = read(self.spare, count)
        drawn = keys != _CULLED_KEY
        pairs = np.empty((np.count_nonzero(drawn), 2), np.uint32)
        # Elements start in falling order of their numbers, and ties keep it.
        pairs[:, 0] = ~read(self.order, count)[drawn] & _NUMBER_MASK
        pairs[:, 1] = keys[drawn]
        pairs.view(np.uint64).ravel().sort()
        step = max(1, staging_bytes // 4 >> SORT_BITS) << SORT_BITS
        for first in range(0, len(pairs), step):
            numbers = pairs[first : first + step, 0] ^ _NUMBER_MASK
            with self._memory.array_of("staging", numbers, SORT_BITS, "R32F") as staging:
                compiled(variants.STORE_ORDER).dispatch(
                    len(numbers), first=first, staging=staging, elements=self.order
                )
        return len(pairs)

    def _radix_pass(self, count: int, shift: int, source: Texture, destination: Texture) -> None:
        blocks = -(-count // BLOCK)
        shared = {"count": count, "digit_shift": shift, "unsorted": source, "counters": self._counters}
        compiled(variants.COUNT_DIGITS).dispatch(blocks, **shared)
        tiers = counter_tiers(count)
        above = [first for first, _ in tiers[1:]] + [-1]
        upward = [(tier, 0) for tier in range(len(tiers) - 1)]
        downward = [(tier, 1) for tier in reversed(range(len(tiers)))]
        for tier, descending in upward + downward:
            first, length = tiers[tier]
            compiled(variants.SCAN).dispatch(
                -(-length // BLOCK),
                tier=(first, length, above[tier]),
                descending=descending,
                counters=self._counters,
            )
        compiled(variants.SCATTER).dispatch(blocks, sorted=destination, **shared)

    def free(self) -> None:
        for texture in (self.order, self.spare, self._counters):
            texture.free()


class TiledSorter(Sorter):
    def __init__(self, memory: GpuMemory, capacity: int) -> None:
        super().__init__(memory, capacity)
        self._next_order, self._next_keys = (
            memory.array("sort", capacity, SORT_BITS, "R32UI") for _ in range(2)
        )

    def _counters_needed(self) -> int:
        return tile_counters(self.capacity)

    def sort_on_gpu(self, count: int, key_pass: KeyPass, first_byte: int) -> int:
        key_pass(0, True)
        invocations, shared = -(-count // TILE) * DIGITS, {"count": count, "counters": self._counters}
        for key_byte in range(first_byte, 4):
            digits = {"key_byte": key_byte, "keys": self.spare, **shared}
            compiled(variants.COUNT_TILES).dispatch(invocations, **digits)
            compiled(variants.SCAN_TILES).dispatch(DIGITS * DIGITS, **shared)
            compiled(variants.SCATTER_TILES).dispatch(
                invocations,
                unsorted=self.order,
                sorted=self._next_order,
                sorted_keys=self._next_keys,
                **digits,
            )
            self.order, self._next_order = self._next_order, self.order
            self.spare, self._next_keys = self._next_keys, self.spare
        return count

    def free(self) -> None:
        super().free()
        self._next_order.free()
        self._next_keys.free()
