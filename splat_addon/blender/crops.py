"""A splat object's crops: reading them, and giving a duplicate its own."""

from typing import Any, NamedTuple

import bpy
import numpy as np

from ..core.arrays import Array
from ..core.placement import Crop
from ..core.regions import MeshInterior, Solid
from ..core.rules import NO_SPLAT, Condition
from .meshes import closed_mesh
from .objects import is_deleted, is_splat_object

_DRIVEN = "splat_stream.crop_sizes"

type Shape = tuple[Condition, bool]  # in file coordinates, and whether its inside is kept


class Crops(NamedTuple):
    drawn: tuple[Crop, ...]  # the shaders apply these
    masked: tuple[Shape, ...]  # and the workers these, as they do edits
    every: tuple[Shape, ...]


def read(depsgraph: bpy.types.Depsgraph, scan: bpy.types.Object, from_file: Array, matrix: Array) -> Crops:
    """`scan` is evaluated. `matrix` places one appearance of it, which takes the crops along."""
    crops = [
        c for c in scan.splat_stream.crops if c.enabled and c.object and not is_deleted(c.object.original)
    ]
    drawn, every = list[Crop | None](), list[Shape]()
    for crop in crops:
        obj, keeps = crop.object.evaluated_get(depsgraph), crop.keep == "INSIDE"
        to_file = _to_file(obj, _carrier(crop, obj) or scan, from_file, matrix)
        if crop.shape == "MESH" and has_volume(to_file) and (mesh := closed_mesh(obj)):
            drawn.append(None)
            every.append((MeshInterior(np.linalg.inv(to_file)[:3], *mesh), keeps))
            continue
        box, is_ball = to_file @ box_of(obj), crop.shape == "ELLIPSOID"
        drawn.append(Crop(matrix @ box if has_volume(box) else np.zeros((4, 4)), is_ball, keeps))
        every.append((Solid(np.linalg.inv(box)[:3], is_ball) if has_volume(box) else NO_SPLAT, keeps))
    pairs = list(zip(drawn, every, strict=True))
    # A splat need be inside only one crop, so those that keep their insides are all applied in one place.
    if any(crop is None and keeps for crop, (_, keeps) in pairs):
        pairs = [(None if shape[1] else crop, shape) for crop, shape in pairs]
    return Crops(
        tuple(crop for crop, _ in pairs if crop),
        tuple(shape for crop, shape in pairs if not crop),
        tuple(every),
    )


def take_along(scan: bpy.types.Object) -> None:
    """Copy the crops that it still shares with the scan from which it was duplicated."""
    for crop in scan.splat_stream.crops:
        if crop.object and _carrier(crop, crop.object) not in (None, scan) and not is_deleted(crop.object):
            shape, copy = crop.shape, crop.object.copy()
            parent_inverse = copy.matrix_parent_inverse.copy()
            copy.name, copy.parent, copy.matrix_parent_inverse = f"{scan.name} Crop", scan, parent_inverse
            link_beside(copy, scan)
            crop.object = copy
            crop.shape, crop.follows_scan = shape, True


def keep_evaluated(scan: bpy.types.Object) -> None:
    """Blender leaves out a hidden object's modifiers, unless something such as a driver depends on them."""
    meshes = [crop.object for crop in scan.splat_stream.crops if crop.shape == "MESH" and crop.object]
    scan.driver_remove(_DRIVEN)
    if meshes:
        driver = scan.driver_add(_DRIVEN).driver
        driver.type = "SUM"
        for obj in meshes:
            target = driver.variables.new().targets[0]
            target.id, target.data_path = obj, "dimensions[0]"


def link_beside(obj: bpy.types.Object, other: bpy.types.Object) -> None:
    homes = [each for each in other.users_collection if each.is_editable and not each.override_library]
    (homes[0] if homes else bpy.context.scene.collection).objects.link(obj)


def has_volume(matrix: Array) -> bool:
    """Scaling to zero is a usual way to make an object vanish."""
    return bool(np.isfinite(matrix).all() and np.linalg.matrix_rank(matrix[:3, :3], rtol=1e-7) == 3)


def _carrier(crop: Any, obj: bpy.types.Object) -> bpy.types.Object | None:
    return obj.parent if crop.follows_scan and obj.parent and is_splat_object(obj.parent.original) else None


def _to_file(obj: bpy.types.Object, scan: bpy.types.Object, from_file: Array, matrix: Array) -> Array:
    """From the crop's own coordinates."""
    world = np.array(scan.matrix_world, np.float64) @ from_file
    is_child = obj.parent and obj.parent.original == scan.original and obj.parent_type == "OBJECT"
    if is_child and not (obj.constraints or obj.rigid_body) and has_volume(from_file):
        # Without the rounding of the world's matrices, it stays the very same while the scan moves.
        return np.linalg.solve(
            from_file, np.array(obj.matrix_parent_inverse, np.float64) @ np.array(obj.matrix_basis)
        )
    return np.linalg.solve(world if has_volume(world) else matrix, np.array(obj.matrix_world, np.float64))


def box_of(obj: bpy.types.Object) -> Array:
    """Takes the cube [-1, 1]^3 to the object's bounds."""
    box = np.array(obj.bound_box, np.float64)
    half = np.ptp(box, axis=0) / 2
    if obj.type == "EMPTY" or not half.any():
        box, half = np.zeros((1, 3)), np.full(3, obj.empty_display_size)
    shape = np.diag([*half, 1.0])
    shape[:3, 3] = box.mean(axis=0)
    return shape
