"""Drawing the meshes' depth where Blender draws none: in EEVEE and Cycles with overlays off."""

from typing import Any, NamedTuple

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix

from ..redraw import areas
from .instance_cache import is_visible

type _Batch = gpu.types.GPUBatch | None  # None for a mesh without faces


class _Listed(NamedTuple):
    """By the objects that decide what is visible."""

    meshes: dict[bpy.types.Object, list[tuple[gpu.types.GPUBatch, Matrix]]]
    others: set[bpy.types.Object]


# By the address of the evaluated mesh.
_batches: dict[int, _Batch] = {}
# The session ids of the objects whose geometry has changed since their batches were made.
_changed: set[int] = set()
# By depsgraph.
_lists: dict[int, _Listed] = {}


def is_missing(scene: bpy.types.Scene, space: bpy.types.SpaceView3D) -> bool:
    engine: str = scene.render.engine
    is_rendered = space.shading.type == "RENDERED" and engine != "BLENDER_WORKBENCH"
    return (is_rendered or space.shading.type == "MATERIAL") and not space.overlay.show_overlays


def left_out(context: bpy.types.Context) -> str:
    """The name of a visible object whose depth cannot be drawn here, if there is one."""
    listed = _listed(context.evaluated_depsgraph_get())
    return next((owner.name for owner in listed.others if is_visible(context, owner)), "")


def draw(context: bpy.types.Context) -> None:
    shader, listed = gpu.shader.from_builtin("UNIFORM_COLOR"), _listed(context.evaluated_depsgraph_get())
    gpu.state.depth_mask_set(True)
    gpu.state.active_framebuffer_get().clear(depth=1)
    gpu.state.color_mask_set(False, False, False, False)
    gpu.state.depth_test_set("LESS_EQUAL")
    view = gpu.matrix.get_model_view_matrix()
    with gpu.matrix.push_pop():
        for owner, meshes in listed.meshes.items():
            for batch, matrix in meshes if is_visible(context, owner) else ():
                gpu.matrix.load_matrix(view @ matrix)
                batch.draw(shader)
    gpu.state.color_mask_set(True, True, True, True)
    gpu.state.depth_test_set("NONE")
    gpu.state.depth_mask_set(False)


def _listed(depsgraph: bpy.types.Depsgraph) -> _Listed:
    if depsgraph.as_pointer() in _lists:
        return _lists[depsgraph.as_pointer()]
    shader, listed = gpu.shader.from_builtin("UNIFORM_COLOR"), _Listed({}, set())
    used: dict[int, _Batch] = {}
    # Curves, text and metaballs appear here a second time, as instances of meshes.
    for entry in depsgraph.object_instances:
        obj = entry.object
        if obj.display_type in ("WIRE", "BOUNDS") or not obj.visible_camera:
            continue
        owner = (entry.parent if entry.is_instance else obj).original
        has_hair = any(system.settings.render_type == "PATH" for system in obj.particle_systems)
        if has_hair or obj.type in ("CURVES", "POINTCLOUD", "GREASEPENCIL"):
            listed.others.add(owner)
        if not (obj.type == "MESH" and entry.show_self):
            continue
        key = obj.data.as_pointer()
        if key not in used:
            is_current = key in _batches and obj.original.session_uid not in _changed
            used[key] = _batches[key] if is_current else _triangles(shader, obj.data)
        if batch := used[key]:
            listed.meshes.setdefault(owner, []).append((batch, entry.matrix_world.copy()))
    _changed.clear()
    _batches.clear()
    _batches.update(used)
    _lists[depsgraph.as_pointer()] = listed
    return listed


def _triangles(shader: gpu.types.GPUShader, mesh: bpy.types.Mesh) -> gpu.types.GPUBatch | None:
    if not mesh.loop_triangles:
        return None
    positions: Any = np.empty((len(mesh.vertices), 3), np.float32)
    corners: Any = np.empty((len(mesh.loop_triangles), 3), np.int32)
    mesh.attributes["position"].data.foreach_get("vector", positions.reshape(-1))
    mesh.loop_triangles.foreach_get("vertices", corners.reshape(-1))
    return batch_for_shader(shader, "TRIS", {"pos": positions}, indices=corners)


def note_changes(depsgraph: bpy.types.Depsgraph) -> None:
    _lists.clear()
    if _batches:
        _changed.update(
            change.id.original.session_uid for change in depsgraph.updates if change.is_updated_geometry
        )


def free_if_unused(scene: bpy.types.Scene) -> None:
    if _batches and not any(is_missing(scene, area.spaces.active) for area in areas("VIEW_3D")):
        free()


def free() -> None:
    _lists.clear()
    _batches.clear()
    _changed.clear()
