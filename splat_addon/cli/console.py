"""Errors, warnings and progress, on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..core.errors import printable

PROGRAM = "splat-stream"
_TERMINAL_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 5.0


def say(text: str) -> None:
    # On a terminal, a progress bar may hold the line.
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{erase}{PROGRAM}: {printable(text)}", file=sys.stderr, flush=True)


@contextmanager
def progress_bar(label: str, total: int, of: str = " of {:,}") -> Iterator[Callable[[float], Any]]:
    """Call it with the items done. Quick work, or a single item, prints nothing to a log."""
    from tqdm import tqdm

    # By default tqdm starts a thread, and a helper process for its lock.
    quiet_tqdm = type("tqdm", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})
    is_log = not sys.stderr.isatty()
    interval = _LOG_INTERVAL_SECONDS if is_log else _TERMINAL_INTERVAL_SECONDS
    layout = f"{label} {{percentage:3.0f}}% |{{bar:24}}|{of.format(total)}, ETA {{remaining}}" + "\n" * is_log
    timing = {"mininterval": interval, "delay": interval, "miniters": 0}
    with quiet_tqdm(
        total=total, bar_format=layout, leave=is_log, disable=is_log and total == 1, **timing
    ) as bar:
        yield lambda done: bar.update(min(done, total) - bar.n)
