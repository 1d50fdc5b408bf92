"""Splits each pixel of a mesh render into a near surface and what shows past it.

A Depth pass has one sample in a pixel, while the colour is antialiased. Drawing the splats against
that depth alone leaves stairs, and a halo of whatever lay behind the mesh. So each pixel gets two
depths, and the share that belongs to the nearer one:

    pixel                      near           far                share
    mesh against the world     the mesh       infinity           the render's alpha
    mesh against another mesh  the nearer     the farther        see `steps`
    within one surface         a little less  a little more      half
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from .depth_edges import Steps, separate
from .filters import neighbours, spread_minimum

# Engines write 1e10 where a ray hits nothing.
_BACKGROUND_DEPTH = 1e9
# Workbench accumulates in half precision, and stays a little under 1.
_OPAQUE = 0.99
_CLEAR = 0.004
# Depth that bends by more than this share of itself within a pixel belongs to two surfaces.
_STEP = 0.02
# In pixels: where each half of Blender's default pixel filter has its centre of weight.
_SAMPLE_OFFSET = 0.34
_BLURRED_LEVELS = 5
# As indices into `neighbours`.
_AXES, _DIAGONALS = (1, 3), (0, 2)


@dataclass(frozen=True)
class Meshes:
    """How the meshes were rendered."""

    engine: str
    # The user's film is opaque. Ours was not, so the world has to be put back.
    restore_world: bool = False
    world_color: tuple[float, float, float] = (0.0, 0.0, 0.0)
    has_linear_mist: bool = False
    has_shadow_catcher: bool = False
    has_world_volume: bool = False


@dataclass(frozen=True)
class Matte:
    near: Array  # depths, (h, w)
    far: Array
    share: Array
    smooth: Array  # bool: the pixel lies within one surface
    steps: Steps
    held_out: Array  # bool: a holdout hides everything behind it


def has_surface(depth: Array) -> Array:
    return (depth > 0) & (depth < _BACKGROUND_DEPTH)


def split(color: Array, depth_pass: Array, mean_depth: Array | None, meshes: Meshes, blurred: bool) -> Matte:
    """`color` is premultiplied, and rendered on transparent film. Blur spreads colour far past depth."""
    alpha = color[..., 3].clip(0, 1)
    hit = has_surface(depth_pass)
    depth = np.where(hit, depth_pass, np.float32(np.inf))
    near = spread_minimum(depth, _BLURRED_LEVELS if blurred else 0)
    if mean_depth is not None:
        near = np.where(hit | np.isnan(mean_depth), near, mean_depth)
    if not meshes.has_world_volume:
        # Smoke and blended surfaces leave no depth. They are more often inside a scan than behind it.
        near[np.isinf(near) & (alpha > 0)] = 0
    far = np.full_like(near, np.inf)
    share = alpha.copy()

    solid = hit & (alpha > _OPAQUE)
    if meshes.has_shadow_catcher:
        # A catcher has depth and no alpha, so alpha at the edge of a mesh before it is that mesh's.
        near = np.minimum(near, spread_minimum(np.where(solid, depth, np.float32(np.inf)), int(blurred)))
    slope = _slope(depth, solid)
    stepped = _bends(depth, solid)
    if mean_depth is not None:
        stepped |= np.abs(mean_depth - depth) > _STEP * depth + slope
    stepped &= solid
    smooth = solid & ~stepped
    offset = slope[smooth] * _SAMPLE_OFFSET
    near[smooth], far[smooth] = depth[smooth] - offset, depth[smooth] + offset
    share[smooth] /= 2

    steps = separate(color, depth, mean_depth, stepped, solid, blurred)
    near[steps.pixels], far[steps.pixels] = steps.near, steps.far
    share[steps.pixels] *= steps.share

    # A shadow catcher is as clear as a holdout where it is lit, but what lies behind it must show.
    held_out = hit & (alpha < _CLEAR) & (not meshes.has_shadow_catcher)
    far[held_out] = depth[held_out]
    return Matte(near, far, share, smooth, steps, held_out)


def _sides(depth: Array, solid: Array, directions: tuple[int, ...]) -> Iterator[tuple[Array, Array]]:
    """Along each direction, the depth differences to the two neighbours; NaN where one is not solid."""
    known = np.where(solid, depth, np.float32(np.nan))
    around = list(neighbours(known))
    return ((known - around[index], around[8 - index] - known) for index in directions)


def _bends(depth: Array, solid: Array) -> Array:
    bent = np.zeros_like(solid)
    for before, after in _sides(depth, solid, _AXES + _DIAGONALS):
        # A plane at a grazing angle changes fast, but by much the same on both sides.
        steady = np.fmin(np.abs(before), np.abs(after))
        bent |= np.abs(after - before) > _STEP * depth + steady
    return bent


def _slope(depth: Array, solid: Array) -> Array:
    slopes = [
        np.nan_to_num(np.fmin(np.abs(before), np.abs(after))) for before, after in _sides(depth, solid, _AXES)
    ]
    return np.hypot(*slopes)
