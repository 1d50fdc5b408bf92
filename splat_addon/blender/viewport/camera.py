"""A viewport's camera as a `View`."""

import bpy
import numpy as np

from ...arrays import Array
from ...lod.view import View

# How far float32 can move a position, as a share of its distance from the origin.
_ROUNDING = 2e-6


def region_view(context: bpy.types.Context, depsgraph: bpy.types.Depsgraph) -> View:
    size = (context.region.width, context.region.height)
    return View.from_projection_matrix(_pose(context, depsgraph), size, context.region_data.window_matrix)


def _pose(context: bpy.types.Context, depsgraph: bpy.types.Depsgraph) -> Array:
    """Blender's view matrix is float32, and wobbles by centimetres 100 km out. Its ingredients do not."""
    data, camera = context.region_data, context.space_data.camera
    rounded = np.linalg.inv(np.array(data.view_matrix, np.float64))
    if data.view_perspective == "CAMERA" and camera:
        position = np.array(camera.evaluated_get(depsgraph).matrix_world.translation, np.float64)
    else:
        position = np.array(data.view_location, np.float64)
        if data.is_perspective:
            position += rounded[:3, 2] * data.view_distance
    # A view that is locked to an object, or that shows one eye of a stereo pair, has other ingredients.
    if np.linalg.norm(position - rounded[:3, 3]) <= _ROUNDING * np.linalg.norm(position):
        rounded[:3, 3] = position
    return rounded
