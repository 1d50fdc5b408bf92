"""An evaluated object's triangles, as arrays."""

from typing import Any

import bpy
import numpy as np

from ..core.arrays import Array
from ..core.regions import is_closed


def triangles_of(mesh: Any) -> tuple[Array, Array]:
    """Its positions, and three of them for each triangle."""
    positions = np.empty((len(mesh.vertices), 3), np.float32)
    triangles = np.empty((len(mesh.loop_triangles), 3), np.int32)
    if len(triangles):
        mesh.attributes["position"].data.foreach_get("vector", positions.ravel())
        mesh.loop_triangles.foreach_get("vertices", triangles.ravel())
    return positions, triangles


def closed_mesh(evaluated: bpy.types.Object) -> tuple[Array, Array] | None:
    """Its positions and triangles, if they enclose a volume."""
    if evaluated.type != "MESH":
        return None
    positions, triangles = triangles_of(evaluated.to_mesh())
    evaluated.to_mesh_clear()
    if len(triangles) and not is_closed(triangles):
        # An imported mesh is often split along its seams.
        positions, merged = np.unique(positions, axis=0, return_inverse=True)
        triangles = merged.ravel()[triangles]
    return (positions, triangles) if is_closed(triangles) and np.isfinite(positions).all() else None
