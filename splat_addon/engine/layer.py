"""A viewport's picture of the splats, which is kept until what it shows changes."""

import math
import time
from collections.abc import Hashable

from ..core.arrays import Array
from ..core.color_space import for_display
from ..core.lighting import Lighting
from ..core.view import MeshOccluder, View
from ..render import depth_tested, self_test, shading
from ..render.draw_list import DrawList
from ..render.occluder import upload_occluder
from ..render.renderer import DrawPass, Renderer
from ..render.textures import Texture
from ..streaming.memory_plan import TARGET_SHARE
from .messages import Redraw
from .pacing import Pacer

_COLOUR_BYTES = 8
_BYTES_PER_PIXEL = _COLOUR_BYTES + 4  # with the occluder's depth, while it is drawn
_DEPTH_TESTED_BYTES = _COLOUR_BYTES + depth_tested.BYTES_PER_PIXEL


class Layer:
    def __init__(self, renderer: Renderer) -> None:
        self.texture: Texture | None = None
        self._renderer = renderer
        self._depths: depth_tested.LayerDepths | None = None
        self._shading = shading.Shading(renderer)
        self._lighting: Lighting | None = None  # as far as it fits, and is needed
        self._lit: tuple[Hashable, Texture] | None = None
        self._pacer = Pacer()
        self._bytes = self._table_bytes = 0
        self._drawn: Hashable = None
        self._surface_for: Hashable = None
        self._is_linear = False

    def fit(self, redraw: Redraw, most_bytes: float) -> int:
        """Returns the bytes that it may take. A view too large for them is drawn smaller and stretched."""
        was_lit, self._lighting, tables = bool(self._lighting), None, 0
        if redraw.lighting and shading.is_needed(redraw.lighting, redraw.placements):
            self._lighting = redraw.lighting.within(most_bytes * shading.CASTER_SHARE / TARGET_SHARE)
            tables = shading.table_bytes(self._lighting, len(redraw.placements))
        pixels = redraw.view.width * redraw.view.height
        allowed = int(
            min(shading.room_beside(tables, most_bytes), pixels * self._pixel_bytes(redraw.has_depth_buffer))
        )
        if allowed < self._bytes or tables < self._table_bytes or was_lit != bool(self._lighting):
            self.free()
        self._bytes, self._table_bytes = allowed, tables
        return allowed + tables

    def draw(self, draw_list: DrawList, redraw: Redraw) -> DrawPass:
        """Does nothing when it already holds this picture."""
        renderer, occluder = self._renderer, redraw.occluder
        has_meshes = isinstance(occluder, MeshOccluder)
        view = self._scaled(redraw, self._pixel_bytes(has_meshes))
        size, is_rough = (view.width, view.height), redraw.navigating and not renderer.suits_software
        draw_pass = DrawPass(draw_list, view, view.whole, is_rough=is_rough)
        drawn = (draw_pass.signature, occluder.signature if isinstance(occluder, MeshOccluder) else occluder)
        if self._drawn == drawn:
            self._light(draw_pass, redraw.navigating)
            return draw_pass
        if self._lighting:
            self_test.require(renderer, draw_pass, self_test.Purpose.LIGHTING, False)
        purpose = self_test.Purpose.DEPTH_TESTED if has_meshes else self_test.Purpose.VIEWPORT
        self_test.require(renderer, draw_pass, purpose, occluder is not None)
        if self.texture and (
            (self.texture.width, self.texture.height) != size or bool(self._depths) != has_meshes
        ):
            self.free()
        self.texture = self.texture or renderer.memory.texture("target", size, "RGBA16F")
        self.texture.clear()
        if isinstance(occluder, MeshOccluder):
            self._depths = self._depths or depth_tested.LayerDepths(renderer, size)
            self._depths.draw(draw_pass, self.texture, occluder)
        else:
            with upload_occluder(renderer.memory, occluder, view, view.whole, size) as surface:
                renderer.draw(draw_pass, self.texture, surface)
        self._drawn, self._is_linear = drawn, draw_list.is_linear
        self._light(draw_pass, redraw.navigating)
        return draw_pass

    def present(self) -> None:
        """Lay it over the bound framebuffer's viewport."""
        if self.texture is not None:
            (self._depths or self._renderer).present(self._shown, self._is_linear)

    def read(self) -> Array:
        """Premultiplied display values."""
        return for_display(self._shown.read()) if self._is_linear else self._shown.read()

    def free(self) -> None:
        for holder in (self.texture, self._depths, self._shading, self._lit[1] if self._lit else None):
            if holder is not None:
                holder.free()
        self.texture = self._depths = self._drawn = self._lit = self._surface_for = None

    @property
    def _shown(self) -> Texture:
        assert self.texture is not None
        return self._lit[1] if self._lit else self.texture

    def _pixel_bytes(self, has_meshes: bool) -> int:
        return (_DEPTH_TESTED_BYTES if has_meshes else _BYTES_PER_PIXEL) + shading.BYTES_PER_PIXEL * bool(
            self._lighting
        )

    def _light(self, draw_pass: DrawPass, is_rough: bool) -> None:
        if not (self._lighting and self.texture):
            return
        size, asked = (
            (self.texture.width, self.texture.height),
            (self._drawn, self._lighting.signature, is_rough),
        )
        if self._surface_for != draw_pass.signature:
            self._shading.find_surface([draw_pass], size)
            self._surface_for = draw_pass.signature
        if not self._lit or self._lit[0] != asked:
            self._lit = (
                asked,
                self._lit[1] if self._lit else self._renderer.memory.texture("target", size, "RGBA16F"),
            )
            self._shading.light(
                self.texture, self._lit[1], self._lighting, draw_pass.view, draw_pass.window, is_rough
            )

    def _scaled(self, redraw: Redraw, pixel_bytes: int) -> View:
        view = redraw.view
        fitting = min(1.0, math.sqrt(self._bytes / (view.width * view.height * pixel_bytes)))
        pace = self._pacer.scale(time.perf_counter(), redraw.target_fps * redraw.navigating)
        width, height = (max(1, round(int(side * fitting) * pace)) for side in (view.width, view.height))
        return view if (width, height) == (view.width, view.height) else view.resized(width, height)
