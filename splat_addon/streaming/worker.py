"""One worker process, from its parent's side. Its pipes never block, but for the rest of a begun answer."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import printable, without_secrets
from .worker_main import LENGTH_BYTES, READY

# Room for a few calls and answers lets a worker go on while Blender is busy.
_PIPE_BYTES = 1 << 20
_PRINTED_BYTES = 64 << 10
START_SECONDS = 60.0


@dataclass(frozen=True)
class CallResult:
    value: Any = None
    error: str = ""  # a SplatError's whole text
    crash: str = ""  # one line: why the call gave neither a value nor a SplatError
    traceback: str = ""  # of a crash; for a worker that died, the last that it printed
    died: bool = False


class Worker[T]:
    def __init__(self) -> None:
        # Isolated, as Blender's own Python is. Blender adds an extension's wheels to the path at run time.
        options = ["-I", "-X", "faulthandler", "-X", f"utf8={sys.flags.utf8_mode}"]
        script, package = str(Path(__file__).with_name("worker_main.py")), __package__.rpartition(".")[0]
        with ExitStack() as theirs, ExitStack() as ours:

            def connect(size: int, our_end: int) -> tuple[int, int]:
                ends = pipe(size)
                ours.callback(os.close, ends[our_end])
                theirs.callback(os.close, ends[1 - our_end])
                os.set_blocking(ends[our_end], False)
                return ends

            stdin, self._input = connect(_PIPE_BYTES, 1)
            self._output, stdout = connect(_PIPE_BYTES, 0)
            self._errors, stderr = connect(_PRINTED_BYTES, 0)
            self.process = subprocess.Popen(
                [sys.executable, *options, script, package, *(str(path) for path in sys.path if path)],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            self._pipes = ours.pop_all()
        self._is_ready = False
        self._start_deadline = time.monotonic() + START_SECONDS
        self._printed = b""
        self.jobs: list[T] = []
        self.busy_since = 0.0
        self._unsent = bytearray()
        self._received = bytearray()

    def send(
        self, job: T, function: Callable[..., Any], arguments: tuple[Any, ...], reports_progress: bool
    ) -> None:
        if not self.jobs:
            self.busy_since = time.monotonic()
        self.jobs.append(job)
        call = pickle.dumps((function, arguments, reports_progress), pickle.HIGHEST_PROTOCOL)
        self._unsent += len(call).to_bytes(LENGTH_BYTES) + call
        self._write()

    def receive(self) -> list[tuple[T, CallResult | float]]:
        """What has come for each job: its result, or its progress."""
        self._write()
        self._printed = (self._printed + available(self._errors))[-_PRINTED_BYTES:]
        self._received += available(self._output)
        if not self._is_ready:
            self._skip_start_up()
        if not self._is_ready:
            return []
        self._finish_answer()
        messages: list[tuple[T, CallResult | float]] = []
        while len(self._received) >= (end := LENGTH_BYTES + int.from_bytes(self._received[:LENGTH_BYTES])):
            message = pickle.loads(self._received[LENGTH_BYTES:end])
            del self._received[:end]
            if isinstance(message, float):
                messages.append((self.jobs[0], message))
                continue
            value, error, summary, traceback = message
            crash = summary and f"Splat Stream met a bug of its own ({printable(without_secrets(summary))})"
            messages.append((self.jobs.pop(0), CallResult(value, error, crash, without_secrets(traceback))))
            self.busy_since = time.monotonic()
        return messages

    @property
    def has_ended(self) -> bool:
        is_late = not self._is_ready and time.monotonic() > self._start_deadline
        return self.process.poll() is not None or is_late

    def death(self) -> CallResult:
        printed = without_secrets(self._printed.decode(errors="replace")).strip()
        status = self.process.returncode
        cause = f"exit status {status}" if status is not None else f"no answer in {START_SECONDS:.0f} s"
        if printed and not self._is_ready:
            cause += f": {printable(printed.splitlines()[-1][:200])}"
        what = "died" if self._is_ready else "could not start"
        return CallResult(crash=f"a worker process {what} ({cause})", died=True, traceback=printed)

    def _skip_start_up(self) -> None:
        """A site hook may print before the worker has taken its output for itself."""
        _, marker, answers = self._received.partition(READY)
        self._is_ready = bool(marker)
        self._received = answers if marker else self._received[-len(READY) :]

    def _finish_answer(self) -> None:
        """An answer that has begun is ready whole, and a small pipe would dole it out over many polls."""
        end = 0
        while end < len(self._received):
            self._read_up_to(end + LENGTH_BYTES)
            end += LENGTH_BYTES + int.from_bytes(self._received[end : end + LENGTH_BYTES])
            self._read_up_to(end)

    def _read_up_to(self, end: int) -> None:
        if len(self._received) < end:
            os.set_blocking(self._output, True)
            while len(self._received) < end and (
                data := os.read(self._output, min(end - len(self._received), _PIPE_BYTES))
            ):
                self._received += data
            os.set_blocking(self._output, False)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self._pipes.close()

    def _write(self) -> None:
        # A full pipe is tried again at the next poll, and a broken one is found there.
        with suppress(OSError):
            while self._unsent and (sent := os.write(self._input, self._unsent[:4096])):
                del self._unsent[:sent]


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
