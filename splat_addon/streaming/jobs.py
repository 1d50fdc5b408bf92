"""Runs any call in a worker process, by priority. It is driven by polling, so it needs no threads.

`multiprocessing` will not do: its pools run threads, and its children import Blender's main script.
"""

import math
import os
import sys
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum
from typing import Any

from .worker import CallResult, Worker

POLL_SECONDS = 0.002
LONGEST_LINE = 16
_MOST_WORKERS = 6
_TYPICAL_JOB_SECONDS = 0.05
_CANCEL_AFTER_SECONDS = 1.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 30.0
# After this many failures a job is tried again only when something else causes a poll.
_UNPROMPTED_TRIES = 8
# A worker may be killed for reasons that have nothing to do with its job.
_TRIES_AFTER_DEATH = 3


class JobState(Enum):
    WAITING, RUNNING, DONE, FAILED, CANCELLED = range(5)


@dataclass(eq=False)
class Job:
    """Its owner may change `priority` and `is_wanted` at any time."""

    name: str  # of what it loads, for messages
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    priority: float = 0.0
    keeps_trying: bool = False  # after a failure, with growing pauses
    reports_progress: bool = False  # the function takes one more argument, to call with its share done
    # False cancels it. If it is running it may still finish, unless it is slow and others are waiting.
    is_wanted: bool = True
    state: JobState = JobState.WAITING
    progress: float = 0.0
    value: Any = None
    error: str = ""  # of the latest try, in one line
    failures: int = 0
    deaths: int = 0
    due: float = 0.0

    @property
    def is_over(self) -> bool:
        return self.state not in (JobState.WAITING, JobState.RUNNING)

    @property
    def is_expected(self) -> bool:
        """Whether it will be tried without anyone asking again."""
        return not self.is_over and self.failures < _UNPROMPTED_TRIES


class JobPool:
    def __init__(self, size: int | None = None) -> None:
        self.size = size or max(2, min(_MOST_WORKERS, (os.process_cpu_count() or 2) - 1))
        self.workers: list[Worker[Job]] = []
        self.results = 0  # how many tries have ended: it grows whenever there is news
        self._jobs: list[Job] = []
        self._polled_at = time.monotonic()
        self._line_depth = 1
        self._printed: set[str] = set()

    @property
    def busy(self) -> bool:
        return any(job.is_expected for job in self._jobs)

    def add(self, job: Job) -> Job:
        """It starts at the next `poll` or `dispatch`."""
        self._jobs.append(job)
        return job

    def poll(self) -> None:
        # Workers get enough to last until the next poll and no more: a job in line cannot be overtaken.
        before, self._polled_at = self._polled_at, time.monotonic()
        if any(worker.jobs for worker in self.workers):
            self._line_depth = min(
                math.ceil((self._polled_at - before) / _TYPICAL_JOB_SECONDS) + 1, LONGEST_LINE
            )
        for worker in list(self.workers):
            has_ended = worker.has_ended
            for job, result in worker.receive():
                if isinstance(result, float):
                    job.progress = result
                else:
                    self._record(job, result)
            if has_ended:
                if worker.jobs:
                    self._record(worker.jobs.pop(0), worker.death())
                self._retire(worker)
        self.dispatch()

    def dispatch(self, line_depth: int = 0) -> None:
        """`line_depth` jobs may wait at one worker, for a caller that will not poll for a while."""
        now = time.monotonic()
        waiting = [job for job in self._jobs if job.state == JobState.WAITING]
        for job in waiting:
            job.state = job.state if job.is_wanted else JobState.CANCELLED
        self._jobs = [job for job in self._jobs if not job.is_over]
        due = sorted(
            (job for job in waiting if job.is_wanted and job.due <= now), key=lambda job: -job.priority
        )
        for worker in list(self.workers):
            is_slow = worker.jobs and now - worker.busy_since > _CANCEL_AFTER_SECONDS
            if (
                is_slow
                and not worker.jobs[0].is_wanted
                and (due or any(job.is_wanted for job in worker.jobs))
            ):
                self._retire(worker)
        for job in due:
            if len(self.workers) < self.size and all(worker.jobs for worker in self.workers):
                try:
                    self.workers.append(Worker())
                except OSError as error:
                    self._record(
                        job, CallResult(crash=f"a worker process could not start ({error.strerror})")
                    )
                    continue
            worker = min(self.workers, key=_line_length)
            if _line_length(worker) >= (line_depth or self._line_depth):
                break
            job.state = JobState.RUNNING
            worker.send(job, job.function, job.arguments, job.reports_progress)

    def abort(self, jobs: Collection[Job]) -> None:
        """Unlike a job that is merely not wanted, these have stopped writing when this returns."""
        for worker in [worker for worker in self.workers if any(job in jobs for job in worker.jobs)]:
            self._retire(worker)
        for job in jobs:
            job.state = job.state if job.is_over else JobState.CANCELLED

    def stop(self, unless_wanted: bool = False) -> None:
        if not (unless_wanted and any(job.is_wanted and not job.is_over for job in self._jobs)):
            for worker in list(self.workers):
                self._retire(worker)
            while self._jobs:
                job = self._jobs.pop()
                job.state = job.state if job.is_over else JobState.CANCELLED

    def _record(self, job: Job, result: CallResult) -> None:
        if result.traceback and result.crash not in self._printed:
            # Messages are one line, so the rest goes to the console, once.
            self._printed.add(result.crash)
            print(f"{result.crash}:", result.traceback.rstrip(), sep="\n", file=sys.stderr)
        job.state, job.deaths = JobState.WAITING, job.deaths + 1 if result.died else 0
        if 0 < job.deaths < _TRIES_AFTER_DEATH:
            return
        self.results += 1
        job.value = result.value
        job.error = result.error or (result.crash and f"{result.crash} while loading {job.name}")
        if job.error and job.keeps_trying:
            pause = min(_FIRST_PAUSE_SECONDS * 2.0 ** min(job.failures, 20), _LONGEST_PAUSE_SECONDS)
            job.failures, job.due = job.failures + 1, time.monotonic() + pause
        else:
            job.state = JobState.FAILED if job.error else JobState.DONE

    def _retire(self, worker: Worker[Job]) -> None:
        self.workers.remove(worker)
        worker.stop()
        for job in worker.jobs:
            job.state = JobState.WAITING


def _line_length(worker: Worker[Job]) -> int:
    """Nothing waits behind a job that is long enough to report its progress."""
    return sum(LONGEST_LINE if job.reports_progress else 1 for job in worker.jobs)
