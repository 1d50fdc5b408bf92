"""The island, and the round slab of sea that it stands in."""

from dataclasses import replace

import numpy as np

from splat_addon.core.arrays import Array

from .shapes import Cloud, join, mix, noise, ramp, rgb, surface, unit, vectors

SEA_RADIUS = 29.0
LIGHTHOUSE = (12.0, -1.0)
# x, y and heading.
COTTAGES = ((-8.5, -4.6, 0.35), (-2.6, -2.2, -0.15), (-13.2, -1.2, 0.9))
PIER = (-5.5, -8.6)
_PATH = np.array([PIER, (-5.4, -6.6), (-2.5, -5.2), (1.5, -3.6), (4, -0.6), (7.5, -0.6), (10.4, -2.4)])


def height(x: Array, y: Array) -> Array:
    def hill(centre_x: float, centre_y: float, width: float, depth: float) -> Array:
        return np.hypot((x - centre_x) / width, (y - centre_y) / depth)

    rough = noise(x / 6, y / 6, 1, 4)
    crag = noise(x / 2.2, y / 2.2, 2, 4)
    shore = hill(-1.5, 1.5, 19.5, 14.5) + 0.1 * rough + 0.26 * np.exp(-(hill(-3, -13, 6, 5) ** 2))
    z = 1.5 * ramp(shore, 1.06, 0.72) - 0.35 - 4.5 * ramp(shore, 0.92, 1.65)
    z += (8.5 + 1.5 * rough + 0.7 * crag) * np.exp(-(hill(-4, 7.5, 7.5, 4.8) ** 2))
    headland = hill(*LIGHTHOUSE, 6.6, 6.2) + 0.15 * crag
    plateau = np.maximum(ramp(headland, 1.08, 0.8), 0.97 * ramp(hill(10, 0, 12, 6), 1.0, 0.25))
    z += (5.2 + 0.15 * rough - z) * plateau
    for stack_x, stack_y, radius, top in ((20.5, -7, 1.9, 3.4), (17, -11, 1.4, 1.7), (-22, -7, 1.6, 1.3)):
        z += (top + 0.7 * crag - z) * ramp(hill(stack_x, stack_y, radius, radius) + 0.3 * crag, 1.25, 0.4)
    return z


def slope(x: Array, y: Array) -> Array:
    return np.hypot(height(x + 0.2, y) - height(x - 0.2, y), height(x, y + 0.2) - height(x, y - 0.2)) / 0.4


def distance_to_path(x: Array, y: Array) -> Array:
    offset = np.stack([x, y], axis=-1)[:, None] - _PATH[:-1]
    step = np.diff(_PATH, axis=0)
    along = np.clip((offset * step).sum(-1) / (step * step).sum(-1), 0, 1)
    return np.linalg.norm(offset - along[..., None] * step, axis=-1).min(axis=1)


def ground() -> Cloud:
    def shape(u: Array, v: Array) -> Array:
        x, y = (u - 0.5) * 50, (v - 0.5) * 40
        return vectors(x, y, height(x, y))

    # A grid seen from above is stretched on cliffs, so they get a finer one.
    gentle, steep = (surface(shape, 50 / step, 40 / step, _ground_colour) for step in (0.11, 0.06))
    cloud = join([gentle[gentle.normal[:, 2] > 0.5], steep[steep.normal[:, 2] < 0.56]])
    return cloud[cloud.position[:, 2] > -0.05]


def _ground_colour(position: Array, normal: Array) -> Array:
    x, y, z = position.T
    patches, grain = noise(x / 3, y / 3, 3), noise(x * 3 + z * 2, y * 3 - z * 2.5, 4)
    grass = mix(rgb(0x4F8432), rgb(0x9DB548), ramp(patches + 0.4 * grain, -0.7, 0.7))
    sand = mix(rgb(0xC2A678), rgb(0xF0DDB0), ramp(z, 0.02, 0.2))
    strata = noise((x + y) / 4, z * 2.4 + 0.3 * x, 5)
    rock = mix(rgb(0x6B625E), rgb(0xBFAE98), ramp(strata + 0.3 * grain, -0.7, 0.7))
    rock = mix(rgb(0x3A3B36), rock, ramp(z + 0.2 * grain, 0.1, 0.7))
    colour = mix(sand, grass, ramp(z + 0.2 * patches + 0.08 * grain, 0.8, 0.95))
    colour = mix(colour, rgb(0xD2B88A), ramp(distance_to_path(x, y) + 0.12 * grain, 0.55, 0.35))
    bare = np.maximum(ramp(normal[:, 2] + 0.1 * grain, 0.7, 0.58), ramp(z + patches, 7.6, 8.6))
    return mix(colour, rock, bare)


def water(position: Array, fade: Array) -> tuple[Array, Array]:
    """The sea's colours and normals. `fade` flattens waves where they are too small to sample."""
    x, y, _ = position.T

    def waves(x: Array, y: Array) -> Array:
        return noise((x + 0.4 * y) / 3.2, (y - 0.2 * x) / 1.1, 6) * (1 - fade)

    depth, swell = -height(x, y), waves(x, y)
    normal = unit(vectors(swell - waves(x + 0.2, y), swell - waves(x, y + 0.2), 1.6))
    colour = mix(rgb(0xB9DDBE), rgb(0x35BDB6), ramp(depth, 0, 0.9))
    colour = mix(colour, rgb(0x17749C), ramp(depth + 0.5 * noise(x / 3, y / 3, 7), 0.6, 4.2))
    colour = mix(colour, rgb(0x8CC4DC), 0.3 * ramp(swell, 0.2, 0.9))
    lace = noise(x * 1.6, y * 1.6, 8)
    surf = ramp(np.sin(depth * 9 + 2 * lace), 0.6, 1) * ramp(depth, 1.2, 0.2) * ramp(lace, -0.5, 0.3)
    return mix(colour, rgb(0xFFFFFF), np.maximum(0.7 * surf, ramp(depth + 0.1 * lace, 0.13, 0.03))), normal


def sea() -> Cloud:
    def square(u: Array, v: Array) -> Array:
        return vectors(2 * u - 1, 2 * v - 1, 0) * SEA_RADIUS

    def wall(u: Array, v: Array) -> Array:
        return vectors(np.cos(u * 2 * np.pi) * SEA_RADIUS, np.sin(u * 2 * np.pi) * SEA_RADIUS, 2.5 * v - 2.7)

    top = surface(square, SEA_RADIUS / 0.09, SEA_RADIUS / 0.07, rgb(0))
    x, y, _ = top.position.T
    top = top[(np.hypot(x, y) < SEA_RADIUS + 0.1) & (height(x, y) < 0.08)]
    colour, normal = water(top.position, np.zeros(len(top.position)))
    side = surface(wall, 500, 10, lambda p, _: mix(rgb(0x0A2C50), rgb(0x17749C), ramp(p[:, 2], -2.7, 0)))
    return join([replace(top, colour=colour, normal=normal, covariance=1.35 * top.covariance), side])
