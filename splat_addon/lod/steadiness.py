"""What a viewport remembers of a placement's leaves from one view to the next."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from .greedy import NOTHING, Offer

# A step that is held must fall this far below the price before it is given up.
_HOLD = 1.5
# And this far, or rise as far above it, to undo a recent change.
_RECENT_HOLD = 64.0
_RECENT_SELECTIONS = 12


class LeafMemory:
    def __init__(self, leaves: int) -> None:
        self.visibility = np.full(leaves, np.nan, np.float32)  # pixels supplied over pixels covered
        self.supply: float | None = None  # pixels, of the whole placement
        self._level = np.full(leaves, NOTHING)
        self._changed_at = np.full(leaves, -_RECENT_SELECTIONS)
        self._rose = np.zeros(leaves, bool)
        self._selections = 0

    def remember(self, leaves: Array, levels: Array) -> None:
        self._selections += 1
        before = self._level[leaves]
        changed = (before != levels) & (before != NOTHING)
        self._changed_at[leaves[changed]] = self._selections
        self._rose[leaves[changed]] = (levels < before)[changed]
        self._level[leaves] = levels

    def forget_changes(self) -> None:
        self._changed_at[:] = self._selections - _RECENT_SELECTIONS

    def steady(self, offer: Offer, leaves: Array) -> Offer:
        """Favour the steps that are held, and do not undo a recent change."""
        if not self._selections:
            return offer
        held, rose = self._level[leaves], self._rose[leaves]
        recent = self._selections - self._changed_at[leaves] < _RECENT_SELECTIONS
        to_keep = np.where(held == NOTHING, 1, np.where(recent & rose, _RECENT_HOLD, _HOLD))
        to_add = np.where(recent & ~rose, 1 / _RECENT_HOLD, 1)
        # A leaf's steps up to the last that is no finer than its level, so priorities still never rise.
        steps = np.arange(len(offer.leaf))
        within = np.flatnonzero(offer.level >= held[offer.leaf])
        last_held = np.full(len(leaves), -1)
        last_held[offer.leaf[within]] = within
        factor = np.where(steps <= last_held[offer.leaf], to_keep[offer.leaf], to_add[offer.leaf])
        return replace(offer, priority=offer.priority * factor.astype(np.float32))
