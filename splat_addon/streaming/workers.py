"""A pool of worker processes, driven by polling: it needs no threads and never blocks.

`multiprocessing` will not do: its pools run threads, and its children import Blender's main script.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import SplatError, printable, without_secrets
from .worker_main import LENGTH_BYTES, READY

# Room for a few calls and answers lets a worker go on while Blender is busy.
_PIPE_BYTES = 1 << 20
_PRINTED_BYTES = 64 << 10
_MOST_WORKERS = 6
START_SECONDS = 60.0


@dataclass(frozen=True)
class Outcome:
    job: Hashable
    value: Any = None
    error: str | None = None  # a SplatError's whole text
    crash: str | None = None  # one line: why the call gave neither a value nor a SplatError
    died: bool = False
    traceback: str = ""  # of a crash; for a worker that died, the last that it printed


def default_count() -> int:
    return max(2, min(_MOST_WORKERS, (os.process_cpu_count() or 2) - 1))


class _Worker:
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
        self.jobs: list[Hashable] = []
        self.busy_since = 0.0
        self._unsent = bytearray()
        self._received = bytearray()

    def send(self, job: Hashable, call: bytes) -> None:
        if not self.jobs:
            self.busy_since = time.monotonic()
        self.jobs.append(job)
        self._unsent += len(call).to_bytes(LENGTH_BYTES) + call
        self._write()

    def receive(self) -> list[Outcome]:
        self._write()
        self._printed = (self._printed + available(self._errors))[-_PRINTED_BYTES:]
        self._received += available(self._output)
        if not self._is_ready:
            self._skip_start_up()
        if not self._is_ready:
            return []
        self._finish_answer()
        outcomes = []
        while len(self._received) >= (end := LENGTH_BYTES + int.from_bytes(self._received[:LENGTH_BYTES])):
            value, error, bug = pickle.loads(self._received[LENGTH_BYTES:end])
            del self._received[:end]
            job, self.busy_since = self.jobs.pop(0), time.monotonic()
            if bug is None:
                outcomes.append(Outcome(job, value, error))
            else:
                summary, traceback = map(without_secrets, bug)
                crash = f"Splat Stream met a bug of its own ({printable(summary)})"
                outcomes.append(Outcome(job, crash=crash, traceback=traceback))
        return outcomes

    @property
    def is_late(self) -> bool:
        return not self._is_ready and time.monotonic() > self._start_deadline

    def death(self, job: Hashable) -> Outcome:
        printed = without_secrets(self._printed.decode(errors="replace")).strip()
        status = self.process.returncode
        cause = f"exit status {status}" if status is not None else f"no answer in {START_SECONDS:.0f} s"
        if printed and not self._is_ready:
            cause += f": {printable(printed.splitlines()[-1][:200])}"
        what = "died" if self._is_ready else "could not start"
        return Outcome(job, crash=f"a worker process {what} ({cause})", died=True, traceback=printed)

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


class Workers:
    def __init__(self, count: int | None = None) -> None:
        self.count = count or default_count()
        self._workers: list[_Worker] = []

    @property
    def process_ids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers]

    @property
    def jobs(self) -> set[Hashable]:
        return {job for worker in self._workers for job in worker.jobs}

    def has_room(self, depth: int) -> bool:
        """`depth` is how many jobs may wait in line at one worker."""
        return len(self._workers) < self.count or any(len(w.jobs) < depth for w in self._workers)

    def submit(self, job: Hashable, function: Callable[..., Any], *arguments: Any) -> None:
        if len(self._workers) < self.count and all(worker.jobs for worker in self._workers):
            try:
                self._workers.append(_Worker())
            except OSError as error:
                raise SplatError(
                    f"{sys.executable}: a worker process could not be started: {error.strerror}"
                ) from None
        worker = min(self._workers, key=lambda worker: len(worker.jobs))
        worker.send(job, pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL))

    def poll(self) -> list[Outcome]:
        """Jobs that waited behind the one a worker died in are dropped without an outcome."""
        outcomes = []
        for worker in list(self._workers):
            died = worker.process.poll() is not None
            outcomes += worker.receive()
            if died or worker.is_late:
                outcomes += map(worker.death, worker.jobs[:1])
                self._retire(worker)
        return outcomes

    def cancel_slow(self, is_unwanted: Callable[[Hashable], bool], seconds: float) -> None:
        """Stop workers that have spent this long on a job nobody wants. Short jobs finish into the cache."""
        for worker in list(self._workers):
            if worker.jobs and time.monotonic() - worker.busy_since > seconds and is_unwanted(worker.jobs[0]):
                self._retire(worker)

    def stop(self) -> None:
        for worker in list(self._workers):
            self._retire(worker)

    def _retire(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        worker.stop()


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
