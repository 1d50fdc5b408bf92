"""Which asset each location holds."""

import time
from collections.abc import Container
from contextlib import suppress

from ..core.asset import Asset
from ..core.errors import SplatError
from ..formats.opening import open_asset
from ..streaming.chunk_store import ChunkStore
from ..streaming.jobs import Job, JobState

# An interactive view comes before any chunk.
OPENING_PRIORITY = 10.0
_WATCHING_SHARE_OF_TIME = 0.02


class OpenAssets:
    def __init__(self, chunks: ChunkStore) -> None:
        self.by_location: dict[str, Asset] = {}
        self._chunks = chunks
        self._opening: dict[str, Job] = {}
        self._next_watch = 0.0

    def open(self, location: str) -> Asset:
        """Blocks. Gives the same object for as long as the files are unchanged."""
        if location not in self.by_location or not self._is_current(self.by_location[location]):
            self.forget(location)
            self.by_location[location] = open_asset(location, self._chunks.options)
        return self.by_location[location]

    def try_open(self, location: str) -> Asset | None:
        """None while a worker is opening it. Raises the last failure, until another try succeeds."""
        if location not in self.by_location:
            job = self._opening.get(location)
            if job is None or job.state == JobState.CANCELLED or job.arguments[1] != self._chunks.options:
                self.forget(location)
                job = Job("the scene", open_asset, (location, self._chunks.options), OPENING_PRIORITY, True)
                self._opening[location] = self._chunks.jobs.add(job)
            self._chunks.jobs.dispatch()
            if job.error:
                raise SplatError(job.error)
            if job.state == JobState.DONE:
                self.by_location[location] = self._opening.pop(location).value
        return self.by_location.get(location)

    def forget(self, location: str) -> None:
        self.by_location.pop(location, None)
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
        for location, asset in list(self.by_location.items()):
            if asset.edition and not asset.edition.is_remote:
                with suppress(SplatError):
                    self._chunks.of(asset).confirm_edition(self._chunks.options)
            if self._chunks.of(asset).is_outdated:
                self.forget(location)
        self._next_watch = started + (time.monotonic() - started) / _WATCHING_SHARE_OF_TIME
        return len(self.by_location) < before

    def _is_current(self, asset: Asset) -> bool:
        """A remote asset is taken to be, until a load fails or a frame finds otherwise."""
        chunks, options = self._chunks.of(asset), self._chunks.options
        if asset.edition and asset.edition.is_remote:
            return not (chunks.is_outdated or chunks.failures)
        try:
            chunks.confirm_edition(options, always=True)
            return all(
                asset.chunks[c].fingerprint(options) == d.fingerprint for c, d in chunks.decoded.items()
            )
        except SplatError:
            return False
