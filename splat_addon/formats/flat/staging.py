"""Random access to rows. What is remote, zipped, compressed or text is first written out plainly."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BufferedReader, FileIO
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.asset import ReadOptions
from ...core.errors import SplatError, changed
from ...sources import Source
from ...sources.archive import ZipMember
from ...sources.base import digest
from ...sources.local import LocalFile

BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class RowTable:
    """Rows of one size in a file on disk."""

    name: str  # for messages
    path: str
    offset: int
    dtype: np.dtype
    stride: int = 0

    def take(self, rows: Array) -> Array:
        """`rows` ascend. They are read and not mapped, so a file that shrinks gives an error and no crash."""
        stride = self.stride or self.dtype.itemsize
        data = np.empty(len(rows) * stride, np.uint8)
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
        ends = np.append(starts[1:], len(rows))[: len(starts)]
        view, padding = data.data, stride - self.dtype.itemsize
        try:
            with BufferedReader(FileIO(self.path), 1 << 10) as file:
                for start, end, row in zip(
                    starts.tolist(), ends.tolist(), rows[starts].tolist(), strict=True
                ):
                    file.seek(self.offset + row * stride)
                    if file.readinto(view[start * stride : end * stride]) < (end - start) * stride - padding:
                        raise changed(self.name)
        except OSError as error:
            raise SplatError(f"{self.name}: it cannot be read ({error.strerror})") from None
        row_type = np.dtype({"names": ["row"], "formats": [self.dtype], "itemsize": stride})
        return np.frombuffer(data, row_type)["row"] if stride else np.zeros(len(rows), self.dtype)


@dataclass(frozen=True)
class Staging:
    folder: Path
    options: ReadOptions
    progress: Callable[[float], None]

    def _blocks(self, file: Source) -> Iterator[bytes]:
        size = file.size(self.options)
        if isinstance(file, ZipMember):
            blocks = file.blocks(self.options, 0, size, BLOCK_BYTES)
        else:
            blocks = (file.read_range(self.options, at, BLOCK_BYTES) for at in range(0, size, BLOCK_BYTES))
        for number, block in enumerate(blocks):
            self.progress(number * BLOCK_BYTES / size)
            yield block

    def local(self, file: Source) -> str:
        """The path of the file itself, or of a copy."""
        if isinstance(file, LocalFile):
            file.size(self.options)  # refuses a link that leads out of the scene's folder
            return file.local_path
        return self.write(file.name, self._blocks(file))

    def write(self, key: object, blocks: Iterable[bytes]) -> str:
        """`blocks` are not asked for if the file is there already. It appears whole or not at all."""
        path, partial = self.folder / digest(key)[:32], self.folder / uuid.uuid4().hex
        if not path.is_file():
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    file.writelines(blocks)
                if not path.is_file():
                    os.replace(partial, path)
            finally:
                partial.unlink(missing_ok=True)
        return str(path)
