"""Woods and bushes."""

from collections.abc import Iterator

import numpy as np

from .land import COTTAGES, LIGHTHOUSE, distance_to_path, height, slope
from .shapes import Cloud, blobs, join, mix, pole, rgb, unit, vectors

_LEAVES = ((0x3F7A2C, 0x9CC04A), (0x4C8A34, 0xB4C850), (0xC06A22, 0xF2B840), (0x3F7A2C, 0x86B040))


def plants(random: np.random.Generator) -> Iterator[Cloud]:
    x, y = random.uniform(-20, 18, 1500), random.uniform(-10, 16, 1500)
    z = height(x, y)
    buildings = np.array([LIGHTHOUSE, *(cottage[:2] for cottage in COTTAGES)])
    clearance = np.hypot(x[:, None] - buildings[:, 0], y[:, None] - buildings[:, 1]).min(axis=1)
    fertile = (z > 0.95) & (z < 7) & (slope(x, y) < 1.25) & (distance_to_path(x, y) > 1.2) & (clearance > 2.9)
    taken = np.empty((0, 3))
    for spot, room in zip(vectors(x, y, z)[fertile], clearance[fertile], strict=True):
        if (np.linalg.norm(taken - spot, axis=1) < 1.75).any():
            continue
        taken = np.vstack([taken, spot])
        # Only bushes grow in front of the village and on the windy headland.
        if spot[1] < -0.5 or spot[0] > 8 or room < 3.4:
            if random.random() < 0.6:
                yield _crown(random, random.uniform(0.35, 0.6), 3).placed(spot)
        elif spot[2] > 2.6 and random.random() < 0.85:
            yield _pine(random, random.uniform(2.6, 4.4)).placed(spot)
        else:
            size = random.uniform(0.9, 1.35)
            crown = _crown(random, size, 9).placed((0, 0, 1.7 * size))
            yield join([pole(0.09, 1.5 * size, rgb(0x5A4430)), crown]).placed(spot)


def _pine(random: np.random.Generator, tall: float) -> Cloud:
    count, tiers = int(60 * tall**2), 6
    tier = np.floor(tiers * (1 - np.sqrt(random.random(count))))
    outward, angle = np.sqrt(random.random(count)), random.uniform(0, 2 * np.pi, count)
    radius = 0.29 * tall * (1 - tier / (tiers + 0.4)) * outward * (1 + 0.12 * np.sin(7 * angle + 2 * tier))
    z = tall * (0.36 + 0.128 * tier - 0.2 * outward)
    position = vectors(radius * np.cos(angle), radius * np.sin(angle), z)
    colour = mix(rgb(0x1F4A30), rgb(0x56904A), outward**2 * random.uniform(0.5, 1))
    needles = blobs(position, vectors(np.cos(angle), np.sin(angle), 0.9), colour, 0.062)
    return join([pole(0.08, 0.4 * tall, rgb(0x4A3626)), needles])


def _crown(random: np.random.Generator, size: float, clumps: int) -> Cloud:
    count = int(90 * clumps * size)
    centres = unit(random.normal(size=(clumps, 3))) * size * (0.6, 0.6, 0.45)
    centre = centres[random.integers(clumps, size=count)]
    outward = unit(random.normal(size=(count, 3)) + np.array([0, 0, 0.4]))
    position = centre + outward * size * random.uniform(0.4, 0.55, (count, 1))
    dark, light = _LEAVES[random.integers(len(_LEAVES))]
    colour = mix(rgb(dark), rgb(light), random.uniform(0.2, 0.8, count))
    return blobs(position, outward + centre / size, colour, 0.068)
