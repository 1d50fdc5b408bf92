"""Which pages and chunks a viewport wants, and how urgently.

From the top: the floor in view, the missing parts of levels on screen, the floor all around, the
target, then candidates for a measurement.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..formats.chunk import PAGE_ROWS
from ..lod.greedy import NOTHING
from ..lod.pages import Known
from ..lod.placement import Placement
from ..lod.plan import Plan
from ..lod.spans import Spans
from ..lod.survey import Survey
from ..streaming.library import ChunkJob, Library
from .allowance import Selection, demand
from .stock import FLOOR_PRIORITY

STAND_IN_PRIORITY = 2.5
SURROUND_PRIORITY = 2.0
TARGET_PRIORITY = 1.0
CANDIDATE_PRIORITY = 0.25


@dataclass(frozen=True)
class Wanted:
    keys: Array
    priorities: Array
    chunks: dict[ChunkJob, float]

    @classmethod
    def nothing(cls) -> "Wanted":
        return cls(np.zeros(0, np.int64), np.zeros(0), {})

    @classmethod
    def join(cls, parts: "list[Wanted]") -> "Wanted":
        chunks: dict[ChunkJob, float] = {}
        for part in parts:
            chunks |= {job: max(priority, chunks.get(job, 0.0)) for job, priority in part.chunks.items()}
        return cls(
            np.concatenate([p.keys for p in parts]), np.concatenate([p.priorities for p in parts]), chunks
        )


def wanted_spans(library: Library, selection: Selection, base: float) -> Wanted:
    """Priorities come out between `base` and `base` + 0.4."""
    needs = demand(library, selection)
    chunks = {
        (library.shelf(placement.scene), chunk): base
        for placement, spans in selection
        for chunk in np.flatnonzero(np.bincount(spans.chunk)).tolist()
    }
    priorities = needs.priorities.astype(np.float64)
    return Wanted(needs.keys, base + 0.4 * priorities / (priorities + 1), chunks)


def wanted_plan(library: Library, plan: Plan, base: float) -> Wanted:
    """A tree needs the ancestors of its rows too, to fall back on."""
    selection = [
        (
            part.placement,
            Spans.join([part.spans_of(part.slices), part.cut.resident]) if part.cut else part.spans,
        )
        for part in plan.parts
    ]
    wanted = wanted_spans(library, selection, base)
    for part in plan.parts:
        shelf = library.shelf(part.placement.scene)
        wanted.chunks.update({(shelf, chunk): base + 0.4 * worth for chunk, worth in part.missing.items()})
        # The allocator avoids chunks that failed, so it is here that they are tried again.
        chunks = part.survey.chunk[part.survey.count > 0] if shelf.failed.any() else np.zeros(0, int)
        wanted.chunks.update(
            {(shelf, chunk): 0.1 for chunk in np.unique(chunks[shelf.failed[chunks]]).tolist()}
        )
    return wanted


class Floor:
    """The coarsest level of every leaf, kept resident so that no turn of the camera shows a void."""

    def __init__(self) -> None:
        # True when all of it is kept. It is then the same for every view and every viewport.
        self.is_whole = False
        self._question: object = None
        self._answer = Wanted.nothing()

    def wanted(
        self, library: Library, surveys: list[Survey], knowledge: list[Known], most_pages: int, own_pages: int
    ) -> Wanted:
        """All of it within `most_pages`, or else the leaves that would look largest, within `own_pages`."""
        pairs = zip(surveys, knowledge, strict=True)
        distinct = {(s.table, s.sight.placement.look.sh_bands > 0): (s, known) for s, known in pairs}
        question = (most_pages, [(name, known) for name, (_, known) in distinct.items()])
        if self.is_whole and question == self._question:
            return self._answer
        self.is_whole = sum(int(table.floor_count.sum()) for table, _ in distinct) <= most_pages * PAGE_ROWS
        parts = [Wanted.nothing()]
        for survey, known in distinct.values():
            table, leaves = survey.table, survey.table.numbers
            if not self.is_whole:
                pixels = table.area * survey.sight.magnification(table.middle, table.half) ** 2
                leaves = np.argsort(-pixels / table.floor_count.clip(1))
                pages = (table.floor_count[leaves] / PAGE_ROWS + 1).cumsum()
                leaves = leaves[: np.searchsorted(pages, own_pages / len(distinct))]
            parts.append(_floor_of(library, survey.sight.placement, survey, known, leaves))
        wanted = Wanted.join(parts)
        # Palettes were not counted above.
        firsts = np.sort(np.unique(wanted.keys, return_index=True)[1])
        self.is_whole &= len(firsts) <= most_pages
        kept = firsts[: most_pages if self.is_whole else own_pages]
        self._question, self._answer = (
            question,
            Wanted(wanted.keys[kept], wanted.priorities[kept], wanted.chunks),
        )
        return self._answer


def _floor_of(library: Library, placement: Placement, survey: Survey, known: Known, leaves: Array) -> Wanted:
    table = survey.table
    leaves = leaves[table.floor[leaves] != NOTHING]
    chunks = table.chunk[table.floor[leaves], leaves]
    decoded = leaves[known.decoded[chunks]]
    slices = table.slices(decoded, table.floor[decoded])
    nothing = np.zeros(len(slices), np.float32)
    spans = Spans(slices.chunk, slices.page, slices.mask, nothing, slices.level, nothing)
    wanted = wanted_spans(library, [(placement, spans)], SURROUND_PRIORITY)
    wanted.chunks.update(
        {(library.shelf(placement.scene), c): SURROUND_PRIORITY for c in np.unique(chunks).tolist()}
    )
    return wanted


def floor_in_view(library: Library, target: Plan) -> Wanted:
    """The floor of the leaves that the target draws."""
    parts = []
    for part in target.parts:
        levels = np.where(part.levels == NOTHING, NOTHING, part.survey.floor)
        if part.sampled is not None:
            levels[part.sampled] = NOTHING
        slices = np.flatnonzero(part.survey.within(levels))
        parts.append(
            replace(
                part,
                levels=levels,
                slices=slices,
                masks=part.survey.slices.mask.take(slices),
                cut=None,
                rows=None,
            )
        )
    return wanted_plan(library, Plan(parts), FLOOR_PRIORITY)
