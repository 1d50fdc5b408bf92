"""A worker process: runs pickled calls from its input until that closes. Started by file name.

The package is loaded under the name it has in the parent, which inside Blender is not importable,
so that pickles mean the same on both sides.
"""

import importlib.util
import io
import os
import pickle
import signal
import sys
import types
from pathlib import Path

_LENGTH_BYTES = 8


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


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    _exit_with_parent()
    _load_package(sys.argv[1])
    # Buffered whatever the environment says: the timer cuts a raw write short.
    calls, answers = sys.stdin.buffer, io.BufferedWriter(io.FileIO(sys.stdout.fileno(), "w", closefd=False))
    sys.stdout = sys.stderr
    while length := int.from_bytes(calls.read(_LENGTH_BYTES)):
        try:
            function, arguments = pickle.loads(calls.read(length))
            answer = pickle.dumps((function(*arguments), None), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            is_ours = isinstance(error, importlib.import_module(f"{sys.argv[1]}.errors").SplatError)
            answer = pickle.dumps((None, (is_ours, str(error) if is_ours else type(error).__name__)))
        answers.write(len(answer).to_bytes(_LENGTH_BYTES))
        answers.write(answer)
        answers.flush()
        del answer


if __name__ == "__main__":
    main()
