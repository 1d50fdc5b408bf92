"""Hides splats with no readback: by our own depth of Blender's meshes, and by its depth test."""

import gpu

from ..core.view import MeshOccluder, View
from . import programs, triangles, variants
from .occluder import Surface, buffer_mapping
from .programs import compiled
from .renderer import DrawPass, Renderer
from .textures import Texture

BYTES_PER_PIXEL = triangles.BYTES_PER_PIXEL + 8


class LayerDepths:
    def __init__(self, renderer: Renderer, size: tuple[int, int]) -> None:
        self._renderer = renderer
        self._meshes, self._order, self._sums = (
            renderer.memory.texture("target", size, texels)
            for texels in ("R32F", "DEPTH_COMPONENT32F", "RG32F")
        )
        self._drawn: tuple[View, MeshOccluder] | None = None

    def draw(self, draw_pass: DrawPass, target: Texture, occluder: MeshOccluder) -> None:
        renderer, view = self._renderer, draw_pass.view
        gpu.state.face_culling_set("BACK" if occluder.culls_back_faces else "NONE")
        try:
            triangles.draw_depth(
                renderer, occluder.meshes, view, view.whole, self._meshes, self._order, keep=True
            )
        finally:
            gpu.state.face_culling_set("NONE")
        self._sums.clear()
        renderer.draw(draw_pass, target, Surface(self._meshes, (0.0, 1.0, 0.0)), sums=self._sums)
        self._drawn = view, occluder

    def present(self, layer: Texture, is_linear: bool) -> None:
        if self._drawn is None:
            return
        view, occluder = self._drawn
        for stage, test in enumerate(("LESS", "GREATER_EQUAL", "GREATER_EQUAL")):
            call = compiled(variants.PRESENT_TESTED).call(
                layer=layer,
                meshes=self._meshes,
                sums=self._sums,
                depth_mapping=buffer_mapping(view),
                floor_front=occluder.floor[0],
                floor_back=occluder.floor[1],
                wires=occluder.wires_beyond_floor,
                focal=abs(view.focal[1]),
                is_linear=int(is_linear),
                stage=stage,
            )
            programs.fill_framebuffer(call, "ALPHA_PREMULT", test)

    def free(self) -> None:
        for texture in (self._meshes, self._order, self._sums):
            texture.free()

    def __enter__(self) -> "LayerDepths":
        return self

    def __exit__(self, *_: object) -> None:
        self.free()
