"""The self-test's lighting: a grey surface, lit by a lamp at the eye, with a screen before its left half."""

from dataclasses import replace

import numpy as np

from ..core.bvh import Bvh
from ..core.lighting import Caster, Emitter, Lamp, Lighting
from ..core.view import Projection
from .known_scene import SIZE
from .renderer import DrawPass, Renderer
from .shading import Shading

_DEPTH, _GREY = 4.0, 0.5
# The screen is a fan of this many triangles, so that its tree has several tiers.
_BLADES = 24


def lighting_fault(renderer: Renderer, draw_pass: DrawPass) -> str:
    memory, (width, height) = renderer.memory, SIZE
    focal = 8.0 * width / (_DEPTH if draw_pass.view.projection == Projection.ORTHOGRAPHIC else 1)
    view = replace(draw_pass.view, focal=(focal, focal), centre=(width / 2, height / 2))
    rim = np.exp(1j * np.pi * np.linspace(0.5, 1.5, _BLADES + 1))
    corners = np.vstack([(0, 0, -2), np.column_stack([rim.real, rim.imag, np.full(len(rim), -2)])])
    fan = Bvh(corners, np.array([(0, n + 1, n + 2) for n in range(_BLADES)]), np.zeros(3))
    # It gives the surface a quarter of its light.
    lamp = Lamp(Emitter.POINT, view.camera_to_world, np.full(3, np.pi * _DEPTH**2 / 4))
    placement = draw_pass.draw_list.placements[0]
    with (
        Shading(renderer) as shading,
        memory.texture(
            "staging", SIZE, "RGBA16F", np.tile((_GREY, _GREY, _GREY, 1), (height, width, 1))
        ) as layer,
        memory.texture("staging", SIZE, "RGBA16F") as lit,
    ):
        depths = memory.texture("staging", SIZE, "RG32F", np.tile((_DEPTH, 0), (height, width, 1)))
        shading.use_surface(depths, [replace(placement, look=replace(placement.look, relight=1))])
        shading.light(
            layer, lit, Lighting([lamp], None, [Caster(fan, view.camera_to_world)], []), view, view.whole
        )
        green = lit.read()[..., 1]
    is_right = (
        green[:, : width // 2 - 3].mean() < 0.01 and np.abs(green[:, width // 2 + 3 :] - 0.256).max() < 0.01
    )
    return "" if is_right else "the test surface has the wrong light or shadow"
