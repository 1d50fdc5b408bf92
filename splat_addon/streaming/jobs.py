"""Jobs that failed, and when each may be tried again."""

import time
from collections.abc import Hashable
from dataclasses import dataclass

from .workers import Outcome

_FIRST_SECONDS = 0.25
_LONGEST_SECONDS = 30.0
# After this many failures a job is tried again only when something else wakes the engine.
_UNPROMPTED_TRIES = 8
_TRIES_AFTER_DEATH = 3


@dataclass(frozen=True)
class _Failure:
    message: str
    tries: int
    retry_at: float


class Retries:
    def __init__(self) -> None:
        self._failures: dict[Hashable, _Failure] = {}
        self._deaths: dict[Hashable, int] = {}

    @property
    def jobs(self) -> set[Hashable]:
        return {*self._failures, *self._deaths}

    def message(self, job: Hashable) -> str | None:
        return self._failures[job].message if job in self._failures else None

    def is_due(self, job: Hashable) -> bool:
        return job not in self._failures or self._failures[job].retry_at <= time.monotonic()

    def is_hopeful(self, job: Hashable) -> bool:
        return job not in self._failures or self._failures[job].tries < _UNPROMPTED_TRIES

    def excuses(self, outcome: Outcome) -> bool:
        """A worker may be killed for reasons that have nothing to do with its job."""
        deaths = self._deaths.pop(outcome.job, 0) + 1
        if outcome.died and deaths < _TRIES_AFTER_DEATH:
            self._deaths[outcome.job] = deaths
        return outcome.job in self._deaths

    def record(self, outcome: Outcome, name: str) -> bool:
        """Returns whether the job failed."""
        earlier = self._failures.pop(outcome.job, None)
        if outcome.error is None and outcome.crash is None:
            return False
        tries = earlier.tries + 1 if earlier else 1
        delay = min(_FIRST_SECONDS * 2.0 ** min(tries - 1, 20), _LONGEST_SECONDS)
        message = outcome.error or f"{outcome.crash} while loading {name}"
        self._failures[outcome.job] = _Failure(message, tries, time.monotonic() + delay)
        return True

    def forget(self, job: Hashable) -> None:
        self._failures.pop(job, None)
        self._deaths.pop(job, None)
