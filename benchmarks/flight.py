"""A viewport's flight through a scene, watched for blank leaves and for memory."""

import math
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from splat_addon.core.chunk import positions
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from splat_addon.engine.engine import Engine
from splat_addon.engine.messages import Status
from splat_addon.lod.culling import Culler
from splat_addon.lod.leaves.greedy import NOTHING

from . import common

_STEPS_BETWEEN_RESTS = 100


@dataclass
class Flight:
    blank_leaves: int = 0  # summed over the steps
    most_splats: int = 0
    rests: int = 0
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


def blank_leaves(engine: Engine, placement: Placement, view: View) -> int:
    """Leaves that draw nothing, though the level chosen, or else the coarsest, has a centre in view."""
    part, chunks = engine.viewports["flight"].streamer.shown.parts[0], engine.chunks.of(placement.asset)
    table, culler = part.choice.visible.table, Culler(placement, view)
    levels = np.full(table.size, NOTHING)
    levels[part.choice.visible.leaves] = part.choice.levels
    levels[levels == NOTHING] = table.levels - 1
    suspect = culler.sees(table.middle, table.half) & (table.count[levels, table.numbers] > 0)
    suspect[part.choice.visible.slices.leaf[part.choice.slices]] = False
    blank = 0
    for leaf in np.flatnonzero(suspect):
        chunk, offset, count = (
            values[levels[leaf], leaf] for values in (table.chunk, table.offset, table.count)
        )
        centres = positions(chunks.decoded[chunk].chunk(), np.arange(offset, offset + count))
        blank += int(culler.sees(centres, np.zeros_like(centres)).any())
    return blank


def fly(
    engine: Engine, placement: Placement, quality: Quality, steps: int, radius: float, size: tuple[int, int]
) -> Flight:
    redraw, flight = common.stepper(engine, "flight", [placement]), Flight()

    def step(view: View, navigating: bool) -> Status:
        status = redraw(view, quality, None, navigating, (quality.splat_budget or 0) // 2)
        flight.most_splats = max(flight.most_splats, status.splats_drawn)
        flight.messages.update(status.messages)
        return status

    # The first picture is complete once the coarsest levels are in.
    common.settle(engine, partial(step, camera(0, radius, size), True))
    for number in range(1, steps + 1):
        view = camera(number, radius, size)
        step(view, True)
        flight.blank_leaves += blank_leaves(engine, placement, view)
        flight.private_bytes.append(private_bytes())
        if number % _STEPS_BETWEEN_RESTS == 0 or number == steps:
            flight.rests += not common.settle(engine, partial(step, view, False)).partial
    return flight
