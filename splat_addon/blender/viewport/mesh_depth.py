"""Drawing the meshes' depth where Blender draws none: in Cycles' viewport with overlays off."""

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from .survey import is_visible

# By the address of the evaluated mesh. None for a mesh without faces.
_batches: dict[int, gpu.types.GPUBatch | None] = {}


def is_missing(context: bpy.types.Context) -> bool:
    space = context.space_data
    external = context.scene.render.engine not in ("BLENDER_EEVEE", "BLENDER_WORKBENCH")
    return external and space.shading.type == "RENDERED" and not space.overlay.show_overlays


def draw(context: bpy.types.Context) -> None:
    shader = gpu.shader.from_builtin("UNIFORM_COLOR")
    gpu.state.color_mask_set(False, False, False, False)
    gpu.state.depth_test_set("LESS_EQUAL")
    gpu.state.depth_mask_set(True)
    try:
        # Curves, text and metaballs appear here a second time, as instances of meshes.
        for entry in context.evaluated_depsgraph_get().object_instances:
            obj = entry.object
            if obj.type != "MESH" or not entry.show_self or not obj.visible_camera:
                continue
            if not is_visible(context, (entry.parent if entry.is_instance else obj).original):
                continue
            key = obj.data.as_pointer()
            if key not in _batches:
                _batches[key] = _triangles(shader, obj.data)
            if batch := _batches[key]:
                with gpu.matrix.push_pop():
                    gpu.matrix.multiply_matrix(entry.matrix_world)
                    batch.draw(shader)
    finally:
        gpu.state.color_mask_set(True, True, True, True)
        gpu.state.depth_test_set("NONE")
        gpu.state.depth_mask_set(False)


def _triangles(shader: gpu.types.GPUShader, mesh: bpy.types.Mesh) -> gpu.types.GPUBatch | None:
    if not mesh.loop_triangles:
        return None
    positions = np.empty((len(mesh.vertices), 3), np.float32)
    corners = np.empty((len(mesh.loop_triangles), 3), np.int32)
    mesh.attributes["position"].data.foreach_get("vector", positions.reshape(-1))
    mesh.loop_triangles.foreach_get("vertices", corners.reshape(-1))
    return batch_for_shader(shader, "TRIS", {"pos": positions}, indices=corners)


def invalidate() -> None:
    _batches.clear()
