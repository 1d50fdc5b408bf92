"""Where an export goes. It is made in a hidden folder beside its place, and appears there by a rename."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import SplatError, printable

MANIFEST, TILESET = "lod-meta.json", "tileset.json"
_CHUNKS = re.compile(r'(?<=")chunks-[0-9a-f]{8}(?=/)')


@dataclass(frozen=True)
class Destination:
    path: Path
    work: Path

    @classmethod
    def of(cls, path: Path) -> "Destination":
        path = Path(os.path.realpath(path))
        home = next(folder for folder in path.parents if folder.exists())
        return cls(path, home / f".splat-stream-{uuid.uuid4().hex[:8]}")

    @property
    def name(self) -> str:
        return printable(str(self.path))

    @property
    def made(self) -> Path:
        """The output, until it is whole."""
        return self.work / "output"

    @property
    def chunks(self) -> str:
        """A new folder each time, so that a manifest that is there stays whole until it is replaced."""
        return f"chunks-{self.work.name[-8:]}"

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SplatError(f"{self.name}: it cannot be written ({error.strerror or error})") from None

    def refuse_if_in_use(self, sources: Iterable[str]) -> None:
        """A source is a file, or a folder that stands for the scan in it."""
        if self.path.is_dir():
            raise SplatError(f"{self.name}: it is a folder")
        lost = [self.path, *self._old_chunks()]
        for source in map(Path, map(os.path.realpath, sources)):
            is_found_there = source.is_dir() and self.path.is_relative_to(source)
            if any(source.is_relative_to(each) or _is_same(source, each) for each in lost) or (
                is_found_there and (self.path.exists() or self.path in (source / MANIFEST, source / TILESET))
            ):
                raise SplatError(
                    f"{self.name}: a scan that is in use is read from there: choose another name"
                )

    def publish(self) -> None:
        old, chunks = self._old_chunks(), self.path.parent / self.chunks
        with self.writing():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                if (self.work / self.chunks).exists():
                    os.replace(self.work / self.chunks, chunks)
                os.replace(self.made, self.path)
            except OSError:
                shutil.rmtree(chunks, ignore_errors=True)
                raise
        for folder in old:
            shutil.rmtree(folder, ignore_errors=True)

    def clean_up(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def _old_chunks(self) -> list[Path]:
        """Of an earlier export of ours that this one replaces. Other programs' files are left alone."""
        with suppress(OSError, ValueError):
            if self.path.name in (MANIFEST, TILESET):
                return [self.path.parent / name for name in set(_CHUNKS.findall(self.path.read_text()))]
        return []


def _is_same(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return first.samefile(second)
    return False
