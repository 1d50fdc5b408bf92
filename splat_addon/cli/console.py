"""Errors, warnings and progress, on standard error."""

import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Self

from ..core.errors import printable

PROGRAM = "splat-stream"
_BAR_CELLS = 24
_TERMINAL_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 5.0


def say(text: str) -> None:
    # On a terminal, a progress bar may hold the line.
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{erase}{PROGRAM}: {printable(text)}", file=sys.stderr, flush=True)


class Bar:
    """On a terminal, one line that is redrawn and finally erased. In a log, a line every few seconds.

    Quick work, or a single item, prints nothing to a log: an error is then the only line.
    """

    def __init__(self, label: str) -> None:
        self._label = label
        self._terminal = sys.stderr.isatty()
        self._interval = _TERMINAL_INTERVAL_SECONDS if self._terminal else _LOG_INTERVAL_SECONDS
        self._started = self._drawn = time.monotonic()
        self._width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._width:
            print("\r" + " " * self._width, end="\r", file=sys.stderr, flush=True)

    def update(self, done: float, total: int) -> None:
        """`done` may include a fraction of the current item."""
        now = time.monotonic()
        if now - self._drawn < self._interval or (total == 1 and not self._terminal):
            return
        self._drawn = now
        line = describe(self._label, done, total, now - self._started)
        if self._terminal:
            # A line that wraps could not be redrawn.
            line = line[: shutil.get_terminal_size().columns - 1]
            print("\r" + line.ljust(self._width), end="", file=sys.stderr, flush=True)
            self._width = len(line)
        else:
            print(line, file=sys.stderr, flush=True)


def progress[T](iterable: Iterable[T], total: int, label: str) -> Iterator[T]:
    """The items of `iterable`. Each counts as done when the next is asked for."""
    with Bar(label) as bar:
        for done, item in enumerate(iterable, 1):
            yield item
            bar.update(done, total)


def describe(label: str, done: float, total: int, elapsed_seconds: float) -> str:
    fraction = min(done / total, 1.0) if total else 1.0
    cells = ("#" * int(fraction * _BAR_CELLS)).ljust(_BAR_CELLS, "-")
    count = f" {int(done)}/{total}" if total > 1 else ""
    eta = _clock(elapsed_seconds * (1 - fraction) / fraction) if fraction else "?"
    return f"{label} [{cells}] {int(fraction * 100):3}%{count} ETA {eta}"


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
