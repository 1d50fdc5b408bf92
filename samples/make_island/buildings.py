"""The lighthouse, the village and its boats."""

from collections.abc import Iterator

import numpy as np

from splat_addon.core.arrays import Array

from .land import COTTAGES, LIGHTHOUSE, PIER, height
from .shapes import Cloud, join, lathe, mix, panel, pole, ramp, rgb, surface, vectors

_WHITE, _RED, _IRON, _WOOD, _GLASS = map(rgb, (0xF6F1E6, 0xCC3A2E, 0x2E3238, 0x8E6C48, 0x26384A))


def buildings() -> Iterator[Cloud]:
    yield _lighthouse().placed(_on_ground(*LIGHTHOUSE), -2.0)
    colours = ((0xF6F1E6, 0xB8502F), (0xEFC968, 0x55606E), (0xB8453A, 0x4A4F58))
    for (x, y, heading), (wall, roof) in zip(COTTAGES, colours, strict=True):
        yield _cottage(rgb(wall), rgb(roof)).placed(_on_ground(x, y), heading)
    yield _pier().placed((*PIER, 0), 0.12)
    yield _boat(rgb(0x2F62A8)).placed((-3.0, -14.2, 0), 1.75)
    yield join([_boat(_RED), _sails()]).placed((6.5, -17.0, 0), 0.3)


def _on_ground(x: float, y: float) -> Array:
    return vectors(x, y, height(np.array(x), np.array(y)))


def _lighthouse() -> Cloud:
    def stripes(position: Array, _: Array) -> Array:
        x, y, z = position.T
        colour = mix(_WHITE, _RED, np.floor(z / 1.6) % 2)
        window = (np.abs(y) < 0.2) & (np.abs(z % 3.2 - 0.8) < 0.32) & (z > 2)
        door = (np.abs(y) < 0.34) & (z < 1.45)
        return mix(colour, _GLASS, (x > 0) & (window | door))

    def lantern(position: Array, _: Array) -> Array:
        bars = np.cos(8 * np.arctan2(position[:, 1], position[:, 0])) > 0.88
        return mix(3 * rgb(0xFFD978), _IRON, bars)

    posts = (
        pole(0.015, 0.6, _IRON).placed((1.35, 0, 8.3)).placed((0, 0, 0), i * np.pi / 7) for i in range(14)
    )
    return join(
        [
            lathe([(1.75, -0.5), (1.75, 0.25), (1.4, 0.3)], rgb(0x9A948C), 0.09),
            lathe([(1.42, 0.25), (0.92, 7.9), (1.3, 8.15)], stripes),
            lathe([(1.42, 8.15), (1.42, 8.3), (0.7, 8.3)], _IRON),
            lathe([(1.35, 8.88), (1.35, 8.92)], _IRON),
            lathe([(0.72, 8.3), (0.72, 9.6)], lantern, 0.05),
            lathe([(0.98, 9.55), (0.6, 10.05), (0.08, 10.4), (0.03, 11)], _RED),
            *posts,
        ]
    )


def _cottage(wall: Array, roof: Array) -> Cloud:
    half_length, half_width, eaves, ridge = 1.9, 1.25, 1.7, 2.9

    def facade(position: Array, normal: Array) -> Array:
        x, y, z = position.T
        front = np.abs(normal[:, 1]) > 0.5
        window = np.maximum(np.abs(np.where(front, np.abs(x) - 1.15, y)), np.abs(z - 0.95))
        colour = mix(mix(wall, _WHITE, window < 0.38), _GLASS, window < 0.29)
        return mix(colour, rgb(0x2F5E62), front & (np.abs(x) < 0.3) & (z < 1.3))

    def tiles(position: Array, _: Array) -> Array:
        return mix(0.7 * roof, roof, ramp(np.sin(position[:, 2] * 26), -1, 0.3))

    long_wall = panel((-half_length, -half_width, -0.5), (2 * half_length, 0, 0), (0, 0, eaves + 0.5), facade)
    gable = panel((half_length, -half_width, -0.5), (0, 2 * half_width, 0), (0, 0, ridge + 0.5), facade)
    _, y, z = gable.position.T
    gable = gable[z < ridge - 0.08 - (ridge - eaves) * np.abs(y) / half_width]
    rise = np.array([0, half_width, ridge - eaves]) * 1.15
    pitch = panel(vectors(-half_length - 0.2, 0, ridge) - rise, (2 * half_length + 0.4, 0, 0), rise, tiles)
    half = join([long_wall, gable, pitch])
    chimney = lathe([(0.2, 0), (0.2, 0.9), (0, 0.9)], rgb(0x9A8478)).placed((1.1, 0.3, 2.5))
    return join([half, half.placed((0, 0, 0), np.pi), chimney])


def _pier() -> Cloud:
    def planks(position: Array, _: Array) -> Array:
        return mix(0.8 * _WOOD, 1.6 * _WOOD, ramp(np.sin(position[:, 1] * 17), -1, 0))

    piles = (
        pole(0.07, 1.05, 0.5 * _WOOD).placed((x, -y, 0)) for x in (-0.7, 0.7) for y in np.arange(1, 8, 1.5)
    )
    return join([panel((-0.65, -7.2, 0.7), (1.3, 0, 0), (0, 7.2, 0), planks), *piles])


def _boat(paint: Array) -> Cloud:
    def outline(u: Array, width: Array | float, z: Array | float) -> Array:
        along, side = np.cos(u * 2 * np.pi), np.sin(u * 2 * np.pi)
        beam = 0.6 * side * np.abs(side) ** 0.4 * (1 - 0.25 * along)
        return vectors(1.6 * along * width, beam * width, z + 0.15 * (along * width) ** 2)

    def hull(position: Array, _: Array) -> Array:
        return mix(paint, _WHITE, position[:, 2] - 0.06 * position[:, 0] ** 2 > 0.25)

    sides = surface(lambda u, v: outline(u, 0.75 + 0.25 * v, 0.5 * v - 0.1), 110, 9, hull)
    return join([sides, surface(lambda u, v: outline(u, 0.95 - 0.95 * v, 0.32), 70, 10, 1.6 * _WOOD)])


def _sails() -> Cloud:
    def sail(foot: float, tall: float) -> Cloud:
        def shape(u: Array, v: Array) -> Array:
            along = u if foot > 0 else 1 - u
            belly = -0.3 * np.sin(along * np.pi) * (1 - v)
            return vectors(0.25 + np.sign(foot) * 0.08 + foot * along * (1 - v), belly, 0.75 + tall * v)

        return surface(shape, 22, 50, _WHITE)

    return join([pole(0.025, 4.2, _WOOD).placed((0.25, 0, 0.3)), sail(-1.8, 3.6), sail(1.25, 3.0)])
