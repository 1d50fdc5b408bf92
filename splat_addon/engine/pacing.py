"""Lowers the splats' resolution while navigating, to hold a frame rate.

Only the gap between two redraws can be measured, and much else lengthens it: playback that is paced, a slow
hand, heavy meshes. So a lower resolution is kept only if it shortens the gap.
"""

import math
from statistics import median

_SCALES = (1.0, 0.75, 0.5, 0.35)
# A longer gap is a pause, not a slow frame.
_LONGEST_FRAME_SECONDS = 2.0
_TOO_SLOW, _AMPLY_FAST = 1.15, 0.55  # of the target's time for a frame
_LEAST_GAIN = 0.93
# A resolution is judged after this many frames or this long, whichever comes first.
_JUDGED_FRAMES, _JUDGED_SECONDS = 3, 0.25
# After a trial that gained nothing, frames must become this much slower before the next.
_WORTH_RETRYING = 1.3


class Pacer:
    def __init__(self) -> None:
        self._rung = 0
        self._last = -math.inf
        self._gaps: list[float] = []
        self._gap_above = math.inf  # at the rung above, while this one is on trial
        self._fruitless_gap = 0.0

    def scale(self, now: float, target_fps: float) -> float:
        """For the redraw at `now`. With no target, the view is at rest."""
        gap, self._last = now - self._last, now if target_fps > 0 else -math.inf
        if target_fps <= 0:
            return 1.0
        if gap < _LONGEST_FRAME_SECONDS:
            self._gaps.append(gap)
            if len(self._gaps) >= _JUDGED_FRAMES or sum(self._gaps) >= _JUDGED_SECONDS:
                self._judge(median(self._gaps), 1 / target_fps)
                self._gaps = []
        return _SCALES[self._rung]

    def _judge(self, gap: float, allowed: float) -> None:
        above, self._gap_above = self._gap_above, math.inf
        if gap > _LEAST_GAIN * above:
            self._rung, self._fruitless_gap = self._rung - 1, above
        elif gap > max(_TOO_SLOW * allowed, _WORTH_RETRYING * self._fruitless_gap):
            if self._rung < len(_SCALES) - 1:
                self._rung, self._gap_above = self._rung + 1, gap
        elif gap < _AMPLY_FAST * allowed:
            self._rung, self._fruitless_gap = max(self._rung - 1, 0), 0.0
