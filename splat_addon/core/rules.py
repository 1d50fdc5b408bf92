"""Which splats an edit or a selection holds, as a condition that any splat can be put to.

A rule names no rows. So it serves every level and every format, and data that is not yet loaded.
"""

import hashlib
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np

from .arrays import Array, Columns
from .chunk import PAGE_ROWS, SH_C0, Splats


@dataclass(frozen=True)
class Traits(Columns):
    """What filters go by. A merged splat has those of the finest splat that counts most in it."""

    position: Array
    size: Array  # the longest scale
    opacity: Array
    color: Array

    @classmethod
    def of(cls, splats: Splats) -> "Traits":
        return cls(splats.position, splats.scale.max(axis=1), splats.opacity, 0.5 + SH_C0 * splats.f_dc)


class Probe(Protocol):
    """The splats that are asked about, in file coordinates."""

    @property
    def bounds(self) -> Array:
        """Of each page: the middle and half-size of its centres' box, in the first six columns."""

    @property
    def traits(self) -> Traits: ...

    def places(self, rows: Array) -> tuple[Array, Array]:
        """Their own centres and longest scales."""

    def neighbours(self, distance: float) -> Array:
        """For each row, how many other finest splats lie within about this distance."""


@dataclass(frozen=True, eq=False)
class Condition:
    def may_hold(self, middle: Array, half: Array) -> Array:
        """False only for boxes in which it holds for no centre."""
        return np.ones(len(middle), bool)

    def must_hold(self, middle: Array, half: Array) -> Array:
        """True only for boxes in which it holds for every centre."""
        return np.zeros(len(middle), bool)

    def holds(self, probe: Probe, rows: Array) -> Array:
        raise NotImplementedError

    @property
    def needs_traits(self) -> bool:
        return False

    @property
    def needs_neighbours(self) -> bool:
        return False

    def mask(self, probe: Probe, asked: Array) -> Array:
        """Those of the lanes `asked`, a mask for each page, for which it holds."""
        pages = np.flatnonzero(asked)
        pages = pages[self.may_hold(probe.bounds[pages, :3], probe.bounds[pages, 3:6])]
        found = np.zeros_like(asked)
        found[pages] = asked[pages]
        if len(pages := pages[~self.must_hold(probe.bounds[pages, :3], probe.bounds[pages, 3:6])]):
            lanes = unpacked(asked[pages])
            page, lane = np.nonzero(lanes)
            lanes[page, lane] = self.holds(probe, pages[page] * PAGE_ROWS + lane)
            found[pages] = packed(lanes)
        return found

    def within(self, middle: Array, half: Array) -> "Condition":
        """The simplest that means the same in one box, given as (1, 3) arrays."""
        if not self.may_hold(middle, half)[0]:
            return NO_SPLAT
        return EVERY_SPLAT if self.must_hold(middle, half)[0] else self

    @cached_property
    def digest(self) -> str:
        """Equal for those that mean the same."""
        values = (getattr(self, each.name) for each in fields(self))
        plain = [value.tobytes() if isinstance(value, np.ndarray) else value for value in values]
        return hashlib.sha256(ascii((type(self).__name__, plain)).encode()).hexdigest()[:32]

    def __getstate__(self) -> dict[str, Any]:
        """Without the tables that it has cached."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


class Combine(StrEnum):
    ADD = "ADD"
    SUBTRACT = "SUBTRACT"
    INTERSECT = "INTERSECT"


type Step = tuple[Combine, Condition]


@dataclass(frozen=True, eq=False, repr=False)
class Rule(Condition):
    """Begins with every splat or with none, and takes its steps in order."""

    starts_full: bool
    steps: tuple[Step, ...] = ()

    def then(self, *steps: Step) -> "Rule":
        return Rule(self.starts_full, (*self.steps, *steps))

    @property
    def is_selective(self) -> bool:
        """False if it plainly holds for every splat."""
        return bool(self.steps) or not self.starts_full

    @cached_property
    def length(self) -> int:
        return sum(each.length if isinstance(each, Rule) else 1 for _, each in self.steps)

    def inverted(self) -> "Rule":
        """By De Morgan's laws, so that it grows no deeper."""
        swapped = {Combine.ADD: Combine.SUBTRACT, Combine.SUBTRACT: Combine.ADD}
        steps = (
            (swapped[combine], condition)
            if combine in swapped
            else (Combine.ADD, EVERY_SPLAT.then((Combine.SUBTRACT, condition)))
            for combine, condition in self.steps
        )
        return Rule(not self.starts_full, tuple(steps))

    def may_hold(self, middle: Array, half: Array) -> Array:
        return self._estimate(middle, half, is_generous=True)

    def must_hold(self, middle: Array, half: Array) -> Array:
        return self._estimate(middle, half, is_generous=False)

    @cached_property
    def needs_traits(self) -> bool:
        return any(condition.needs_traits for _, condition in self.steps)

    @property
    def needs_neighbours(self) -> bool:
        return any(condition.needs_neighbours for _, condition in self.steps)

    def mask(self, probe: Probe, asked: Array) -> Array:
        held = asked * self.starts_full
        for combine, condition in self.steps:
            if combine == Combine.INTERSECT:
                held = condition.mask(probe, held)
            else:
                held = held ^ condition.mask(probe, asked & ~held if combine == Combine.ADD else held)
        return held

    def within(self, middle: Array, half: Array) -> "Rule":
        starts_full, steps = self.starts_full, list[Step]()
        for combine, whole in self.steps:
            condition, adds = whole.within(middle, half), combine == Combine.ADD
            if not isinstance(condition, Rule) or condition.steps:
                if steps or starts_full != adds:
                    steps.append((combine, condition))
            elif condition.starts_full != (combine == Combine.INTERSECT):
                starts_full, steps = adds, []
        return Rule(starts_full, tuple(steps))

    @cached_property
    def digest(self) -> str:
        steps = [(combine.value, condition.digest) for combine, condition in self.steps]
        return hashlib.sha256(ascii((self.starts_full, steps)).encode()).hexdigest()[:32]

    def __reduce__(self) -> tuple[Any, ...]:
        """Each of a scan's chunks is a job that takes it along, so it is pickled and unpickled only once."""
        return _revived, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self.starts_full, self.steps), pickle.HIGHEST_PROTOCOL)

    def _estimate(self, middle: Array, half: Array, is_generous: bool) -> Array:
        """Whether it may hold, or else whether it must."""
        held = np.full(len(middle), self.starts_full)
        for combine, condition in self.steps:
            is_negated = combine == Combine.SUBTRACT
            ask = condition.may_hold if is_generous != is_negated else condition.must_hold
            if len(boxes := np.flatnonzero(held != (combine == Combine.ADD))):
                held[boxes] = ask(middle[boxes], half[boxes]) != is_negated
        return held


EVERY_SPLAT, NO_SPLAT = Rule(True), Rule(False)


def cropped(rule: Rule, shapes: Sequence[tuple[Condition, bool]]) -> Rule:
    """With each shape, whether its inside is kept."""
    inside = tuple((Combine.ADD, shape) for shape, keeps in shapes if keeps)
    outside = ((Combine.SUBTRACT, shape) for shape, keeps in shapes if not keeps)
    return rule.then(*[(Combine.INTERSECT, Rule(False, inside))] * bool(inside), *outside) if shapes else rule


@lru_cache(maxsize=4)
def _revived(pickled: bytes) -> Rule:
    return Rule(*pickle.loads(pickled))


def unpacked(masks: Array) -> Array:
    """(n, 64) booleans, from n masks."""
    lanes = np.unpackbits(np.ascontiguousarray(masks).view(np.uint8), bitorder="little")
    return lanes.view(bool).reshape(-1, PAGE_ROWS)


def packed(lanes: Array) -> Array:
    """Masks, from a boolean for each row. The last page may be short."""
    return np.packbits(np.pad(lanes.ravel(), (0, -lanes.size % PAGE_ROWS)), bitorder="little").view(np.uint64)
