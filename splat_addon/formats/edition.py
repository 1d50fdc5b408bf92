"""Tells whether a scene's files are still those that were opened, so that no frame mixes two exports."""

import glob
import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ..core.asset import ChunkSource, ReadOptions
from ..sources import Source
from ..sources.base import digest

type Stamps = dict[str, tuple[int, int]]


@dataclass(frozen=True)
class LocalEdition:
    """Sizes and dates alone: backups and indexers touch the rest of a file's status."""

    stamps: Stamps
    is_remote = False

    @classmethod
    def of(cls, top: Stamps, paths: set[str]) -> "LocalEdition":
        """`top` was taken before the top file was read. A loose SOG's images are found by their folder."""
        for folder in {os.path.dirname(path) for path in paths if path.lower().endswith(".json")}:
            paths.update(glob.glob(os.path.join(glob.escape(folder), "*.[wW][eE][bB][pP]")))
        return cls(stamps_of(paths) | top)

    @property
    def fingerprint(self) -> str:
        return digest(sorted(self.stamps.items()))

    def has_changed(self, options: ReadOptions, loaded: Iterable[tuple[ChunkSource, str]]) -> bool:
        return stamps_of(self.stamps) != self.stamps


@dataclass(frozen=True)
class RemoteEdition:
    """A download that is dated after the opening fails by itself. This covers servers with no dates."""

    top: Source = field(compare=False)
    fingerprint: str
    is_remote = True

    def has_changed(self, options: ReadOptions, loaded: Iterable[tuple[ChunkSource, str]]) -> bool:
        """Asks again for the top file, and for the chunk that was loaded first."""
        options = replace(options, recheck=uuid.uuid4().hex)
        parts: list[tuple[Source | ChunkSource, str]] = [(self.top, self.fingerprint), *list(loaded)[:1]]
        return any(part.fingerprint(options) != fingerprint for part, fingerprint in parts)


def stamps_of(paths: Iterable[str]) -> Stamps:
    """Of the files that exist."""
    stamps = {}
    for path in paths:
        with suppress(OSError, ValueError):
            status = os.stat(path)
            stamps[path] = (status.st_size, status.st_mtime_ns)
    return stamps
