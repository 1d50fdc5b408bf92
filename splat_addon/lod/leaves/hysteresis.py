"""What a viewport remembers of a placement's leaves from one view to the next."""

import numpy as np

from ...core.arrays import Array
from .greedy import NOTHING

# The level that a leaf holds seems this many times cheaper, so a small change of cutoff does not move it.
_HOLD = np.float32(1.5)
_RECENT_STEPS = 11
# Going back on a recent change costs more than any level's error, but less than leaving a leaf out.
_UNDOING_ERROR = np.float32(1e9)


class LeafHistory:
    def __init__(self, leaves: int) -> None:
        self.visibility = np.full(leaves, np.nan, np.float32)  # pixels contributed over pixels covered
        self.pixels = 0.0  # that the whole placement contributes
        self.is_holding_back = False  # a recent change kept a finer level out of the last selection
        self.step = 0  # of the viewport, for which it now selects
        self._level = np.full(leaves, NOTHING)
        self._changed_at = np.full(leaves, -np.inf)  # infinite until the change is on screen
        self._rose = np.zeros(leaves, bool)
        self._has_levels = False

    def remember(self, leaves: Array, levels: Array) -> None:
        before, self._has_levels = self._level[leaves], True
        changed = (before != levels) & (before != NOTHING)
        self._changed_at[leaves[changed]] = np.inf
        self._rose[leaves[changed]] = (levels < before)[changed]
        self._level[leaves] = levels

    def note_shown(self, step: int) -> None:
        np.minimum(self._changed_at, step, out=self._changed_at)

    def forget_changes(self) -> None:
        self._changed_at[:] = -np.inf

    def with_hysteresis(
        self, leaves: Array, is_free: Array, error: Array, cost: Array
    ) -> tuple[Array, Array]:
        """(levels, leaves) errors and costs that favour held levels and, unless `is_free`, new ones."""
        if not self._has_levels:
            return error, cost
        held, levels = self._level[leaves], np.arange(len(error))[:, None]
        is_recent = (self.step - self._changed_at[leaves] < _RECENT_STEPS) & (held != NOTHING) & ~is_free
        undoes = is_recent & np.where(self._rose[leaves], levels > held, levels < held)
        self.is_holding_back = bool((undoes & (levels < held)).any())
        # Only what it costs beyond the cheapest is discounted: the cheapest must stay the first step.
        cheapest = np.where(np.isfinite(error), cost, np.float32(np.inf)).min(axis=0)
        discount = np.maximum(cost - cheapest, 0) * (1 - 1 / _HOLD)
        return error + _UNDOING_ERROR * undoes, cost - discount * (levels == held)
