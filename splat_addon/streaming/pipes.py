"""Pipes that hold more than a system's default, which on Windows is 4 KB."""

import os
import sys
from contextlib import suppress


def pipe(size: int) -> tuple[int, int]:
    """The descriptors for reading and writing, as from `os.pipe`."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        reader, writer = (
            msvcrt.open_osfhandle(end, os.O_NOINHERIT) for end in _winapi.CreatePipe(None, size)
        )
    else:
        reader, writer = os.pipe()
    if sys.platform == "linux":
        import fcntl

        # A system may refuse it.
        with suppress(OSError):
            fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, size)
    return reader, writer


def available(reader: int) -> bytes:
    """What one read of a non-blocking pipe gives now. A writer that never stops cannot hold the caller."""
    try:
        return os.read(reader, 1 << 20)
    except BlockingIOError:
        return b""
