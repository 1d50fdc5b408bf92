"""Which pages and chunks a viewport wants, and how urgently.

From the top: the floor in view, the missing parts of levels on screen, the floor all around, the
target, then candidates for a measurement.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from ..core.chunk import PAGE_ROWS
from ..core.chunk_index import ChunkIndex
from ..core.placement import Placement
from ..core.selection import Plan
from ..core.spans import Spans
from ..lod.leaves.greedy import NOTHING
from ..lod.leaves.visible import VisibleLeaves
from ..streaming.chunk_store import ChunkJob, ChunkStore
from ..streaming.memory_plan import Selection, demand
from .page_pool import FLOOR_PRIORITY

STAND_IN_PRIORITY = 2.5
SURROUND_PRIORITY = 2.0
TARGET_PRIORITY = 1.0
CANDIDATE_PRIORITY = 0.25


@dataclass(frozen=True)
class PageRequests:
    keys: Array
    priorities: Array
    chunks: dict[ChunkJob, float]

    @classmethod
    def nothing(cls) -> "PageRequests":
        return cls(np.zeros(0, np.int64), np.zeros(0), {})

    @classmethod
    def join(cls, parts: "list[PageRequests]") -> "PageRequests":
        chunks: dict[ChunkJob, float] = {}
        for part in parts:
            chunks |= {job: max(priority, chunks.get(job, 0.0)) for job, priority in part.chunks.items()}
        return cls(
            np.concatenate([p.keys for p in parts]), np.concatenate([p.priorities for p in parts]), chunks
        )


def wanted_spans(library: ChunkStore, selection: Selection, base: float) -> PageRequests:
    """Priorities come out between `base` and `base` + 0.4."""
    needs = demand(library, selection)
    chunks = {
        (library.shelf(placement.asset), chunk): base
        for placement, spans in selection
        for chunk in np.flatnonzero(np.bincount(spans.chunk)).tolist()
    }
    priorities = needs.priorities.astype(np.float64)
    return PageRequests(needs.keys, base + 0.4 * priorities / (priorities + 1), chunks)


def wanted_plan(library: ChunkStore, plan: Plan, base: float) -> PageRequests:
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
        shelf = library.shelf(part.placement.asset)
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
        self._answer = PageRequests.nothing()

    def wanted(
        self,
        library: ChunkStore,
        surveys: list[VisibleLeaves],
        knowledge: list[ChunkIndex],
        most_pages: int,
        own_pages: int,
    ) -> PageRequests:
        """All of it within `most_pages`, or else the leaves that would look largest, within `own_pages`."""
        pairs = zip(surveys, knowledge, strict=True)
        distinct = {(s.table, s.culler.placement.look.sh_bands > 0): (s, known) for s, known in pairs}
        question = (most_pages, [(name, known) for name, (_, known) in distinct.items()])
        if self.is_whole and question == self._question:
            return self._answer
        self.is_whole = (
            sum(int(table.coarsest_count.sum()) for table, _ in distinct) <= most_pages * PAGE_ROWS
        )
        parts = [PageRequests.nothing()]
        for survey, known in distinct.values():
            table, leaves = survey.table, survey.table.numbers
            if not self.is_whole:
                pixels = table.area * survey.culler.magnification(table.middle, table.half) ** 2
                leaves = np.argsort(-pixels / table.coarsest_count.clip(1))
                pages = (table.coarsest_count[leaves] / PAGE_ROWS + 1).cumsum()
                leaves = leaves[: np.searchsorted(pages, own_pages / len(distinct))]
            parts.append(_floor_of(library, survey.culler.placement, survey, known, leaves))
        wanted = PageRequests.join(parts)
        # Palettes were not counted above.
        firsts = np.sort(np.unique(wanted.keys, return_index=True)[1])
        self.is_whole &= len(firsts) <= most_pages
        kept = firsts[: most_pages if self.is_whole else own_pages]
        self._question, self._answer = (
            question,
            PageRequests(wanted.keys[kept], wanted.priorities[kept], wanted.chunks),
        )
        return self._answer


def _floor_of(
    library: ChunkStore, placement: Placement, survey: VisibleLeaves, known: ChunkIndex, leaves: Array
) -> PageRequests:
    table = survey.table
    leaves = leaves[table.coarsest[leaves] != NOTHING]
    chunks = table.chunk[table.coarsest[leaves], leaves]
    decoded = leaves[known.decoded[chunks]]
    slices = table.slices(decoded, table.coarsest[decoded])
    nothing = np.zeros(len(slices), np.float32)
    spans = Spans(slices.chunk, slices.page, slices.mask, nothing, slices.level, nothing)
    wanted = wanted_spans(library, [(placement, spans)], SURROUND_PRIORITY)
    wanted.chunks.update(
        {(library.shelf(placement.asset), c): SURROUND_PRIORITY for c in np.unique(chunks).tolist()}
    )
    return wanted


def floor_in_view(library: ChunkStore, target: Plan) -> PageRequests:
    """The floor of the leaves that the target draws."""
    parts = []
    for part in target.parts:
        levels = np.where(part.levels == NOTHING, NOTHING, part.survey.coarsest)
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
