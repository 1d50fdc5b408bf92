"""What hides splats in a viewport, read from the framebuffer that Blender has just drawn."""

import bpy
import gpu
import numpy as np

from ...arrays import Array
from ...lod.occluder import Occluder
from ...lod.view import View
from . import grid, mesh_depth
from .survey import Survey, is_visible

# These are drawn only as overlays.
_WIRE_TYPES = {"CAMERA", "LIGHT", "LIGHT_PROBE", "SPEAKER", "EMPTY", "LATTICE", "ARMATURE"}
# The overlay's alpha is above this on wires, handles and outlines, and below it on the grid.
_WIRE_ALPHA = 110


def xray_opacity(space: bpy.types.SpaceView3D) -> float | None:
    """How opaque faces are with X-ray on; None with it off."""
    shading = space.shading
    if shading.type == "WIREFRAME" and shading.show_xray_wireframe:
        opacity = shading.xray_alpha_wireframe
    elif shading.type == "SOLID" and shading.show_xray:
        opacity = shading.xray_alpha
    else:
        return None
    return opacity if opacity < 1 else None


def read(
    context: bpy.types.Context, survey: Survey, view: View, previous: Occluder | None
) -> Occluder | None:
    """`previous` itself when nothing has changed, so that the engine can keep its layer."""
    space = context.space_data
    overlays = space.overlay.show_overlays
    if not any(
        (overlays or obj.type not in _WIRE_TYPES or obj.is_instancer) and is_visible(context, obj)
        for obj in survey.others
    ):
        return None
    if xray_opacity(space) is not None:
        # Faces hide nothing, and wires show through everything.
        depth = np.where(_overlay_alpha(view) > _WIRE_ALPHA, np.float32(0), np.float32(1))
    else:
        depth = _depth(context, view)
        if overlays and any(is_visible(context, obj) for obj in survey.in_front):
            depth[_overlay_alpha(view) > _WIRE_ALPHA] = 0
    if depth.min() == 1:
        return None
    if previous and np.array_equal(previous.depth, depth):
        return previous
    return Occluder(depth, is_depth_buffer=True)


def _depth(context: bpy.types.Context, view: View) -> Array:
    if mesh_depth.is_missing(context.scene, context.space_data):
        mesh_depth.draw(context)
    else:
        mesh_depth.free_if_unused(context.scene)
    depth = np.empty((view.height, view.width), np.float32)
    target = gpu.types.Buffer("FLOAT", depth.size, depth)
    gpu.state.active_framebuffer_get().read_depth(0, 0, view.width, view.height, data=target)
    overlay = context.space_data.overlay
    if overlay.show_overlays and (overlay.show_floor or overlay.show_axis_x or overlay.show_axis_y):
        grid.erase(depth, _overlay_alpha(view), view, np.array(context.region_data.window_matrix, np.float64))
    return depth


def _overlay_alpha(view: View) -> Array:
    """The bound target holds only the overlays; the viewport's background has no alpha there."""
    colour = np.empty((view.height, view.width, 4), np.uint8)
    target = gpu.types.Buffer("UBYTE", colour.size, colour)
    gpu.state.active_framebuffer_get().read_color(0, 0, view.width, view.height, 4, 0, "UBYTE", data=target)
    return colour[..., 3]
