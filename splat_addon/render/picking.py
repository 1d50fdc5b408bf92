"""Where the line of sight through a pixel becomes half opaque."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..core.view import Occluder, Projection, View, Window
from . import self_test
from .draw_list import DrawList
from .occluder import Surface, occluder_depth
from .quantiles import SHARES, depth_quantiles
from .renderer import DrawPass, Renderer

_STOPS = 256
_NARROWINGS = 3
_FARTHEST = 1e9


def surface_at(
    renderer: Renderer,
    lists: Sequence[DrawList],
    view: View,
    pixel: tuple[float, float],
    occluder: Occluder | None,
) -> tuple[Array, int] | None:
    """The point in the world, and which list covers most of it."""
    x, y = int(pixel[0]), int(pixel[1])
    if not (lists and 0 <= x < view.width and 0 <= y < view.height):
        return None
    near, far = view.near, min(view.far, _FARTHEST)
    if occluder is not None:
        far = min(far, occluder_depth(occluder, view, x, y))
    draw_passes = [DrawPass(draw_list, view, Window(x, y, 1, 1)) for draw_list in lists]
    for _ in range(_NARROWINGS):
        stops = np.geomspace(near, far, _STOPS) if 0 < near < far else np.linspace(near, far, _STOPS)
        alphas = np.array([_alpha_before(renderer, draw_pass, stops) for draw_pass in draw_passes])
        opaque = (1 - alphas).prod(axis=0) <= 0.5
        if not opaque.any():
            return None
        stop = int(opaque.argmax())
        near, far = stops[max(0, stop - 1)], stops[stop]
    across = (
        (np.array(pixel) - view.centre)
        / view.focal
        * (far if view.projection == Projection.PERSPECTIVE else 1)
    )
    return (view.camera_to_world @ (*across, -far, 1.0))[:3], int(alphas[:, stop].argmax())


def surface_depths(
    renderer: Renderer, draw_list: DrawList, view: View, window: Window, cells: Array
) -> Array:
    """In a grid of this many `cells` across the window; infinite where the splats are not half opaque."""
    scale, (width, height) = cells / (window.width, window.height), cells.tolist()
    focal, centre = view.focal * scale, np.subtract(view.centre, (window.x, window.y)) * scale
    view = replace(view, width=width, height=height, focal=tuple(focal), centre=tuple(centre))
    self_test.require(
        renderer, draw_pass := DrawPass(draw_list, view, view.whole), self_test.Purpose.QUANTILES, False
    )
    found = depth_quantiles(renderer, [draw_pass], np.ones((height, width), np.float32))[
        SHARES.index(0.5), ..., 0
    ]
    return np.where(found == 0, np.inf, found)


def _alpha_before(renderer: Renderer, draw_pass: DrawPass, stops: Array) -> Array:
    """Draws the one pixel into a row of texels, each with a wall at another depth."""
    memory, size = renderer.memory, (len(stops), 1)
    with (
        memory.texture("staging", size, "R32F", stops.astype(np.float32)) as walls,
        memory.texture("staging", size, "RGBA32F") as row,
    ):
        row.clear()
        renderer.draw(draw_pass, row, Surface(walls, (0.0, 1.0, 0.0)), depth=True)
        return row.read()[0, :, 3]
