"""Small image filters on (h, w) and (h, w, channels) arrays."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array


def neighbours(image: Array) -> Iterator[Array]:
    """The nine copies of an (h, w) image that are shifted by at most one pixel."""
    height, width = image.shape
    padded = np.pad(image, 1, mode="edge")
    return (padded[y : y + height, x : x + width] for y in range(3) for x in range(3))


def local_minimum(image: Array) -> Array:
    lowest = image.copy()
    for shifted in neighbours(image):
        np.minimum(lowest, shifted, out=lowest)
    return lowest


def spread_minimum(depth: Array, levels: int) -> Array:
    """Fill infinite pixels with the smallest value nearby, up to about 2 ** (levels + 1) pixels away."""
    for _ in range(2):
        depth = np.where(np.isfinite(depth), depth, local_minimum(depth))
    if levels and min(depth.shape) > 1:
        coarse = spread_minimum(_blocks(depth).min(axis=(1, 3)), levels - 1)
        depth = np.where(np.isfinite(depth), depth, _doubled(coarse, depth.shape))
    return depth


def inpaint(color: Array, known: Array) -> Array:
    """Replace the pixels that are not `known` by the mean of the nearest ones that are."""
    if known.all() or not known.any():
        return color
    counts = _blocks(known).sum(axis=(1, 3), dtype=np.float32)
    sums = _blocks(color * known[..., None]).sum(axis=(1, 3))
    coarse = inpaint(sums / np.maximum(counts, 1)[..., None], counts > 0)
    return np.where(known[..., None], color, _doubled(coarse, known.shape))


def box_blur(color: Array, radius: int) -> Array:
    size = 2 * radius + 1
    for _ in range(2):
        padded = np.pad(color, ((radius + 1, radius), (0, 0), (0, 0)), mode="edge")
        sums = np.cumsum(padded, axis=0, dtype=np.float64)
        color = ((sums[size:] - sums[:-size]) / size).astype(np.float32).swapaxes(0, 1)
    return color


def _blocks(image: Array) -> Array:
    """The image as (h / 2, 2, w / 2, 2, ...)."""
    height, width, *channels = image.shape
    even = np.pad(image, [(0, height % 2), (0, width % 2), *[(0, 0)] * len(channels)], mode="edge")
    return even.reshape(even.shape[0] // 2, 2, even.shape[1] // 2, 2, *channels)


def _doubled(image: Array, shape: tuple[int, ...]) -> Array:
    return image.repeat(2, axis=0).repeat(2, axis=1)[: shape[0], : shape[1]]
