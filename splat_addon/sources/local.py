"""Files on disk."""

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..core.asset import ReadOptions
from ..core.errors import SplatError, printable
from .base import MissingFile, contained_name, folded, linked_name, too_large

if sys.platform == "win32":
    import _winapi
    import ctypes

    _READ_ATTRIBUTES, _SHARE_ALL, _BASIC_INFO = 0x80, 7, 0

    def change_time(path: Path, status: os.stat_result) -> int:
        """Here `st_ctime` is the time of creation."""
        # The times of creation, access, writing and change, then the attributes.
        info = (ctypes.c_int64 * 5)()
        handle = _winapi.CreateFile(str(path), _READ_ATTRIBUTES, _SHARE_ALL, 0, _winapi.OPEN_EXISTING, 0, 0)
        ctypes.windll.kernel32.GetFileInformationByHandleEx(
            ctypes.c_void_p(handle), _BASIC_INFO, info, ctypes.sizeof(info)
        )
        _winapi.CloseHandle(handle)
        return info[3]

else:

    def change_time(path: Path, status: os.stat_result) -> int:
        return status.st_ctime_ns


@dataclass(frozen=True)
class LocalFile:
    path: str
    # The file that the user chose, if that is another one. No link may lead out of its folder.
    top: str | None = None
    is_remote = False

    @property
    def name(self) -> str:
        # A URL given without its scheme ends up here, query and all.
        return printable(re.sub(r"\?[^/]*=.*", "", self.path))

    @property
    def local_path(self) -> str:
        with suppress(OSError, ValueError):
            return str(_as_spelled_on_disk(Path(self.path)))
        return self.path

    def sibling(self, relative: str) -> "LocalFile":
        parts = contained_name(self.name, relative).split("/")
        return LocalFile(os.path.join(os.path.dirname(self.path), *parts), self.top or self.path)

    def linked(self, uri: str) -> "LocalFile":
        folder = Path(top := self.top or self.path).parent
        name = linked_name(self.name, Path(self.path).parent.relative_to(folder).as_posix(), uri)
        return LocalFile(os.path.join(folder, *name.split("/")), top)

    def fingerprint(self, options: ReadOptions) -> str:
        with self._found() as (path, status):
            return f"{str(path)!a} {status.st_size} {status.st_mtime_ns} {change_time(path, status)}"

    def size(self, options: ReadOptions) -> int:
        with self._found() as (_, status):
            return status.st_size

    def read(self, options: ReadOptions, limit: int) -> bytes:
        with self._found() as (path, status):
            if status.st_size > limit:
                raise too_large(self.name, limit)
            return path.read_bytes()

    def read_range(self, options: ReadOptions, start: int, length: int) -> bytes:
        with self._found() as (path, status), path.open("rb") as file:
            start = min(start, status.st_size)
            file.seek(start)
            return file.read(min(length, status.st_size - start))

    @contextmanager
    def _found(self) -> Iterator[tuple[Path, os.stat_result]]:
        try:
            path = Path(os.path.realpath(_as_spelled_on_disk(Path(self.path))))
            if self.top is not None and not any(map(path.is_relative_to, _real_folders(self.top))):
                raise SplatError(f"{self.name}: a link leads outside the scene's folder")
            status = path.stat()
            # Reading a pipe or a device could block for ever.
            if not stat.S_ISREG(status.st_mode):
                raise SplatError(f"{self.name}: it is not an ordinary file")
            yield path, status
        except (FileNotFoundError, NotADirectoryError):
            raise MissingFile(f"{self.name}: no such file") from None
        except OSError as error:
            raise SplatError(f"{self.name}: it cannot be read ({error.strerror})") from None
        except ValueError:
            raise SplatError(f"{self.name}: it is not a valid file name") from None


def _real_folders(top: str) -> tuple[str, str]:
    """Download caches make every file a link into one store, so where `top` leads counts as well."""
    return os.path.realpath(os.path.dirname(top)), os.path.dirname(os.path.realpath(top))


def _as_spelled_on_disk(path: Path) -> Path:
    """Scenes made on Windows or macOS may differ from their own lists in case or Unicode form."""
    if os.path.lexists(path) or path.parent == path:
        return path
    folder = _as_spelled_on_disk(path.parent)
    wanted = folded(path.name)
    matches = [name for name in os.listdir(folder) if folded(name) == wanted]
    return folder / (matches[0] if len(matches) == 1 else path.name)
