"""What the latest render has to tell: on the console, in a pop-up, in the panel, to the command line."""

import sys
import traceback
from dataclasses import asdict, dataclass, field
from typing import Any

import bpy

from ...core.errors import SplatError, printable


@dataclass
class RenderOutcome:
    failure: str = ""
    is_interrupted: bool = False
    warnings: list[str] = field(default_factory=list)
    # The engine's report on the latest view layer.
    reports: list[dict[str, Any]] = field(default_factory=list)


latest = RenderOutcome()
# The command line prints the outcome itself.
is_quiet = False


def reset() -> None:
    latest.failure, latest.is_interrupted, latest.warnings, latest.reports = "", False, [], []


def fail(error: Exception) -> None:
    if not latest.failure:
        if not isinstance(error, SplatError):
            traceback.print_exception(error)
        latest.failure = printable(str(error) if isinstance(error, SplatError) else repr(error))
        _print(f"error: {latest.failure}")


def warn(text: str) -> None:
    if text not in latest.warnings:
        latest.warnings.append(text)
        _print(f"warning: {text}")


def drew(reports: list[Any]) -> None:
    latest.reports = [asdict(report) for report in reports]
    for report in reports:
        for text in report.warnings:
            warn(text)


def pop_up(text: str) -> None:
    """On the main thread."""
    manager = bpy.context.window_manager
    if text and not bpy.app.background and manager.windows:
        with bpy.context.temp_override(window=manager.windows[-1]):
            manager.popup_menu(
                lambda menu, _context: menu.layout.label(text=text, translate=False),
                title="Splat Stream",
                icon="ERROR",
            )


def _print(text: str) -> None:
    if not is_quiet:
        print(f"Splat Stream: {text}", file=sys.stderr, flush=True)
