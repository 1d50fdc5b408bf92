"""A size-capped folder of disposable files that several processes share without locks.

An entry appears by an atomic rename, so it is whole or absent. Any entry may vanish at any time.
"""

import hashlib
import os
import shutil
import time
import uuid
from array import array
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

_ENTRY = ".splatcache"
_PARTIAL = ".splatpartial"
_ABANDONED_AFTER_SECONDS = 3600
# Each write appends its size here, so that the folder is scanned only when it may be full.
_LEDGER = "sizes.splatledger"
_LONGEST_LEDGER = 4096
_SHARE_KEPT_WHEN_FULL = 0.9


def default_folder() -> Path:
    return Path(os.environ.get("SPLAT_STREAM_CACHE") or _users_own_folder())


def _users_own_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("splat-stream", appauthor=False, opinion=False)


@dataclass(frozen=True)
class DiskCache:
    folder: Path = field(default_factory=default_folder)
    limit_bytes: int = 8 << 30

    @property
    def builds(self) -> Path:
        """Of levels of detail. They do not count towards the limit, but are cleared with the rest."""
        return self.folder / "splatbuilds"

    def make_folder(self) -> None:
        # A folder that the user named may be meant for several accounts.
        self.folder.mkdir(0o700 if self.folder == _users_own_folder() else 0o777, parents=True, exist_ok=True)

    def path(self, key: str) -> Path:
        digest = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
        return self.folder / (digest[:40] + _ENTRY)

    def find(self, key: str) -> Path | None:
        """The entry's file, marked as just used, or None."""
        path = self.path(key)
        with suppress(OSError):
            os.utime(path)
        return path if os.path.isfile(path) else None

    def store(self, key: str, write: Callable[[BinaryIO], object]) -> Path | None:
        """Write an entry. None means that the folder cannot hold it: read-only, full or too small.

        On Windows it may also mean that another process has the entry open.
        """
        path = self.path(key)
        partial = self.folder / (uuid.uuid4().hex + _PARTIAL)
        try:
            self.make_folder()
            with partial.open("wb") as file:
                write(file)
                size = file.tell()
            if size > self.limit_bytes:
                return None
            self._make_room(size)
            partial.replace(path)
        except OSError:
            return None
        finally:
            with suppress(OSError):
                partial.unlink()
        return path

    def discard(self, key: str) -> None:
        try:
            self.path(key).unlink()
        except OSError:
            # Windows cannot delete a file that is open elsewhere, but no reader accepts one that starts so.
            with suppress(OSError), self.path(key).open("r+b") as file:
                file.write(bytes(8))

    def size_bytes(self) -> int:
        return sum(size for _, size, _ in self._files(_ENTRY))

    def build_bytes(self) -> int:
        size = 0
        with suppress(OSError):
            for path in self.builds.rglob("*"):
                size += path.stat().st_size
        return size

    def clear(self) -> None:
        self._trim(0)
        shutil.rmtree(self.builds, ignore_errors=True)
        with suppress(OSError):
            (self.folder / _LEDGER).unlink()

    def _make_room(self, size: int) -> None:
        with suppress(OSError, ValueError), (self.folder / _LEDGER).open("a+b") as ledger:
            ledger.seek(0)
            sizes = array("Q", ledger.read())
            if 0 < len(sizes) < _LONGEST_LEDGER and sum(sizes) + size <= self.limit_bytes:
                ledger.write(array("Q", [size]))
                return
        kept = self._trim(int(self.limit_bytes * _SHARE_KEPT_WHEN_FULL) - size)
        with suppress(OSError):
            (self.folder / _LEDGER).write_bytes(array("Q", [kept + size]))

    def _trim(self, keep_bytes: int) -> int:
        """Delete the least recently used entries, never a file that is not ours. Returns the bytes left."""
        seen = deleted = 0
        for _, size, path in sorted(self._files(_ENTRY), reverse=True):
            seen += size
            if seen > keep_bytes or keep_bytes == 0:
                with suppress(OSError):
                    os.unlink(path)
                    deleted += size
        for modified, _, path in self._files(_PARTIAL):
            if time.time() - modified > _ABANDONED_AFTER_SECONDS:
                with suppress(OSError):
                    os.unlink(path)
        return seen - deleted

    def _files(self, suffix: str) -> list[tuple[float, int, str]]:
        found = []
        with suppress(OSError), os.scandir(self.folder) as entries:
            for entry in entries:
                if entry.name.endswith(suffix):
                    with suppress(OSError):
                        stat = entry.stat()
                        found.append((stat.st_mtime, stat.st_size, entry.path))
        return found
