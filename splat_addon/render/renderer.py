"""Sorts and draws a draw list. One renderer serves every viewport and render in turn."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.view import Projection, View, Window
from ..streaming import sizes
from ..streaming.sizes import FOOTPRINT_BITS, PLACEMENT_BITS, rows_for
from . import device, programs, transfers, variants
from .draw_list import DrawList
from .occluder import Surface
from .programs import SPLATS_PER_INSTANCE, Call, compiled
from .sort import Sorter, TiledSorter
from .spare import SpareMemory
from .textures import LARGEST_FLOAT, GpuMemory, Texture
from .transfers import ListTextures, PoolTextures

FOOTPRINT_BYTES = 32
_SMALLEST_BATCH = 1 << 14
_BATCHES = 16
_STAGED_AHEAD_BYTES = 512 << 10


@dataclass(frozen=True)
class DrawPass:
    """The splats of a list that may touch `window` and whose depth lies in [slab[0], slab[1])."""

    draw_list: DrawList
    view: View
    window: Window
    slab: tuple[float, float] = (-math.inf, math.inf)
    is_rough: bool = False  # depths within one part in 30,000 may count as equal

    @property
    def region(self) -> tuple[int, int, int, int]:
        return self.window.x, self.window.y, self.window.width, self.window.height

    @property
    def signature(self) -> tuple[Hashable, ...]:
        return self.draw_list, self.view.signature, self.window, self.slab, self.is_rough


class Renderer:
    def __init__(self, memory: GpuMemory) -> None:
        self.device = device.describe()
        # The paths that measure faster on a software driver. Tests and benchmarks switch to the others.
        self.suits_software = self.device.software
        self.has_shared_memory = False  # that the self-test has found to work
        self.memory = memory
        self.pool: PoolTextures | None = None
        self.scratch_bytes = 0  # for the footprints, and as much again for staging
        self.work_limit_bytes = 0
        self.splats_processed = 0  # of every list that has been drawn or measured
        self._sorter: Sorter | None = None
        self._is_roomy = False
        self._footprints: Texture | None = None
        self.spare = SpareMemory()
        self._kept: dict[Hashable, DrawList] = {}  # by their owners
        self._incoming: Sequence[DrawList] = ()
        self._listed: DrawList | None = None
        self._list_textures: ListTextures | None = None
        self._placements: Texture | None = None
        self._sorted: Hashable = None
        self._sorted_count = 0

    @property
    def batch_size(self) -> int:
        """A batch costs Python time and its footprints cost memory, so their number is held steady."""
        capacity = self.sorter.capacity
        steady = min(self.scratch_bytes // FOOTPRINT_BYTES, max(_SMALLEST_BATCH, capacity // _BATCHES))
        return max(steady, sizes.large_batch(capacity) * self._is_roomy)

    @property
    def sorter(self) -> Sorter:
        assert self._sorter is not None
        return self._sorter

    @property
    def footprints(self) -> Texture:
        assert self._footprints is not None
        return self._footprints

    @property
    def spans(self) -> Texture:
        assert self._list_textures is not None
        return self._list_textures.spans

    def allow(self, work_bytes: int, scratch_bytes: int) -> None:
        if work_bytes < self.work_limit_bytes or scratch_bytes != self.scratch_bytes:
            self.release_work()
        self.work_limit_bytes, self.scratch_bytes = work_bytes, scratch_bytes

    def can_sort(self, draw_list: DrawList) -> bool:
        return self._fits(draw_list, draw_list.splats, is_roomy=False)

    def has_room(self, draw_list: DrawList) -> bool:
        """For the quicker ways of a GPU, which the budget does not plan for."""
        # One sorter serves them all, and must not change its kind twice a frame.
        lists = {draw_list, *self._kept.values()}
        capacity = max(each.splats for each in lists)
        return not self.suits_software and all(self._fits(each, capacity, is_roomy=True) for each in lists)

    def keep_list(self, owner: Hashable, draw_list: DrawList | None, incoming: Sequence[DrawList]) -> None:
        """These stay on the GPU while others are drawn, as far as there is room."""
        self._kept.pop(owner, None)
        self._kept, self._incoming = self._kept | ({owner: draw_list} if draw_list else {}), incoming
        for key in [key for key in self.spare.held if isinstance(key, DrawList) and not self._is_kept(key)]:
            self.spare.free(key)

    def upload_ahead(self, draw_list: DrawList) -> bool:
        """A small part of a list that will be drawn soon. Returns whether to call again."""
        if draw_list not in self.spare.held:
            byte_count = sizes.list_bytes(
                draw_list.span_count, len(draw_list.table_texels), draw_list.directory_words
            )
            if not (draw_list.splats and self.spare.has_room(byte_count)):
                return False
            self.spare.held[draw_list] = ListTextures(self.memory, draw_list)
        textures: ListTextures = self.spare.held[draw_list]
        return textures.upload_some(min(self.scratch_bytes, _STAGED_AHEAD_BYTES))

    def make_room(self) -> None:
        """For all that the budget plans for the list that was last sorted."""
        assert self._listed is not None
        self._leave_room(self._listed, self.sorter.capacity, self._is_roomy)

    def resize_pool(self, slots: int) -> None:
        """Replace the pool with an empty one. Nothing refers to the old one when it goes."""
        self._release_list()
        self.spare.free_all()
        if self.pool is not None:
            self.pool.free()
            self.pool = None
        if slots:
            self.pool = PoolTextures(self.memory, slots)

    def grow_pool(self, slots: int) -> None:
        """Keep the pool's contents. Both pools exist for a moment."""
        old = self.pool
        assert old is not None
        self.pool = PoolTextures(self.memory, slots)
        self.pool.copy_from(old)
        old.free()

    def release_work(self) -> None:
        self._release_list()
        self._release_sorter()
        self.spare.free_all()
        self.spare.limit(0)

    def _release_sorter(self) -> None:
        for holder in (self._sorter, self._footprints):
            if holder is not None:
                holder.free()
        self._sorter = self._footprints = None

    def release_all(self) -> None:
        self.release_work()
        self.resize_pool(0)
        self.memory.free_all()

    def sort(self, draw_pass: DrawPass) -> int:
        """Returns how many elements of the order are to be projected."""
        if draw_pass.draw_list.splats == 0:
            return 0
        if self._sorted != draw_pass.signature:
            self.prepare(draw_pass)
            self._sorted_count = self._sort(draw_pass)
            self._sorted = draw_pass.signature
        return self._sorted_count

    def draw(
        self,
        draw_pass: DrawPass,
        target: Texture,
        surface: Surface | None = None,
        depth: bool = False,
        sums: Texture | None = None,
    ) -> None:
        """Blend the pass over `target`. With `depth`, red and green receive depth and placement.

        `sums` receives what gives the mean depth beside the colour, and needs a `surface`.
        """
        total = self.sort(draw_pass)
        if total == 0:
            return
        batches = self.batches(draw_pass, surface, colour=not depth, depth=depth, has_sums=bool(sums))
        framebuffer = target.framebuffer(sums)
        with device.drawing("ALPHA_PREMULT"), framebuffer.bind():
            for first, count in batches.over(total):
                batches.project(first, count)
                batches.draw(count)

    def batches(
        self, draw_pass: DrawPass, surface: Surface | None, colour: bool, depth: bool, has_sums: bool = False
    ) -> "Batches":
        """For a pass that has just been sorted. With neither colour nor depth, large splats are white."""
        view, draw_list, occluded = draw_pass.view, draw_pass.draw_list, surface is not None
        self.splats_processed += draw_list.splats
        copies = 2 if view.projection == Projection.EQUIRECTANGULAR else 1
        sloped, bands = occluded or depth, draw_list.bands if colour else 0
        project = compiled(variants.PROJECT, PROJECTION=view.projection, BANDS=bands, SLOPED=sloped)
        draw = compiled(
            variants.DRAW_SUMMING if has_sums else variants.DRAW_OCCLUDED if occluded else variants.DRAW,
            SLOPED=sloped,
            DENSE=draw_list.has_cores,
            SPARK=draw_list.has_spark,
        )
        drawing = draw.call(
            region=draw_pass.region,
            depth_mapping=surface.mapping if surface else (0, 0, 0),
            turn=(view.centre[0], abs(view.focal[0]) * math.tau),
            copies=copies,
            paint_depth=int(depth),
            footprints=self.footprints,
            **({"occluder": surface.texture} if surface else {}),
        )
        return Batches(
            compiled(variants.FENCE).call() if device.backend() == "OPENGL" else None,
            project.call(
                paints_large=int(not (colour or depth)),
                order=self.sorter.order,
                footprints=self.footprints,
                **self.scene_inputs(draw_pass),
            ),
            drawing,
            programs.splat_batch(self.suits_software),
            copies,
            min(self.batch_size, self.footprints.width * self.footprints.height // (2 + sloped)),
        )

    def present(self, layer: Texture, is_linear: bool) -> None:
        layer.handle.filter_mode(True)
        programs.fill_framebuffer(
            compiled(variants.PRESENT).call(layer=layer, is_linear=int(is_linear)), "ALPHA_PREMULT"
        )

    def read_words(self, texture: Texture, count: int) -> Array:
        """Of an integer texture that a compute shader has written."""
        if self.device.software and self.suits_software and texture.channels == 1:
            # A software driver finishes each dispatch before it goes on, so no copy is needed.
            return texture.read(-(-count // texture.width)).ravel()[:count]
        return transfers.read_words(self.memory, texture, count, self.scratch_bytes)

    def _is_kept(self, draw_list: DrawList) -> bool:
        return draw_list in self._kept.values() or draw_list in self._incoming

    def _release_list(self) -> None:
        for holder in (self._list_textures, self._placements):
            if holder is not None:
                holder.free()
        self._list_textures = self._placements = self._listed = self._sorted = None

    def prepare(self, draw_pass: DrawPass) -> None:
        """Put its list and its placements on the GPU."""
        draw_list, self._sorted = draw_pass.draw_list, None
        if self._listed is not draw_list:
            if self._listed and self._list_textures and self._is_kept(self._listed):
                self.spare.held[self._listed], self._list_textures = self._list_textures, None
            self._release_list()
            self._list_textures = self.spare.held.pop(draw_list, None)
            self._size_sorter(draw_list)
            self._list_textures = self._list_textures or ListTextures(self.memory, draw_list)
            while self._list_textures.upload_some(self.scratch_bytes):
                pass
            self._listed = draw_list
        elif self._placements:
            self._placements.free()
        placements = draw_list.placement_texels(draw_pass.view)
        self._placements = self.memory.array_of("list", placements, PLACEMENT_BITS)

        texels = 2 * min(self.batch_size, self.sorter.capacity)
        if self._footprints is None or self._footprints.height < rows_for(texels, FOOTPRINT_BITS):
            if self._footprints is not None:
                self._footprints.free()
            self._footprints = self.memory.array("staging", texels, FOOTPRINT_BITS, "RGBA32UI")

    def _bytes(self, draw_list: DrawList, capacity: int, is_roomy: bool) -> int:
        texels = sum(map(sizes.placement_texels, draw_list.placements))
        counts = (draw_list.span_count, len(draw_list.table_texels), draw_list.directory_words, texels)
        return sizes.work_bytes(capacity, *counts) + is_roomy * sizes.roomy_bytes(capacity)

    def _leave_room(self, draw_list: DrawList, capacity: int, is_roomy: bool) -> None:
        self.spare.limit(self.work_limit_bytes - self._bytes(draw_list, capacity, is_roomy))

    def _fits(self, draw_list: DrawList, capacity: int, is_roomy: bool) -> bool:
        return self._bytes(draw_list, capacity, is_roomy) <= self.work_limit_bytes

    def _size_sorter(self, draw_list: DrawList) -> None:
        is_roomy, own, splats = self.has_room(draw_list), self._sorter, draw_list.splats
        kind = TiledSorter if is_roomy and self.has_shared_memory else Sorter
        is_alike = type(own) is kind and is_roomy == self._is_roomy
        if own and is_alike and own.capacity >= splats and self._fits(draw_list, own.capacity, is_roomy):
            capacity = own.capacity
        else:
            self._release_sorter()
            # A little to spare keeps a growing selection from reallocating at every step.
            ample = splats + splats // 64
            capacity = ample if self._fits(draw_list, ample, is_roomy) else splats
        self._leave_room(draw_list, capacity, is_roomy)
        self._sorter, self._is_roomy = self._sorter or kind(self.memory, capacity), is_roomy

    def _sort(self, draw_pass: DrawPass) -> int:
        draw_list, sorter = draw_pass.draw_list, self.sorter
        program = compiled(variants.KEYS, PROJECTION=draw_pass.view.projection, CROPS=draw_list.has_crops)

        def key_pass(key_byte: int, keep_keys: bool) -> None:
            count = draw_list.splats if key_byte else draw_list.span_count * 64
            program.dispatch(
                count,
                region=draw_pass.region,
                slab=np.clip(draw_pass.slab, -LARGEST_FLOAT, LARGEST_FLOAT).tolist(),
                key_byte=key_byte,
                last=draw_list.splats - 1,
                keep_keys=int(keep_keys),
                keys=sorter.spare,
                elements=sorter.order,
                **self.scene_inputs(draw_pass),
            )

        if self.suits_software:
            staging_bytes = self.batch_size * FOOTPRINT_BYTES // 8
            return sorter.sort_on_cpu(draw_list.splats, key_pass, self.read_words, staging_bytes)
        return sorter.sort_on_gpu(draw_list.splats, key_pass, first_byte=int(draw_pass.is_rough))

    def scene_inputs(self, draw_pass: DrawPass) -> dict[str, Any]:
        assert self.pool is not None and self._list_textures is not None
        view = draw_pass.view
        return {
            "lens": (*view.focal, *view.centre),
            "picture": (view.width, view.height, view.near, min(view.far, LARGEST_FLOAT)),
            "tangent_limits": view.tangent_limits,
            "largest_radius": view.largest_radius,
            **self.pool.bindings,
            "spans": self._list_textures.spans,
            "tables": self._list_textures.tables,
            "placements": self._placements,
        }


@dataclass(frozen=True)
class Batches:
    # OpenGL lets a dispatch overwrite the footprints while the draw before it still reads them.
    fence: Call | None
    projection: Call
    drawing: Call
    geometry: Any
    copies: int  # of each splat
    size: int  # the most splats in one

    def over(self, total: int) -> list[tuple[int, int]]:
        """The first and the count of each."""
        return [(first, min(self.size, total - first)) for first in range(0, total, self.size)]

    def project(self, first: int, count: int) -> None:
        if self.fence:
            self.fence.dispatch(1)
        self.projection.dispatch(count, first=first, count=count)

    def draw(self, count: int) -> None:
        """Into the bound framebuffer."""
        instances = -(-count * self.copies // SPLATS_PER_INSTANCE)
        self.drawing.draw(self.geometry, instances, count=count)
