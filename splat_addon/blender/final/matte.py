"""Splits each pixel of a mesh render into a near surface and what shows past it.

A Depth pass has one sample in a pixel, while the colour is antialiased. Drawing the splats against
that depth alone leaves stairs, and a halo of whatever lay behind the mesh. So each pixel gets two
depths, and the share that belongs to the nearer one:

    pixel                      near           far                share
    mesh against the world     the mesh       infinity           the render's alpha
    mesh against another mesh  the nearer     the farther        estimated from their colours
    within one surface         a little less  a little more      half of the splats from each
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from .filters import local_minimum, neighbours, spread_minimum

# Engines write 1e10 where a ray hits nothing.
_BACKGROUND_DEPTH = 1e9
# Workbench accumulates in half precision, and stays a little under 1.
_OPAQUE = 0.99
_CLEAR = 0.004
# Depth that bends by more than this share of itself within a pixel belongs to two surfaces.
_STEP = 0.02
# Below this squared difference, two surfaces' colours say less of their shares than their depths do.
_SIMILAR_COLORS = 1e-3
_BLURRED_LEVELS = 5


@dataclass(frozen=True)
class Meshes:
    """What is known of a render besides its pixels."""

    blurred: bool = False  # by depth of field or motion, so that colour spreads far past depth
    has_shadow_catcher: bool = False
    has_world_volume: bool = False


@dataclass(frozen=True)
class Matte:
    near: Array  # depths, (h, w)
    far: Array
    share: Array
    smooth: Array  # bool: the pixel lies within one surface
    # Where `far` is a second mesh: those pixels, and that mesh's premultiplied part of each.
    steps: tuple[Array, Array]
    step_color: Array
    held_out: Array  # bool: a holdout hides everything behind it


def has_surface(depth: Array) -> Array:
    return (depth > 0) & (depth < _BACKGROUND_DEPTH)


def split(color: Array, depth_pass: Array, meshes: Meshes) -> Matte:
    """`color` is premultiplied, and rendered on transparent film."""
    alpha = color[..., 3].clip(0, 1)
    hit = has_surface(depth_pass)
    depth = np.where(hit, depth_pass, np.float32(np.inf))
    near = spread_minimum(depth, _BLURRED_LEVELS if meshes.blurred else 0)
    if not meshes.has_world_volume:
        # Smoke and thin glass leave no depth. They are more often inside a scan than behind it.
        near[np.isinf(near) & (alpha > 0)] = 0
    far = np.full_like(near, np.inf)
    share = alpha.copy()

    solid = hit & (alpha > _OPAQUE)
    stepped = solid & _bends(depth, solid)
    smooth = solid & ~stepped
    slope = _slope(depth, solid)[smooth] / 4
    near[smooth], far[smooth] = depth[smooth] - slope, depth[smooth] + slope

    rows, columns = np.nonzero(stepped)
    nearest = local_minimum(np.where(solid, depth, np.float32(np.inf)))[stepped]
    farthest = -local_minimum(np.where(solid, -depth, np.float32(np.inf)))[stepped]
    near_share, step_color = _unmix(color, depth, solid, smooth, rows, columns, (nearest + farthest) / 2)
    near[stepped], far[stepped] = nearest, farthest
    share[stepped] *= near_share

    # A shadow catcher is as clear as a holdout where it is lit, but what lies behind it must show.
    held_out = hit & (alpha < _CLEAR) & (not meshes.has_shadow_catcher)
    far[held_out] = depth[held_out]
    return Matte(near, far, share, smooth, (rows, columns), step_color, held_out)


def _sides(depth: Array, solid: Array) -> list[tuple[Array, Array]]:
    """For each axis, the depth differences to the two neighbours; NaN where one is not solid."""
    known = np.where(solid, depth, np.float32(np.nan))
    _, below, _, left, _, right, _, above, _ = neighbours(known)
    return [(known - left, right - known), (known - below, above - known)]


def _bends(depth: Array, solid: Array) -> Array:
    bent = np.zeros_like(solid)
    for before, after in _sides(depth, solid):
        # A plane at a grazing angle changes fast, but by much the same on both sides.
        steady = np.fmin(np.abs(before), np.abs(after))
        bent |= np.abs(after - before) > _STEP * depth + steady
    return bent


def _slope(depth: Array, solid: Array) -> Array:
    slopes = [np.nan_to_num(np.fmin(np.abs(before), np.abs(after))) for before, after in _sides(depth, solid)]
    return np.hypot(*slopes)


def _unmix(
    color: Array, depth: Array, solid: Array, smooth: Array, rows: Array, columns: Array, middle: Array
) -> tuple[Array, Array]:
    """The near surface's share of pixels that mix two, and the far surface's part of their colour."""
    height, width = depth.shape
    sums = np.zeros((2, len(rows), 3), np.float32)
    weights = np.zeros((2, len(rows), 1), np.float32)
    by_depth = np.zeros(len(rows), np.float32)
    tent = (0.0, 0.125, 0.75, 0.125, 0.0)
    for down in range(5):
        for across in range(5):
            at = (rows + down - 2).clip(0, height - 1), (columns + across - 2).clip(0, width - 1)
            is_near = depth[at] <= middle
            by_depth += is_near * np.float32(tent[down] * tent[across])
            # Mixed pixels only count where a surface is too thin to have pure ones.
            trust = np.where(smooth[at], np.float32(1), np.float32(1e-3)) * solid[at]
            weight = np.stack([trust * is_near, trust * ~is_near])[..., None]
            weights += weight
            sums += weight * color[at][:, :3]
    near, far = sums / np.maximum(weights, 1e-9)
    own = color[rows, columns]
    apart = near - far
    share = (((own[:, :3] - far) * apart).sum(axis=1) + _SIMILAR_COLORS * by_depth) / (
        np.square(apart).sum(axis=1) + _SIMILAR_COLORS
    )
    share = share.clip(0, 1)[:, None]
    # What the two means do not explain, such as noise and texture, is divided in the same shares.
    far_part = (1 - share) * (own[:, :3] - share * apart)
    far_part = np.minimum(far_part.clip(0), own[:, :3].clip(0))
    return share[:, 0], np.column_stack([far_part, (1 - share[:, 0]) * own[:, 3]])
