"""The engine and the GPU, for the length of one command."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from ..core.asset import Asset, ReadOptions
from ..core.errors import SplatError
from ..engine.messages import Settings
from ..streaming import budget as budgets
from .console import progress_bar

if TYPE_CHECKING:
    from ..engine.engine import Engine


@contextmanager
def running_engine(read_options: ReadOptions, vram_megabytes: float | None = None) -> Iterator["Engine"]:
    from ..engine import engine as engines

    budget = None if vram_megabytes is None else round(vram_megabytes * 2**20)
    try:
        engine = engines.shared()
        engine.configure(Settings(vram_budget_bytes=budget, options=read_options))
        yield engine
    finally:
        engines.shutdown()


def opened(engine: "Engine", location: str, splat_budget: int | None) -> Asset:
    """With the levels that the budget needs."""
    with ExitStack() as bars:
        show = cache(lambda: bars.enter_context(progress_bar("Building levels", 100, "")))
        return engine.open(location, splat_budget, lambda done: show()(100 * done) if done else None)


def start_gpu(scene_name: str, read_options: ReadOptions) -> None:
    """The slowest step of starting up: give the workers something to decode first."""
    try:
        with _standard_error_discarded():
            import bpy  # noqa: F401  (it provides the gpu module)

            from ..render.device import start_headless

            start_headless(read_options.cache)
    except ImportError as error:
        raise SplatError(f"{scene_name}: cannot be drawn: Blender's module did not load: {error}") from None
    except SplatError as error:
        raise SplatError(f"{scene_name}: cannot be drawn: {error}") from None


def recycle_transfers() -> None:
    if budgets.KEEPS_TRANSFERS:
        from ..blender.final import recycling

        recycling.recycle()


@contextmanager
def _standard_error_discarded() -> Iterator[None]:
    """Drivers print an error for every kind of context that Blender tries before one works."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
