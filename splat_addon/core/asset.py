"""An asset: what is known of a scene's files before any splat is decoded. It can be pickled for a worker."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from .chunk import Chunk
from .disk_cache import DiskCache
from .errors import SplatError
from .hierarchy import Hierarchy


@dataclass(frozen=True)
class ReadOptions:
    cache: DiskCache = field(default_factory=DiskCache)
    online: bool = True
    # A new word here has each remote file asked for again, once: whether it has changed, or all of it.
    recheck: str = ""
    refetch: str = ""


class ChunkSource(Protocol):
    """One independently decodable part of an asset. Its methods raise only SplatError."""

    @property
    def name(self) -> str:
        """Safe to show: it holds no credentials."""

    @property
    def local_paths(self) -> Iterable[str]:
        """Of the files that the asset's top file names for it."""

    def fingerprint(self, options: ReadOptions) -> str:
        """Text that identifies the source and changes with it; far cheaper than `load`."""

    def load(self, options: ReadOptions) -> Chunk: ...

    def check_bounds(self, options: ReadOptions) -> None:
        """Without decoding, raise `Misplaced` if its splats cannot lie where the hierarchy says."""
        return

    def problems(self, options: ReadOptions) -> list[str]:
        """Every fault that `load` would meet."""
        try:
            self.load(options)
        except SplatError as error:
            return [str(error)]
        return []


class Edition(Protocol):
    """An asset's files as they were when it was opened."""

    @property
    def is_remote(self) -> bool: ...

    def has_changed(self, options: ReadOptions, loaded: Iterable[tuple[ChunkSource, str]]) -> bool:
        """`loaded` has the chunks that were read, each with its fingerprint, earliest first."""


@dataclass(frozen=True)
class Environment:
    """A backdrop with no levels."""

    chunk: int
    count: int
    # False for a file that merely lies beside the manifest: it is drawn only when asked for.
    named: bool


@dataclass(frozen=True, eq=False)
class Asset:
    name: str  # safe to show: it holds no credentials
    format: str  # for people: "Streamed SOG"
    chunks: Sequence[ChunkSource]
    layout: Hierarchy
    environment: Environment | None = None
    has_dense_splats: bool = False  # see `Model.SPARK`
    edition: Edition | None = None
