"""A worker process: runs pickled calls from its input until that closes. Started by file name.

The package is loaded under the name it has in the parent, which inside Blender is not importable,
so that pickles mean the same on both sides.
"""

import importlib.util
import os
import pickle
import signal
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

LENGTH_BYTES = 8
# All output before this is someone else's. After it come only answers and progress, each behind its length.
READY = b"\0splat-stream worker ready\0"


def _load_package(name: str) -> None:
    parts = name.split(".")
    for depth in range(1, len(parts)):
        parent = ".".join(parts[:depth])
        sys.modules[parent] = types.ModuleType(parent)
    spec = importlib.util.spec_from_file_location(name, Path(__file__).parent.parent / "__init__.py")
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)


def _exit_with_parent() -> None:
    """A closed input ends an idle worker. This ends one that is busy, or waiting for a server."""
    if sys.platform != "win32":
        parent = os.getppid()
        signal.signal(signal.SIGALRM, lambda *_: os.getppid() == parent or os._exit(0))
        signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the calls and the answers off descriptors 0 and 1, which any library may use."""
    # Buffered, because the timer cuts a raw write short.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return calls, answers


def _answer(call: bytes, send: Callable[[bytes], None], splat_error: type[Exception]) -> bytes:
    """A pickle of the value, a SplatError's text, and any other exception's summary and traceback."""
    try:
        function, arguments, reports_progress = pickle.loads(call)
        progress = [lambda share: send(pickle.dumps(float(share)))] * reports_progress
        return pickle.dumps((function(*arguments, *progress), "", "", ""), pickle.HIGHEST_PROTOCOL)
    except splat_error as error:
        return pickle.dumps((None, str(error), "", ""))
    except Exception as error:
        return pickle.dumps(
            (None, "", f"{type(error).__name__}: {error}".splitlines()[0][:200], traceback.format_exc())
        )


def main() -> None:
    calls, answers = _take_pipes()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    _exit_with_parent()
    package, *sys.path = sys.argv[1:]
    _load_package(package)
    splat_error = importlib.import_module(f"{package}.core.errors").SplatError

    def send(message: bytes) -> None:
        answers.writelines([len(message).to_bytes(LENGTH_BYTES), message])
        answers.flush()

    answers.write(READY)
    answers.flush()
    while length := int.from_bytes(calls.read(LENGTH_BYTES)):
        send(_answer(calls.read(length), send, splat_error))


if __name__ == "__main__":
    main()
