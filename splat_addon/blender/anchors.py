"""Tilesets on the globe. A scene has one anchor: the place that its origin stands for."""

from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ..core.arrays import Array
from ..core.globe import Anchor
from . import brackets
from .objects import is_splat_object


def of_scene(scene: Any) -> Anchor | None:
    """It holds for as long as the scene has a scan that was placed by it."""
    is_used = any(is_splat_object(obj) and obj.splat_stream.anchor for obj in scene.objects)
    return Anchor.from_text(scene.splat_stream.anchor) if is_used else None


def place(scene: Any, obj: Any, anchor: Anchor | None) -> None:
    """For a new object. The first one gives the scene its anchor."""
    if anchor:
        origin = of_scene(scene) or anchor
        scene.splat_stream.anchor, obj.splat_stream.anchor = origin.text, anchor.text
        if origin != anchor:
            _move(obj, origin.from_ecef @ anchor.frame)


def follow(obj: Any, anchor: Anchor | None) -> None:
    """Its file has changed, and with that perhaps the place of its origin. The globe stays where it was."""
    before, obj.splat_stream.anchor = Anchor.from_text(obj.splat_stream.anchor), anchor.text if anchor else ""
    if before and anchor and before != anchor:
        from_file = brackets.file_to_object(obj)
        _move(obj, np.array(obj.matrix_basis, np.float64) @ from_file @ before.from_ecef @ anchor.frame)


def _move(obj: bpy.types.Object, from_file: Array) -> None:
    obj.splat_stream.origin_rest = (0, 0, 0)
    to_object = brackets.file_to_object(obj)
    obj.matrix_basis = Matrix((from_file @ np.linalg.inv(to_object)).tolist())
    # Far from the anchor, an object's location is too coarse by itself.
    obj.splat_stream.origin_rest = np.linalg.solve(
        np.array(obj.matrix_basis, np.float64) @ to_object, from_file
    )[:3, 3]
