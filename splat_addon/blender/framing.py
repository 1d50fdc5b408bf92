"""Pointing a viewport at a newly imported scene."""

import math

import bpy
import numpy as np

from ..core.arrays import Array

# A viewport's lens is stated for this sensor width, in millimetres.
_SENSOR = 72.0
# Skies and backdrops lie far outside the main part of a capture.
_FAR_RADII = 100
_NEAR_RADII = 0.01
# Past this ratio of far to near, the depth buffer no longer separates meshes from splats.
_DEPTH_RANGE = 1e6


def frame(context: bpy.types.Context, corners: Array) -> None:
    area = _viewport(context)
    if area is None:
        return
    space = area.spaces.active
    radius = float(np.linalg.norm(np.ptp(corners, axis=0))) / 2
    space.clip_end = max(space.clip_end, radius * _FAR_RADII)
    space.clip_start = max(min(space.clip_start, radius * _NEAR_RADII), space.clip_end / _DEPTH_RANGE)
    half_angle = math.atan(
        _SENSOR / 2 / space.lens * min(area.width, area.height) / max(area.width, area.height)
    )
    for view in space.region_quadviews or [space.region_3d]:
        if view.view_perspective == "CAMERA":
            view.view_perspective = "PERSP"
        view.view_location = corners.mean(axis=0)
        view.view_distance = radius / math.tan(half_angle)
    area.tag_redraw()


def _viewport(context: bpy.types.Context) -> bpy.types.Area | None:
    if context.area and context.area.type == "VIEW_3D":
        return context.area
    viewports = [area for area in context.screen.areas if area.type == "VIEW_3D"] if context.screen else []
    return max(viewports, key=lambda area: area.width * area.height, default=None)
