"""Chunks that load slowly and fail at first. Workers import this, so it stays light."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from splat_addon.core.asset import Asset, ChunkSource, ReadOptions
from splat_addon.core.chunk import Chunk
from splat_addon.core.errors import SplatError


@dataclass(frozen=True)
class Unreliable(ChunkSource):
    source: ChunkSource
    tally: Path  # grows by a byte at each attempt, whichever process makes it
    failures: int
    seconds: float
    dies: bool = False

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def local_paths(self) -> Iterable[str]:
        return self.source.local_paths

    def fingerprint(self, read_options: ReadOptions) -> str:
        return f"{self.tally} {self.source.fingerprint(read_options)}"

    def load(self, read_options: ReadOptions) -> Chunk:
        with self.tally.open("ab") as file:
            file.write(b".")
        time.sleep(self.seconds)
        if self.tally.stat().st_size <= self.failures:
            if self.dies:
                os._exit(1)
            raise SplatError(f"{self.name}: the connection was lost")
        return self.source.load(read_options)


def unreliable(asset: Asset, folder: Path, seconds: float, dies: bool = False) -> Asset:
    """A third of the chunks fail once, and a third twice."""
    chunks = [Unreliable(c, folder / f"{n}.tally", n % 3, seconds, dies) for n, c in enumerate(asset.chunks)]
    return replace(asset, chunks=chunks)
