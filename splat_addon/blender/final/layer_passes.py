"""The passes that carry the splats from the layer scene to the compositor's join node.

    result = blend(Near over ((1 - h) Image - k Backdrop)) + blend(Far over (h Image + Backdrop))

Near and Far are the splats in front of a pixel's two depths (see `matte`), each scaled by its share of
the pixel. Weights holds their unscaled opacities; k, which is 1 where the backdrop is a part of the
image and 0 where it is the world; and h, which is a half within one surface and 0 elsewhere.
With every pass at zero the image is unchanged.
"""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array
from ...engine.messages import Picture
from . import matte, mist, world
from .frame_inputs import FrameInputs

# Name, channels, socket type. Far is the Combined pass, which every view layer has.
PASSES = (
    ("Combined", "RGBA", "COLOR"),
    ("Near", "RGBA", "COLOR"),
    ("Backdrop", "RGBA", "COLOR"),
    ("Weights", "RGBA", "COLOR"),
    ("Splat Depth", "Z", "VALUE"),
)
SOLID_OPACITY = 0.5


def with_meshes(
    shot: FrameInputs,
    meshes: matte.Meshes,
    rendered: dict[str, Array],
    with_depth: bool,
    progress: Callable[[float], None],
) -> dict[str, Array]:
    """`rendered` holds the meshes' passes, by name."""
    color, depth = rendered["Combined"], rendered["Depth"][..., 0]
    mean_depth = None
    if meshes.has_linear_mist:
        mean_depth = mist.mean_depth(
            rendered["Mist"][..., 0], color[..., 3], meshes.engine, shot.frame.view, shot.window
        )
    split = matte.split(color, depth, mean_depth, meshes, shot.is_blurred)
    if split.share.any():
        near, far = shot.draw([split.near, split.far], with_depth, progress)
    else:
        near = far = shot.draw([split.far if split.held_out.any() else None], with_depth, progress)[0]

    backdrop = np.zeros_like(color)
    if meshes.restore_world:
        uncovered = np.where(split.held_out, 0, 1 - color[..., 3].clip(0, 1))
        backdrop[..., :3] = world.premultiplied(shot, meshes, rendered, uncovered)
        backdrop[..., 3] = uncovered
    weights = np.stack(
        [near.color[..., 3], far.color[..., 3], np.zeros_like(depth), split.smooth * np.float32(0.5)], axis=-1
    )
    # The last trace of the world at a step is left out, but not its alpha.
    missing_alpha = backdrop[split.steps.pixels][:, 3]
    backdrop[split.steps.pixels] = split.steps.far_color
    weights[(*split.steps.pixels, 2)] = 1
    passes = {
        "Near": near.color * split.share[..., None],
        "Combined": far.color * (1 - split.share[..., None]),
        "Backdrop": backdrop,
        "Weights": weights,
    }
    passes["Near"][(*split.steps.pixels, 3)] += missing_alpha * (1 - near.color[split.steps.pixels][:, 3])
    if with_depth:
        passes["Splat Depth"] = np.where(matte.has_surface(depth), _solid_depth(near), _solid_depth(far))
    return passes


def alone(layer: Picture, transparent: bool) -> dict[str, Array]:
    """Passes that replace the image by `layer`, over black or over nothing."""
    backdrop = np.zeros_like(layer.color)
    backdrop[..., 3] = not transparent
    weights = np.zeros_like(layer.color)
    weights[..., 0], weights[..., 1] = 1, layer.color[..., 3]
    return {"Combined": layer.color, "Backdrop": backdrop, "Weights": weights}


def _solid_depth(layer: Picture) -> Array:
    assert layer.depth is not None
    return np.where((layer.color[..., 3] >= SOLID_OPACITY) & np.isfinite(layer.depth), layer.depth, 0)
