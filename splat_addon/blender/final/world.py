"""The world's part of a render that was made on transparent film, so that it can be put back."""

import numpy as np

from ...core.arrays import Array
from .filters import box_blur, inpaint, local_minimum
from .frame_inputs import FrameInputs
from .matte import Meshes, has_surface


def premultiplied(shot: FrameInputs, meshes: Meshes, rendered: dict[str, Array], uncovered: Array) -> Array:
    """`uncovered` is the share of each pixel that the meshes leave."""
    flat = np.array(meshes.world_color, np.float32)
    if "Environment" not in rendered:
        return flat * uncovered[..., None]
    environment = rendered["Environment"]
    if meshes.engine == "CYCLES" and not meshes.has_shadow_catcher:
        return environment
    in_the_open = local_minimum(local_minimum(~has_surface(rendered["Depth"][..., 0])))
    if meshes.engine == "CYCLES":
        # The pass is black behind a shadow catcher.
        clear = in_the_open & (uncovered > 0.999)
        sky = inpaint(environment, clear) if clear.any() else flat
        return np.where(in_the_open[..., None], environment, sky * uncovered[..., None])
    # EEVEE's pass knows only of the surfaces that write depth, and comes before its blurs.
    if not shot.is_blurred:
        return environment * np.where(in_the_open, uncovered, 1)[..., None]
    sky = inpaint(environment, in_the_open)
    if shot.lens:
        # A square of the same area as the circle of confusion.
        radius = min(shot.lens.sky_blur_pixels(shot.frame.view) * np.sqrt(np.pi) / 2, min(uncovered.shape))
        sky = box_blur(sky, round(radius))
    return sky * uncovered[..., None]
