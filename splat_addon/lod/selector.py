"""The interface that each kind of hierarchy implements, and how a budget is shared out."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum

from ..core.arrays import Array
from ..core.chunk_index import Indexes
from ..core.placement import Placement
from ..core.quality import Quality
from ..core.selection import Capacity, Part, Selection
from ..core.spans import Spans
from .culling import Culler

# Which of a placement's pages, given by chunk and page, are on the GPU.
type Holds = Callable[[Placement, Array, Array], Array]

# Of the budget, whatever a kind of hierarchy contributes to the picture.
LEAST_SHARE = 0.1


class Stage(Enum):
    COARSEST = "the least that covers all that is in view"
    UNMEASURED = "the best by estimate, with no splat in view pruned"
    EXPLORING = "candidates for a measurement, which may exceed the splat budget"
    MEASURED = "only what has been measured, without the splats that contribute too little"
    CARRIED = "the best by estimate, without the splats that contributed too little to recent views"
    RENEWING = "candidates for a moving view's measurement, each whole"


class Selector:
    """Chooses for all placements with one kind of hierarchy, and remembers them from one view to the next."""

    # It leaves out nothing for being out of view, so an old selection is only blurrier than a new one.
    covers_all_directions = False
    allocator = ""  # the one really used, if the choice of allocator applies
    warnings: Sequence[str] = ()

    def __init__(self, keeps_surround: bool) -> None:
        self.keeps_surround = keeps_surround

    def aim(self, cullers: Sequence[Culler], quality: Quality, step: int) -> None:
        """There is a culler for each placement. `step` counts a viewport's redraws."""
        raise NotImplementedError

    def select(
        self, indexes: Indexes, claims: Sequence[float], capacity: Capacity, stage: Stage
    ) -> Selection:
        """`claims` are in proportion to what each placement contributes to the picture."""
        raise NotImplementedError

    def gains_from_measuring(self, splats: float) -> bool:
        return False

    def observe(self, part: Part, grades: Array) -> None:
        """Take a measurement of the view that is aimed at: for each span, a row of 64 grades."""

    def pruned_from(self, part: Part) -> Spans:
        """The splats that were measured to show at all, and are left out of a part's own levels."""
        return Spans.empty()

    # The rest is for viewports.

    def weigh(self, part: Part, pixels: Array) -> None:
        """Take what each span contributed to a recent view."""

    def carry(self, part: Part, grades: Array) -> None:
        """Until the next `aim`, go by these grades from a recent view too. The newest come first."""

    def adopt(self, parts: Sequence[Part]) -> None:
        """Later selections will lean towards these parts, and not soon undo what they changed."""

    def note_shown(self, step: int) -> None:
        """What was adopted has reached the screen by this step."""

    def forget_changes(self) -> None:
        """The next selection may undo any."""

    def resident(self, parts: Sequence[Part], holds: Holds, splat_limit: float, give_way: bool) -> list[Part]:
        """The best that can be drawn now, with no holes. A part that is all resident comes back itself.

        `give_way` lets go of what has been standing in, to free its pages.
        """
        raise NotImplementedError

    def coarsest_under(self, parts: Sequence[Part], indexes: Indexes) -> list[Part]:
        """What to load before these parts, for a quick first picture."""
        return []

    def standing_in(self, parts: Sequence[Part], indexes: Indexes) -> list[Part]:
        """What stays on screen until these parts are resident."""
        return []

    def surround(self, indexes: Indexes, most_pages: int, own_pages: int) -> Selection:
        """What to keep resident out of view: complete within `most_pages`, or else within `own_pages`."""
        return Selection(complete=True)


def share_out(
    capacity: Capacity,
    claims: Sequence[float],
    order: Iterable[int],
    select: Callable[[int, Capacity], Selection],
) -> tuple[list[Selection], Capacity]:
    """A selection for each claim, and what is left. What one leaves unspent goes to those after it."""
    selections, waiting = [Selection()] * len(claims), dict(enumerate(claims))
    for number in order:
        selections[number] = select(number, capacity.share(claims[number] / sum(waiting.values())))
        capacity = capacity.less(selections[number].reserved)
        del waiting[number]
    return selections, capacity


def joined(selections: Sequence[Selection]) -> Selection:
    return Selection(
        [part for each in selections for part in each.parts],
        partial=any(each.partial for each in selections),
        complete=all(each.complete for each in selections),
        short_of_pages=any(each.short_of_pages for each in selections),
        unmeasured=sum(each.unmeasured for each in selections),
        least_pixels=max((each.least_pixels for each in selections), default=0),
        reserved=Capacity(
            sum(s.reserved.splats for s in selections), sum(s.reserved.pages for s in selections)
        ),
    )
