"""Where a build is kept: beside the cache's entries, but not evicted with them.

Processes share it without locks. A chunk is named by its content, and a manifest, written last and by a
rename, names its chunks. So whatever a manifest names is whole, and belongs together.
"""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ..core.chunk import Chunk
from ..core.disk_cache import DiskCache
from ..core.errors import SplatError
from ..sources.base import digest
from ..streaming.decoding import write_chunk

# Raise it when the same file would be built differently.
_VERSION = 1
_STAGING, _WORK = "staging", "work-"
_ABANDONED_SECONDS, _UNUSED_SECONDS = 6 * 3600, 60 * 86400


@dataclass(frozen=True)
class BuildFolder:
    name: str  # of the scan, for messages
    path: Path

    @classmethod
    def of(cls, name: str, place: str, fingerprint: str, cache: DiskCache) -> "BuildFolder":
        """A build replaces the earlier ones of the same `place`."""
        return cls(name, cache.builds / f"{digest(place)[:20]}-{digest(_VERSION, fingerprint)[:20]}")

    @property
    def staging(self) -> Path:
        return self.path / _STAGING

    def new_work_folder(self) -> Path:
        """For what one process needs only until level 0 is written."""
        return self.path / f"{_WORK}{uuid.uuid4().hex}"

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SplatError(
                f"{self.name}: its levels cannot be written in {self.path.parent} ({error.strerror}); "
                "make room there, or choose another cache folder"
            ) from None

    def add_chunk(self, chunk: Chunk) -> tuple[str, int]:
        """Its file's name and size."""
        path = self.add(None, lambda file: write_chunk(file, chunk))
        return path.name, path.stat().st_size

    def add(self, name: str | None, write: Callable[[BinaryIO], object]) -> Path:
        partial = self.new_work_folder()
        try:
            with partial.open("w+b") as file:
                write(file)
                file.seek(0)
                path = self.path / (name or hashlib.file_digest(file, "sha1").hexdigest()[:24])
            try:
                os.replace(partial, path)
            except PermissionError:
                # Windows cannot replace a file that is in use. Another process has then written the same.
                if not path.exists():
                    raise
        finally:
            partial.unlink(missing_ok=True)
        return path

    def mark_used(self) -> None:
        with suppress(OSError):
            os.utime(self.path)

    def sweep(self) -> None:
        """Delete builds of earlier editions, those long unused, and what killed processes have left."""
        place = self.path.name.partition("-")[0]
        for other in self.path.parent.glob("*-*"):
            if other != self.path and (other.name.startswith(place) or _age(other) > _UNUSED_SECONDS):
                remove(other)
            for work in (*other.glob(f"{_WORK}*"), *other.glob(_STAGING)):
                if _age(work) > _ABANDONED_SECONDS:
                    remove(work)


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _age(path: Path) -> float:
    with suppress(OSError):
        return time.time() - path.stat().st_mtime
    return 0
