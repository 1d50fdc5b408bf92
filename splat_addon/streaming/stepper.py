"""Long work in steps, each a number of jobs. It is driven by polling, like the pool itself."""

import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

from ..core.errors import SplatError
from .jobs import POLL_SECONDS, Job, JobPool, JobState

# Below every chunk that a view needs or may need.
_PRIORITY = -2.0
# A job takes up to a few hundred megabytes.
_MOST_AT_ONCE = 4

type Steps[T] = Generator[None, None, T]


class Stepper:
    def __init__(self, name: str, pool: JobPool, done: float = 0.0) -> None:
        self.name, self.error = name, ""
        self._pool, self._done = pool, done
        self._steps: Steps[None] | None = self._run()

    @property
    def is_over(self) -> bool:
        return self._steps is None

    @property
    def share(self) -> float:
        return self._done

    def advance(self) -> None:
        """After the pool has been polled."""
        try:
            next(self._steps or iter(()))
        except StopIteration:
            self._steps = None
        except SplatError as error:
            self._steps, self.error = None, str(error)

    def cancel(self) -> None:
        if self._steps:
            self._steps.close()
        self._steps = None

    def finish(self, progress: Callable[[float], object]) -> None:
        """Blocks, on a pool of its own. `progress` may raise to cancel."""
        try:
            while not self.is_over:
                progress(self.share)
                time.sleep(POLL_SECONDS)
                self.poll()
        finally:
            self.stop()
        if self.error:
            raise SplatError(self.error)

    def poll(self) -> None:
        """For one that has a pool of its own."""
        self._pool.poll()
        self.advance()

    def stop(self) -> None:
        """Likewise."""
        self.cancel()
        self._pool.stop()

    def _run(self) -> Steps[None]:
        raise NotImplementedError

    def _one[T](self, function: Callable[..., T], *arguments: Any) -> Steps[T]:
        (value,) = yield from self._wait([Job(self.name, function, arguments, _PRIORITY)], self._done)
        return value

    def _all[T](
        self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]], end: float
    ) -> Steps[list[T]]:
        """The function reports its progress. `end` is the share that is done afterwards."""
        return self._wait(
            [Job(self.name, function, call, _PRIORITY, reports_progress=True) for call in calls], end
        )

    def _wait(self, jobs: list[Job], end: float) -> Steps[list[Any]]:
        start, waiting, running = self._done, jobs[::-1], list[Job]()
        try:
            while waiting or running:
                while waiting and len(running) < _MOST_AT_ONCE:
                    running.append(self._pool.add(waiting.pop()))
                self._pool.dispatch()
                yield
                for job in running:
                    if job.is_over and job.state != JobState.DONE:
                        raise SplatError(job.error or f"{job.name}: its workers were stopped")
                running = [job for job in running if not job.is_over]
                left = len(waiting) + sum(1 - job.progress for job in running)
                self._done = end - (end - start) * left / len(jobs)
        finally:
            self._pool.abort(running)
        return [job.value for job in jobs]
