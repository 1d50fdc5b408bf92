"""A build, as far as it has come, as an asset; and the manifest by which the next process finds it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset, Environment, Leaves, RowSample, Upright
from ..core.chunk import Model
from ..core.partition import Splits
from ..formats.flat.scan import FlatFile, FlatScan
from ..streaming import cache_entry
from ..streaming.decoding import StoredChunk
from .folder import BuildFolder

_ARRAYS = ("low", "high", "chunk", "offset", "count", "errors")

type File = tuple[str, int]  # a name in the build's folder, and a size


class BuildStage(IntEnum):
    PREVIEW = 0  # one chunk of sampled rows, enlarged to cover what the rest would
    FINEST = 1
    COMPLETE = 2


@dataclass(frozen=True, eq=False)
class BuiltLeaves(Leaves):
    """Chunk 0 is the preview. It stays, so that every stage gives the same up axis and first view."""

    sampled: int = 0

    def sample(self) -> tuple[list[RowSample], Array, Array]:
        ones = np.ones(self.sampled)
        return (
            [RowSample(0, np.arange(self.sampled), ones, 1)] * bool(self.sampled),
            np.zeros((0, 3)),
            ones[:0],
        )

    def chunks_to_check(self, checked: Array) -> dict[int, bool]:
        return {}


@dataclass(frozen=True)
class Manifest:
    """Plain values, for JSON."""

    stage: BuildStage
    files: list[File]
    sampled: int
    model: Model
    is_linear: bool
    up_axis: str
    is_up_stated: bool
    warnings: list[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class BuiltAsset(Asset):
    source: FlatFile | Asset
    folder: BuildFolder
    manifest: Manifest
    # What the steps after a preview need.
    scan: FlatScan | None = field(default=None, repr=False)
    buckets: Splits | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        source: FlatFile | Asset,
        folder: BuildFolder,
        manifest: Manifest,
        arrays: dict[str, Any],
        **more: Any,
    ) -> "BuiltAsset":
        chunks: list[Any] = [StoredChunk(source.name, folder.path / name) for name, _ in manifest.files]
        environment = None
        if isinstance(source, Asset) and (sky := source.environment):
            environment = Environment(len(chunks), sky.count, sky.named)
            chunks.append(source.chunks[sky.chunk])
        return cls(
            source.name,
            source.format,
            chunks,
            BuiltLeaves(**arrays, sampled=manifest.sampled),
            environment,
            is_linear=manifest.is_linear,
            edition=source.edition,
            upright=Upright(manifest.up_axis, manifest.is_up_stated),
            warnings=tuple(manifest.warnings),
            source=source,
            folder=folder,
            manifest=manifest,
            **more,
        )

    @classmethod
    def find(cls, source: FlatFile | Asset, folder: BuildFolder) -> "BuiltAsset | None":
        for stage in (BuildStage.COMPLETE, BuildStage.FINEST):
            if entry := cache_entry.read(folder.path / stage.name.lower()):
                with suppress(OSError, ValueError, KeyError, TypeError):
                    manifest = replace(Manifest(**entry[0]), stage=stage, model=Model(entry[0]["model"]))
                    if _are_there(folder.path, manifest.files):
                        folder.mark_used()
                        return cls.of(
                            source, folder, manifest, {n: np.array(entry[1][n].mapped()) for n in _ARRAYS}
                        )
        return None

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self.layout, name) for name in _ARRAYS}

    @property
    def stage(self) -> BuildStage:
        return self.manifest.stage

    @property
    def is_there(self) -> bool:
        """False once the cache has been cleared, or a damaged chunk deleted."""
        return _are_there(self.folder.path, self.manifest.files)

    def save(self) -> None:
        header = vars(self.manifest)
        self.folder.add(self.stage.name.lower(), lambda file: cache_entry.write(file, header, self.arrays))


def _are_there(folder: Path, files: Sequence[File]) -> bool:
    with suppress(OSError):
        return all(name.isalnum() and (folder / name).stat().st_size == size for name, size in files)
    return False
