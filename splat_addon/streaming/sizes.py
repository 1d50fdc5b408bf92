"""How large everything on the GPU is. It needs no `gpu`, so plans can be made before Blender starts."""

from ..core.chunk import PAGE_ROWS
from ..core.placement import Placement

# Widths of the textures that hold flat arrays, as powers of two.
SORT_BITS = 11
LIST_BITS = 9
PLACEMENT_BITS = 6
FOOTPRINT_BITS = 9
TRACING_BITS = 10

BLOCK = 128  # elements that one invocation of the sort walks
TILE, DIGITS = 4096, 256  # elements that one workgroup of the tiled sort takes, and its invocations
TABLE_TEXELS = 517
PAGE_BYTES = PAGE_ROWS * 20
STAGED_PAGE_BYTES = 2 * PAGE_BYTES + 16
MEASURED_WORDS = PAGE_ROWS // 4 + 1  # of a span: a grade for each lane, and its pixels
MOST_SPANS = 1 << 18  # a splat's number has 24 bits
_LARGEST_SIDE = 16384
MOST_SLOTS = _LARGEST_SIDE * _LARGEST_SIDE // PAGE_ROWS

# `work_bytes` is never more than these rates give, plus this much rounding.
WORK_PER_SPLAT = 8.51
WORK_PER_SPAN = 32 + 4 * MEASURED_WORDS
WORK_PER_CHUNK = TABLE_TEXELS * 16
WORK_PER_PALETTE_PAGE = 4
WORK_ROUNDING = 48 << 10


def placement_texels(placement: Placement) -> int:
    return 10 + 4 * len(placement.crops)


def rows_for(texel_count: int, width_bits: int) -> int:
    return max(1, -((-texel_count) >> width_bits))


def pool_bits(slots: int) -> int:
    """Narrow while it can be, so that rounding to whole rows wastes little."""
    return max(9, (-(-slots * PAGE_ROWS // _LARGEST_SIDE) - 1).bit_length())


def whole_rows(slots: int) -> int:
    """The largest capacity up to `slots` that fills its textures exactly."""
    slots = min(slots, MOST_SLOTS)
    return slots - slots % ((1 << pool_bits(slots)) // PAGE_ROWS)


def counter_tiers(count: int) -> list[tuple[int, int]]:
    """(first, length) of the digit counters and of each tier of their sums."""
    tiers = [(0, 16 * -(-count // BLOCK))]
    while tiers[-1][1] > BLOCK:
        first, length = tiers[-1]
        tiers.append((first + length, -(-length // BLOCK)))
    return tiers


def sorter_bytes(capacity: int) -> int:
    rows = 2 * rows_for(capacity, SORT_BITS) + rows_for(sum(counter_tiers(capacity)[-1]), SORT_BITS)
    return 4 * rows << SORT_BITS


def tile_counters(capacity: int) -> int:
    return DIGITS * (-(-capacity // TILE) + 1)


def large_batch(capacity: int) -> int:
    return min(-(-capacity // 4), 1 << 21)


def roomy_bytes(capacity: int) -> int:
    """What a GPU puts to use beyond `work_bytes`, if it is free: for stored keys, and for large batches."""
    rows = 2 * rows_for(capacity, SORT_BITS) + rows_for(tile_counters(capacity), SORT_BITS)
    return (4 * rows << SORT_BITS) + (
        16 * rows_for(2 * large_batch(capacity), FOOTPRINT_BITS) << FOOTPRINT_BITS
    )


def list_bytes(spans: int, chunks: int, directory: int) -> int:
    return (16 * rows_for(2 * spans + -(-directory // 4), LIST_BITS) << LIST_BITS) + max(
        1, chunks
    ) * WORK_PER_CHUNK


def work_bytes(splats: int, spans: int, chunks: int, directory: int, placement_texels: int) -> int:
    """What a draw list of this size needs beside the pool, its sort buffers and weights included."""
    totals = 4 * rows_for(MEASURED_WORDS * spans, LIST_BITS) << LIST_BITS
    placements = rows_for(placement_texels, PLACEMENT_BITS) * 16 << PLACEMENT_BITS
    return sorter_bytes(splats) + list_bytes(spans, chunks, directory) + totals + placements


def rounded_up(slots: int) -> int:
    """The smallest capacity from `slots` up that fills its textures exactly."""
    return slots + -slots % ((1 << pool_bits(slots)) // PAGE_ROWS)
