"""Edits and selections as the text that a .blend stores. The names in it are a file format.

selection   [[how, condition], ...], where `how` is a `Combine`, or "INVERT" with no condition
edit        {"action": an `Action`, "selection": ...}
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum
from functools import lru_cache
from typing import Any

import numpy as np

from .arrays import Array
from .errors import SplatError
from .filters import ColorMatch, Isolation, OpacityRange, SizeRange
from .regions import ScreenRegion, SeenDepths, Solid
from .rules import EVERY_SPLAT, NO_SPLAT, Combine, Condition, Rule

INVERT = "INVERT"
MOST_PIXELS = 8192
_KINDS = {
    Solid: "solid",
    ScreenRegion: "screen",
    SizeRange: "size",
    OpacityRange: "opacity",
    ColorMatch: "color",
    Isolation: "isolation",
}


class Action(StrEnum):
    ERASE = "ERASE"
    RESTORE = "RESTORE"
    # Separating leaves one of these in each object. Restoring does not undo them.
    GIVE_AWAY = "GIVE_AWAY"
    KEEP_ONLY = "KEEP_ONLY"


def step_text(how: str, condition: Condition | None = None) -> str:
    if condition is None:
        return json.dumps([how])
    values = {"kind": _KINDS[type(condition)], **asdict(condition)}
    return json.dumps([how, values], separators=(",", ":"), default=lambda array: array.tolist())


def is_separation(edit: str) -> bool:
    with _reading():
        return _edit(edit)[0] in (Action.GIVE_AWAY, Action.KEEP_ONLY)


def edit_text(action: Action, steps: Iterable[str]) -> str:
    return f'{{"action":"{action}","selection":[{",".join(steps)}]}}'


@lru_cache(maxsize=8)
def selection_rule(steps: tuple[str, ...]) -> Rule:
    with _reading():
        return _selection(map(json.loads, steps))


@lru_cache(maxsize=256)
def rules_of(edits: tuple[str, ...]) -> tuple[Rule, Rule]:
    """The splats that are the object's own, and those of all splats that are erased."""
    with _reading():
        parsed = [_edit(text) for text in edits]

    def rule(starts_full: bool, combines: dict[Action, Combine]) -> Rule:
        return Rule(
            starts_full, tuple((combines[action], own) for action, own in parsed if action in combines)
        )

    return (
        rule(True, {Action.GIVE_AWAY: Combine.SUBTRACT, Action.KEEP_ONLY: Combine.INTERSECT}),
        rule(False, {Action.ERASE: Combine.ADD, Action.RESTORE: Combine.SUBTRACT}),
    )


@lru_cache(maxsize=256)
def kept_rule(edits: tuple[str, ...]) -> Rule:
    own, erased = rules_of(edits)
    return own.then((Combine.SUBTRACT, erased)) if erased.steps else own


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, zlib.error):
        raise SplatError("its edits are damaged, or were made by a later version of Splat Stream") from None


@lru_cache(maxsize=8192)
def _edit(text: str) -> tuple[Action, Rule]:
    edit = json.loads(text)
    return Action(edit["action"]), _selection(edit["selection"])


def _selection(steps: Iterable[Sequence[Any]]) -> Rule:
    rule = NO_SPLAT
    for how, *stored in steps:
        condition = _condition(**stored[0]) if stored else EVERY_SPLAT
        rule = rule.inverted() if how == INVERT else rule.then((Combine(how), condition))
    return rule


def _condition(kind: str, **stored: Any) -> Condition:
    match kind:
        case "solid":
            return Solid(_numbers(stored["from_file"], 3, 4), bool(stored["is_ball"]))
        case "screen":
            points, radius = _numbers(stored["points"], -1, 2), int(stored["radius"])
            seen = SeenDepths(**stored["seen"]) if stored["seen"] else None
            _require(radius >= 0 and np.abs(points).max() + radius <= MOST_PIXELS)
            _require(seen is None or (seen.depths() >= 0).all() & (seen.depths().size > 0))
            return ScreenRegion(_numbers(stored["from_file"], 4, 4), points.astype(np.int64), radius, seen)
        case "color":
            return ColorMatch(_numbers(stored["color"], 3), float(stored["tolerance"]))
        case "isolation":
            _require(stored["distance"] > 0)
            return Isolation(float(stored["distance"]), int(stored["most_neighbours"]))
    return {"size": SizeRange, "opacity": OpacityRange}[kind](float(stored["low"]), float(stored["high"]))


def _numbers(stored: Any, *shape: int) -> Array:
    numbers = np.array(stored, np.float64).reshape(shape)
    _require(np.isfinite(numbers).all())
    return numbers


def _require(is_sound: object) -> None:
    if not is_sound:
        raise ValueError
