"""Hands a build's steps to the workers."""

import time

import numpy as np

from ..core.asset import Asset, ReadOptions
from ..core.errors import SplatError
from ..streaming.jobs import JobPool
from ..streaming.stepper import Stepper, Steps
from . import steps
from .buckets import bucket_pieces, scatter, scattering
from .built import BuildStage, BuiltAsset
from .folder import remove

# Where in the whole time each step ends.
_SURVEYED, _SCATTERED, _FINEST = 0.02, 0.15, 0.35
_LEAST_TO_ESTIMATE_FROM = 0.02


class Build(Stepper):
    def __init__(self, asset: Asset, goal: BuildStage, jobs: JobPool, options: ReadOptions) -> None:
        self.asset, self.goal = asset, goal  # the latest stage; the caller may raise the goal
        self._options, self._started = options, time.monotonic()
        self._first = _FINEST if stage_of(asset) == BuildStage.FINEST else 0.0
        super().__init__(asset.name, jobs, self._first)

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
        assert scan and asset.buckets
        try:
            calls = scattering(scan, asset.buckets, folder, work)
            counts, unusable = zip(*(yield from self._all(scatter, calls, _SCATTERED)), strict=True)
            buckets = bucket_pieces(asset.name, calls, counts)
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


def finest_of(asset: Asset, jobs: JobPool, options: ReadOptions) -> Steps[Asset]:
    """For another `Stepper`: the asset itself, unless it is only a preview."""
    if stage_of(asset) != BuildStage.PREVIEW:
        return asset
    build = Build(asset, BuildStage.FINEST, jobs, options)
    try:
        while not build.is_over:
            build.advance()
            yield
    finally:
        build.cancel()
    if build.error:
        raise SplatError(build.error)
    return build.asset


def stage_of(asset: Asset) -> BuildStage | None:
    return asset.stage if isinstance(asset, BuiltAsset) else None
