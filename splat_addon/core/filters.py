"""Conditions on what a splat is like. Lengths are in file units."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .rules import Condition, Probe


class Filter(Condition):
    @property
    def needs_traits(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class SizeRange(Filter):
    low: float
    high: float

    def holds(self, probe: Probe, rows: Array) -> Array:
        size = probe.traits.size[rows]
        return np.asarray((size >= self.low) & (size <= self.high))


@dataclass(frozen=True, eq=False)
class OpacityRange(Filter):
    low: float
    high: float

    def holds(self, probe: Probe, rows: Array) -> Array:
        opacity = np.minimum(probe.traits.opacity[rows], 1)
        return np.asarray((opacity >= self.low) & (opacity <= self.high))


@dataclass(frozen=True, eq=False)
class ColorMatch(Filter):
    color: Array  # as the file stores it
    tolerance: float  # for each channel

    def holds(self, probe: Probe, rows: Array) -> Array:
        distance = np.abs(probe.traits.color[rows].clip(0, 1) - self.color).max(axis=1)
        return np.asarray(distance <= self.tolerance)


@dataclass(frozen=True, eq=False)
class Isolation(Filter):
    distance: float
    most_neighbours: int

    @property
    def needs_neighbours(self) -> bool:
        return True

    def holds(self, probe: Probe, rows: Array) -> Array:
        return probe.neighbours(self.distance)[rows] <= self.most_neighbours
