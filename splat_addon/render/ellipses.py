"""Reads every splat's footprint back. A software driver projects ten in the time that it rasterises one."""

import math

import numpy as np

from ..core.chunk import PAGE_ROWS
from ..core.view import Occluder, Window
from ..lod.ellipses import Ellipses
from ..streaming.sizes import SORT_BITS
from . import variants
from .occluder import upload_occluder
from .programs import compiled
from .renderer import DrawPass, Renderer

# So that a batch is still in the CPU's cache when numpy takes it apart.
_LARGEST_BATCH = 1 << 16
TEXELS = 480 * 270


def grid_over(window: Window, most_texels: int) -> tuple[int, int]:
    """The size of a measurement."""
    scale = min(1.0, math.sqrt(min(TEXELS, most_texels) / (window.width * window.height)))
    return max(1, int(window.width * scale)), max(1, int(window.height * scale))


def read(renderer: Renderer, draw_pass: DrawPass, occluder: Occluder | None) -> Ellipses:
    """The list must not be empty."""
    draw_list, view = draw_pass.draw_list, draw_pass.view
    size = grid_over(draw_pass.window, renderer.scratch_bytes // 4 if occluder else TEXELS)
    renderer.prepare(draw_pass)
    renderer.splats_processed += draw_list.splats
    lanes, drawn = draw_list.span_count * PAGE_ROWS, 0
    step = min(lanes, _LARGEST_BATCH, renderer.scratch_bytes // 16 >> SORT_BITS - 2 << SORT_BITS - 2)
    order, spots, shapes = np.empty(lanes, np.uint64), np.empty(lanes, np.uint32), np.empty(lanes, np.uint64)
    with (
        upload_occluder(renderer.memory, occluder, view, draw_pass.window, size) as surface,
        renderer.memory.array("staging", 4 * step, SORT_BITS, "R32UI") as staging,
    ):
        source = variants.ELLIPSES_OCCLUDED if surface else variants.ELLIPSES
        call = compiled(source, PROJECTION=view.projection, CROPS=draw_list.has_crops).call(
            region=draw_pass.region,
            grid=size,
            words=staging,
            **({"occluder": surface.texture, "depth_mapping": surface.mapping} if surface else {}),
            **renderer.scene_inputs(draw_pass),
        )
        for first in range(0, lanes, step):
            count = min(step, lanes - first)
            call.dispatch(count, first=first, count=count)
            keys, own_spots, own_shapes = np.split(
                renderer.read_words(staging, 4 * count), [count, 2 * count]
            )
            spots[first : first + count], shapes[first : first + count] = (
                own_spots,
                own_shapes.view(np.uint64),
            )
            own = np.flatnonzero(keys != 0)
            pairs = order[drawn : drawn + len(own)].view(np.uint32).reshape(-1, 2)
            pairs[:, 0], pairs[:, 1] = own + first, keys.take(own)
            drawn += len(own)
        # It holds the occluder's texture, which must really go when the budget has it back.
        del call
    return Ellipses(size, order[:drawn], spots, shapes)
