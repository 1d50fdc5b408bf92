"""The formats that can be read. To add one, write its reader and name it in `READERS`."""

from importlib import import_module
from typing import Protocol, cast

from ..core.asset import Asset, ReadOptions
from ..sources import Source


class Reader(Protocol):
    """A module."""

    EXTENSIONS: tuple[str, ...]  # for file browsers, and for finding the asset in a folder

    def recognises(self, name: str, head: bytes) -> bool:
        """By the file's first bytes where possible, so that its name does not matter."""

    def read_asset(self, file: Source, options: ReadOptions) -> Asset:
        """What describes it, and none of its splats. Raises only SplatError."""


READERS = [cast(Reader, import_module(name, __package__)) for name in (".rad.reader", ".sog.reader")]
EXTENSIONS = tuple(extension for reader in READERS for extension in reader.EXTENSIONS)
