"""Pictures on disk: their 8-bit form, and whether a full disk or a killed job has cut one short."""

import mmap
import os
import struct
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from .arrays import Array

if TYPE_CHECKING:
    from PIL.Image import Image

# Their decoders make do with a part of a file, so it is the end that tells.
_ENDINGS = {b"\x89PNG": b"IEND\xaeB`\x82", b"\xff\xd8\xff": b"\xff\xd9"}
_EXR = b"v/1\x01"
_EXR_MULTI_PART = 0x1000
_TIFF = (b"II*\0", b"MM\0*")


def to_image(color: Array, transparent: bool) -> "Image":
    """`color` is premultiplied RGBA, bottom row first. The image's alpha is straight."""
    from PIL import Image

    if transparent:
        alpha = color[..., 3:]
        pixels = np.divide(color, alpha, out=np.zeros_like(color), where=alpha >= 0.5 / 255)
        pixels[..., 3:] = alpha
        pixels *= 255
    else:
        pixels = color[..., :3] * 255
    pixels += 0.5
    return Image.fromarray(pixels.clip(0, 255, out=pixels).astype(np.uint8)[::-1])


def is_whole(path: Path) -> bool:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for start, ending in _ENDINGS.items():
                if data[: len(start)] == start:
                    return data[-len(ending) :] == ending
            if data[:4] == _EXR:
                return _exr_end(data) <= len(data)
            if data[:4] in _TIFF:
                return _tiff_end(file) <= len(data)
        if path.suffix.lower() == ".png":
            return False
        import imbuf

        return bool(imbuf.load(os.fspath(path)))
    except (OSError, ValueError, LookupError, struct.error):
        return False


def _tiff_end(file: BinaryIO) -> int:
    """Where its last strip ends. Blender fills in the strips that are missing."""
    from PIL import TiffImagePlugin as tiff

    directory = tiff.ImageFileDirectory_v2(file.read(8))
    file.seek(directory.next)
    with warnings.catch_warnings(action="ignore"):
        directory.load(file)
    strips = zip(directory[tiff.STRIPOFFSETS], directory[tiff.STRIPBYTECOUNTS], strict=True)
    return int(max(map(sum, strips)))


def _exr_end(data: mmap.mmap) -> int:
    """Where the last block of scan lines ends. Blender reads a broken multilayer file without an error."""
    is_multi_part, at = bool(struct.unpack_from("<I", data, 4)[0] & _EXR_MULTI_PART), 8
    while data[at] or (is_multi_part and data[at + 1]):
        if data[at]:
            # An attribute is a name, a type, a size and a value.
            at = data.find(b"\0", data.find(b"\0", at) + 1) + 1
            at += 4 + struct.unpack_from("<I", data, at)[0] if at else len(data)
        else:
            at += 1
    at += 1 + is_multi_part
    # The table of blocks ends where the first of them begins.
    first = last = struct.unpack_from("<Q", data, at)[0]
    while (at := at + 8) < first:
        (offset,) = struct.unpack_from("<Q", data, at)
        first, last = min(first, offset), max(last, offset)
    if first != at:
        raise ValueError("the table was never filled in")
    start = last + 8 + 4 * is_multi_part
    return int(start + struct.unpack_from("<I", data, start - 4)[0])
