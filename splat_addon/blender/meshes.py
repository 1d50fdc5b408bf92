"""An evaluated object's triangles, as arrays."""

import bpy
import numpy as np

from ..core.arrays import Array
from ..core.regions import is_closed


def closed_mesh(evaluated: bpy.types.Object) -> tuple[Array, Array] | None:
    """Its positions and triangles, if they enclose a volume."""
    if evaluated.type != "MESH":
        return None
    mesh = evaluated.to_mesh()
    try:
        positions = np.empty((len(mesh.vertices), 3), np.float32)
        triangles: Array = np.empty((len(mesh.loop_triangles), 3), np.int32)
        mesh.vertices.foreach_get("co", positions.ravel())
        mesh.loop_triangles.foreach_get("vertices", triangles.ravel())
    finally:
        evaluated.to_mesh_clear()
    if len(triangles) and not is_closed(triangles):
        # An imported mesh is often split along its seams.
        positions, merged = np.unique(positions, axis=0, return_inverse=True)
        triangles = merged.ravel()[triangles]
    return (positions, triangles) if is_closed(triangles) and np.isfinite(positions).all() else None
