"""A tiny built-in scene that uses every part of the shaders, and what they must make of it, by numpy."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset, RowTree
from ..core.chunk import (
    LABEL_MASK,
    PAGE_ROWS,
    PALETTE_ENTRY_BYTES,
    SH_C0,
    Chunk,
    Coding,
    Model,
    PositionGrid,
    Rotation,
    Splats,
    unpack,
)
from ..core.placement import Crop, Placement
from ..core.spans import Spans
from ..core.view import Occluder, Projection, View, look_at
from .draw_list import DrawList, ResidentSpans, Table

SIZE = (32, 24)
# Enough for several batches, and for two tiers of the sort's counters.
_CHUNK_PAGES = 6
_ROWS = _CHUNK_PAGES * PAGE_ROWS
_PALETTE_ENTRIES = 64
_MIDDLE = np.array([500_000.3, 4_000_000.7, 100.1])
_NEAR = 3.2
_WALL = 4.1
_WALL_ROUNDING = 2e-3
_CROP_RADIUS = 1.1
_FAINTEST = 1 / 255


@dataclass(frozen=True)
class KnownScene:
    """Its fields are the options that the shaders are compiled with."""

    projection: Projection
    bands: int
    has_crops: bool
    has_cores: bool
    has_spark: bool
    is_occluded: bool

    @cached_property
    def chunks(self) -> list[Chunk]:
        last = Model.SPARK if self.has_spark else Model.STANDARD
        return [
            _chunk(Rotation.SMALLEST_THREE, Model.STANDARD, 1.6 if self.has_cores else 0.9, self.bands),
            _chunk(Rotation.ROTATION_VECTOR, Model.ANTIALIASED, 0.9, self.bands),
            _chunk(Rotation.OCTAHEDRAL, last, 2.0 if self.has_spark else 0.9, self.bands),
        ]

    @cached_property
    def view(self) -> View:
        pose = look_at(np.add(_MIDDLE, (1.1, -3.6, 1.3)), _MIDDLE, (0.2, 0, 1))
        focal = 9.0 if self.projection == Projection.ORTHOGRAPHIC else 36.0
        return View(pose, *SIZE, self.projection, (focal, 0.9 * focal), (16.4, 11.7), _NEAR)

    @cached_property
    def occluder(self) -> Occluder | None:
        depth = np.full(SIZE[::-1], np.inf, np.float32)
        depth[:14, :19] = _WALL
        return Occluder(depth) if self.is_occluded else None

    @cached_property
    def pages(self) -> Array:
        """In the order of their slots: all rows, then each chunk's palette."""
        rows = [
            np.hstack([c.records.view(np.uint32).reshape(_CHUNK_PAGES, -1), c.extras.reshape(-1, PAGE_ROWS)])
            for c in self.chunks
        ]
        palettes = np.concatenate([c.palette.ravel() for c in self.chunks]).view(np.uint32)
        return np.vstack([*rows, np.pad(palettes.reshape(-1, 4 * PAGE_ROWS), ((0, 0), (0, PAGE_ROWS)))])

    @cached_property
    def draw_list(self) -> DrawList:
        slots = np.arange(len(self.chunks) * _CHUNK_PAGES)
        chunk, page = np.divmod(slots, _CHUNK_PAGES)
        masks = np.packbits(self._is_selected, bitorder="little").view(np.uint64)
        spans = Spans(chunk, page, masks, 0 * slots, 0 * slots, 0 * slots)
        crop = np.diag([_CROP_RADIUS] * 3 + [1.0])
        crop[:3, 3] = _MIDDLE
        crops = (Crop(crop, ellipsoid=True),) * self.has_crops
        placement = Placement(Asset("self-test", "", [], RowTree(0, 0)), crops=crops)
        palette = (chunk + page * (chunk == 2)) * (PALETTE_ENTRY_BYTES[self.bands] // 16)
        return DrawList(
            [ResidentSpans(placement, spans, slots, chunk, palette)],
            [Table(c.coding, c.coding) for c in self.chunks],
            np.arange(len(slots), len(self.pages)),
        )

    @cached_property
    def order(self) -> Array:
        """The numbers of the splats that are drawn, far to near."""
        drawn = self._is_selected & (self.depths > _NEAR)
        if self.has_crops:
            drawn &= np.linalg.norm(self._splats.position - _MIDDLE, axis=1) <= _CROP_RADIUS
        numbers = np.flatnonzero(drawn)
        return numbers[np.argsort(-self.depths[numbers])]

    @cached_property
    def depths(self) -> Array:
        return self._depth(self._in_camera)

    @cached_property
    def centres(self) -> Array:
        return self._pixels(self._in_camera)

    @cached_property
    def colours(self) -> Array:
        splats, pose = self._splats, self.view.camera_to_world
        is_parallel = self.projection == Projection.ORTHOGRAPHIC
        rays = np.tile(-pose[:3, 2], (len(splats.sh), 1)) if is_parallel else splats.position - pose[:3, 3]
        basis = _harmonics(rays / np.linalg.norm(rays, axis=1, keepdims=True), self.bands)
        return (0.5 + SH_C0 * splats.f_dc + np.einsum("nk,nkc->nc", basis, splats.sh)).clip(0)

    @cached_property
    def covariances(self) -> Array:
        """(n, 2, 2) in square pixels, before the screen filter."""
        return self._moments[:, :2, :2]

    @cached_property
    def _moments(self) -> Array:
        """(n, 3, 3): the covariances of x, y and depth."""
        splats, step = self._splats, 1e-4
        w, v = splats.rotation_wxyz[:, None, :1], splats.rotation_wxyz[:, None, 1:]
        axes = np.eye(3) + 2 * np.cross(v, np.cross(v, np.eye(3)) + w * np.eye(3))
        axes = axes * splats.scale[..., None] @ self.view.world_to_camera[:3, :3].T
        tips = self._in_camera[:, None] + step * axes
        on_screen = (
            np.dstack(
                [
                    self._pixels(tips) - self.centres[:, None],
                    self._depth(tips) - self._depth(self._in_camera[:, None]),
                ]
            )
            / step
        )
        return on_screen.transpose(0, 2, 1) @ on_screen

    @cached_property
    def is_decided(self) -> Array:
        """False for the pixels in which rounding may put a splat on either side of the wall."""
        if self.occluder is None:
            return np.ones(SIZE[::-1], bool)
        is_close = np.abs(self._pixel_depths - self.occluder.depth.ravel()) < _WALL_ROUNDING
        return ~(is_close & (self._alphas > 0)).any(axis=0).reshape(SIZE[::-1])

    def picture(self, of_depth: bool) -> Array:
        """Premultiplied RGBA, bottom row first. With `of_depth`, red holds the depth."""
        values = np.column_stack([self.colours * (not of_depth), np.ones(len(self.colours))]).astype(
            np.float32
        )
        picture = np.einsum("np,nc->pc", self._shares, values[self.order[::-1]])
        if of_depth:
            picture[:, 0] = np.einsum("np,np->p", self._shares, self._pixel_depths)
        return picture.reshape(*SIZE[::-1], 4)

    def depth_quantile(self, share: float) -> Array:
        reached = np.cumsum(self._shares, axis=0)
        first = (reached >= share * reached[-1]).argmax(axis=0)
        return np.take_along_axis(self._pixel_depths, first[None], axis=0).reshape(SIZE[::-1])

    @cached_property
    def _pixel_depths(self) -> Array:
        """(splats from near to far, pixels)."""
        numbers = self.order[::-1]
        slope = np.linalg.solve(self._filtered[numbers], self._moments[numbers, :2, 2:]).astype(np.float32)
        x, y = self._offsets(numbers)
        deeper = (slope[:, :1] * x + slope[:, 1:] * y).reshape(len(numbers), -1)
        depth = self.depths[numbers, None].astype(np.float32)
        if self.projection == Projection.PERSPECTIVE:
            deeper /= np.maximum(1 - deeper / depth, 0.25)
        return depth + deeper

    @cached_property
    def _models(self) -> Array:
        return np.repeat([chunk.coding.model for chunk in self.chunks], _ROWS)

    @cached_property
    def _filtered(self) -> Array:
        return self.covariances + np.where(self._models == Model.ANTIALIASED, 0.1, 0.3)[
            :, None, None
        ] * np.eye(2)

    def _offsets(self, numbers: Array) -> tuple[Array, Array]:
        x, y = (
            (np.arange(size) + 0.5 - self.centres[numbers, axis, None]).astype(np.float32)
            for axis, size in enumerate(SIZE)
        )
        return x[:, None, :], y[:, :, None]

    @cached_property
    def _shares(self) -> Array:
        """(splats from near to far, pixels): how much of each pixel a splat contributes."""
        alpha = self._alphas.copy()
        if self.occluder is not None:
            alpha *= self._pixel_depths <= self.occluder.depth.ravel()
        alpha[1:] *= np.cumprod(1 - alpha[:-1], axis=0)
        return alpha

    @cached_property
    def _alphas(self) -> Array:
        numbers = self.order[::-1]
        model, blurred = self._models[numbers], self._filtered[numbers]
        bare, opacity = self.covariances[numbers], self._splats.opacity[numbers].astype(np.float32)
        energy = np.sqrt(np.linalg.det(bare) / np.linalg.det(blurred)).astype(np.float32)
        inverse = np.linalg.inv(blurred).astype(np.float32)[..., None, None]
        x, y = self._offsets(numbers)
        squared = (inverse[:, 0, 0] * x + 2 * inverse[:, 0, 1] * y) * x + inverse[:, 1, 1] * y * y
        # Capped, because the exponential is slow where it underflows.
        squared = squared.reshape(len(numbers), -1).clip(0, 40)

        is_dense = (opacity > 1) & (model == Model.SPARK)
        has_core = (opacity > 1) & ~is_dense
        core = np.sqrt(0.25954949 + 0.53988 * (opacity[has_core, None] - 1)) - 0.50946
        squared[has_core] = ((np.sqrt(squared[has_core]) - 3 * core).clip(0) / (1 - core)) ** 2
        gaussian = np.exp(-0.5 * squared)
        peak = np.minimum(opacity * np.where(model == Model.ANTIALIASED, energy, 1), 1)
        alpha = np.minimum(peak[:, None] * (gaussian - math.exp(-4.5)), 0.99)
        alpha *= alpha >= _FAINTEST

        density, gaussian = (opacity * energy)[is_dense, None], gaussian[is_dense]
        layered = 1 - (1 - gaussian) ** np.exp((density**2 - 1) / math.e)
        dense = np.where(density <= 1, density * gaussian, layered)
        reach = math.sqrt(8) + 0.7 * (opacity[is_dense, None] - 1)
        alpha[is_dense] = dense * (dense >= _FAINTEST / 2) * (squared[is_dense] <= reach**2)
        return alpha

    @cached_property
    def _is_selected(self) -> Array:
        return _noise("selection", len(self.chunks) * _ROWS) > 12

    @cached_property
    def _splats(self) -> Splats:
        return Splats.join([unpack(chunk, np.arange(_ROWS)) for chunk in self.chunks])

    @cached_property
    def _in_camera(self) -> Array:
        pose = self.view.camera_to_world
        return (self._splats.position - pose[:3, 3]) @ pose[:3, :3]

    def _depth(self, points: Array) -> Array:
        is_round = self.projection == Projection.EQUIRECTANGULAR
        return np.linalg.norm(points, axis=-1) if is_round else -points[..., 2]

    def _pixels(self, points: Array) -> Array:
        x, y, depth = points[..., 0], points[..., 1], -points[..., 2]
        if self.projection == Projection.PERSPECTIVE:
            x, y = x / depth, y / depth
        elif self.projection == Projection.EQUIRECTANGULAR:
            x, y = np.arctan2(x, depth), np.arctan2(y, np.hypot(x, depth))
        return np.stack([x, y], axis=-1) * self.view.focal + self.view.centre


def _noise(name: str, count: int) -> Array:
    """The same bytes on every machine. As words, they hold denormals and NaNs."""
    return np.frombuffer(hashlib.shake_128(name.encode()).digest(count), np.uint8).copy()


def _chunk(rotation: Rotation, model: Model, most_opacity: float, bands: int) -> Chunk:
    per_row = rotation == Rotation.OCTAHEDRAL
    entries = _ROWS if per_row else _PALETTE_ENTRIES
    records = _noise(f"records {rotation.name}", _ROWS * 16).reshape(-1, 16)
    extras = _noise(f"extras {rotation.name}", _ROWS * 4).view(np.uint32) & ~np.uint32(LABEL_MASK)
    extras |= np.arange(_ROWS, dtype=np.uint32) * 7 % _PALETTE_ENTRIES
    palette = _noise(f"palette {rotation.name}", entries * PALETTE_ENTRY_BYTES[bands]).reshape(entries, -1)
    ramp = np.linspace(0, 1, 256)[:, None]
    tables = np.array(
        [
            np.hstack([0.03 + ramp * (0.12, 0.05, 0.08), 0.05 + ramp**3 * (most_opacity - 0.05)]),
            np.hstack([ramp, 1 - ramp, ramp**2, 0.3 * ramp - 0.15]),
        ],
        np.float32,
    )
    grid = PositionGrid((-0.69,) * 3, (1.38 / 65535,) * 3, tuple(_MIDDLE.tolist()))
    coding = Coding(_ROWS, grid, rotation, model, tables, bands, entries)
    return Chunk(replace(coding, palette_per_row=per_row), records, extras, palette)


def _harmonics(directions: Array, bands: int) -> Array:
    """(n, coefficients), from the Legendre polynomials and not from the shader's table of constants."""
    x, y, z = directions.T
    columns = [np.zeros((len(z), 0))]
    for degree in range(1, bands + 1):
        legendre = np.polynomial.Legendre.basis(degree)
        for order in range(-degree, degree + 1):
            m = abs(order)
            norm = (2 * degree + 1) / (4 * math.pi) * math.factorial(degree - m) / math.factorial(degree + m)
            turn = (-x - 1j * y) ** m * math.sqrt(norm * (2 if m else 1))
            columns.append(legendre.deriv(m)(z) * (turn.imag if order < 0 else turn.real))
    return np.column_stack(columns)
