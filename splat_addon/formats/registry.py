"""The formats that can be read. To add one, write its reader and name it in `_MODULES`."""

from importlib import import_module
from typing import Protocol, cast

from ..core.asset import Asset, ReadOptions
from ..sources import Source
from .flat.scan import FlatFile


class Reader(Protocol):
    """A module."""

    EXTENSIONS: tuple[str, ...]  # for file browsers, and for finding the asset in a folder

    def recognises(self, name: str, head: bytes) -> bool:
        """By the file's first bytes where possible, so that its name does not matter."""

    def read_asset(self, file: Source, options: ReadOptions) -> Asset | FlatFile:
        """What describes it, and none of its splats. Raises only SplatError."""


# In the order in which they are asked. The last two have the least to go by.
_MODULES = (
    *("rad.reader", "flat.ply", "tiles.reader", "flat.spz", "flat.gltf", "flat.ksplat"),
    *("flat.splat", "sog.reader"),
)
READERS = [cast(Reader, import_module(f".{name}", __package__)) for name in _MODULES]
EXTENSIONS = tuple(extension for reader in READERS for extension in reader.EXTENSIONS)
