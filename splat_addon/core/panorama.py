"""All the light that reaches one place, and an estimate of what a capture has clipped from it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array
from .gamut import LUMA
from .partition import morton_order

FARTHEST = 1e6
# A capture's white is the brightest that it has, but at least this. It is clipped from a little below.
_DULLEST_WHITE, _BELOW_WHITE = 0.93, (0.03, 0.008)
# Rooms have about a half. This allows for the surfaces that cannot be seen from one place.
_ALBEDO = 0.4
# Of paving and grass; and how many times as bright as the rest a sky is taken to be, at most.
_GROUND_ALBEDO, _BRIGHTEST_SKY = 0.3, 8.0
# White paper is clipped too, and must not become a sun, nor give more than this times all other light.
_MOST_ESTIMATED_STOPS, _MOST_LAMP_RATIO = 7.0, 2.5
# Finer than this, the noise in the depths would count as area.
_AREAS_WIDTH, _STEEPEST = 64, 20.0
# White in this lowest share of the rows is on the ground.
_GROUND_SHARE = 0.45


def clipped_share(display: Array) -> Array:
    """For each pixel of a panorama: from 0 for a colour that the capture holds, to 1 for a lamp."""
    luma = display.clip(0, 1) @ LUMA
    luma[: round(len(luma) * _GROUND_SHARE)] = 0
    white = max(float(np.quantile(luma, 0.9999)), _DULLEST_WHITE)
    share = ((luma - white + _BELOW_WHITE[0]) / np.ptp(_BELOW_WHITE)).clip(0, 1)
    return np.asarray(share * share * (3 - 2 * share))


@dataclass(frozen=True)
class Panorama:
    """Its pixels in one list. They come in Blender's layout, with the bottom row first."""

    shape: tuple[int, int]
    radiance: Array
    distances: Array

    @classmethod
    def of(cls, picture: Array, depth: Array | None, width: int) -> "Panorama":
        """Shrunk to about this width."""
        step = max(picture.shape[1] // width, 1)
        rows, columns = max(picture.shape[0] // step, 1), picture.shape[1] // step

        def shrunk(values: Array) -> Array:
            blocks = values[: rows * step, : columns * step].reshape(rows, -1, columns, step, values.shape[2])
            return np.asarray(blocks.mean(axis=(1, 3)).reshape(rows * columns, -1))

        nearness = 1 / FARTHEST if depth is None else shrunk(1 / depth.clip(1e-6, FARTHEST)[..., None])[:, 0]
        radiance = np.nan_to_num(shrunk(picture)).clip(0, 1e6)
        return cls((rows, columns), radiance, np.ones(len(radiance)) / nearness)

    @cached_property
    def _places(self) -> Array:
        return np.asarray((np.indices(self.shape).reshape(2, -1) + 0.5) / np.array(self.shape)[:, None])

    @cached_property
    def directions(self) -> Array:
        latitude, longitude = np.pi * (self._places[0] - 0.5), math.tau * (0.5 - self._places[1])
        level = np.cos(latitude)
        return np.column_stack([level * np.cos(longitude), level * np.sin(longitude), np.sin(latitude)])

    @cached_property
    def solid_angles(self) -> Array:
        level = np.sin(np.pi * self._places[0])
        return np.asarray(level * (4 * np.pi / level.sum()))

    @cached_property
    def order(self) -> Array:
        """Of the pixels, with neighbours together."""
        return morton_order(np.vstack([self._places, 0 * self._places[0]]), np.zeros(len(self.radiance), int))

    def areas(self) -> Array:
        """Of the surfaces that its pixels show. An outline adds none."""
        points = (self.directions * self.distances[:, None]).reshape(*self.shape, 3)
        slanted = np.linalg.norm(np.cross(*np.gradient(points, axis=(0, 1))), axis=2).ravel()
        facing = self.solid_angles * self.distances**2
        return np.where(slanted < _STEEPEST * facing, slanted, facing)

    def pixels_towards(self, offsets: Array) -> Array:
        row = 0.5 + np.arctan2(offsets[:, 2], np.hypot(offsets[:, 0], offsets[:, 1])) / np.pi
        column = 0.5 - np.arctan2(offsets[:, 1], offsets[:, 0]) / math.tau
        places = (np.array([row, column]) * np.array(self.shape)[:, None]).astype(int)
        return np.asarray(np.ravel_multi_index(tuple(places), self.shape, mode="clip"))


def far_enough(depth: Array) -> Array:
    """Whether each pixel could be a lamp. Under a sky, what is near and white is only a wall."""
    return np.asarray(depth > np.quantile(depth[len(depth) // 2 : len(depth) * 7 // 8], 0.75) / 4)


def missing_sky(light: Array, gaps: Array) -> float:
    """The radiance above the horizon, where a capture has nothing, that would light its ground as it is."""
    small = Panorama.of(np.dstack([(light @ LUMA) * (1 - gaps), gaps]), None, _AREAS_WIDTH)
    above, below = ((side * small.directions[:, 2]).clip(0) * small.solid_angles for side in (1, -1))
    (from_above, open_above), (from_below, open_below) = above @ small.radiance, below @ small.radiance
    mean = np.divide(*(small.solid_angles @ (small.radiance * (1, -1) + (0, 1))))
    ground = (from_below + mean * open_below) / _GROUND_ALBEDO
    return float(np.clip((ground - from_above) / max(open_above, 1e-9), mean, _BRIGHTEST_SKY * mean))


def estimated_stops(linear: Array, clipped: Array, depth: Array) -> float:
    """How far above 1 its white was. All the light that a room's surfaces absorb has come from its lamps."""
    # A gap may be a window, or the sky. What lies far beyond the rest is seen through one.
    is_gap = depth >= FARTHEST
    if is_gap.all():
        return 0.0
    clipped = np.maximum(clipped, clipped_share(np.ones(3) * is_gap[..., None]))
    depth = depth.clip(max=1.5 * np.quantile(depth[~is_gap], 0.9))
    small = Panorama.of(np.dstack([(linear @ LUMA) * (1 - clipped), clipped]), depth, _AREAS_WIDTH)
    reflected, lamps = small.radiance.T
    if not lamps.any():
        return 0.0
    by_area, by_angle = ((reflected @ own) / (lamps @ own) for own in (small.areas(), small.solid_angles))
    radiance = min((1 / _ALBEDO - 1) * by_area, _MOST_LAMP_RATIO * by_angle)
    return float(np.log2(np.clip(radiance, 1, 2**_MOST_ESTIMATED_STOPS)))
