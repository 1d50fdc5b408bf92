"""Pickles for the planning worker. Assets and rules travel by name, and large arrays in a mapped file.

Reading megabytes from a pipe would be a hitch of its own.
"""

import io
import mmap
import os
import pickle
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...core.asset import Asset
from ...core.rules import Rule

_LARGEST_INLINE = 32 << 10
_ALIGNMENT = 64


class Parcel(NamedTuple):
    pickled: bytes
    path: str = ""
    ranges: tuple[tuple[int, int], ...] = ()

    def unpack(self, named: Mapping[int | str, Asset | Rule]) -> Any:
        """By an asset's number, and a rule's digest."""
        buffers = []
        if self.path:
            # Windows cannot delete a mapped file, but does so with this one once it is unmapped.
            with open(os.open(self.path, os.O_RDONLY | getattr(os, "O_TEMPORARY", 0)), "rb") as file:
                whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            buffers = [whole[start:end] for start, end in self.ranges]
            self.discard()

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, name: int | str) -> Asset | Rule:
                return named[name]

        return Unpickler(io.BytesIO(self.pickled), buffers=buffers).load()

    def discard(self) -> None:
        if self.path:
            with suppress(OSError):
                Path(self.path).unlink()


def pack(value: object, number_of: Callable[[Asset], int]) -> Parcel:
    large: list[memoryview] = []

    def stays_inline(buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes > _LARGEST_INLINE:
            large.append(buffer.raw())
        return not is_large

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: object) -> int | str | None:
            if isinstance(part, Rule):
                return part.digest
            return number_of(part) if isinstance(part, Asset) else None

    Pickler(pickled := io.BytesIO(), pickle.HIGHEST_PROTOCOL, buffer_callback=stays_inline).dump(value)
    if not large:
        return Parcel(pickled.getvalue())
    path = ""
    try:
        descriptor, path = tempfile.mkstemp(prefix="splat-stream-plan-")
        with open(descriptor, "wb") as file:
            ranges = []
            for buffer in large:
                ranges.append((file.tell(), file.tell() + buffer.nbytes))
                file.writelines([buffer, bytes(-buffer.nbytes % _ALIGNMENT)])
        return Parcel(pickled.getvalue(), path, tuple(ranges))
    except OSError:
        # A full disk must not take the picture away.
        Parcel(b"", path).discard()
        Pickler(pickled := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
        return Parcel(pickled.getvalue())
