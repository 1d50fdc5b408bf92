"""What the planner is given, and what it answers."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..lod.leaves.auto import AutoLeaves, level_errors
from ..lod.leaves.contributions import total_pixels
from ..lod.leaves.visible import VisibleLeaves
from ..lod.rows.cut import RowCut
from .arrays import Array
from .placement import Placement
from .spans import Spans

# The overlay shows this error, and any more, as red.
_HOTTEST_ERROR = 3.0


@dataclass(frozen=True)
class Capacity:
    splats: float = math.inf
    pages: float = math.inf

    def share(self, share: float) -> "Capacity":
        return Capacity(self.splats * share, self.pages * share)

    def less(self, splats: float, pages: float) -> "Capacity":
        return Capacity(self.splats - splats, self.pages - pages)


@dataclass(frozen=True, eq=False)
class Part:
    """One placement's selection."""

    survey: VisibleLeaves
    auto: AutoLeaves | None
    levels: Array  # for each column of the survey
    slices: Array  # which of the survey's are selected, in the order of their rows
    masks: Array  # for each of `slices`
    cut: RowCut | None
    rows: Spans | None  # of the cut
    sampled: int | None = None  # a column of which only a sample fits

    @cached_property
    def worth(self) -> Array:
        """For each column, its share of the picture."""
        view, pixels = self.survey.culler.view, self.auto.weights() if self.auto else self.survey.box_pixels
        return np.minimum(pixels / (view.width * view.height), 1)

    @property
    def placement(self) -> Placement:
        return self.survey.culler.placement

    @cached_property
    def spans(self) -> Spans:
        """The leaves' slices first, then the tree's rows."""
        own = replace(self.spans_of(self.slices), mask=self.masks)
        return Spans.join([own, self.rows]) if self.rows else own

    @property
    def missing(self) -> dict[int, float]:
        """The chunks that must be decoded for this selection, with priorities from 0 to 1."""
        columns = np.flatnonzero(self.survey.lacks(self.levels))
        chunks, which = np.unique(self.survey.chunk[self.levels[columns], columns], return_inverse=True)
        worth = np.bincount(which, self.worth[columns], len(chunks))
        wanted = dict(zip(chunks.tolist(), (worth / (worth + 1)).tolist(), strict=True))
        if self.cut:
            wanted |= {chunk: pixels / (pixels + 1) for chunk, pixels in self.cut.missing.items()}
        return wanted

    def spans_of(self, which: Array) -> Spans:
        survey = self.survey
        slices = survey.slices[which]
        worth = self.worth.take(survey.slice_column.take(which))
        errors = self.auto.errors if self.auto else level_errors(survey)
        error = np.minimum(errors.take(survey.slice_run.take(which)) / _HOTTEST_ERROR, 1)
        return Spans(slices.chunk, slices.page, slices.mask, worth, slices.level + survey.table.finest, error)


@dataclass(frozen=True, eq=False)
class Plan:
    parts: list[Part]
    # Some leaves in view are left out, because even their coarsest levels do not fit.
    partial: bool = False
    # Nothing better exists within the quality settings.
    complete: bool = False
    short_of_pages: bool = False

    @property
    def splats(self) -> int:
        return sum(part.spans.splats for part in self.parts)

    def strongest(self, grades: Array, count: int) -> "Plan":
        """With only the `count` splats that supply the most, by a graded measurement."""
        kept = np.zeros(grades.size, bool)
        kept[np.argsort(~grades.ravel(), kind="stable")[:count]] = True
        masks, parts = np.packbits(kept, bitorder="little").view(np.uint64), []
        for part in self.parts:
            own, masks = masks[: len(part.spans)] & part.spans.mask, masks[len(part.spans) :]
            rows = part.rows and replace(part.rows, mask=own[len(part.slices) :])
            parts.append(replace(part, masks=own[: len(part.slices)], rows=rows))
        return Plan(parts)

    def observe(self, supply: Array) -> None:
        """Take a measurement of the pixels that each span supplies, or of its splats' grades."""
        for part in self.parts:
            own, supply = supply[: len(part.spans)], supply[len(part.spans) :]
            pixels = total_pixels(own) if own.ndim == 2 else own
            if part.auto:
                count = len(part.slices)
                part.auto.observe(
                    part.levels, part.slices, pixels[:count], own[:count] if own.ndim == 2 else None
                )
                part.auto.history.contributions = float(pixels.sum())


def in_row_order(survey: VisibleLeaves, slices: Array) -> Array:
    """Ties in depth keep this order, so it must not depend on when each run was cut."""
    rows = survey.slices.page_numbers(slices)
    # Two runs that share a page are told apart by the last lane of each.
    return slices[
        np.argsort(rows << 7 | np.frexp(survey.slices.mask.take(slices).astype(np.float64))[1], kind="stable")
    ]
