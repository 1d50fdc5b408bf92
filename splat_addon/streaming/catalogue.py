"""Which scene each location holds."""

from ..errors import SplatError
from ..formats.opening import is_url
from ..formats.scene import Access, Scene
from .retries import Retries
from .shelf import Shelf
from .workers import Outcome


class Catalogue:
    def __init__(self) -> None:
        self.scenes: dict[str, Scene] = {}
        self.opening: set[str] = set()  # for a worker to open
        self._retries = Retries()

    def add(self, location: str, scene: Scene) -> None:
        self.forget(location)
        self.scenes[location] = scene

    def ask(self, location: str) -> Scene | None:
        """None while it is being opened. Raises the last failure, until another try succeeds."""
        if location not in self.scenes and self._retries.is_due(location):
            self.opening.add(location)
        if message := self._retries.message(location):
            raise SplatError(message)
        return self.scenes.get(location)

    def receive(self, location: str, outcome: Outcome) -> None:
        if location in self.opening and not self._retries.excuses(outcome):
            self.opening.remove(location)
            if not self._retries.record(outcome, "the scene"):
                self.add(location, outcome.value)

    def forget(self, location: str) -> None:
        self.scenes.pop(location, None)
        self._retries.forget(location)
        self.opening.discard(location)

    def forget_scene(self, scene: Scene) -> None:
        """The next to ask for it gets it afresh."""
        for location in [location for location, held in self.scenes.items() if held is scene]:
            self.forget(location)

    def retain(self, locations: set[str]) -> None:
        for location in {*self.scenes, *self.opening, *map(str, self._retries.jobs)} - locations:
            self.forget(location)

    def is_current(self, location: str, shelf: Shelf, access: Access) -> bool:
        """Whether the files are as they were read. A remote scene is taken to be, until a load fails."""
        if is_url(location):
            return not shelf.failed.any()
        if shelf.has_changed(access):
            return False
        try:
            return all(
                shelf.scene.chunks[c].fingerprint(access) == d.fingerprint for c, d in shelf.chunks.items()
            )
        except SplatError:
            return False
