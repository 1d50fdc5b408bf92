"""Bakes an afternoon sun and the sky into the colours, with shadow maps."""

from dataclasses import replace

import numpy as np

from splat_addon.core.arrays import Array

from .shapes import Cloud, unit, vectors

SUN = unit((-0.72, -0.42, 0.5))
_SUNLIGHT = np.array([1.3, 1.06, 0.76])
_SKYLIGHT = np.array([0.36, 0.45, 0.6])
_SUN_SAMPLES, _SKY_SAMPLES = 8, 40
_TEXEL = 0.22


def bake(cloud: Cloud, random: np.random.Generator) -> Cloud:
    suns = unit(SUN + random.normal(0, 0.015, (_SUN_SAMPLES, 3)))
    turn, rise = np.arange(_SKY_SAMPLES) * 2.4, np.linspace(0.15, 0.98, _SKY_SAMPLES)
    skies = vectors(np.cos(turn) * np.sqrt(1 - rise**2), np.sin(turn) * np.sqrt(1 - rise**2), rise)
    sun = np.mean([_unshadowed(cloud, direction) for direction in suns], axis=0)
    sky = np.mean([_unshadowed(cloud, direction) for direction in skies], axis=0)
    return shade(cloud, sun, sky)


def shade(cloud: Cloud, sun: Array, sky: Array) -> Cloud:
    """`sun` and `sky` are how much of each a splat sees."""
    direct = sun * np.clip(cloud.normal @ SUN, 0, 1)
    light = np.outer(direct, _SUNLIGHT) + np.outer(0.3 + 0.7 * sky, _SKYLIGHT)
    return replace(cloud, colour=cloud.colour * light)


def _unshadowed(cloud: Cloud, direction: Array) -> Array:
    side = unit(np.cross(direction, (0, 0, 1)))
    to_light = np.array([side, np.cross(direction, side), direction]).T

    def locate(position: Array) -> tuple[tuple[Array, ...], Array]:
        local = position @ to_light
        return tuple(np.floor(local[:, :2].T / _TEXEL).astype(int) + 256), local[:, 2]

    nearest = np.full((512, 512), -np.inf)
    np.maximum.at(nearest, *locate(cloud.position))
    # Looking from a little above the surface keeps it from shadowing itself.
    texel, level = locate(cloud.position + 1.2 * _TEXEL * cloud.normal)
    return level + _TEXEL > nearest[texel]
