"""Named arrays and a JSON header in one file that can be mapped.

The layout is the header's length, the header, its checksum, then the arrays. Nothing in it is executed, so
a cache folder can be shared.
"""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..core.arrays import Array

_LENGTH_BYTES = 8
_CHECKSUM_BYTES = 4
_ALIGNMENT = 64


@dataclass(frozen=True)
class StoredArray:
    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def mapped(self) -> Array:
        """Raises OSError or ValueError when the entry has gone or is cut short."""
        if 0 in self.shape:
            return np.zeros(self.shape, self.dtype)
        return np.memmap(self.path, self.dtype, "r", self.offset, self.shape).view(np.ndarray)


def write(file: BinaryIO, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    table = [(name, array.dtype.str, array.shape, _checksum(array)) for name, array in arrays.items()]
    text = json.dumps({"header": header, "arrays": table}).encode()
    file.write(len(text).to_bytes(_LENGTH_BYTES) + text + zlib.crc32(text).to_bytes(_CHECKSUM_BYTES))
    for array in arrays.values():
        file.write(bytes(-file.tell() % _ALIGNMENT))
        file.write(array.reshape(-1).view(np.uint8).data)


def read(path: Path, verify: bool = True) -> tuple[dict[str, Any], dict[str, StoredArray]] | None:
    """None for an entry that has gone or is damaged."""
    try:
        with path.open("rb") as file:
            length = min(int.from_bytes(file.read(_LENGTH_BYTES)), path.stat().st_size)
            text = file.read(length)
            if file.read(_CHECKSUM_BYTES) != zlib.crc32(text).to_bytes(_CHECKSUM_BYTES):
                return None
            contents, offset, stored = json.loads(text), file.tell(), {}
        for name, dtype, shape, checksum in contents["arrays"]:
            offset += -offset % _ALIGNMENT
            if np.dtype(dtype).hasobject:
                return None
            stored[name] = StoredArray(path, offset, dtype, tuple(shape))
            array = stored[name].mapped()
            if verify and _checksum(array) != checksum:
                return None
            offset += array.nbytes
        return contents["header"], stored
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _checksum(array: Array) -> int:
    return zlib.crc32(array.reshape(-1).view(np.uint8).data)
