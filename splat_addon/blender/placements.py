"""Evaluated objects and settings as `Placement`s and a `Quality`."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

import bpy
import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset
from ..core.errors import SplatError
from ..core.placement import Crop, Look, Placement
from ..core.quality import Foveation, Quality
from . import brackets
from .objects import is_deleted, is_splat_object
from .paths import location_if_known, location_of
from .preferences import configure_engine
from .properties import LAST_LEVEL


@dataclass(frozen=True, eq=False)
class Instance:
    """One appearance of a splat object, whose scene may not be open yet."""

    object: bpy.types.Object  # the original
    # What a user hides or clicks: the object itself, or the one that instances it.
    owner: bpy.types.Object
    key: Hashable
    location: str
    matrix: Array  # file to world
    corners: Array  # of its brackets, in the world
    display: str
    levels: tuple[int, int]
    look: Look
    crops: tuple[Crop, ...]
    unnamed_environment: bool

    def placement(self, asset: Asset, look: Look) -> Placement:
        return Placement(
            asset, self.matrix, self.key, *self.levels, look, self.crops, self.unnamed_environment
        )


@dataclass
class Collected:
    placements: list[Placement] = field(default_factory=list)
    objects: list[bpy.types.Object] = field(default_factory=list)  # the original behind each placement
    # The rest stays empty for a render, which waits for each scene or fails.
    problems: dict[str, str] = field(default_factory=dict)  # by location
    pending: bool = False


def collect(depsgraph: bpy.types.Depsgraph, for_render: bool) -> Collected:
    return place(instances(depsgraph), for_render)


def place(found: Iterable[Instance], for_render: bool, overlay: str = "none") -> Collected:
    """Open the scenes. For a render this blocks and raises SplatError; otherwise it does neither."""
    collected = Collected()
    assets: dict[str, Asset | None] = {}
    for instance in found:
        if not for_render and instance.display == "BOUNDS":
            continue
        if instance.location not in assets:
            try:
                assets[instance.location] = _open(instance, for_render)
                collected.pending |= assets[instance.location] is None
            except SplatError as error:
                if for_render:
                    raise
                assets[instance.location] = None
                collected.problems[instance.location] = str(error)
        if asset := assets[instance.location]:
            look = instance.look
            if not for_render:
                look = replace(look, points=instance.display == "POINTS", overlay=overlay)
            collected.placements.append(instance.placement(asset, look))
            collected.objects.append(instance.object)
    return collected


def _open(instance: Instance, wait: bool) -> Asset | None:
    # Asked again only so that it raises its error.
    if not (instance.location or location_of(instance.object)):
        raise SplatError(f"{instance.object.name}: no file is chosen")
    from ..engine import engine as engines

    # A render configures the engine itself, perhaps with another budget.
    return (
        engines.shared().open(instance.location) if wait else configure_engine().try_open(instance.location)
    )


def objects_in(depsgraph: bpy.types.Depsgraph) -> list[bpy.types.Object]:
    """The originals of the splat objects that it evaluates, whether or not it shows them."""
    originals = (block.original for block in depsgraph.ids if isinstance(block, bpy.types.Object))
    return list(filter(is_splat_object, originals))


def instances(
    depsgraph: bpy.types.Depsgraph, objects: list[bpy.types.Object] | None = None
) -> list[Instance]:
    """Every appearance of a splat object; `objects` saves finding them again. Opens no file."""
    candidates = {obj.session_uid for obj in (objects_in(depsgraph) if objects is None else objects)}
    if not candidates:
        return []
    found = []
    for entry in depsgraph.object_instances:
        original = entry.object.original
        if original.session_uid not in candidates or not entry.show_self:
            continue
        owner = entry.parent.original if entry.is_instance else original
        # Geometry that the object's own modifiers instance is not another copy of the scene.
        if entry.is_instance and owner == original:
            continue
        matrix = np.array(entry.matrix_world, np.float64)
        if _has_volume(matrix):
            path = tuple(entry.persistent_id) if entry.is_instance else ()
            key = (original.session_uid, owner.session_uid, path)
            found.append(_instance(depsgraph, original, owner, key, matrix))
    return [instance for instance in found if _has_volume(instance.matrix)]


def _instance(
    depsgraph: bpy.types.Depsgraph,
    original: bpy.types.Object,
    owner: bpy.types.Object,
    key: Hashable,
    world: Array,
) -> Instance:
    evaluated = original.evaluated_get(depsgraph)
    settings = evaluated.splat_stream
    matrix = world @ brackets.file_to_object(original)
    coarsest = Placement.coarsest_level if settings.coarsest_level == LAST_LEVEL else settings.coarsest_level
    crops = [
        crop
        for crop in settings.crops
        if crop.enabled and crop.object and not is_deleted(crop.object.original)
    ]
    own = np.array(evaluated.matrix_world, np.float64)
    # An instance takes its crops along.
    carry = world @ np.linalg.inv(own) if crops and owner != original and _has_volume(own) else np.eye(4)
    return Instance(
        object=original,
        owner=owner,
        key=key,
        location=location_if_known(original),
        matrix=matrix,
        corners=brackets.file_corners(original) @ matrix[:3, :3].T + matrix[:3, 3],
        display="BOUNDS" if "BOUNDS" in (original.display_type, owner.display_type) else settings.display,
        levels=(settings.finest_level, max(settings.finest_level, coarsest)),
        look=Look(
            settings.exposure, tuple(settings.tint), settings.opacity, settings.splat_size, settings.sh_bands
        ),
        crops=tuple(
            Crop(
                carry @ _crop_matrix(crop.object.evaluated_get(depsgraph)),
                ellipsoid=crop.shape == "ELLIPSOID",
                keep_inside=crop.keep == "INSIDE",
            )
            for crop in crops
        ),
        unnamed_environment=settings.use_unnamed_environment,
    )


def _crop_matrix(obj: bpy.types.Object) -> Array:
    """Takes the cube [-1, 1]^3 to the object's bounds in the world."""
    box = np.array(obj.bound_box, np.float64)
    half = np.ptp(box, axis=0) / 2
    if obj.type == "EMPTY" or not half.any():
        box, half = np.zeros((1, 3)), np.full(3, obj.empty_display_size)
    shape = np.diag([*half, 1.0])
    shape[:3, 3] = box.mean(axis=0)
    matrix = np.array(obj.matrix_world, np.float64) @ shape
    if not _has_volume(matrix):
        # A flat shape holds no splats, and neither does a speck, which can be inverted.
        matrix[:3, :3] = np.eye(3) * 1e-9
    return matrix


def _has_volume(matrix: Array) -> bool:
    """Scaling to zero is a usual way to make an object vanish."""
    return bool(np.isfinite(matrix).all() and np.linalg.matrix_rank(matrix[:3, :3], rtol=1e-7) == 3)


def scene_quality(depsgraph: bpy.types.Depsgraph, splat_budget: int | None) -> Quality:
    settings = depsgraph.scene_eval.splat_stream
    foveation = Foveation()
    if settings.use_foveation:
        focus = settings.foveation_object
        target = None
        if focus and not is_deleted(focus.original):
            target = tuple(focus.evaluated_get(depsgraph).matrix_world.translation)
        centre = tuple(settings.foveation_centre)
        foveation = Foveation(settings.foveation_strength, settings.foveation_radius, centre, target)
    return Quality(splat_budget, settings.allocator.lower(), foveation, settings.max_error_pixels)
