"""A scene's camera and output settings as a `View`, a `Lens` and a `Window`."""

import math
from dataclasses import replace

import bpy
import numpy as np
from mathutils import Vector

from ...core.arrays import Array
from ...core.errors import SplatError, quoted
from ...core.view import Projection, View, Window
from .blur import Lens

ENGINE = "SPLAT_STREAM"


def view_of(camera: bpy.types.Object, depsgraph: bpy.types.Depsgraph) -> View:
    """`camera` is an evaluated object."""
    render = depsgraph.scene_eval.render
    _check(camera, render)
    size = _size(render)
    data = camera.data
    if data.type == "PANO":
        view = _panorama(data, _pose(camera), size)
    else:
        matrix = camera.calc_matrix_camera(
            depsgraph, x=size[0], y=size[1], scale_x=render.pixel_aspect_x, scale_y=render.pixel_aspect_y
        )
        view = View.from_projection_matrix(_pose(camera), size, matrix)
    return replace(view, near=data.clip_start, far=data.clip_end)


def lens_of(camera: bpy.types.Object, depsgraph: bpy.types.Depsgraph) -> Lens | None:
    """None for a pinhole."""
    scene, dof = depsgraph.scene_eval, camera.data.dof
    if not dof.use_dof or (scene.render.engine == "BLENDER_WORKBENCH" and not scene.display.shading.use_dof):
        return None
    if camera.data.type == "PANO":
        raise SplatError(f"camera {quoted(camera.name)}: splats have no depth of field in a panorama")
    focal_length = 1.0 if camera.data.type == "ORTHO" else camera.data.lens / 1000
    radius = focal_length / (2 * max(dof.aperture_fstop, 1e-5))
    focus = _focus_distance(camera)
    if focus <= 0:
        return None
    return Lens(radius, focus, dof.aperture_blades, dof.aperture_rotation, dof.aperture_ratio)


def window_of(render: bpy.types.RenderSettings) -> Window:
    """The pixels that an engine renders. Blender truncates single-precision products."""
    width, height = _size(render)
    if not render.use_border:
        return Window(0, 0, width, height)
    border = [render.border_min_x, render.border_min_y, render.border_max_x, render.border_max_y]
    edges = np.array(border, np.float32) * np.array([width, height, width, height], np.float32)
    left, bottom, right, top = map(int, edges)
    return Window(left, bottom, right - left, top - bottom)


def _size(render: bpy.types.RenderSettings) -> tuple[int, int]:
    percentage = render.resolution_percentage
    return render.resolution_x * percentage // 100, render.resolution_y * percentage // 100


def _check(camera: bpy.types.Object, render: bpy.types.RenderSettings) -> None:
    name = f"camera {quoted(camera.name)}"
    if render.use_multiview:
        raise SplatError("splats cannot be rendered with Stereoscopy")
    if camera.type != "CAMERA":
        raise SplatError(f"{name} is not a camera object")
    data = camera.data
    if data.type in ("PERSP", "ORTHO"):
        return
    if data.type != "PANO" or data.panorama_type != "EQUIRECTANGULAR":
        which = "panorama_type" if data.type == "PANO" else "type"
        kind = data.bl_rna.properties[which].enum_items[getattr(data, which)].name
        raise SplatError(
            f"{name} is of type {kind}; splats need a Perspective, Orthographic or Equirectangular camera"
        )
    if render.engine not in ("CYCLES", ENGINE):
        raise SplatError(f"{name} is Equirectangular, which needs Cycles or the Splat Stream engine")
    if data.longitude_max <= data.longitude_min or data.latitude_max <= data.latitude_min:
        raise SplatError(f"{name} has an empty or reversed range of longitude or latitude")


def _pose(camera: bpy.types.Object) -> Array:
    pose = np.array(camera.matrix_world, np.float64)
    if not abs(np.linalg.det(pose)) > 0:
        raise SplatError(f"camera {quoted(camera.name)} is scaled to zero")
    pose[:3, :3] /= np.linalg.norm(pose[:3, :3], axis=0)
    return pose


def _panorama(data: bpy.types.Camera, pose: Array, size: tuple[int, int]) -> View:
    low = np.array([data.longitude_min, data.latitude_min])
    focal = size / (np.array([data.longitude_max, data.latitude_max]) - low)
    centre = -low * focal - np.multiply(size, [data.shift_x, data.shift_y])
    return View(pose, *size, Projection.EQUIRECTANGULAR, tuple(focal.tolist()), tuple(centre.tolist()))


def _focus_distance(camera: bpy.types.Object) -> float:
    dof = camera.data.dof
    if not (target := dof.focus_object):
        return dof.focus_distance
    matrix = target.matrix_world
    if target.pose and (bone := target.pose.bones.get(dof.focus_subtarget)):
        matrix = matrix @ bone.matrix
    axis = (camera.matrix_world.to_3x3() @ Vector((0, 0, 1))).normalized()
    return math.fabs(axis.dot(matrix.translation - camera.matrix_world.translation))
