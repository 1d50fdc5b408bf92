"""Searches a budgeted final frame for holes, and closes them with a few splats drawn behind the rest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.selection import Selection
from ..lod.ellipses import Ellipses
from ..lod.holes import HOLE_ALPHA, Touches
from ..lod.pixel_mask import PixelMask
from .fitting import ViewInputs
from .loader import Loader
from .view_session import Use, ViewSession

_SOLID_ALPHA = 0.98
# The same, without the faint rims of splats.
_COVERED_ALPHA = 0.96
_TRIES = 4
# At most these or the budget, so that a city's skyline does not load all of its finest level.
_SPLATS_AT_SEAMS = 1_000_000


class Drawn(NamedTuple):
    color: Array
    passes: int


class Backed(NamedTuple):
    selection: Selection
    drawn: Drawn
    lacking: int  # splats that would close the holes that are left, beyond the budget


@dataclass(frozen=True)
class HoleSearch:
    session: ViewSession
    loader: Loader
    inputs: ViewInputs
    budget: int
    coarsest: Selection
    draw: Callable[[Selection], Drawn]
    ellipses: Callable[[Selection], Iterable[Ellipses]]

    def backed(self, selection: Selection) -> Backed:
        """If the backing does not fit in what is left of the budget, the selection makes room."""
        tried = self._backed_once(selection)
        for _ in range(_TRIES - 1):
            if not tried.lacking:
                break
            wanted = self.budget - tried.selection.splats + tried.lacking
            self.session.hold_back(min(2 * wanted, self.budget // 2))
            selection = self.loader.run(self.session, self.inputs, None)
            if selection.splats > self.budget:
                break
            tried = self._backed_once(selection)
        return tried

    def first_without_holes(self, options: Sequence[Selection], covering: Selection) -> Selection | None:
        """Enough of the coarsest levels may be hidden or faint to fit, but only pictures can tell."""
        options = [each for each in options if each.splats <= self.budget]
        is_solid = self._alpha(covering) > _SOLID_ALPHA if options else None
        return next((each for each in options if (self._alpha(each)[is_solid] >= HOLE_ALPHA).all()), None)

    def _backed_once(self, selection: Selection) -> Backed:
        whole, passes = self.draw(selection)
        color, alpha, backed = whole, np.ascontiguousarray(whole[..., 3]), selection
        if alpha.min() >= HOLE_ALPHA:
            return Backed(selection, Drawn(whole, passes), 0)
        pruned = self.session.planner.pruned_from(selection)
        spare = Selection([*pruned.parts, *self._finest_at_seams(alpha).parts])
        touches = Touches.of(self.ellipses(spare), alpha)
        taken, wanted, room = np.zeros(0, np.intp), 0, self.budget - selection.splats
        while wanted <= room and len(more := touches.closing(color[..., 3], taken)):
            taken, wanted = np.append(taken, more)[:room], len(taken) + len(more)
            backed = replace(selection, backing=spare.lanes(taken))
            color = whole + (1 - alpha[..., None]) * self.draw(backed.layers[0]).color
        lacking = max(wanted - room, 0) if touches.has_holes(color[..., 3]) else 0
        return Backed(backed, Drawn(color, passes), lacking)

    def _finest_at_seams(self, alpha: Array) -> Selection:
        """An open pixel that the coarsest levels cover is a seam between levels, or a gap that they blur.

        Only the finest level can tell which.
        """
        covering = self.coarsest.lanes(Touches.of(self.ellipses(self.coarsest), alpha).lane)
        if not covering.splats:
            return Selection()
        is_doubtful = (alpha < HOLE_ALPHA) & (self._alpha(covering) > _COVERED_ALPHA)
        if not is_doubtful.any():
            return Selection()
        quality = replace(self.inputs.quality, splat_budget=max(self.budget, _SPLATS_AT_SEAMS))
        inputs = ViewInputs(self.inputs.placements, self.inputs.view, quality, only=PixelMask(is_doubtful))
        return self.loader.run(ViewSession(Use.EXTRACT), inputs, None)

    def _alpha(self, selection: Selection) -> Array:
        return self.draw(selection).color[..., 3]
