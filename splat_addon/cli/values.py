"""Parsers for the values of options. argparse puts the option's name before their messages."""

import argparse
import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable

from ..core.errors import SplatError

FOV_Y_RANGE = (0.001, 179.0)
LARGEST_SIDE = 16_384
# Beyond this a coordinate's square would not fit the GPU's floats.
LARGEST_NUMBER = 1e15
_LAST_FRAME = 1_048_574  # Blender's own limit


def number(low: float = -LARGEST_NUMBER, high: float = LARGEST_NUMBER) -> Callable[[str], float]:
    def parse(text: str) -> float:
        value = _finite(text)
        if not low <= value <= high:
            raise ArgumentTypeError(f"{text!r} is not between {low:g} and {high:g}")
        return value

    return parse


def numbers(count: int) -> Callable[[str], tuple[float, ...]]:
    def parse(text: str) -> tuple[float, ...]:
        parts = text.split(",")
        if len(parts) != count:
            raise ArgumentTypeError(f"{text!r} is not {count} numbers with commas between them")
        return tuple(map(number(), parts))

    return parse


def resolution(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)[xX](\d+)", text)
    if not match or not all(1 <= int(side) <= LARGEST_SIDE for side in match.groups()):
        raise ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, each from 1 to {LARGEST_SIDE}")
    return int(match[1]), int(match[2])


def splat_count(text: str) -> int:
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([km]?)", text.lower())
    count = round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2]]) if match else 0
    if count < 1:
        raise ArgumentTypeError(f"{text!r} is not a count of splats, such as 500000, 500k or 2M")
    return count


def level_range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,2})(?:-(\d{1,2}))?", text)
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise ArgumentTypeError(f"{text!r} is not a level or a range from fine to coarse, such as 1-3")
    return int(match[1]), int(match[2] or match[1])


def frames(text: str) -> range:
    match = re.fullmatch(r"(\d{1,7})(?:(?:-|\.\.)(\d{1,7}))?", text)
    if not match or not int(match[1]) <= int(match[2] or match[1]) <= _LAST_FRAME:
        raise ArgumentTypeError(f"{text!r} is not a frame or a rising range of frames, such as 1-250")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _finite(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ArgumentTypeError(f"{text!r} is not a number")
    return value


def refuse(args: argparse.Namespace, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        value = getattr(args, name)
        if value is not None and value is not False:
            raise SplatError(f"--{name.replace('_', '-')} {reason}")
