"""What hides splats in a viewport.

At rest it is read from the framebuffer that Blender has just drawn. That makes the CPU wait for the GPU,
so a moving view takes the meshes themselves.
"""

from dataclasses import replace
from typing import Any

import bpy
import gpu
import numpy as np

from ...core.arrays import Array
from ...core.view import Mesh, MeshOccluder, Occluder, View
from . import grid, mesh_depth, mesh_list, overlays
from .instance_cache import InstanceCache, is_visible

# These are drawn only as overlays.
_WIRE_TYPES = {"CAMERA", "LIGHT", "LIGHT_PROBE", "SPEAKER", "EMPTY", "LATTICE", "ARMATURE"}
# In the others, Blender draws a mesh that is being edited, or hides some of its faces.
_UNCHANGED_MODES = ("OBJECT", "POSE", "EDIT_ARMATURE")
_CUBE = 2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1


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


def has_any(context: bpy.types.Context, cached: InstanceCache) -> bool:
    shows_wires = context.space_data.overlay.show_overlays
    return xray_opacity(context.space_data) is None and any(
        (shows_wires or obj.type not in _WIRE_TYPES or obj.is_instancer) and is_visible(context, obj)
        for obj in cached.others
    )


def from_meshes(context: bpy.types.Context, cached: InstanceCache, view: View) -> MeshOccluder | None:
    """None where our copy of them would not be what Blender draws, or would be slow."""
    depsgraph, space = context.evaluated_depsgraph_get(), context.space_data
    if (
        context.mode not in _UNCHANGED_MODES
        or context.region_data.use_clip_planes
        or not mesh_list.is_light(depsgraph)
    ):
        return None
    listed = mesh_list.of(depsgraph)
    if any(is_visible(context, owner) for owner in listed.others):
        return None
    matrices: dict[mesh_list.Geometry, list[Array]] = {}
    for owner, own in listed.meshes.items():
        for geometry, matrix in own if is_visible(context, owner) else ():
            matrices.setdefault(geometry, []).append(np.array(matrix, np.float64))
    if mesh_depth.is_missing(context.scene, space):
        mesh_depth.draw(context)
    meshes = [Mesh(geometry.positions, geometry.triangles, own) for geometry, own in matrices.items()]
    occluder = MeshOccluder(meshes, space.shading.type == "SOLID" and space.shading.show_backface_culling)
    projection = _projection(context)
    if floor := _shows_grid(space) and grid.depth_band(view, projection):
        wires = [obj for obj in cached.others if _is_wire(obj) and is_visible(context, obj)]
        boxes = np.reshape([_wire_box(obj.evaluated_get(depsgraph)) for obj in wires], (-1, 8, 3))
        return replace(
            occluder, floor=floor, wires_beyond_floor=grid.around_those_beyond(boxes, view, projection)
        )
    return occluder


def _is_wire(obj: bpy.types.Object) -> bool:
    if obj.type == "MESH" and obj.display_type not in ("WIRE", "BOUNDS"):
        mesh: Any = obj.data
        return not len(mesh.polygons)
    return True


def _wire_box(obj: Any) -> Array:
    """In the world. Blender gives no bounds for cameras, lights and empties."""
    corners, matrix = np.array(obj.bound_box, np.float64), np.array(obj.matrix_world, np.float64)
    if obj.type == "CAMERA":
        length = obj.data.lens / obj.data.sensor_width if obj.data.type == "PERSP" else 1
        corners = np.where(_CUBE > 0, (0.5, 1, 0), (-0.5, -0.5, -length)) * obj.data.display_size
    elif obj.type == "EMPTY":
        corners = _CUBE * obj.empty_display_size
    elif not corners.any():
        corners = _CUBE * max(1, getattr(obj.data, "size", 0))
    return corners @ matrix[:3, :3].T + matrix[:3, 3]


def read(
    context: bpy.types.Context, cached: InstanceCache, view: View, previous: Occluder | None
) -> Occluder | None:
    """`previous` itself when nothing has changed, so that the engine can keep its layer."""
    if not has_any(context, cached):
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
    if _shows_grid(context.space_data):
        grid.erase(depth, overlays.read(view.whole), view, _projection(context))
    return depth


def _shows_grid(space: bpy.types.SpaceView3D) -> bool:
    overlay = space.overlay
    return overlay.show_overlays and (overlay.show_floor or overlay.show_axis_x or overlay.show_axis_y)


def _projection(context: bpy.types.Context) -> Array:
    return np.array(context.region_data.window_matrix, np.float64)
