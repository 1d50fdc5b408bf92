"""A SOG's images to a packed chunk. Bytes are moved as whole pixels and never become floats."""

import io
import struct
from collections.abc import Callable

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.asset import UNBOUNDED
from ...core.chunk import (
    LABEL_MASK,
    LEFT_OUT_SHIFT,
    PAGE_ROWS,
    PALETTE_ENTRY_BYTES,
    SH_COEFFICIENTS,
    Chunk,
    Coding,
    Rotation,
)
from ...core.errors import SplatError
from ..diagnosis import failed_download
from .meta import Meta, model_named

# From a name in meta.json to the name to show and the file's bytes.
type ImageReader = Callable[[str], tuple[str, bytes]]

_RGB = 0x00FFFFFF
_ALPHA = 0xFF000000
# The nearest that bytes come to no rotation: w left out, and the other three at the middle.
_IDENTITY = 0xFC808080
_PALETTE = 5  # its place in `Meta.images`
_PALETTE_COLUMNS = 64
# An image may hold this much padding, however few its splats.
_SPARE_PIXELS = 4096 * 4096
# Rows packed at a time: the temporaries then stay in the processor's cache.
_BATCH_ROWS = 1 << 14
_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_DAMAGED = "the image is truncated or damaged"
_LOSSY = "which scrambles splats; SOG needs lossless images, so use the original files"


def decode(meta: Meta, read_image: ImageReader, model_name: str) -> Chunk:
    count = meta.count
    per_splat = meta.images[:_PALETTE] + meta.images[_PALETTE + 1 :]
    planes = [_splat_pixels(*read_image(file), count) for file in per_splat]
    bands, palette = 0, np.zeros((0, 0), np.uint8)
    if len(meta.images) > _PALETTE:
        bands, palette = _palette(*read_image(meta.images[_PALETTE]), meta.palette_entries)

    padded = -(-count // PAGE_ROWS) * PAGE_ROWS
    words, extras = np.zeros((padded, 4), "<u4"), np.zeros(padded, np.uint32)
    for start in range(0, count, _BATCH_ROWS):
        rows = slice(start, min(start + _BATCH_ROWS, count))
        _pack(meta, [plane[rows] for plane in planes], words[rows], extras[rows])
    records = words.view(np.uint8)

    tables = meta.tables.astype(np.float32)
    _hide_unusable(meta, tables, records[:count], extras[:count], palette[:, : 3 * SH_COEFFICIENTS[bands]])
    tables[0], tables[1] = np.nan_to_num(tables[0], nan=-1.0), np.nan_to_num(tables[1])
    model, warning = model_named(model_name)
    coding = Coding(count, meta.grid, meta.rotation, model, tables, bands, len(palette), warning=warning)
    return Chunk(coding, records, extras, palette)


def check_image(meta: Meta, read_image: ImageReader, index: int) -> None:
    """Raise whatever `decode` would raise for this one of `meta.images`."""
    if index == _PALETTE:
        _palette(*read_image(meta.images[index]), meta.palette_entries)
    else:
        _splat_pixels(*read_image(meta.images[index]), meta.count)


def _splat_pixels(name: str, data: bytes, count: int) -> Array:
    width, height = size = image_size(name, data)
    if width * height < count:
        raise SplatError(f"{name}: {width} x {height} pixels are too small for a count of {count:,} splats")
    if width * height > 4 * count + _SPARE_PIXELS:
        raise SplatError(f"{name}: {width} x {height} pixels are past the limit for {count:,} splats")
    return decode_pixels(name, data, size)


def _palette(name: str, data: bytes, stated_entries: int | None) -> tuple[int, Array]:
    width, height = size = image_size(name, data)
    widths = [_PALETTE_COLUMNS * coefficients for coefficients in SH_COEFFICIENTS]
    if width not in widths[1:]:
        raise SplatError(f"{name}: an SH palette is 192, 512, 960 or 1536 pixels wide, not {width}")
    room = _PALETTE_COLUMNS * height
    if room > limits.PALETTE_ENTRIES:
        raise SplatError(f"{name}: the palette has more than the limit of {limits.PALETTE_ENTRIES:,} entries")
    entries = stated_entries or room
    if entries > room:
        raise SplatError(f"{name}: {width} x {height} pixels are too small for a shN.count of {entries:,}")

    bands = widths.index(width)
    coefficients = SH_COEFFICIENTS[bands]
    pixels = decode_pixels(name, data, size).view(np.uint8).reshape(room, coefficients, 4)[:entries]
    palette = np.zeros((entries, PALETTE_ENTRY_BYTES[bands]), np.uint8)
    for channel in range(3):
        palette[:, channel : 3 * coefficients : 3] = pixels[:, :, channel]
    return bands, palette


def _pack(meta: Meta, planes: list[Array], words: Array, extras: Array) -> None:
    low, high, rotation, scale, colour, *labels = planes
    if labels:
        extras[:] = np.minimum(labels[0] & _RGB, LABEL_MASK) if meta.version == 3 else labels[0] & 0xFFFF
    if meta.rotation is Rotation.SMALLEST_THREE:
        if rotation.min() < 252 << 24:
            rotation = np.where(rotation < 252 << 24, _IDENTITY, rotation)
        extras |= (rotation >> 24 & 3) << LEFT_OUT_SHIFT
    words[:, 0] = low & _RGB | rotation << 24
    words[:, 1] = high & _RGB | rotation << 16 & _ALPHA
    words[:, 2] = scale & _RGB | rotation << 8 & _ALPHA
    words[:, 3] = colour


def _hide_unusable(meta: Meta, tables: Array, records: Array, extras: Array, palette: Array) -> None:
    """Give no opacity to splats whose colour or position is not finite. Sound files skip every pass."""
    hidden = np.zeros(len(records), bool)
    bad_colour, bad_sh = np.isnan(tables[1, :, :3]), np.isnan(tables[1, :, 3])
    if bad_colour.any():
        hidden |= bad_colour[records[:, 12:15], np.arange(3)].any(axis=1)
    if bad_sh.any():
        bad_entry = np.append(bad_sh[palette].any(axis=1), False)
        hidden |= bad_entry[np.minimum(extras & LABEL_MASK, len(palette))]
    if np.abs(meta.grid.positions(np.array([[0], [65535]]))).max() > UNBOUNDED:
        positions = meta.grid.positions(records[:, 0:3] + 256.0 * records[:, 4:7])
        hidden |= (np.abs(positions) > UNBOUNDED).any(axis=1)
    if not hidden.any():
        return
    if tables[0, 0, 3] > 0:
        # Version 1 has no byte for zero, so its faintest splats move up a step to free one.
        np.maximum(records[:, 15], 1, out=records[:, 15])
        tables[0, 0, 3] = 0
    records[hidden, 15] = 0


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
