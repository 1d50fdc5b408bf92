"""Which splats to draw, as a value that knows what drawing it costs."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array
from .asset import Asset
from .chunk_index import ChunkIndex
from .color_space import blends_linear
from .placement import Placement
from .spans import Spans

type ChunkId = tuple[Asset, int]


@dataclass(frozen=True)
class Capacity:
    splats: float = math.inf
    pages: float = math.inf

    def share(self, share: float) -> "Capacity":
        return Capacity(self.splats * share, self.pages * share)

    def less(self, used: "Capacity") -> "Capacity":
        return Capacity(self.splats - used.splats, self.pages - used.pages)


@dataclass(frozen=True, eq=False)
class Part:
    """One placement's splats."""

    placement: Placement
    index: ChunkIndex
    spans: Spans
    # Chunks that must be decoded before it is whole, with priorities from 0 to 1.
    missing: Mapping[int, float] = field(default_factory=dict)
    # Pages of coarser splats that stand in while these load.
    ancestors: Spans = field(default_factory=Spans.empty)
    choice: Any = None  # its selector's own record
    # Decoded chunks that it was chosen by, and that must stay so, whether or not any span lies in them.
    held: Collection[int] = ()


@dataclass(frozen=True)
class MemoryCost:
    keys: Array  # of the pages and their palettes, with repeats
    priorities: Array
    spans: int
    chunks: int
    directory_words: int  # of the draw list: for palettes, and for marks


@dataclass(frozen=True, eq=False)
class Selection:
    parts: Sequence[Part] = ()
    partial: bool = False  # something in view is left out, because even its coarsest level does not fit
    complete: bool = False  # measuring could not improve it
    short_of_pages: bool = False
    reserved: Capacity = Capacity(0, 0)  # about what it will take once nothing is missing
    unmeasured: float = 0  # about how many of its splats are, if it is of candidates
    least_pixels: float = 0  # about what a moving view's candidate will have to contribute, to stay
    # A few more splats, drawn before all the rest, that close the holes which pruning opened.
    backing: "Selection | None" = None

    @cached_property
    def splats(self) -> int:
        return sum(part.spans.splats for part in self.parts)

    @property
    def layers(self) -> "list[Selection]":
        """In the order in which they are drawn."""
        return [self.backing, self] if self.backing else [self]

    @cached_property
    def missing(self) -> dict[ChunkId, float]:
        return {(p.placement.asset, chunk): worth for p in self.parts for chunk, worth in p.missing.items()}

    @cached_property
    def chunks(self) -> set[ChunkId]:
        """Those that its spans lie in."""
        return {(part.placement.asset, chunk) for part in self.parts for chunk in part.spans.chunks}

    @property
    def is_linear(self) -> bool:
        return blends_linear(part.placement.asset for part in self.parts if len(part.spans))

    @cached_property
    def cost(self) -> MemoryCost:
        keys, priorities, words = [np.zeros(0, np.int64)], [np.zeros(0, np.float32)], 0
        for part in self.parts:
            spans = part.spans
            keys.append(part.index.row_keys(spans.chunk, spans.page))
            priorities.append(spans.priority)
            words += 2 * len(part.placement.marks) * len(spans)
            if part.placement.look.sh_bands and part.index.has_palettes and len(spans):
                palette, first, count = part.index.palette_keys(spans.chunk, spans.page)
                # A palette is as urgent as the most urgent page that needs it.
                urgency = np.zeros(len(palette), spans.priority.dtype)
                np.maximum.at(urgency, first[count > 0], spans.priority[count > 0])
                starts = np.unique(first[count > 0])
                keys.append(palette)
                priorities.append(np.repeat(urgency[starts], np.diff(starts, append=len(palette))))
                words += len(palette)
        span_count = sum(len(part.spans) for part in self.parts)
        return MemoryCost(
            np.concatenate(keys), np.concatenate(priorities), span_count, len(self.chunks), words
        )

    @property
    def with_ancestors(self) -> "Selection":
        """All that a viewport keeps resident for it."""
        # Caching `self` would make a cycle, and keep large arrays until the garbage collector runs.
        return self._joined if any(len(part.ancestors) for part in self.parts) else self

    @cached_property
    def _joined(self) -> "Selection":
        return self.with_spans(lambda part: Spans.join([part.spans, part.ancestors]))

    def with_spans(self, spans_of: Callable[[Part], Spans]) -> "Selection":
        return Selection(
            [Part(p.placement, p.index, spans_of(p), p.missing, held=p.held) for p in self.parts]
        )

    def placed(self, placements: Mapping[Placement, Placement]) -> "Selection":
        """With each placement replaced by a moved or recoloured one. The others are left out."""
        return Selection(
            [replace(p, placement=placements[p.placement]) for p in self.parts if p.placement in placements]
        )

    def split(self, values: Array) -> dict[Part, Array]:
        """One value for each span, by part."""
        ends = np.cumsum([len(part.spans) for part in self.parts], dtype=int)
        return dict(zip(self.parts, np.split(values, ends), strict=False))

    def among(self, kept: Array) -> "Selection":
        """Only the spans that are marked True."""
        own = self.split(kept)
        return self.with_spans(lambda part: part.spans[own[part]])

    def strongest(self, grades: Array, count: int) -> "Selection":
        """Only the `count` splats with the highest of `grades`, which has a row of 64 for each span."""
        return self.lanes(np.argsort(~grades.ravel(), kind="stable")[:count])

    def lanes(self, numbers: Array) -> "Selection":
        """Only these splats, each numbered 64 times its span plus its lane."""
        kept = np.zeros(sum(len(part.spans) for part in self.parts), np.uint64)
        np.bitwise_or.at(kept, numbers >> 6, np.uint64(1) << (numbers & 63).astype(np.uint64))
        masks = self.split(kept)
        return self.with_spans(
            lambda part: replace(part.spans, mask=part.spans.mask & masks[part])[masks[part] != 0]
        )
