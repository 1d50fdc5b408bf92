"""What is known of a scene before any splat is decoded. All of it can be pickled for a worker."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from .arrays import Array
from .chunk import Chunk
from .disk_cache import DiskCache

if TYPE_CHECKING:
    from ..sources import Source

# The half-size of a leaf whose bounds the file does not state.
UNBOUNDED = 1e15


@dataclass(frozen=True)
class ReadOptions:
    """What a reader may use."""

    cache: DiskCache = field(default_factory=DiskCache)
    online: bool = True
    # A new word here has each remote file asked for again, once: whether it has changed, or all of it.
    recheck: str = ""
    refetch: str = ""


class ChunkSource(Protocol):
    """One independently decodable part of a scene. Its methods raise only SplatError."""

    @property
    def name(self) -> str:
        """Safe to show: it holds no credentials."""

    @property
    def files(self) -> "Sequence[Source]":
        """Those that the scene's top file names."""

    def fingerprint(self, options: ReadOptions) -> str:
        """Text that identifies the source and changes with it; far cheaper than `load`."""

    def load(self, options: ReadOptions) -> Chunk: ...


class Edition(Protocol):
    """A scene's files as they were when it was opened."""

    @property
    def is_remote(self) -> bool: ...

    def has_changed(self, options: ReadOptions, loaded: Iterable[tuple[ChunkSource, str]]) -> bool:
        """`loaded` has the chunks that were read, each with its fingerprint, earliest first."""


@dataclass(frozen=True)
class Leaves:
    """Regions that each offer one run of consecutive rows per level. Level 0 is the finest."""

    low: Array  # float64 (leaves, 3): covers the splats to one standard deviation
    high: Array
    chunk: Array  # int32 (leaves, levels); -1 where `count` is 0
    offset: Array  # int32 (leaves, levels)
    count: Array  # int32 (leaves, levels)
    # float32 (leaves, levels), finite and non-negative; None when the file has no usable errors.
    errors: Array | None = None
    # Why `errors` is None, as a clause: "the manifest has no lodErrors".
    errors_problem: str = ""

    @property
    def coarsest_level(self) -> Array:
        """Of those in which each leaf has splats."""
        return self.count.shape[1] - 1 - (self.count[:, ::-1] > 0).argmax(axis=1)


@dataclass(frozen=True)
class RowTree:
    """A hierarchy of single rows, rooted at row 0. Row r lies in chunk r // chunk_rows."""

    count: int
    chunk_rows: int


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
    format: str  # "Streamed SOG", "SOG" or "RAD"
    # Identifies the top-level file and changes with it.
    fingerprint: str
    chunks: Sequence[ChunkSource]
    layout: Leaves | RowTree
    environment: Environment | None = None
    edition: Edition | None = None
