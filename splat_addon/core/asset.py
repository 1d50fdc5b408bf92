"""An asset: what is known of a scene's files before any splat is decoded. It can be pickled for a worker."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from .arrays import Array, expand_ranges
from .chunk import Chunk
from .disk_cache import DiskCache
from .errors import SplatError
from .globe import Anchor

# The half-size of a leaf whose bounds the file does not state.
UNBOUNDED = 1e15
_SAMPLES_PER_CHUNK = 20_000
# In a row tree, `size` is Spark's measure of a row. `reach` is the radius within which the row itself
# is drawn, and `bound` the radius within which any of its descendants is.
SHAPE_FIELDS = ("x", "y", "z", "size", "reach", "bound", "opacity")
MAX_GENERATIONS = 512


class RowSample(NamedTuple):
    chunk: int
    rows: Array
    weights: Array  # how much of the asset each row stands for
    stride: int  # and how many rows of its own level


class Hierarchy:
    @property
    def kind(self) -> type["Hierarchy"]:
        """Its class that comes straight under this one, for which there is a selector."""
        return type(self).__mro__[-3]

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What is known without decoding anything, ready for JSON."""
        raise NotImplementedError

    def sample(self) -> tuple[list[RowSample], Array, Array]:
        """Rows of a few chunks that are spread over the asset; then points, with weights, for the rest."""
        raise NotImplementedError

    def chunks_to_check(self, checked: Array) -> dict[int, bool]:
        """Chunks that would confirm the bounds which no `checked` one has, and whether to decode each."""
        return {}

    def extend(self, chunk: int, links: Mapping[str, Array]) -> dict[str, Array]:
        """Take in a decoded chunk's links, which may add chunks to the asset. Gives the links to keep."""
        return dict(links)


@dataclass(frozen=True, eq=False)
class Leaves(Hierarchy):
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

    @cached_property
    def facts(self) -> dict[str, Any]:
        per_level, bounds = self.count.sum(axis=0, dtype=np.int64).tolist(), None
        if len(self.low) and self.high.max() < UNBOUNDED:
            bounds = {"min": self.low.min(axis=0).tolist(), "max": self.high.max(axis=0).tolist()}
        return {
            "splats": per_level[0],
            "levels": len(per_level),
            "splats_per_level": per_level,
            "leaves": len(self.count),
            "bounds": bounds,
            "lod_errors": self.errors is not None and len(per_level) > 1,
            "lod_errors_problem": self.errors_problem or None,
        }

    def sample(self) -> tuple[list[RowSample], Array, Array]:
        """Each leaf's coarsest run where the four best chunks hold it; elsewhere the leaf's centre."""
        runs = np.arange(len(self.count)), self._coarsest_level
        chunk, offset, count = self.chunk[runs], self.offset[runs], self.count[runs]
        weight, unread, samples = self.count.max(axis=1).astype(float), count > 0, []
        held = np.bincount(chunk[unread], weight[unread])
        for number in np.argsort(-held, kind="stable")[: min(4, np.count_nonzero(held))].tolist():
            inside = np.flatnonzero(unread & (chunk == number))
            unread[inside] = False
            stride = -(-int(count[inside].sum()) // _SAMPLES_PER_CHUNK)
            taken = -(-count[inside] // stride)
            steps, leaf = expand_ranges(np.zeros_like(taken), taken)
            samples.append(
                RowSample(
                    number, offset[inside][leaf] + steps * stride, (weight[inside] / taken)[leaf], stride
                )
            )
        unread &= (self.high - self.low).max(axis=1) < UNBOUNDED
        return samples, (self.low[unread] + self.high[unread]) / 2, weight[unread]

    def chunks_to_check(self, checked: Array) -> dict[int, bool]:
        """Only the coarsest of several levels is worth decoding: it is a small part of the asset."""
        leaf = np.flatnonzero(~(checked[self.chunk] & (self.count > 0)).any(axis=1))
        level = self._coarsest_level[leaf]
        chunks, is_small = self.chunk[leaf, level], (level == self.count.shape[1] - 1) & (level > 0)
        return dict.fromkeys(chunks.tolist(), False) | dict.fromkeys(chunks[is_small].tolist(), True)

    @cached_property
    def _coarsest_level(self) -> Array:
        """Of those in which each leaf has splats."""
        return self.count.shape[1] - 1 - (self.count[:, ::-1] > 0).argmax(axis=1)


@dataclass(frozen=True)
class RowTree(Hierarchy):
    """A tree of single rows, rooted at row 0. Row r lies in chunk r // chunk_rows.

    `Chunk.links` describes the interior rows alone:

        first_row    int64 (1,)      the scene's row at which the chunk starts
        row          uint32 (m,)     within the chunk, ascending
        child_start  uint32 (m,)     a row of the scene
        child_count  uint16 (m,)
        shape        float32 (7, m)  SHAPE_FIELDS, in file units
    """

    count: int
    chunk_rows: int

    @cached_property
    def facts(self) -> dict[str, Any]:
        return {"rows": self.count, "chunk_rows": self.chunk_rows}

    def sample(self) -> tuple[list[RowSample], Array, Array]:
        """The coarsest rows are stored first."""
        samples = []
        for number, first in enumerate(range(0, min(self.count, 1 << 17), self.chunk_rows or 1)[:16]):
            count = min(self.chunk_rows, self.count - first)
            rows = np.arange(0, count, stride := 1 + count // _SAMPLES_PER_CHUNK)
            samples.append(RowSample(number, rows, np.full(len(rows), float(stride)), stride))
        return samples, np.zeros((0, 3)), np.zeros(0)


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

    def may_be_branch(self, options: ReadOptions) -> bool:
        """Without decoding: whether it may hold more of a tree of tiles."""
        return False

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

    @property
    def fingerprint(self) -> str: ...

    def has_changed(self, options: ReadOptions, loaded: Iterable[tuple[ChunkSource, str]]) -> bool:
        """`loaded` has the chunks that were read, each with its fingerprint, earliest first."""


@dataclass(frozen=True)
class Environment:
    """A backdrop with no levels."""

    chunk: int
    count: int
    # False for a file that merely lies beside the manifest: it is drawn only when asked for.
    named: bool


@dataclass(frozen=True)
class Upright:
    """Which of the file's axes points up, as far as the file tells."""

    axis: str = "-Y"
    is_stated: bool = False  # otherwise it is only the habit of its format


@dataclass(frozen=True, eq=False)
class Asset:
    name: str  # safe to show: it holds no credentials
    format: str  # for people: "Streamed SOG"
    chunks: Sequence[ChunkSource]
    layout: Hierarchy
    environment: Environment | None = None
    has_dense_splats: bool = False  # see `Model.SPARK`
    is_linear: bool = False  # its colours are light, not display values
    edition: Edition | None = None
    upright: Upright = Upright()
    warnings: tuple[str, ...] = ()  # clauses
    anchor: Anchor | None = None  # where its origin lies, if it is on the globe
