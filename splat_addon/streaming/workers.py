"""A pool of worker processes, driven by polling: it needs no threads and never blocks.

`multiprocessing` will not do: its pools run threads, and its children import Blender's main script.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import SplatError

_LENGTH_BYTES = 8
_PIPE_BYTES = 1 << 20
_MOST_WORKERS = 6


@dataclass(frozen=True)
class Outcome:
    job: Hashable
    value: Any = None
    error: str | None = None  # a SplatError's whole text
    crash: str | None = None  # why the call gave neither a value nor a SplatError
    died: bool = False


def default_count() -> int:
    return max(2, min(_MOST_WORKERS, (os.process_cpu_count() or 2) - 1))


class _Worker:
    def __init__(self) -> None:
        package = __name__.rsplit(".", 2)[0]
        environment = os.environ | {
            # Blender adds the folder of an extension's wheels at run time.
            "PYTHONPATH": os.pathsep.join(path for path in sys.path if path),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("worker_main.py")), package],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env=environment,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        self._input, self._output = self.process.stdin, self.process.stdout
        os.set_blocking(self._input.fileno(), False)
        os.set_blocking(self._output.fileno(), False)
        if sys.platform == "linux":
            import fcntl

            # Room for a few answers lets a worker go on while Blender starts. A system may refuse it.
            with suppress(OSError):
                fcntl.fcntl(self._output.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.jobs: list[Hashable] = []
        self.busy_since = 0.0
        self._unsent = bytearray()
        self._received = bytearray()

    def send(self, job: Hashable, call: bytes) -> None:
        if not self.jobs:
            self.busy_since = time.monotonic()
        self.jobs.append(job)
        self._unsent += len(call).to_bytes(_LENGTH_BYTES) + call
        self._write()

    def receive(self) -> list[Outcome]:
        self._write()
        with suppress(BlockingIOError):
            while data := os.read(self._output.fileno(), _PIPE_BYTES):
                self._received += data
        self._finish_answer()
        outcomes = []
        while len(self._received) >= (end := _LENGTH_BYTES + int.from_bytes(self._received[:_LENGTH_BYTES])):
            value, failure = pickle.loads(self._received[_LENGTH_BYTES:end])
            del self._received[:end]
            job, self.busy_since = self.jobs.pop(0), time.monotonic()
            if failure is None:
                outcomes.append(Outcome(job, value))
            else:
                is_ours, text = failure
                outcomes.append(Outcome(job, error=text) if is_ours else Outcome(job, crash=text))
        return outcomes

    def _finish_answer(self) -> None:
        """An answer that has begun is ready whole, and a small pipe would dole it out over many polls."""
        end = 0
        while end < len(self._received):
            self._read_up_to(end + _LENGTH_BYTES)
            end += _LENGTH_BYTES + int.from_bytes(self._received[end : end + _LENGTH_BYTES])
            self._read_up_to(end)

    def _read_up_to(self, end: int) -> None:
        if len(self._received) < end:
            pipe = self._output.fileno()
            os.set_blocking(pipe, True)
            while len(self._received) < end and (
                data := os.read(pipe, min(end - len(self._received), _PIPE_BYTES))
            ):
                self._received += data
            os.set_blocking(pipe, False)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self._input.close()
        self._output.close()

    def _write(self) -> None:
        # A full pipe is tried again at the next poll, and a broken one is found there.
        with suppress(OSError):
            while self._unsent and (sent := os.write(self._input.fileno(), self._unsent[:4096])):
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
            if died:
                outcomes += [
                    Outcome(job, crash="its worker process died", died=True) for job in worker.jobs[:1]
                ]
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
