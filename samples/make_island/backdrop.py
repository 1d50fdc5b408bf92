"""The sky and the open sea: the optional environment around the slab."""

from dataclasses import replace

import numpy as np

from splat_addon.core.arrays import Array

from .land import SEA_RADIUS, water
from .light import SUN, shade
from .shapes import Cloud, join, mix, noise, ramp, rgb, surface, unit, vectors

_HORIZON = 700.0
_HAZE = rgb(0xF2E2CE)


def backdrop() -> Cloud:
    return join([_sky(), _open_sea()])


def _sky() -> Cloud:
    def dome(u: Array, v: Array) -> Array:
        # Rows crowd towards the horizon, where the clouds are small.
        turn, rise = u * 2 * np.pi, (0.2 * v + 0.8 * v**3) * np.pi / 2 - 0.02
        return vectors(np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)) * _HORIZON

    def paint(position: Array, _: Array) -> Array:
        direction = unit(position)
        x, y, z = direction.T
        colour = mix(rgb(0x4A8AD0), _HAZE, np.exp(-np.maximum(z, 0) * 11))
        cover = noise(1.3 * x / (z + 0.14), 1.3 * y / (z + 0.14), 11, 4)
        colour = mix(colour, rgb(0xFFF3E6), 0.9 * ramp(cover, 0.05, 0.7) * ramp(z, 0.01, 0.07))
        return mix(colour, rgb(0xFFF6DC), np.exp(30 * (direction @ SUN - 1)))

    # Wider splats than usual, or their grid would show in the smooth sky.
    cloud = surface(dome, 300, 64, paint)
    return replace(cloud, covariance=2.2 * cloud.covariance)


def _open_sea() -> Cloud:
    def ring(u: Array, v: Array) -> Array:
        radius = (SEA_RADIUS - 0.2) * (_HORIZON / SEA_RADIUS) ** (0.25 * v + 0.75 * v**3)
        return vectors(np.sin(u * 2 * np.pi) * radius, np.cos(u * 2 * np.pi) * radius, 0)

    cloud = surface(ring, 330, 100, rgb(0))
    distance = np.linalg.norm(cloud.position, axis=1)
    colour, normal = water(cloud.position, 0.8 * ramp(distance, 35, 120))
    everything = np.ones(len(distance))
    lit = shade(replace(cloud, colour=colour, normal=normal), everything, everything)
    haze = 1 - np.exp(-np.maximum(distance - SEA_RADIUS, 0) / 900)
    return replace(lit, colour=mix(lit.colour, rgb(0xB4CEDC), haze), covariance=1.7 * lit.covariance)
