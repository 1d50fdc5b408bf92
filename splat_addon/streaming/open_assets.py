"""Which scene each location holds."""

from ..core.asset import Asset, ReadOptions
from ..core.errors import SplatError
from ..formats.registry import is_url
from .asset_chunks import AssetChunks
from .jobs import Retries
from .workers import Outcome


class OpenAssets:
    def __init__(self) -> None:
        self.assets: dict[str, Asset] = {}
        self.opening: set[str] = set()  # for a worker to open
        self._retries = Retries()

    def add(self, location: str, asset: Asset) -> None:
        self.forget(location)
        self.assets[location] = asset

    def ask(self, location: str) -> Asset | None:
        """None while it is being opened. Raises the last failure, until another try succeeds."""
        if location not in self.assets and self._retries.is_due(location):
            self.opening.add(location)
        if message := self._retries.message(location):
            raise SplatError(message)
        return self.assets.get(location)

    def receive(self, location: str, outcome: Outcome) -> None:
        if location in self.opening and not self._retries.excuses(outcome):
            self.opening.remove(location)
            if not self._retries.record(outcome, "the scene"):
                self.add(location, outcome.value)

    def forget(self, location: str) -> None:
        self.assets.pop(location, None)
        self._retries.forget(location)
        self.opening.discard(location)

    def forget_scene(self, asset: Asset) -> None:
        """The next to ask for it gets it afresh."""
        for location in [location for location, held in self.assets.items() if held is asset]:
            self.forget(location)

    def retain(self, locations: set[str]) -> None:
        for location in {*self.assets, *self.opening, *map(str, self._retries.jobs)} - locations:
            self.forget(location)

    def is_current(self, location: str, shelf: AssetChunks, options: ReadOptions) -> bool:
        """Whether the files are as they were read. A remote scene is taken to be, until a load fails."""
        if is_url(location):
            return not shelf.failed.any()
        if shelf.has_changed(options):
            return False
        try:
            return all(
                shelf.asset.chunks[c].fingerprint(options) == d.fingerprint for c, d in shelf.chunks.items()
            )
        except SplatError:
            return False
