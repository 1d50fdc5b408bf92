"""Measuring a scene's errors a little at a time, so that Blender stays usable meanwhile."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import SplatError
from .preferences import configure_engine
from .redraw import redraw_viewports

_SLICE_SECONDS = 0.05


@dataclass
class Job:
    location: str
    steps: Iterator[tuple[int, int]]
    share_done: float = 0.0


@dataclass(frozen=True)
class Outcome:
    location: str
    error: str = ""


job: Job | None = None
# How the last job ended, for the panel.
outcome: Outcome | None = None


def steps_for(location: str) -> Iterator[tuple[int, int]]:
    engine = configure_engine()
    return engine.analyze(engine.open(location))


def start(location: str) -> None:
    global job, outcome
    job, outcome = Job(location, steps_for(location)), None


def cancel() -> None:
    global job, outcome
    job = outcome = None


def advance() -> None:
    global job, outcome
    assert job
    # Whatever goes wrong, the job must not be tried again on every tick.
    current, job = job, None
    deadline = time.monotonic() + _SLICE_SECONDS
    try:
        for done, total in current.steps:
            current.share_done = done / max(total, 1)
            if time.monotonic() > deadline:
                job = current
                return
        outcome = Outcome(current.location)
    except SplatError as error:
        outcome = Outcome(current.location, str(error))
    redraw_viewports()
