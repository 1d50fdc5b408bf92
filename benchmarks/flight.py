"""A viewport's flight through a scene, watched for holes and for memory."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from splat_addon.core.arrays import Array
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from splat_addon.engine.engine import Engine
from splat_addon.engine.messages import Status

from . import common

_STEPS_BETWEEN_RESTS = 100


@dataclass
class Flight:
    largest_holes: float = 0.0  # the share of one picture
    most_splats: int = 0
    rests: int = 0
    peak_bytes: int = 0  # on the GPU
    messages: set[str] = field(default_factory=set)
    private_bytes: list[int] = field(default_factory=list)  # at each step


def private_bytes(process: int | str = "self") -> int:
    """Resident memory without mapped files. A software driver's textures are in it."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(int(line.split()[1]) << 10 for line in lines if line.startswith(("RssAnon", "RssShmem")))


def camera(step: int, radius: float, size: tuple[int, int]) -> View:
    """Weaves in and out over a -Y-up scene while turning, with a sudden about-turn now and then."""
    angle = step * 0.03
    distance = radius * (0.6 + 0.4 * math.cos(step * 0.021))
    eye = np.array([distance * math.cos(angle), -0.3 * distance, distance * math.sin(angle)])
    heading = angle + math.pi * (1 + step // 37) + 0.8 * math.sin(step * 0.05)
    return View.perspective(
        look_at(eye, eye + np.array([math.cos(heading), 0.3, math.sin(heading)]), (0, -1, 0)), size, 60
    )


def holes(engine: Engine, placement: Placement, view: View, alpha: Array) -> float:
    """The share of a picture that is half clear, where the coarsest and the finest levels are both solid."""
    is_hole = alpha < 0.5
    for level in (255, 0):
        if is_hole.any():
            is_hole &= (
                engine.render([replace(placement, finest_level=level)], view, Quality()).color[..., 3] > 0.98
            )
    return float(is_hole.mean())


def fly(
    engine: Engine,
    placement: Placement,
    reliable: Placement,
    quality: Quality,
    steps: int,
    radius: float,
    size: tuple[int, int],
) -> Flight:
    """`reliable` is the same scan, with loads that do not fail."""
    redraw, flight = common.stepper(engine, "flight", [placement]), Flight()

    def step(view: View, navigating: bool) -> Status:
        status = redraw(view, quality, None, navigating, (quality.splat_budget or 0) // 2)
        flight.most_splats = max(flight.most_splats, status.splats_drawn)
        flight.messages.update(status.messages)
        return status

    pictures = []
    # The first picture is complete once the coarsest levels are in.
    common.settle(engine, partial(step, camera(0, radius, size), True))
    for number in range(1, steps + 1):
        view = camera(number, radius, size)
        step(view, True)
        pictures.append((view, engine.viewports["flight"].layer.read()[..., 3].astype(np.float16)))
        flight.private_bytes.append(private_bytes())
        if number % _STEPS_BETWEEN_RESTS == 0 or number == steps:
            flight.rests += not common.settle(engine, partial(step, view, False)).partial
    flight.peak_bytes = engine.budget.peak_bytes
    flight.largest_holes = max(holes(engine, reliable, *each) for each in pictures)
    return flight
