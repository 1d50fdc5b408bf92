"""A viewport's picture of the splats, kept from one redraw to the next."""

import math
import time

from ..core.view import Occluder, View
from ..render import self_test
from ..render.draw_list import DrawList
from ..render.occluder import upload_surface
from ..render.renderer import DrawPass, Renderer
from ..render.textures import Texture

BYTES_PER_PIXEL = 8 + 4  # half-float colour, and the occluder's depth while it is drawn
_SCALES = (1.0, 0.75, 0.5, 0.35)
# A longer gap between two redraws is a pause, not a slow frame.
_LONGEST_FRAME_SECONDS = 2.0


def affordable_size(view: View, most_bytes: float) -> tuple[int, int]:
    """A viewport too large for the budget is drawn smaller and stretched."""
    scale = min(1.0, math.sqrt(most_bytes / (view.width * view.height * BYTES_PER_PIXEL)))
    return max(1, int(view.width * scale)), max(1, int(view.height * scale))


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
    def __init__(self) -> None:
        self.texture: Texture | None = None
        self._drawn: object = None

    def draw(
        self,
        renderer: Renderer,
        draw_list: DrawList,
        view: View,
        size: tuple[int, int],
        occluder: Occluder | None,
    ) -> DrawPass:
        """Does nothing when the layer already holds this picture."""
        small = view if size == (view.width, view.height) else view.resized(*size)
        shot = DrawPass(draw_list, small, small.whole)
        if self._drawn == (shot.signature, occluder):
            return shot
        self_test.require(renderer, shot, self_test.Purpose.VIEWPORT, occluder is not None)
        if self.texture is None or (self.texture.width, self.texture.height) != size:
            self.free()
            self.texture = renderer.memory.texture("target", size, "RGBA16F")
        self.texture.clear()
        if occluder is None:
            renderer.draw(shot, self.texture)
        else:
            surface = upload_surface(renderer.memory, occluder, small, small.whole, size)
            with surface.texture:
                renderer.draw(shot, self.texture, surface)
        self._drawn = (shot.signature, occluder)
        return shot

    def free(self) -> None:
        if self.texture is not None:
            self.texture.free()
        self.texture = self._drawn = None
