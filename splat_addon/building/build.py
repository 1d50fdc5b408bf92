"""Hands a build's steps to the workers. It is driven by polling, like the pool itself."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset, ReadOptions
from ..core.errors import SplatError
from ..formats.flat.staging import RowTable
from ..streaming.jobs import Job, JobPool, JobState
from . import steps
from .built import BuildStage, BuiltAsset
from .folder import remove

# Below every chunk that a view needs or may need.
_PRIORITY = -2.0
# A job takes up to a quarter of a gigabyte.
_MOST_AT_ONCE = 4
_SCATTERED_ROWS = 8 * steps.BATCH_ROWS
# Where in the whole time each step ends.
_SURVEYED, _SCATTERED, _FINEST = 0.02, 0.15, 0.35
_LEAST_TO_ESTIMATE_FROM = 0.02

type Steps[T] = Generator[None, None, T]


class Build:
    def __init__(self, asset: Asset, goal: BuildStage, jobs: JobPool, options: ReadOptions) -> None:
        self.asset, self.goal = asset, goal  # the latest stage; the caller may raise the goal
        self.error = ""
        self._pool, self._options = jobs, options
        self._started = time.monotonic()
        self._first = self._done = _FINEST if stage_of(asset) == BuildStage.FINEST else 0.0
        self._steps: Steps[None] | None = self._run()

    @property
    def is_over(self) -> bool:
        return self._steps is None

    @property
    def is_complete(self) -> bool:
        return stage_of(self.asset) == BuildStage.COMPLETE

    @property
    def share(self) -> float:
        return min(self._done / (1 if self.goal == BuildStage.COMPLETE else _FINEST), 1)

    @property
    def seconds_left(self) -> float | None:
        if self._done - self._first < _LEAST_TO_ESTIMATE_FROM:
            return None
        whole = (time.monotonic() - self._started) / (self._done - self._first) * self._done / self.share
        return whole * (1 - self.share)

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

    def _run(self) -> Steps[None]:
        asset = self.asset
        if not isinstance(asset, BuiltAsset):
            (asset,) = yield from self._all(steps.survey, [(asset, self._options)], _SURVEYED)
        assert isinstance(asset, BuiltAsset)
        while asset.stage < self.goal:
            try:
                asset = yield from (self._finest if asset.stage == BuildStage.PREVIEW else self._coarser)(
                    asset
                )
            except SplatError:
                # Another process that has finished deletes the files that both were reading.
                found = BuiltAsset.find(asset.source, asset.folder)
                if not found or found.stage <= asset.stage:
                    raise
                asset = found
            self.asset = asset
        self.asset = asset

    def _finest(self, asset: BuiltAsset) -> Steps[BuiltAsset]:
        scan, folder, work = asset.scan, asset.folder, asset.folder.new_work_folder()
        assert scan
        ranges = [
            range(scan.count)[at : at + _SCATTERED_ROWS] for at in range(0, scan.count, _SCATTERED_ROWS)
        ]
        paths = [work / str(number) for number in range(len(ranges))]
        try:
            calls = [
                (scan, rows, asset.buckets, folder, path) for rows, path in zip(ranges, paths, strict=True)
            ]
            counts, unusable = zip(*(yield from self._all(steps.scatter, calls, _SCATTERED)), strict=True)
            buckets = _buckets(asset.name, paths, counts, steps.spill_type(scan.sh_bands))
            runs = yield from self._all(
                steps.finest, [(b, scan.count, scan.model, folder) for b in buckets], _FINEST
            )
        finally:
            remove(work)
        return (yield from self._one(steps.finish_finest, asset, runs, sum(unusable), self._options))

    def _coarser(self, asset: BuiltAsset) -> Steps[BuiltAsset]:
        chunk, count = asset.arrays["chunk"][:, 0], asset.arrays["count"][:, 0].astype(np.intp)
        levels, firsts = (
            steps.coarser_level_count(int(count.sum())),
            np.flatnonzero(np.diff(chunk, prepend=-1)),
        )
        calls = [
            (asset.chunks[number], counts, levels, asset.folder)
            for number, counts in zip(chunk[firsts], np.split(count, firsts[1:]), strict=True)
        ]
        return (
            yield from self._one(steps.finish_coarser, asset, (yield from self._all(steps.coarser, calls, 1)))
        )

    def _one(self, function: Callable[..., BuiltAsset], *arguments: Any) -> Steps[BuiltAsset]:
        (asset,) = yield from self._wait([Job(self.asset.name, function, arguments, _PRIORITY)], self._done)
        return asset

    def _all(
        self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]], end: float
    ) -> Steps[list[Any]]:
        return self._wait(
            [Job(self.asset.name, function, call, _PRIORITY, reports_progress=True) for call in calls], end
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
                        raise SplatError(job.error or f"{job.name}: building its levels was stopped")
                running = [job for job in running if not job.is_over]
                left = len(waiting) + sum(1 - job.progress for job in running)
                self._done = end - (end - start) * left / len(jobs)
        finally:
            self._pool.abort(running)
        return [job.value for job in jobs]


def stage_of(asset: Asset) -> BuildStage | None:
    return asset.stage if isinstance(asset, BuiltAsset) else None


def _buckets(
    name: str, paths: list[Path], counts: Sequence[Array], dtype: np.dtype
) -> Iterator[list[tuple[RowTable, Array, Array]]]:
    """The pieces of each. One that the sample has misjudged is cut, so that no job outgrows its memory."""
    tables = [RowTable(name, str(path), 0, dtype) for path in paths]
    firsts = [np.cumsum(own).reshape(own.shape) - own for own in counts]
    for bucket in range(counts[0].shape[1]):
        pieces, rows = list[tuple[RowTable, Array, Array]](), 0
        for table, own_firsts, own in zip(tables, firsts, counts, strict=True):
            for batch in np.flatnonzero(own[:, bucket]):
                if rows + own[batch, bucket] > 1.5 * steps.BUCKET_ROWS:
                    yield pieces
                    pieces, rows = [], 0
                pieces.append((table, own_firsts[batch, bucket, None], own[batch, bucket, None]))
                rows += own[batch, bucket]
        if pieces:
            yield pieces
