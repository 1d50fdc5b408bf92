"""Pixels where one mesh's edge crosses another mesh, so that splats may lie between the two."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ...core.arrays import Array
from .filters import local_minimum

# Within this share of the gap from one surface, a pixel is taken for that surface alone.
_PURE = 0.1
# Colours that differ by less than about this share of themselves say less of a pixel than depths do.
_SIMILAR_COLORS = 0.15
_TENT = (0.0, 0.2, 0.6, 0.2, 0.0)
_BLURRED_REACH = 3
_BLURRED_STRIDES = (1, 4, 12)


@dataclass(frozen=True)
class Steps:
    """Each array has a row for each pixel."""

    pixels: tuple[Array, Array]
    near: Array
    far: Array
    share: Array  # of the near surface
    far_color: Array  # the far surface's premultiplied part of the pixel


def separate(
    color: Array, depth: Array, mean_depth: Array | None, stepped: Array, solid: Array, blurred: bool
) -> Steps:
    """`mean_depth` is antialiased, and gives the shares. Without it they are estimated from the colours."""
    nearest = np.where(solid, depth, np.float32(np.inf))
    farthest = np.where(solid, -depth, np.float32(np.inf))
    for _ in range(_BLURRED_REACH if blurred and mean_depth is not None else 1):
        nearest, farthest = local_minimum(nearest), local_minimum(farthest)
    farthest = -farthest
    pixels = np.nonzero(stepped)
    near, far = nearest[pixels], farthest[pixels]
    gap = np.maximum(far - near, 1e-6 * far)
    spans = (nearest, farthest) if mean_depth is None else (mean_depth, mean_depth)

    sums = np.zeros((2, len(near), 3), np.float32)
    weights = np.zeros((2, len(near), 1), np.float32)
    by_depth = np.zeros_like(near)
    for stride, down, across in product(_BLURRED_STRIDES if blurred else (1,), range(5), range(5)):
        at = (
            (pixels[0] + stride * (down - 2)).clip(0, depth.shape[0] - 1),
            (pixels[1] + stride * (across - 2)).clip(0, depth.shape[1] - 1),
        )
        is_near = depth[at] <= near + gap / 2
        if stride == 1:
            by_depth += is_near * np.float32(_TENT[down] * _TENT[across])
        is_pure = np.where(is_near, spans[1][at] <= near + _PURE * gap, spans[0][at] >= far - _PURE * gap)
        # Mixed pixels only count where a surface is too thin to have pure ones.
        trust = np.where(is_pure, np.float32(1), np.float32(1e-5)) * solid[at] / stride**2
        weight = np.stack([trust * is_near, trust * ~is_near])[..., None]
        weights += weight
        sums += weight * color[at][:, :3]
    own = color[pixels]
    near_color, far_color = np.where(weights > 0, sums / np.maximum(weights, 1e-30), own[:, :3])
    apart = near_color - far_color

    doubt = _SIMILAR_COLORS**2 * (np.square(near_color) + np.square(far_color)).sum(axis=1) + 1e-8
    share = (((own[:, :3] - far_color) * apart).sum(axis=1) + doubt * by_depth) / (
        np.square(apart).sum(axis=1) + doubt
    )
    if mean_depth is not None:
        measured = (far - mean_depth[pixels]) / gap
        share = np.where(np.isfinite(measured), measured, share)
    share = share.clip(0, 1)
    # What the two means do not explain, such as noise and texture, is divided in the same shares.
    far_part = (1 - share[:, None]) * (own[:, :3] - share[:, None] * apart)
    far_part = np.minimum(far_part.clip(0), own[:, :3].clip(0))
    return Steps(
        (pixels[0], pixels[1]), near, far, share, np.column_stack([far_part, (1 - share) * own[:, 3]])
    )
