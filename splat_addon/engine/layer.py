"""A viewport's picture of the splats, kept from one redraw to the next."""

import math
import time
from collections.abc import Hashable

from ..core.view import View
from ..render import self_test
from ..render.draw_list import DrawList
from ..render.occluder import upload_occluder
from ..render.renderer import DrawPass, Renderer
from ..render.textures import Texture
from .messages import Redraw

_BYTES_PER_PIXEL = 8 + 4  # half-float colour, and the occluder's depth while it is drawn
_SCALES = (1.0, 0.75, 0.5, 0.35)
# A longer gap between two redraws is a pause, not a slow frame.
_LONGEST_FRAME_SECONDS = 2.0


class Pacer:
    """Lowers the resolution while navigating, to hold a frame rate."""

    def __init__(self) -> None:
        self._rung = 0
        self._last = -math.inf

    def scale(self, navigating: bool, target_fps: float) -> float:
        now, before = time.perf_counter(), self._last
        self._last = now if navigating else -math.inf
        if not navigating or target_fps <= 0:
            return 1.0
        if now - before < _LONGEST_FRAME_SECONDS:
            load = (now - before) * target_fps
            change = 1 if load > 1.15 else -1 if load < 0.55 else 0
            self._rung = min(max(self._rung + change, 0), len(_SCALES) - 1)
        return _SCALES[self._rung]


class Layer:
    def __init__(self, renderer: Renderer) -> None:
        self.texture: Texture | None = None
        self._renderer = renderer
        self._pacer = Pacer()
        self._size = (1, 1)
        self._drawn: Hashable = None

    def fit(self, view: View, most_bytes: float) -> int:
        """Returns the bytes that it may take. A view too large for them is drawn smaller and stretched."""
        scale = min(1.0, math.sqrt(most_bytes / (view.width * view.height * _BYTES_PER_PIXEL)))
        width, height = self._size = max(1, int(view.width * scale)), max(1, int(view.height * scale))
        if self.texture is not None and self.texture.width * self.texture.height > width * height:
            self.free()
        return width * height * _BYTES_PER_PIXEL

    def draw(self, draw_list: DrawList, redraw: Redraw) -> DrawPass:
        """Does nothing when it already holds this picture."""
        renderer, view, occluder = self._renderer, redraw.view, redraw.occluder
        scale = self._pacer.scale(redraw.navigating, redraw.target_fps)
        size = (max(1, round(self._size[0] * scale)), max(1, round(self._size[1] * scale)))
        view = view if size == (view.width, view.height) else view.resized(*size)
        draw_pass = DrawPass(draw_list, view, view.whole)
        if self._drawn == (draw_pass.signature, occluder):
            return draw_pass
        self_test.require(renderer, draw_pass, self_test.Purpose.VIEWPORT, occluder is not None)
        if self.texture is None or (self.texture.width, self.texture.height) != size:
            self.free()
            self.texture = renderer.memory.texture("target", size, "RGBA16F")
        self.texture.clear()
        with upload_occluder(renderer.memory, occluder, view, view.whole, size) as surface:
            renderer.draw(draw_pass, self.texture, surface)
        self._drawn = (draw_pass.signature, occluder)
        return draw_pass

    def present(self) -> None:
        """Lay it over the bound framebuffer's viewport."""
        if self.texture is not None:
            self._renderer.present(self.texture)

    def free(self) -> None:
        if self.texture is not None:
            self.texture.free()
        self.texture = self._drawn = None
