"""Where a moving camera is heading, and the views that one selection serves on its way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.arrays import Array
from ..core.view import Projection, View
from .culling import EXACT, Margin, frustum

# A moving view's selection covers a little more than it, so that it serves many frames.
_MARGIN_SHARE = 0.05
_MARGIN_DEPTH_SHARE = 0.04
# Times that. A steady camera needs less, since its way is known, and a fast or unsteady one more.
_NARROWEST_MARGIN, _WIDEST_MARGIN = 0.2, 4.0
_STEPS_TO_TRUST = 3
_MOST_VIEWS_AHEAD = 4
_MARGINS_BETWEEN_VIEWS = 1.5
_LARGEST_STEADY_TURN = 0.35  # in radians a step
_SUBSTEPS = 256


@dataclass(frozen=True, eq=False)
class Motion:
    # The logarithm of the camera's move in one step, in its own frame.
    twist: Array = field(default_factory=lambda: np.zeros((4, 4)))
    latency: float = 0.0  # the steps from asking for a selection to drawing it
    unsteadiness: float = math.inf  # how far its steps differ, as a share of their mean

    @classmethod
    def of(cls, poses: Sequence[Array], latency: float) -> "Motion":
        """From those of the last few steps. The largest turn and move are left out: they may be a cut."""
        stacked = np.array(poses)
        change = np.linalg.solve(stacked[:-1], stacked[1:]) - np.eye(4)
        twists = change - change @ change / 2
        twists[:, :3, :3] = (twists[:, :3, :3] - twists[:, :3, :3].transpose(0, 2, 1)) / 2
        turns = np.linalg.norm(change[:, :3, :3], axis=(1, 2)) / math.sqrt(2)
        is_steady = turns < _LARGEST_STEADY_TURN
        for sizes in (turns, np.linalg.norm(change[:, :3, 3], axis=1)) if len(turns) else ():
            is_steady[sizes.argmax()] = False
        steady = twists[is_steady]
        mean = steady.sum(axis=0) / max(1, len(steady))
        if len(steady) < _STEPS_TO_TRUST or not mean.any():
            return cls(mean, latency)
        return cls(
            mean, latency, float(np.linalg.norm(steady - mean, axis=(1, 2)).max() / np.linalg.norm(mean))
        )

    @property
    def speed(self) -> float:
        return float(np.linalg.norm(self.twist[:3, 3]))

    @property
    def turn(self) -> float:
        return float(np.linalg.norm(self.twist[:3, :3]) / math.sqrt(2))

    @property
    def notice(self) -> float:
        """The steps for which a selection must still serve, if the next is not begun now."""
        return 2 * self.latency + 1

    @property
    def horizon(self) -> float:
        """The steps for which a new selection is made."""
        return self.notice + self.latency + 1

    def ahead(self, view: View, steps: float) -> View:
        small = self.twist * (steps / _SUBSTEPS)
        move = np.linalg.matrix_power(np.eye(4) + small + small @ small / 2, _SUBSTEPS)
        return replace(view, camera_to_world=view.camera_to_world @ move)


@dataclass(frozen=True)
class Coverage:
    """Each of these views, with room around it."""

    views: Sequence[View]
    margin: Margin = EXACT

    @classmethod
    def ahead_of(cls, view: View, motion: Motion, depth: float) -> "Coverage":
        """`depth` is typical of what it sees."""
        is_flat = view.projection == Projection.ORTHOGRAPHIC
        distance = _MARGIN_DEPTH_SHARE * depth
        angle = _MARGIN_SHARE * min(view.width, view.height) / abs(view.focal[1])
        margins_a_step = max(
            motion.speed / distance if distance else 0, 0 if is_flat else motion.turn / angle
        )
        travel = margins_a_step * motion.horizon
        # A camera that stands may go any way.
        doubt = min(motion.unsteadiness * max(travel, 1), 1) if travel > _NARROWEST_MARGIN / 10 else 1
        gaps = travel / _MARGINS_BETWEEN_VIEWS
        growth = min(max(gaps / _MOST_VIEWS_AHEAD, doubt, _NARROWEST_MARGIN), _WIDEST_MARGIN)
        count = min(round(gaps / growth), _MOST_VIEWS_AHEAD)
        steps = [_MARGINS_BETWEEN_VIEWS * growth * (n + 1) / margins_a_step for n in range(count)]
        margin = Margin(_MARGIN_SHARE * growth, distance * growth)
        return cls([view, *(motion.ahead(view, each) for each in steps)], margin)

    def includes(self, view: View) -> bool:
        if self.margin == EXACT:
            return view.signature == self.views[0].signature
        return any(_covers(own, self.margin, view) for own in self.views)


def drift(earlier: View, now: View) -> float:
    """How far the eye has moved, as far as that changes what hides what."""
    move = earlier.world_to_camera @ now.camera_to_world
    if now.projection != Projection.ORTHOGRAPHIC:
        return float(np.linalg.norm(move[:3, 3]))
    return float(abs(move[2, 3])) if np.allclose(move[:3, :3], np.eye(3), atol=1e-7) else math.inf


def _covers(earlier: View, margin: Margin, now: View) -> bool:
    if earlier.signature == now.signature:
        return True
    if (earlier.projection, earlier.near, earlier.far) != (now.projection, now.near, now.far):
        return False
    move = earlier.world_to_camera @ now.camera_to_world
    if max(float(np.linalg.norm(move[:3, 3])), drift(earlier, now)) > margin.distance:
        return False
    if now.projection == Projection.EQUIRECTANGULAR:
        return True
    pixels = np.array([(0, 0), (now.width, 0), (0, now.height), (now.width, now.height)])
    corners = np.column_stack([(pixels - now.centre) / now.focal, -np.ones(4)]) @ move[:3, :3].T
    sides = frustum(earlier, earlier.whole, Margin(margin.share), False)[0][-4:]
    return bool((corners @ sides[:, :3].T + sides[:, 3] >= 0).all())
