"""A viewport's Clipping Region, as crops."""

from dataclasses import replace

import bpy
import numpy as np
from mathutils import Vector

from ...core.arrays import Array
from ...core.placement import Crop
from ..placements import Instance

# A sky or a floater may lie this many times the bounds away.
_REACH = 1000


def clipped(context: bpy.types.Context, instances: list[Instance]) -> list[Instance]:
    data = context.region_data
    # Blender does not clip what EEVEE or Cycles draws.
    if not (data.use_clip_planes and context.space_data.shading.type in ("SOLID", "WIREFRAME")):
        return instances
    planes = [plane for plane in np.array(data.clip_planes, np.float64)[:4] if plane[:3].any()]
    return [
        replace(each, crops=(*each.crops, *(_behind(plane, each.corners) for plane in planes)))
        for each in instances
    ]


def _behind(plane: Array, corners: Array) -> Crop:
    """A box with one face in the plane, and so large that it removes everything behind it."""
    plane, middle = plane / np.linalg.norm(plane[:3]), corners.mean(axis=0)
    distance = plane[:3] @ middle + plane[3]
    half = _REACH * np.ptp(corners, axis=0).max() + abs(distance)
    matrix = np.eye(4)
    matrix[:3, :3] = np.array(Vector(plane[:3]).to_track_quat("Z", "Y").to_matrix()) * half
    matrix[:3, 2] = plane[:3] * half
    matrix[:3, 3] = middle - plane[:3] * (distance + half)
    return Crop(matrix, keep_inside=False)
