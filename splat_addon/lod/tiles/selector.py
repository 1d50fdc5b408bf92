"""The selector for tiles: each placement's tree is cut on its own, within its share of the budget."""

from collections.abc import Hashable, Sequence

import numpy as np

from ...core.arrays import Array
from ...core.chunk_index import Indexes, index_of
from ...core.quality import Quality
from ...core.selection import Capacity, Part, Selection
from ...core.spans import Spans
from ..culling import Culler
from ..selector import Holds, Selector, Stage, joined, share_out
from .choice import TileChoice
from .measured import MeasuredTiles
from .reach import TileView

_NONE = np.zeros(0, np.int64)


class TileSelector(Selector):
    def __init__(self, keeps_surround: bool) -> None:
        super().__init__(keeps_surround)
        self._views: list[TileView] = []
        self._measures = False
        # By the placements' names.
        self._measured: dict[Hashable, MeasuredTiles] = {}
        self._refined: dict[Hashable, Array] = {}
        self._refined_before: dict[Hashable, Array] = {}  # for the previous view

    def aim(self, cullers: Sequence[Culler], quality: Quality, step: int) -> None:
        self._views, self._measures = (
            [TileView(each, quality) for each in cullers],
            quality.allocator == "auto",
        )
        names = [culler.placement.name for culler in cullers]
        self._measured = {name: self._measured.get(name) or MeasuredTiles() for name in names}
        self._refined = {name: self._refined.get(name, _NONE) for name in names}
        self._refined_before = dict(self._refined)
        for measured in self._measured.values():
            measured.forget_grades()

    def gains_from_measuring(self, splats: float) -> bool:
        """Nothing tells beforehand how many splats are in view."""
        return self._measures

    def select(
        self, indexes: Indexes, claims: Sequence[float], capacity: Capacity, stage: Stage
    ) -> Selection:
        def select(number: int, own: Capacity) -> Selection:
            placement = (view := self._views[number]).culler.placement
            index, measured = index_of(indexes, placement), self._measured[placement.name]
            choice = TileChoice(view, measured, index, own, stage, self.keeps_surround)
            return choice.selection(self._refined_before[placement.name])

        return joined(share_out(capacity, claims, np.argsort(claims, kind="stable").tolist(), select)[0])

    def observe(self, part: Part, grades: Array) -> None:
        part.choice.measured.record(part.choice.pages[part.choice.selected], grades, is_newest=True)

    def carry(self, part: Part, grades: Array) -> None:
        part.choice.measured.record(part.choice.pages[part.choice.selected], grades, is_newest=False)

    def weigh(self, part: Part, pixels: Array) -> None:
        part.choice.weigh(pixels)

    def pruned_from(self, part: Part) -> Spans:
        choice: TileChoice = part.choice
        return choice.pruned()

    def adopt(self, parts: Sequence[Part]) -> None:
        self._refined |= {part.placement.name: part.choice.refined for part in parts}

    def resident(self, parts: Sequence[Part], holds: Holds, splat_limit: float, give_way: bool) -> list[Part]:
        shown: list[Part] = []
        for number, part in enumerate(parts):
            others = Selection([*shown, *parts[number + 1 :]]).splats
            shown.append(part.choice.resident(part, holds, max(splat_limit - others, part.spans.splats)))
        return shown

    def coarsest_under(self, parts: Sequence[Part], indexes: Indexes) -> list[Part]:
        return [part.choice.coarsest() for part in parts]
