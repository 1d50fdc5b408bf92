"""Which asset each location holds, and the builds that give levels to those that lack them."""

import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..building.build import Build, stage_of
from ..building.built import BuildStage, BuiltAsset
from ..building.opening import open_asset
from ..building.sources import lacks_levels
from ..core.asset import Asset
from ..core.errors import SplatError
from ..streaming.chunk_store import ChunkStore
from ..streaming.jobs import POLL_SECONDS, Job, JobState

# An interactive view comes before any chunk.
OPENING_PRIORITY = 10.0
_WATCHING_SHARE_OF_TIME = 0.02


@dataclass
class Opened:
    first: Asset  # as it was opened
    build: Build | None = None  # it stays when it is over: finished, failed or cancelled

    @property
    def latest(self) -> Asset:
        return self.build.asset if self.build else self.first

    @property
    def shown(self) -> Asset:
        """By viewports. Level 0 alone would not fit their budget."""
        return self.latest if stage_of(self.latest) == BuildStage.COMPLETE else self.first

    def goal(self, splat_budget: int | None) -> BuildStage | None:
        """How far it must be built to be drawn. No budget means full detail."""
        if isinstance(self.first, BuiltAsset):
            return BuildStage.FINEST if splat_budget is None else BuildStage.COMPLETE
        is_outgrown = splat_budget is not None and lacks_levels(self.first)
        return (
            BuildStage.COMPLETE if is_outgrown and self.first.layout.facts["splats"] > splat_budget else None
        )


class OpenAssets:
    def __init__(self, chunks: ChunkStore) -> None:
        self.by_location: dict[str, Opened] = {}
        self._chunks = chunks
        self._opening: dict[str, Job] = {}
        self._next_watch = 0.0

    def __iter__(self) -> Iterator[Asset]:
        return (asset for each in self.by_location.values() for asset in (each.first, each.latest))

    @property
    def is_building(self) -> bool:
        return any(each.build and not each.build.is_over for each in self.by_location.values())

    def open(self, location: str, splat_budget: int | None, progress: Callable[[float], None]) -> Asset:
        """Blocks. Gives the same object for as long as the files and the need are unchanged.

        `progress` may raise to cancel.
        """
        if location not in self.by_location or not self._is_current(self.by_location[location]):
            self.adopt(location, open_asset(location, self._chunks.options, lambda _: progress(0)))
        opened = self.by_location[location]
        if (goal := opened.goal(splat_budget)) is None:
            return opened.first
        if (stage_of(opened.latest) or 0) < goal:
            self._wait(opened, goal, progress)
        return opened.latest

    def try_open(self, location: str, splat_budget: int | None = None) -> Asset | None:
        """None while a worker is opening it. Raises the last failure, until another try succeeds.

        With a budget, it starts the build that is needed, and gives the best that there is so far.
        """
        if location not in self.by_location:
            job = self._opening.get(location)
            if job is None or job.state == JobState.CANCELLED or job.arguments[1] != self._chunks.options:
                self.forget(location)
                job = Job(
                    "the scene", open_asset, (location, self._chunks.options), OPENING_PRIORITY, True, True
                )
                self._opening[location] = self._chunks.jobs.add(job)
            self._chunks.jobs.dispatch()
            if job.error:
                raise SplatError(job.error)
            if job.state != JobState.DONE:
                return None
            self.adopt(location, job.value)
        opened = self.by_location[location]
        if splat_budget is None or (goal := opened.goal(splat_budget)) is None:
            return opened.first if splat_budget else opened.shown
        build = opened.build
        if stage_of(opened.latest) != goal and not (build and build.goal == goal):
            self.start_build(opened, goal)
        return opened.shown

    def adopt(self, location: str, asset: Asset) -> None:
        self.forget(location)
        self.by_location[location] = Opened(asset)

    def start_build(self, opened: Opened, goal: BuildStage = BuildStage.COMPLETE) -> Build:
        if opened.build and not opened.build.is_over:
            opened.build.goal = max(opened.build.goal, goal)
        else:
            opened.build = Build(opened.latest, goal, self._chunks.jobs, self._chunks.options)
            opened.build.advance()
        return opened.build

    def advance_builds(self) -> bool:
        """Returns whether one has ended."""
        running = [each.build for each in self.by_location.values() if each.build and not each.build.is_over]
        for build in running:
            build.advance()
        return any(build.is_over for build in running)

    def forget(self, location: str) -> None:
        if (opened := self.by_location.pop(location, None)) and opened.build:
            opened.build.cancel()
        if location in self._opening:
            self._opening.pop(location).is_wanted = False

    def retain(self, locations: Container[str]) -> None:
        for location in [each for each in (*self.by_location, *self._opening) if each not in locations]:
            self.forget(location)

    def forget_changed(self) -> bool:
        """For viewports, which cannot wait for a server. Returns whether an asset must be asked for again."""
        started = time.monotonic()
        if started < self._next_watch:
            return False
        before = len(self.by_location)
        for location, opened in list(self.by_location.items()):
            asset = opened.shown
            chunks = self._chunks.of(asset)
            if asset.edition and not asset.edition.is_remote:
                with suppress(SplatError):
                    chunks.confirm_edition(self._chunks.options)
            if chunks.is_outdated or (chunks.failures and _has_gone(asset)):
                self.forget(location)
        self._next_watch = started + (time.monotonic() - started) / _WATCHING_SHARE_OF_TIME
        return len(self.by_location) < before

    def _wait(self, opened: Opened, goal: BuildStage, progress: Callable[[float], None]) -> None:
        was_running = opened.build and not opened.build.is_over
        build = self.start_build(opened, goal)
        try:
            while (stage_of(build.asset) or 0) < goal:
                if build.is_over:
                    raise SplatError(build.error or f"{build.asset.name}: building its levels was stopped")
                progress(build.share)
                time.sleep(POLL_SECONDS)
                self._chunks.poll()
                build.advance()
        finally:
            if not was_running:
                build.cancel()

    def _is_current(self, opened: Opened) -> bool:
        """A remote asset is taken to be, until a load fails or a frame finds otherwise."""
        options = self._chunks.options
        for asset in {opened.first, opened.latest}:
            chunks = self._chunks.of(asset)
            if _has_gone(asset):
                return False
            if asset.edition and asset.edition.is_remote:
                if chunks.is_outdated or chunks.failures:
                    return False
                continue
            try:
                chunks.confirm_edition(options, always=True)
                if any(
                    asset.chunks[c].fingerprint(options) != d.fingerprint for c, d in chunks.decoded.items()
                ):
                    return False
            except SplatError:
                return False
        return True


def _has_gone(asset: Asset) -> bool:
    return isinstance(asset, BuiltAsset) and not asset.is_there
