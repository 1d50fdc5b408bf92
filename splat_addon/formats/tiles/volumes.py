"""Bounding volumes. Each is twelve numbers, and a kind."""

from enum import IntEnum

import numpy as np

from ...core import globe
from ...core.arrays import Array
from ..documents import Fields

LARGEST = 1e12
_GRID = np.linspace(0, 1, 5)


class Volume(IntEnum):
    BOX = 0  # a centre, and three half-axes
    REGION = 1  # west, south, east and north in radians; the lowest and the highest height


def finite_numbers(owner: Fields, key: str, count: int) -> list[float]:
    numbers = owner.numbers(key)
    if len(numbers) != count or not all(abs(number) < LARGEST for number in numbers):
        raise owner.error(key, f"must be {count} finite numbers")
    return numbers


def read_volume(tile: Fields) -> tuple[Volume, list[float]]:
    volume = tile.child("boundingVolume")
    if volume.has("box"):
        return Volume.BOX, finite_numbers(volume, "box", 12)
    if volume.has("region"):
        west, south, east, *rest = finite_numbers(volume, "region", 6)
        return Volume.REGION, [west, south, east + 2 * np.pi * (east < west), *rest, *[0.0] * 6]
    if volume.has("sphere"):
        *centre, radius = finite_numbers(volume, "sphere", 4)
        return Volume.BOX, [*centre, *(radius * np.eye(3)).ravel()]
    raise tile.error("boundingVolume", "has no box, region or sphere")


def middle_of(kind: Volume, numbers: list[float], transform: Array) -> Array:
    if kind == Volume.BOX:
        return np.asarray(transform[:3] @ (*numbers[:3], 1))
    west, south, east, north, low, high = numbers[:6]
    return globe.to_ecef(*np.array([west + east, south + north, low + high]) / 2)


def boxes(kinds: Array, numbers: Array, matrices: Array, from_ecef: Array) -> tuple[Array, Array]:
    """Middles and half-sizes in file coordinates, to which `matrices` take boxes."""
    linear = matrices[:, :3, :3]
    middle = np.einsum("nij,nj->ni", linear, numbers[:, :3]) + matrices[:, :3, 3]
    half = np.abs(numbers[:, 3:].reshape(-1, 3, 3) @ linear.swapaxes(1, 2)).sum(axis=1)
    if (is_region := kinds == Volume.REGION).any():
        west, south, east, north, low, high = numbers[is_region, :6].T[..., None]
        across, along, up = (each.ravel() for each in np.meshgrid(_GRID, _GRID, (0, 1)))
        points = globe.to_ecef(
            west + across * (east - west), south + along * (north - south), low + up * (high - low)
        )
        points = points @ from_ecef[:3, :3].T + from_ecef[:3, 3]
        # The ground bulges between the points.
        bulge = globe.RADIUS * ((east - west) ** 2 + (north - south) ** 2) / (8 * (len(_GRID) - 1) ** 2)
        middle[is_region] = (points.min(axis=1) + points.max(axis=1)) / 2
        half[is_region] = np.ptp(points, axis=1) / 2 + bulge
    return middle, half


def subdivided(kind: Volume, numbers: list[float], places: Array, shares: Array) -> Array:
    """The parts that begin at these shares of its three sides, and span `shares` of them."""
    parts = np.zeros((len(places), 12))
    if kind == Volume.BOX:
        axes = np.reshape(numbers[3:], (3, 3))
        parts[:, :3] = numbers[:3] + (2 * places + shares - 1) @ axes
        parts[:, 3:] = (shares[..., None] * axes).reshape(-1, 9)
    else:
        low, high = np.take(numbers, [(0, 1, 4), (2, 3, 5)])
        parts[:, [0, 1, 4]], parts[:, [2, 3, 5]] = (
            low + at * (high - low) for at in (places, places + shares)
        )
    return parts
