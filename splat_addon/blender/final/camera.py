"""A scene's camera and output settings as a `View`, a `Lens` and a `Window`."""

import math
from dataclasses import replace

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...core.arrays import Array
from ...core.errors import SplatError, quoted
from ...core.view import Projection, View, Window
from .blur import Lens

ENGINE = "SPLAT_STREAM"
_FISHEYES = ("FISHEYE_EQUIDISTANT", "FISHEYE_EQUISOLID", "FISHEYE_LENS_POLYNOMIAL")


def view_names(scene: bpy.types.Scene) -> list[str]:
    render = scene.render
    if not render.use_multiview:
        return [""]
    is_pair = render.views_format == "STEREO_3D"
    return [
        view.name for view in render.views if view.use and (view.name in ("left", "right") or not is_pair)
    ]


def views_of(camera: bpy.types.Object, depsgraph: bpy.types.Depsgraph) -> dict[str, View]:
    """For each view of the frame. `camera` is an original object."""
    render, views = depsgraph.scene.render, {}
    for name in view_names(depsgraph.scene):
        is_pair = name and render.views_format == "STEREO_3D"
        own = (_camera_of_view(camera, render, name) if name and not is_pair else camera).evaluated_get(
            depsgraph
        )
        views[name] = _view_of(own, depsgraph)
        if is_pair:
            views[name] = _eye(views[name], own, name == "left")
    return views


def is_fisheye(camera: bpy.types.Object) -> bool:
    """Its view is a panorama that holds all that it sees, and has other pixels than the frame."""
    return camera.data.type == "PANO" and camera.data.panorama_type in _FISHEYES


def _view_of(camera: bpy.types.Object, depsgraph: bpy.types.Depsgraph) -> View:
    render = depsgraph.scene_eval.render
    _check(camera, render)
    size = _size(render)
    data = camera.data
    if data.type == "PANO":
        view = (_around_fisheye if is_fisheye(camera) else _panorama)(data, _pose(camera), size)
    else:
        matrix = camera.calc_matrix_camera(
            depsgraph, x=size[0], y=size[1], scale_x=render.pixel_aspect_x, scale_y=render.pixel_aspect_y
        )
        view = View.from_projection_matrix(_pose(camera), size, matrix)
    return replace(view, near=data.clip_start, far=data.clip_end)


def _camera_of_view(
    camera: bpy.types.Object, render: bpy.types.RenderSettings, name: str
) -> bpy.types.Object:
    """In Multi-View, the cameras' names differ by their views' suffixes."""
    suffixes = [view.camera_suffix for view in render.views if camera.name.endswith(view.camera_suffix)]
    stem = camera.name.removesuffix(max(suffixes, key=len, default=""))
    found = bpy.data.objects.get(stem + render.views[name].camera_suffix)
    return found if found and suffixes else camera


def _eye(view: View, camera: bpy.types.Object, is_left: bool) -> View:
    data, stereo, side = camera.data, camera.data.stereo, -1 if is_left else 1
    if stereo.use_spherical_stereo and data.type != "ORTHO":
        raise SplatError(f"camera {quoted(camera.name)}: splats cannot be rendered with Spherical Stereo")
    if stereo.pivot == ("LEFT" if is_left else "RIGHT"):
        return view
    offset = side * stereo.interocular_distance * (0.5 if stereo.pivot == "CENTER" else 1)
    move, centre = Matrix.Translation((offset, 0, 0)), view.centre
    if stereo.convergence_mode == "TOE":
        turn = Matrix.Rotation(
            side * math.atan(stereo.interocular_distance / 2 / stereo.convergence_distance), 4, "Y"
        )
        move = move @ turn if stereo.pivot == "CENTER" else turn @ move @ turn
    elif stereo.convergence_mode == "OFFAXIS" and data.type == "PERSP":
        # Blender measures this shift by the sensor's width, even where the height is fitted.
        fit = data.sensor_height / data.sensor_width if data.sensor_fit == "VERTICAL" else 1
        centre = (centre[0] + view.focal[0] * fit * offset / stereo.convergence_distance, centre[1])
    return replace(view, camera_to_world=view.camera_to_world @ np.array(move), centre=centre)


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


def whole_window(render: bpy.types.RenderSettings) -> Window:
    return Window(0, 0, *_size(render))


def _size(render: bpy.types.RenderSettings) -> tuple[int, int]:
    percentage = render.resolution_percentage
    return render.resolution_x * percentage // 100, render.resolution_y * percentage // 100


def _check(camera: bpy.types.Object, render: bpy.types.RenderSettings) -> None:
    name = f"camera {quoted(camera.name)}"
    if camera.type != "CAMERA":
        raise SplatError(f"{name} is not a camera object")
    data = camera.data
    if data.type in ("PERSP", "ORTHO"):
        return
    which = "panorama_type" if data.type == "PANO" else "type"
    kind = data.bl_rna.properties[which].enum_items[getattr(data, which)].name
    if not is_fisheye(camera) and getattr(data, which) != "EQUIRECTANGULAR":
        raise SplatError(
            f"{name} is of type {kind}; splats need a Perspective, Orthographic, Equirectangular "
            "or Fisheye camera"
        )
    if render.engine not in ("CYCLES", ENGINE)[: 2 - is_fisheye(camera)]:
        raise SplatError(f"{name} is of type {kind}, which this render engine cannot show splats through")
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


def _around_fisheye(data: bpy.types.Camera, pose: Array, size: tuple[int, int]) -> View:
    """As sharp as the middle of the fisheye's picture."""
    pixels_per_mm = max(size) / data.sensor_width
    corner_mm = math.hypot(*size) / pixels_per_mm * (0.5 + max(abs(data.shift_x), abs(data.shift_y)))
    angle, density = data.fisheye_fov / 2, max(size) / data.fisheye_fov
    if data.panorama_type == "FISHEYE_EQUISOLID" and data.sensor_fit != "VERTICAL":
        angle = min(angle, 2 * math.asin(min(corner_mm / 2 / data.fisheye_lens, 1)))
        density = data.fisheye_lens * pixels_per_mm
    elif data.panorama_type == "FISHEYE_LENS_POLYNOMIAL" and data.sensor_fit != "VERTICAL":
        terms = [getattr(data, f"fisheye_polynomial_k{power}") for power in range(5)]
        angles = np.polynomial.polynomial.polyval(np.linspace(0, corner_mm), terms)
        angle = min(angle, float(np.abs(angles).max()))
        density = max(density, corner_mm * pixels_per_mm / angle)
    # Past a right angle it sees over the poles.
    half = np.array([angle if angle <= math.pi / 2 + 1e-4 else math.pi, min(angle, math.pi / 2)])
    width, height = np.ceil(2 * half * density).astype(int).tolist()
    focal = (width / 2 / half[0], height / 2 / half[1])
    return View(pose, width, height, Projection.EQUIRECTANGULAR, focal, (width / 2, height / 2))


def _focus_distance(camera: bpy.types.Object) -> float:
    dof = camera.data.dof
    if not (target := dof.focus_object):
        return dof.focus_distance
    matrix = target.matrix_world
    if target.pose and (bone := target.pose.bones.get(dof.focus_subtarget)):
        matrix = matrix @ bone.matrix
    axis = (camera.matrix_world.to_3x3() @ Vector((0, 0, 1))).normalized()
    return math.fabs(axis.dot(matrix.translation - camera.matrix_world.translation))
