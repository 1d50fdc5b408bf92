"""A sparse stand-in for a leaf that does not fit at any level, such as a large scene with no levels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.chunk import PAGE_ROWS
from ...core.chunk_index import ChunkIndex
from ...core.selection import Capacity, Part, Plan, in_row_order
from .greedy import NOTHING


def with_sample(plan: Plan, knowledge: Sequence[ChunkIndex], capacity: Capacity) -> Plan:
    """Spend what a partial plan has left on an even sample of the most valuable leaf that it leaves out."""
    worths = [np.where((p.levels == NOTHING) & p.survey.has_splats[-1], p.worth, 0) for p in plan.parts]
    index = int(np.argmax([worth.max(initial=0) for worth in worths]))
    if not worths[index].any() or any(part.missing for part in plan.parts):
        return plan
    part, known, column = plan.parts[index], knowledge[index], int(worths[index].argmax())
    survey, levels = part.survey, part.levels.copy()
    levels[column] = survey.coarsest[column]
    survey.slice_runs(levels, known)

    left = capacity.less(plan.splats, sum(len(each.spans) for each in plan.parts))
    chunk = survey.chunk[levels[column], column]
    with_sh = part.placement.look.sh_bands > 0
    pages = (left.pages - with_sh * known.palette_pages[chunk]) / (
        1 + with_sh * known.row_palette_pages[chunk]
    )
    own = np.flatnonzero(survey.within(levels) & (survey.slice_column == column))
    own = own[_evenly(len(own), min(pages, left.splats))]
    lanes = _evenly(PAGE_ROWS, left.splats / max(1, len(own))).astype(np.uint64)

    masks = np.zeros(len(survey.slices), np.uint64)
    masks[part.slices] = part.masks
    masks[own] = survey.slices.mask[own] & (np.uint64(1) << lanes).sum()
    slices = in_row_order(survey, np.flatnonzero(masks))
    parts: list[Part] = list(plan.parts)
    parts[index] = replace(part, levels=levels, slices=slices, masks=masks[slices], sampled=column)
    return replace(plan, parts=parts)


def _evenly(count: int, most: float) -> Array:
    kept = int(np.clip(most, 0, count))
    return np.arange(kept) * count // max(1, kept)
