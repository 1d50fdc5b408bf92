"""The light of a scene, and what stands in its way: for shadows on scans, and for relighting them.

Light is a set of samples. Each pixel traces one for each *ray*, from one of `SLOTS` sets that are laid over
the picture in a pattern, and is then averaged with its neighbours. So there is no noise, and nothing random.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from .arrays import Array, spread_points
from .bvh import MOST_BYTES_PER_TRIANGLE, Bvh
from .gamut import LUMA
from .panorama import Panorama

SLOTS, SAMPLE_TEXELS = 16, 4
SKY_RAYS, SOFT_LAMP_RAYS = 64, 4
MOST_LAMPS = 64
_SKY_WIDTH = 256
# Of the sky's samples, this share goes by solid angle: a mesh also sends light back where the sky is dark.
_EVEN_SHARE = 0.25
# The side of a mesh that faces a surface has this much of the light that it would have in the open.
_OPEN_SHARE = 0.7
_GOLDEN = (5**0.5 - 1) / 2


class Emitter(IntEnum):
    SKY, SUN, POINT, AREA = range(4)


@dataclass(frozen=True, eq=False)
class Lamp:
    """It shines down its -Z. A spot is a point with a cone."""

    kind: Emitter
    matrix: Array  # to the world; an area's size is in its X and Y
    power: Array  # the irradiance that it gives straight on, at a distance of 1
    radius: float = 0.0  # for a sun, the tangent of its angular radius
    is_round: bool = True
    cone: tuple[float, float] = (-2.0, -1.0)  # the cosines at which it is dark, and full
    casts_shadows: bool = True

    @property
    def rays(self) -> int:
        return SOFT_LAMP_RAYS if self.kind == Emitter.AREA or self.radius else 1

    @cached_property
    def samples(self) -> Array:
        """(rays * SLOTS, SAMPLE_TEXELS, 4): see shaders/light.frag.glsl."""
        shares, rows = (
            spread_points(np.arange(self.rays * SLOTS) + 0.5),
            np.zeros((self.rays * SLOTS, SAMPLE_TEXELS, 4)),
        )
        axis = -self.matrix[:3, 2] / (np.linalg.norm(self.matrix[:3, 2]) or 1)
        around = np.exp(2j * np.pi * shares[:, 1])
        disc = (np.sqrt(shares[:, 0]) * around).view(np.float64).reshape(-1, 2)
        if self.kind == Emitter.SUN:
            sides = np.linalg.svd(axis[None])[2][1:]
            rows[:, 0, :3] = disc * self.radius @ sides - axis
        elif self.kind == Emitter.AREA:
            rows[:, 0, :3] = (disc / 2 if self.is_round else shares[:, :2] - 0.5) @ self.matrix[:3, :2].T
        else:
            height = 2 * shares[:, 0] - 1
            level = np.sqrt(1 - height**2) * around
            rows[:, 0, :3] = np.column_stack([level.real, level.imag, height]) * self.radius * 0.87
        if self.kind != Emitter.SUN:
            rows[:, 0, :3] += self.matrix[:3, 3]
            rows[:, 0, 3], rows[:, 1, 3] = 1, (self.radius / 2) ** 2 + 1e-8
        rows[:, 1, :3], rows[:, 2], rows[:, 3, :3] = (
            self.power / self.rays,
            (*axis, self.kind),
            (*self.cone, self.casts_shadows),
        )
        return rows


@dataclass(frozen=True, eq=False)
class Sky:
    """The light that was there when the scan was made."""

    samples: Array  # as a lamp's. The first rays, of any power of two, are an even sample too

    @classmethod
    def of(
        cls, panorama: Array, rotation: Array, origin: Array | None = None, depth: Array | None = None
    ) -> "Sky":
        """`panorama` is in Blender's layout, bottom row first. `rotation` takes it to the world.

        With the place where it was taken, and how far away each pixel is, near lights have parallax.
        """
        small = Panorama.of(panorama, depth, _SKY_WIDTH)
        directions, areas, order = small.directions @ rotation.T, small.solid_angles, small.order
        light = small.radiance * areas[:, None]
        luma = light @ LUMA
        chance = (1 - _EVEN_SHARE) * luma / (luma.sum() or 1) + _EVEN_SHARE * areas / areas.sum()
        chance /= chance.sum()

        bits = SKY_RAYS.bit_length() - 1
        strata = (np.arange(SKY_RAYS)[:, None] >> np.arange(bits) & 1) @ 0.5 ** np.arange(1, bits + 1)
        slots = np.arange(SLOTS)
        shifts = ((slots + 0.5) / SLOTS + np.rint(slots * _GOLDEN * SKY_RAYS)) / SKY_RAYS
        picked = order[np.searchsorted(chance[order].cumsum()[:-1], (strata[:, None] + shifts).ravel() % 1)]
        toward, power = directions[picked], light[picked] / (chance[picked, None] * SKY_RAYS)
        solid_angle = areas[picked] / (chance[picked] * SKY_RAYS)
        # A white mesh that hides a sample shows its other side, which is lit by the opposite half of the sky.
        lit = (-toward @ toward.T).clip(0) @ power * (_OPEN_SHARE / (SLOTS * np.pi))
        rows = np.zeros((len(picked), SAMPLE_TEXELS, 4))
        rows[:, 0, :3], rows[:, 1, :3], rows[:, 3, :3] = toward, power, lit * solid_angle[:, None]
        if origin is not None:
            distance = small.distances[picked, None]
            rows[:, 0, :3], rows[:, 0, 3], rows[:, 1, 3:] = origin + toward * distance, 1, (distance / 2) ** 2
            rows[:, 1::2, :3] *= 1.25 * distance[:, None] ** 2
        return cls(rows)


@dataclass(frozen=True, eq=False)
class Caster:
    """A tint is an opaque surface's colour; a negative one is the share of light that passes, negated."""

    bvh: Bvh
    matrix: Array  # to the world
    refracts: bool = False


@dataclass(frozen=True, eq=False)
class Lighting:
    lamps: Sequence[Lamp]
    sky: Sky | None
    meshes: Sequence[Caster]
    surfaces: Sequence[Caster]  # of the scans, by which they shadow themselves from lamps

    @cached_property
    def trees(self) -> list[Bvh]:
        return list(dict.fromkeys(caster.bvh for caster in (*self.meshes, *self.surfaces)))

    @cached_property
    def signature(self) -> Hashable:
        casters = tuple(
            (each.bvh, each.matrix.tobytes(), each.refracts) for each in (*self.meshes, *self.surfaces)
        )
        return tuple(lamp.samples.tobytes() for lamp in self.lamps), self.sky, casters

    def within(self, byte_count: float) -> "Lighting":
        """With casters simple enough to fit."""
        counts = np.sort([len(tree.triangles) for tree in self.trees])
        room = byte_count / MOST_BYTES_PER_TRIANGLE
        if counts.sum() <= room:
            return self
        # The largest give way first.
        most = int(((room - counts.cumsum() + counts) / np.arange(len(counts), 0, -1)).max())
        meshes, surfaces = (
            [replace(each, bvh=each.bvh.within(most)) for each in own] for own in (self.meshes, self.surfaces)
        )
        return replace(self, meshes=meshes, surfaces=surfaces)
