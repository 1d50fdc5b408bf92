"""Surfaces and volumes covered with Gaussians."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from splat_addon.core.arrays import Array

# A standard deviation of this many sample spacings leaves no gaps and little blur.
_OVERLAP = 0.62

type Paint = ArrayLike | Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Cloud:
    position: Array  # (n, 3)
    covariance: Array  # (n, 3, 3)
    normal: Array  # (n, 3), for lighting
    colour: Array  # (n, 3), linear

    def __getitem__(self, chosen: Array) -> "Cloud":
        return Cloud(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def placed(self, at: ArrayLike, heading: float = 0.0) -> "Cloud":
        cos, sin = np.cos(heading), np.sin(heading)
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        position = self.position @ turn.T + np.asarray(at)
        covariance = turn @ self.covariance @ turn.T
        return replace(self, position=position, covariance=covariance, normal=self.normal @ turn.T)


def join(clouds: Iterable[Cloud]) -> Cloud:
    parts = list(clouds)
    return Cloud(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Cloud)))


def vectors(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Array:
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1).astype(np.float64)


def unit(vector: ArrayLike) -> Array:
    return np.asarray(vector) / np.maximum(np.linalg.norm(np.asarray(vector), axis=-1, keepdims=True), 1e-12)


def rgb(code: int) -> Array:
    """The linear colour of an sRGB code such as 0xFF8800."""
    return (np.array([code >> 16, code >> 8 & 255, code & 255]) / 255) ** 2.2


def ramp(value: Array, low: float, high: float) -> Array:
    """0 at `low`, rising smoothly to 1 at `high`."""
    t = np.clip((value - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def mix(a: ArrayLike, b: ArrayLike, amount: Array) -> Array:
    return np.asarray(a) + (np.asarray(b) - np.asarray(a)) * amount[..., None]


def noise(x: Array, y: Array, seed: int, octaves: int = 3) -> Array:
    """Fractal value noise in about -1..1, whose largest features are one unit across."""
    table = np.random.default_rng(seed).uniform(-1, 1, (64, 64))
    total = np.zeros(np.shape(x))
    for octave in range(octaves):
        i, j = np.floor(x).astype(int), np.floor(y).astype(int)
        s, t = ramp(x - i, 0, 1), ramp(y - j, 0, 1)
        for di, dj, weight in (
            (0, 0, (1 - s) * (1 - t)),
            (1, 0, s * (1 - t)),
            (0, 1, t - s * t),
            (1, 1, s * t),
        ):
            total += table[(i + di) % 64, (j + dj) % 64] * weight * 0.5**octave
        x, y = 1.6 * x + 1.2 * y + 7, 1.6 * y - 1.2 * x + 3
    return total * 0.75


def surface(shape: Callable[[Array, Array], Array], columns: float, rows: float, paint: Paint) -> Cloud:
    """Flat Gaussians on a grid over shape(u, v), both in 0..1. They face along d/du x d/dv.

    `paint` is a colour, or a function of the positions and normals.
    """
    columns, rows = max(round(columns), 1), max(round(rows), 1)
    grid = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    u, v = (axis.ravel() for axis in grid)
    position = shape(u, v)
    along = shape(u + 0.5 / columns, v) - shape(u - 0.5 / columns, v)
    across = shape(u, v + 0.5 / rows) - shape(u, v - 0.5 / rows)
    normal = unit(np.cross(along, across))
    covariance = _OVERLAP**2 * (_outer(along) + _outer(across)) + 0.012**2 * np.eye(3)
    colour = paint(position, normal) if callable(paint) else np.asarray(paint)
    return Cloud(position, covariance, normal, np.broadcast_to(colour, position.shape))


def panel(corner: ArrayLike, side: ArrayLike, up: ArrayLike, paint: Paint, spacing: float = 0.075) -> Cloud:
    origin, a, b = np.asarray(corner), np.asarray(side), np.asarray(up)
    counts = np.linalg.norm([a, b], axis=1) / spacing
    return surface(lambda u, v: origin + np.outer(u, a) + np.outer(v, b), counts[0], counts[1], paint)


def lathe(profile: list[tuple[float, float]], paint: Paint, spacing: float = 0.06) -> Cloud:
    """Turns a line of (radius, height) points, from the bottom up, about the z axis."""
    radii, heights = np.transpose(profile)
    lengths = np.concatenate([[0], np.cumsum(np.hypot(np.diff(radii), np.diff(heights)))])

    def shape(u: Array, v: Array) -> Array:
        radius, height = (np.interp(v * lengths[-1], lengths, values) for values in (radii, heights))
        return vectors(radius * np.cos(u * 2 * np.pi), radius * np.sin(u * 2 * np.pi), height)

    return surface(shape, max(2 * np.pi * radii.max() / spacing, 5), lengths[-1] / spacing, paint)


def pole(radius: float, height: float, colour: Array) -> Cloud:
    return lathe([(radius, 0), (radius, height)], colour, spacing=0.1)


def blobs(position: Array, normal: Array, colour: Array, size: float) -> Cloud:
    """Round Gaussians, for foliage."""
    return Cloud(position, np.tile(size**2 * np.eye(3), (len(position), 1, 1)), unit(normal), colour)


def _outer(vector: Array) -> Array:
    return vector[:, :, None] * vector[:, None, :]
