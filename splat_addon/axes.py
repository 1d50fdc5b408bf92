"""File coordinates to Blender's, where +Z is up.

A splat file does not say which way is up. By convention it is -Y, and file (x, y, z) is then
Blender (-x, -z, -y), as in PlayCanvas's importer. Every choice is a rotation: none mirrors the scene.
"""

import numpy as np

from .arrays import Array

# The rows give Blender's x, y and z.
_ROTATIONS = {
    "-Y": ((-1, 0, 0), (0, 0, -1), (0, -1, 0)),
    "+Y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "+Z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "-Z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "+X": ((0, 0, -1), (0, 1, 0), (1, 0, 0)),
    "-X": ((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
}

UP_AXES = tuple(_ROTATIONS)


def file_to_world(up_axis: str) -> Array:
    """The float64 (4, 4) rotation that turns the file's `up_axis` into +Z."""
    matrix = np.eye(4)
    matrix[:3, :3] = _ROTATIONS[up_axis]
    return matrix
