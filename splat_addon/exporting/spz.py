"""SPZ version 3, which Blender, the converter and Niantic's library all read."""

import gzip
import math
import struct
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from ..core.arrays import Array
from ..core.chunk import Splats
from ..core.errors import SplatError
from ..formats.flat.scan import FlatScan
from ..formats.quantising import smallest_three
from .contents import Contents, Plane, as_bytes, log_scales, without_cores

_VERSION, _POSITION_BITS, _MOST_FRACTIONAL_BITS = 3, 24, 23
# Further bits would only store noise, which does not compress.
_STEPS_PER_SPLAT = 64
_COLOUR_SCALE = 0.15
_SMALLEST_SCALE = math.exp(-10)


class SpzWriter:
    def prepare(self, scan: FlatScan, contents: Contents) -> int:
        """The fractional bits of a position."""
        bits = fractional_bits(contents)
        if not contents.resolves(2.0**-bits):
            raise contents.too_far("SPZ")
        return bits

    def planes(self, splats: Splats, prepared: int) -> list[Array]:
        splats = without_cores(splats)
        fixed = np.rint(splats.position * 2**prepared).astype("<i4", order="C")
        kept, word = smallest_three(np.roll(splats.rotation_wxyz, -1, axis=1))
        for component in kept / 127.5 - 1:
            word = (
                word << 10
                | (component < 0) * np.uint32(512)
                | np.rint(np.abs(component) * 511).astype(np.uint32)
            )
        return [
            fixed.view(np.uint8).reshape(-1, 4)[:, :3],
            as_bytes(splats.opacity * 255),
            as_bytes((splats.f_dc * _COLOUR_SCALE + 0.5) * 255),
            as_bytes((log_scales(splats) + 10) * 16),
            word.astype("<u4"),
            as_bytes(splats.sh * 128 + 128),
        ]

    def assemble(self, file: BinaryIO, planes: Sequence[Plane], contents: Contents, prepared: int) -> None:
        fields = (_VERSION, contents.count, contents.sh_bands, prepared, contents.is_antialiased)
        with gzip.GzipFile("", "wb", 4, file, mtime=0) as stream:
            stream.write(b"NGSP" + struct.pack("<IIBBBx", *fields))
            for plane in planes:
                stream.writelines(plane())


def fractional_bits(contents: Contents) -> int:
    if 0 < contents.typical_size < 4 * _SMALLEST_SCALE:
        raise SplatError(f"{contents.name}: its splats are too small for SPZ to hold: scale the scan up")
    if (fitting := _POSITION_BITS - 1 - math.frexp(contents.reach * 1.000001)[1]) < 0:
        raise contents.too_far("SPZ")
    wanted = math.ceil(math.log2(_STEPS_PER_SPLAT / (contents.typical_size or 1e-30)))
    return max(min(fitting, wanted, _MOST_FRACTIONAL_BITS), 0)
