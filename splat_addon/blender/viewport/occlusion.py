"""What hides splats in a viewport, read from the framebuffer that Blender has just drawn."""

import bpy
import gpu
import numpy as np

from ...core.arrays import Array
from ...core.view import Occluder, View
from . import grid, mesh_depth, overlays
from .instance_cache import InstanceCache, is_visible

# These are drawn only as overlays.
_WIRE_TYPES = {"CAMERA", "LIGHT", "LIGHT_PROBE", "SPEAKER", "EMPTY", "LATTICE", "ARMATURE"}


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


def wires_show_through(context: bpy.types.Context, cached: InstanceCache) -> bool:
    space = context.space_data
    shown_through = cached.in_front if xray_opacity(space) is None else cached.others
    has_wires = space.overlay.show_overlays or space.shading.type == "WIREFRAME"
    return has_wires and any(is_visible(context, obj) for obj in shown_through)


def read(
    context: bpy.types.Context, cached: InstanceCache, view: View, previous: Occluder | None
) -> Occluder | None:
    """`previous` itself when nothing has changed, so that the engine can keep its layer."""
    shows_wires = context.space_data.overlay.show_overlays
    if xray_opacity(context.space_data) is not None or not any(
        (shows_wires or obj.type not in _WIRE_TYPES or obj.is_instancer) and is_visible(context, obj)
        for obj in cached.others
    ):
        return None
    depth = _depth(context, view)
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
    depth: Array = np.empty((view.height, view.width), np.float32)
    target = gpu.types.Buffer("FLOAT", depth.size, depth)
    gpu.state.active_framebuffer_get().read_depth(0, 0, view.width, view.height, data=target)
    overlay = context.space_data.overlay
    if overlay.show_overlays and (overlay.show_floor or overlay.show_axis_x or overlay.show_axis_y):
        projection = np.array(context.region_data.window_matrix, np.float64)
        grid.erase(depth, overlays.read(view.whole), view, projection)
    return depth
