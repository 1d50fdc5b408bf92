"""One selection for all placements of a view, whatever their hierarchies, within one budget."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from ..core.arrays import Array
from ..core.asset import Hierarchy, Leaves, RowTree
from ..core.chunk_index import Indexes
from ..core.placement import Placement
from ..core.quality import Quality
from ..core.selection import Capacity, Part, Selection
from ..core.tile_tree import TileTree
from .culling import Culler
from .leaves.contributions import total_pixels
from .leaves.selector import LeafSelector
from .rows.selector import RowSelector
from .selector import LEAST_SHARE, Holds, Selector, Stage, joined, share_out
from .tiles.selector import TileSelector

# In the order in which they are served. Those that can draw with any budget, however small, come first.
SELECTORS: dict[type[Hierarchy], type[Selector]] = {
    RowTree: RowSelector,
    TileTree: TileSelector,
    Leaves: LeafSelector,
}


class Planner:
    """`aim` at a view, then `select` as often as chunks and measurements arrive."""

    def __init__(self, keeps_surround: bool) -> None:
        self._selectors = {kind: selector(keeps_surround) for kind, selector in SELECTORS.items()}
        self._placements: list[Placement] = []
        self._aimed: dict[Selector, list[Placement]] = {}
        self._pixels: dict[Hashable, float] = {}  # that each placement contributes, by its name
        self.allocator = "auto"
        self.warnings: list[str] = []

    @property
    def covers_all_directions(self) -> bool:
        return all(selector.covers_all_directions for selector in self._aimed)

    def aim(self, cullers: Sequence[Culler], quality: Quality, step: int = 0) -> None:
        self._placements, self._aimed = [culler.placement for culler in cullers], {}
        self._pixels = {p.name: self._pixels[p.name] for p in self._placements if p.name in self._pixels}
        for kind, selector in self._selectors.items():
            selector.aim(own := [c for c in cullers if c.placement.asset.layout.kind is kind], quality, step)
            if own:
                self._aimed[selector] = [culler.placement for culler in own]
        self.allocator = next((s.allocator for s in self._aimed if s.allocator), quality.allocator)
        self.warnings = [warning for selector in self._aimed for warning in selector.warnings]

    def gains_from_measuring(self, splats: float) -> bool:
        """Where kinds are mixed it always does, since they share the budget by what they contribute."""
        return any(
            selector.gains_from_measuring(splats * (len(self._aimed) == 1)) for selector in self._aimed
        )

    def select(self, indexes: Indexes, capacity: Capacity, stage: Stage) -> Selection:
        selectors, claims = list(self._aimed), [self._claims(own) for own in self._aimed.values()]

        def select(number: int, own: Capacity) -> Selection:
            return selectors[number].select(indexes, claims[number], own, stage)

        numbers = range(len(selectors))
        shares = [max(sum(own) / sum(map(sum, claims)), LEAST_SHARE) for own in claims]
        chosen, left = share_out(capacity, shares, numbers, select)
        if 0 < sum(each.partial for each in chosen) < len(chosen):
            shares = [
                share * (1 if each.partial else LEAST_SHARE)
                for share, each in zip(shares, chosen, strict=True)
            ]
            chosen, left = share_out(capacity, shares, numbers, select)
        for number in reversed(numbers[:-1]):
            if chosen[number + 1].complete and not chosen[number].complete and left.splats > 0:
                # Those after it have all that they can use, so it gets the rest.
                spare = Capacity(left.splats, max(left.pages, 0)).less(chosen[number].reserved.share(-1))
                chosen[number] = select(number, spare)
                left = spare.less(chosen[number].reserved)
        return _in_order(joined(chosen), self._placements)

    def observe(self, selection: Selection, grades: Array) -> None:
        """Take a measurement of the view that is aimed at: for each span, a row of 64 grades."""
        self.weigh(selection, total_pixels(grades))
        for part, own in selection.split(grades).items():
            self._selector_of(part).observe(part, own)

    def pruned_from(self, selection: Selection) -> Selection:
        return selection.with_spans(lambda part: self._selector_of(part).pruned_from(part))

    def weigh(self, selection: Selection, pixels: Array) -> None:
        for part, own in selection.split(pixels).items():
            self._selector_of(part).weigh(part, own)
            self._pixels[part.placement.name] = float(own.sum())

    def carry(self, selection: Selection, grades: Array) -> None:
        for part, own in selection.split(grades).items():
            self._selector_of(part).carry(part, own)

    def adopt(self, selection: Selection) -> None:
        for selector, parts in self._by_selector(selection):
            selector.adopt(parts)

    def note_shown(self, step: int) -> None:
        for selector in self._aimed:
            selector.note_shown(step)

    def forget_changes(self) -> None:
        for selector in self._aimed:
            selector.forget_changes()

    def resident(self, target: Selection, holds: Holds, splat_limit: float, give_way: bool) -> Selection:
        """`target` itself when all of it can be drawn. See `Selector` for this and the next three."""
        shown: list[Part] = []
        for selector, parts in self._by_selector(target):
            shown += selector.resident(parts, holds, splat_limit - Selection(shown).splats, give_way)
        if set(shown) == set(target.parts):
            return target
        return _in_order(Selection(shown, target.partial), [part.placement for part in target.parts])

    def coarsest_under(self, target: Selection, indexes: Indexes) -> Selection:
        return Selection(
            [p for s, parts in self._by_selector(target) for p in s.coarsest_under(parts, indexes)]
        )

    def standing_in(self, target: Selection, indexes: Indexes) -> Selection:
        return Selection([p for s, parts in self._by_selector(target) for p in s.standing_in(parts, indexes)])

    def surround(self, indexes: Indexes, most_pages: int, own_pages: int) -> Selection:
        return joined([selector.surround(indexes, most_pages, own_pages) for selector in self._aimed])

    def _claims(self, placements: Sequence[Placement]) -> list[float]:
        """Even, until every placement has been measured."""
        if any(placement.name not in self._pixels for placement in self._placements):
            return [1.0] * len(placements)
        least = 1 + LEAST_SHARE * (1 + sum(self._pixels.values()) / len(self._pixels))
        return [least + self._pixels[placement.name] for placement in placements]

    def _selector_of(self, part: Part) -> Selector:
        return self._selectors[part.placement.asset.layout.kind]

    def _by_selector(self, selection: Selection) -> Iterator[tuple[Selector, list[Part]]]:
        for kind, selector in self._selectors.items():
            yield selector, [part for part in selection.parts if part.placement.asset.layout.kind is kind]


def _in_order(selection: Selection, placements: Sequence[Placement]) -> Selection:
    """Splats at one depth are drawn in this order."""
    places = {placement: place for place, placement in enumerate(placements)}
    return replace(selection, parts=sorted(selection.parts, key=lambda part: places[part.placement]))
