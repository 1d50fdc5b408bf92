"""The passes that carry the splats from the layer scene to the compositor's join node.

    result = blend(Near over (Image - k Backdrop)) + blend(Far over Backdrop)

Near and Far are the splats in front of a pixel's two depths (see `matte`), each scaled by its share of
the pixel. Weights holds their unscaled opacities, and k: 1 where the backdrop is a part of the image,
0 where it is the world. With every pass at zero the image is unchanged.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from . import matte
from .filters import box_blur, inpaint, local_minimum
from .shot import Layer, Shot

# Name, channels, socket type. Far is the Combined pass, which every view layer has.
PASSES = (
    ("Combined", "RGBA", "COLOR"),
    ("Near", "RGBA", "COLOR"),
    ("Backdrop", "RGBA", "COLOR"),
    ("Weights", "XYZ", "VECTOR"),
    ("Splat Depth", "Z", "VALUE"),
)
SOLID_OPACITY = 0.5


@dataclass(frozen=True)
class Setting:
    """How the meshes were rendered."""

    engine: str
    # The user's film is opaque. Ours was not, so the world has to be put back.
    restore_world: bool
    world_color: tuple[float, float, float]
    has_shadow_catcher: bool
    has_world_volume: bool


def with_meshes(
    shot: Shot,
    setting: Setting,
    rendered: dict[str, Array],
    with_depth: bool,
    progress: Callable[[float], None],
) -> dict[str, Array]:
    """`rendered` holds the meshes' Combined, Depth and (but for Workbench) Environment passes."""
    color, depth = rendered["Combined"], rendered["Depth"][..., 0]
    blurred = bool(shot.lens) or shot.has_shutter
    split = matte.split(
        color, depth, matte.Meshes(blurred, setting.has_shadow_catcher, setting.has_world_volume)
    )
    if split.share.any():
        near = shot.draw(split.near, with_depth, lambda done: progress(done / 2))
        far = shot.draw(split.far, with_depth, lambda done: progress((1 + done) / 2))
        near.color[split.smooth] = far.color[split.smooth] = (near.color + far.color)[split.smooth] / 2
    else:
        near = far = shot.draw(split.far if split.held_out.any() else None, with_depth, progress)

    backdrop = np.zeros_like(color)
    if setting.restore_world:
        uncovered = np.where(split.held_out, 0, 1 - color[..., 3].clip(0, 1))
        backdrop[..., :3] = _world(shot, setting, rendered, uncovered)
        backdrop[..., 3] = uncovered
    weights = np.stack([near.color[..., 3], far.color[..., 3], np.zeros_like(depth)], axis=-1)
    # The last trace of the world at a step is left out, but not its alpha.
    missing_alpha = backdrop[split.steps][:, 3]
    backdrop[split.steps] = split.step_color
    weights[(*split.steps, 2)] = 1
    passes = {
        "Near": near.color * split.share[..., None],
        "Combined": far.color * (1 - split.share[..., None]),
        "Backdrop": backdrop,
        "Weights": weights,
    }
    passes["Near"][(*split.steps, 3)] += missing_alpha * (1 - near.color[split.steps][:, 3])
    if with_depth:
        passes["Splat Depth"] = np.where(matte.has_surface(depth), _solid_depth(near), _solid_depth(far))
    return passes


def alone(layer: Layer, transparent: bool) -> dict[str, Array]:
    """Passes that replace the image by `layer`, over black or over nothing."""
    backdrop = np.zeros_like(layer.color)
    backdrop[..., 3] = not transparent
    weights = np.zeros_like(layer.color[..., :3])
    weights[..., 0], weights[..., 1] = 1, layer.color[..., 3]
    return {"Combined": layer.color, "Backdrop": backdrop, "Weights": weights}


def _solid_depth(layer: Layer) -> Array:
    assert layer.depth is not None
    return np.where((layer.color[..., 3] >= SOLID_OPACITY) & np.isfinite(layer.depth), layer.depth, 0)


def _world(shot: Shot, setting: Setting, rendered: dict[str, Array], uncovered: Array) -> Array:
    """The world's premultiplied part of each pixel."""
    if "Environment" not in rendered:
        return np.float32(setting.world_color) * uncovered[..., None]
    environment = rendered["Environment"]
    if setting.engine == "CYCLES":
        return environment
    # EEVEE's pass knows only of the surfaces that write depth, and comes before its blurs.
    in_the_open = local_minimum(local_minimum(~matte.has_surface(rendered["Depth"][..., 0])))
    if not (shot.lens or shot.has_shutter):
        return environment * np.where(in_the_open, uncovered, 1)[..., None]
    sky = inpaint(environment, in_the_open)
    if shot.lens:
        # A square of the same area as the circle of confusion.
        radius = min(shot.lens.sky_blur_pixels(shot.frame.view) * np.sqrt(np.pi) / 2, min(uncovered.shape))
        sky = box_blur(sky, round(radius))
    return sky * uncovered[..., None]
