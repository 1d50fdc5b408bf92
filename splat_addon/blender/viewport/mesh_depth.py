"""Drawing the meshes' depth where Blender draws none: in EEVEE and Cycles with overlays off."""

from typing import Any

import bpy
import gpu
from gpu_extras.batch import batch_for_shader

from ..redraw import areas
from . import mesh_list
from .instance_cache import is_visible


def is_missing(scene: bpy.types.Scene, space: bpy.types.SpaceView3D) -> bool:
    engine: str = scene.render.engine
    is_rendered = space.shading.type == "RENDERED" and engine != "BLENDER_WORKBENCH"
    return (is_rendered or space.shading.type == "MATERIAL") and not space.overlay.show_overlays


def left_out(context: bpy.types.Context) -> str:
    """The name of a visible object whose depth cannot be drawn here, if there is one."""
    listed = mesh_list.of(context.evaluated_depsgraph_get())
    return next((owner.name for owner in listed.others if is_visible(context, owner)), "")


def draw(context: bpy.types.Context) -> None:
    shader, listed = gpu.shader.from_builtin("UNIFORM_COLOR"), mesh_list.of(context.evaluated_depsgraph_get())
    gpu.state.depth_mask_set(True)
    gpu.state.active_framebuffer_get().clear(depth=1)
    gpu.state.color_mask_set(False, False, False, False)
    gpu.state.depth_test_set("LESS_EQUAL")
    view = gpu.matrix.get_model_view_matrix()
    with gpu.matrix.push_pop():
        for owner, meshes in listed.meshes.items():
            for geometry, matrix in meshes if is_visible(context, owner) else ():
                if geometry.batch is None:
                    content: dict[str, Any] = {"pos": geometry.positions}
                    corners: Any = geometry.triangles
                    geometry.batch = batch_for_shader(shader, "TRIS", content, indices=corners)
                gpu.matrix.load_matrix(view @ matrix)
                geometry.batch.draw(shader)
    gpu.state.color_mask_set(True, True, True, True)
    gpu.state.depth_test_set("NONE")
    gpu.state.depth_mask_set(False)


def free_if_unused(scene: bpy.types.Scene) -> None:
    if not any(is_missing(scene, area.spaces.active) for area in areas("VIEW_3D")):
        mesh_list.free_batches()
