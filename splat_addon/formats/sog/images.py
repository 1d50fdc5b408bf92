"""Lossless images as arrays of whole pixels: red is the lowest byte and alpha the highest."""

import io
import struct

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.errors import SplatError
from ..diagnosis import failed_download

_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_DAMAGED = "the image is truncated or damaged"
_LOSSY = "which scrambles splats; SOG needs lossless images, so use the original files"


def image_size(name: str, data: bytes) -> tuple[int, int]:
    """Width and height, read from the header so that an image is refused before it takes memory."""
    try:
        if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
            width, height = _webp_size(name, data)
        elif data.startswith(_PNG_MAGIC):
            width, height, bits = struct.unpack_from(">IIB", data, 16)
            if bits > 8:
                raise SplatError(f"{name}: it has {bits} bits a channel, and SOG images have 8")
        elif data.startswith(b"\xff\xd8"):
            raise SplatError(f"{name}: it is a lossy JPEG, {_LOSSY}")
        else:
            raise SplatError(f"{name}: {failed_download(data) or 'it is not a WebP or PNG image'}")
    except struct.error:
        raise SplatError(f"{name}: {_DAMAGED}") from None
    if width * height > limits.IMAGE_PIXELS:
        raise SplatError(
            f"{name}: {width} x {height} is more than the limit of {limits.IMAGE_PIXELS:,} pixels"
        )
    return width, height


def decode_pixels(name: str, data: bytes, size: tuple[int, int]) -> Array:
    """uint32 (pixels,) of an image whose `image_size` is `size`."""
    # Only decoding needs Pillow, and most processes that open a scene never decode.
    from PIL import PngImagePlugin, WebPImagePlugin

    reader = PngImagePlugin.PngImageFile if data.startswith(_PNG_MAGIC) else WebPImagePlugin.WebPImageFile
    try:
        with reader(io.BytesIO(data)) as image:
            if image.size != size:
                raise SplatError(f"{name}: {_DAMAGED}")
            pixels = (image if image.mode == "RGBA" else image.convert("RGBA")).tobytes()
    except (OSError, SyntaxError, ValueError, EOFError, struct.error):
        raise SplatError(f"{name}: {_DAMAGED}") from None
    return np.frombuffer(pixels, "<u4")


def _webp_size(name: str, data: bytes) -> tuple[int, int]:
    if struct.unpack_from("<I", data, 4)[0] + 8 > len(data):
        raise SplatError(f"{name}: the image is truncated")
    position = 12
    # Only a header, a colour profile and the like come before the pixels.
    for _ in range(16):
        kind, length = struct.unpack_from("<4sI", data, position)
        if kind == b"VP8L":
            bits = struct.unpack_from("<I", data, position + 9)[0]
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        if kind == b"VP8 ":
            raise SplatError(f"{name}: it is a lossy WebP, {_LOSSY}")
        if kind == b"ANIM":
            raise SplatError(f"{name}: it is an animation, not one image")
        position += 8 + length + length % 2
    raise SplatError(f"{name}: {_DAMAGED}")
