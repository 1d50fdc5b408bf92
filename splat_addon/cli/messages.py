"""Errors and warnings, one line each on standard error."""

import sys

from ..formats.text import printable

PROGRAM = "splat-stream"


def say(text: str) -> None:
    # On a terminal, a progress bar may hold the line.
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{erase}{PROGRAM}: {printable(text)}", file=sys.stderr, flush=True)
