"""Evaluated objects and settings as `Placement`s and a `Quality`."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import bpy
import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset
from ..core.edits import kept_rule
from ..core.errors import SplatError, quoted
from ..core.grading import Grade
from ..core.placement import Crop, Look, Placement
from ..core.quality import Foveation, Quality
from ..core.rules import EVERY_SPLAT, Rule, cropped
from . import brackets, crops
from .crops import Crops
from .editing.stored import texts
from .objects import is_deleted, splat_objects, users_of
from .paths import location_if_known, location_of
from .preferences import configure_engine
from .properties import LAST_LEVEL


@dataclass(frozen=True)
class RayVisibility:
    camera: bool = True
    transmission: bool = True
    holdout: bool = False
    shadow_catcher: bool = False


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
    rays: RayVisibility
    shapes: Crops
    edits: tuple[str, ...]
    kept: Rule  # by its edits and its masked crops
    problem: str  # why it cannot be drawn
    marks: tuple[Rule, ...] = ()

    @property
    def whole_rule(self) -> Rule:
        """Its edits and all its crops."""
        if self.problem:
            raise SplatError(self.problem)
        return cropped(kept_rule(self.edits), self.shapes.every)

    @property
    def file_middle(self) -> Array:
        return np.linalg.solve(self.matrix, np.append(self.corners.mean(axis=0), 1))[:3]

    def viewport_look(self, overlay: str) -> Look:
        return replace(self.look, points=self.display == "POINTS", overlay=overlay)

    def placement(self, asset: Asset, look: Look) -> Placement:
        kept = self.kept if self.kept.is_selective else None
        return Placement(
            asset,
            self.matrix,
            self.key,
            *self.levels,
            look,
            self.crops,
            self.unnamed_environment,
            kept,
            self.marks,
        )


@dataclass
class Collected:
    placements: list[Placement] = field(default_factory=list)
    instances: list[Instance] = field(default_factory=list)  # one for each placement
    # The rest stays empty for a render, which waits for each scene or fails.
    problems: dict[str, str] = field(default_factory=dict)  # by location
    pending: bool = False


def collect(
    depsgraph: bpy.types.Depsgraph, for_render: bool, progress: Callable[[float], None] = lambda _: None
) -> Collected:
    scene, found = depsgraph.scene_eval, instances(depsgraph, for_render=for_render)
    settings, budget = scene.splat_stream_render, scene.splat_stream.splat_budget
    if for_render:
        budget = None if settings.use_full_detail else settings.splat_budget
        if any(each.object.splat_stream_render.use_ray_tracing for each in found):
            budget = min(budget or sys.maxsize, settings.ray_traced_budget)
    return place(found, for_render, budget, progress=progress)


def place(
    found: Sequence[Instance],
    for_render: bool,
    splat_budget: int | None,
    overlay: str = "none",
    progress: Callable[[float], None] = lambda _: None,
) -> Collected:
    """Open the scenes. For a render this blocks and raises SplatError; otherwise it does neither."""
    # A scene with no levels gets them when it outgrows its share of the budget.
    share = splat_budget and max(splat_budget // max(len(found), 1), 1)
    # Any level but the finest must be built too.
    with_levels = {each.location for each in found if each.levels[0]}
    collected = Collected()
    assets: dict[str, Asset | None] = {}
    for instance in found:
        if not for_render and instance.display == "BOUNDS":
            continue
        if instance.problem:
            if for_render:
                raise SplatError(instance.problem)
            collected.problems[instance.problem] = instance.problem
            continue
        if instance.location not in assets:
            need = share or (sys.maxsize if instance.location in with_levels else None)
            try:
                assets[instance.location] = _open(instance, for_render, need, progress)
                collected.pending |= assets[instance.location] is None
            except SplatError as error:
                if for_render:
                    raise
                assets[instance.location] = None
                collected.problems[instance.location] = str(error)
        if asset := assets[instance.location]:
            look = instance.look if for_render else instance.viewport_look(overlay)
            collected.placements.append(instance.placement(asset, look))
            collected.instances.append(instance)
    return collected


def _open(
    instance: Instance, wait: bool, splat_budget: int | None, progress: Callable[[float], None]
) -> Asset | None:
    # Asked again only so that it raises its error.
    if not (instance.location or location_of(instance.object)):
        raise SplatError(f"{instance.object.name}: no file is chosen")
    from ..engine import engine as engines

    # A render configures the engine itself, perhaps with another budget.
    if wait:
        return engines.shared().open(instance.location, splat_budget, progress)
    return configure_engine().try_open(instance.location, splat_budget)


def instances(depsgraph: bpy.types.Depsgraph, for_render: bool = False) -> list[Instance]:
    """Every appearance of a splat object. Opens no file."""
    # Not the depsgraph's own list, which lacks what only Geometry Nodes uses.
    scans = splat_objects()
    is_scan, from_file = set(scans).__contains__, cache(brackets.file_to_object)
    copied: dict[int, list[tuple[bpy.types.Object, Array]]] = {}
    found = []
    for entry in depsgraph.object_instances if scans else ():
        obj = entry.object
        if obj.type != "MESH" or not entry.show_self:
            continue
        original: Any = obj.original
        owner = entry.parent.original if entry.is_instance else original
        if is_scan(original):
            # Geometry that the object's own modifiers instance is not another copy of the scene.
            copies = [] if entry.is_instance and owner == original else [(original, from_file(original))]
            if for_render and len(brackets.ids_in(original.data)) > 1:
                raise SplatError(
                    f"object {quoted(original.name)}: two splat scenes cannot be joined into one"
                )
        elif brackets.MARK in obj.data.attributes:
            if (pointer := obj.data.as_pointer()) not in copied:
                copied[pointer] = _copies(obj.data, original, scans, for_render)
            copies = copied[pointer]
        else:
            continue
        world, path = (
            np.array(entry.matrix_world, np.float64),
            tuple(entry.persistent_id) if entry.is_instance else (),
        )
        for number, (scan, matrix) in enumerate(copies):
            if crops.has_volume(world @ matrix):
                key, rays = (
                    (scan.session_uid, owner.session_uid, path, number),
                    _rays(depsgraph, entry, owner),
                )
                found.append(_instance(depsgraph, scan, owner, key, world @ matrix, from_file(scan), rays))
    return found


def own_instance(depsgraph: bpy.types.Depsgraph, obj: bpy.types.Object) -> Instance:
    """The object where it stands itself."""
    from_file = brackets.file_to_object(obj)
    matrix = np.array(obj.evaluated_get(depsgraph).matrix_world, np.float64) @ from_file
    if not crops.has_volume(matrix):
        raise SplatError(f"object {quoted(obj.name)} is scaled to nothing")
    return _instance(depsgraph, obj, obj, obj.session_uid, matrix, from_file, RayVisibility())


def _copies(
    mesh: bpy.types.Mesh, maker: bpy.types.Object, scans: list[bpy.types.Object], for_render: bool
) -> list[tuple[bpy.types.Object, Array]]:
    """The scans whose brackets Geometry Nodes has copied into another object's mesh, with their matrices."""
    found = []
    for number in sorted(brackets.ids_in(mesh)):
        sources = [scan for scan in scans if scan.splat_stream.brackets_id == number]
        # A duplicate has the same marks.
        if len(sources) > 1:
            sources = [scan for scan in sources if maker in users_of([scan], through_scenes=False)]
        copies = brackets.copies_in(mesh, sources[0]) if sources else []
        if for_render and len(sources) > 1:
            raise SplatError(
                f"object {quoted(maker.name)} copies two duplicates of one splat scene: turn on As Instance"
            )
        if for_render and any(copy is None for copy in copies):
            raise SplatError(
                f"object {quoted(maker.name)} bends or cuts a splat scene, which can only be moved whole"
            )
        found += [(sources[0], copy) for copy in copies if copy is not None]
    return found


def _rays(
    depsgraph: bpy.types.Depsgraph, entry: bpy.types.DepsgraphObjectInstance, owner: bpy.types.Object
) -> RayVisibility:
    """As each engine treats a mesh."""
    engine, layer = str(depsgraph.scene.render.engine), depsgraph.view_layer
    if depsgraph.mode != "RENDER" or engine == "BLENDER_WORKBENCH":
        return RayVisibility()
    both = (entry.object, entry.parent or entry.object)
    holdout = owner.holdout_get(view_layer=layer) or any(obj.is_holdout for obj in both)
    if engine == "BLENDER_EEVEE" and owner.is_holdout and not entry.object.is_holdout:
        # It does not hand an instancer's own switch on to the instances.
        holdout = _is_in_holdout(owner, layer.layer_collection)
    is_indirect = owner.indirect_only_get(view_layer=layer) and not holdout
    is_hidden = is_indirect or not both[1].visible_camera
    return RayVisibility(
        camera=both[0].visible_camera and not (is_hidden and engine != "BLENDER_EEVEE"),
        transmission=all(obj.visible_transmission for obj in both),
        holdout=holdout,
        shadow_catcher=engine == "CYCLES" and any(obj.is_shadow_catcher for obj in both),
    )


def _is_in_holdout(obj: bpy.types.Object, within: bpy.types.LayerCollection) -> bool:
    if within.holdout:
        return obj in within.collection.all_objects.values()
    return any(_is_in_holdout(obj, child) for child in within.children)


def _instance(
    depsgraph: bpy.types.Depsgraph,
    original: bpy.types.Object,
    owner: bpy.types.Object,
    key: Hashable,
    matrix: Array,
    from_file: Array,
    rays: RayVisibility,
) -> Instance:
    evaluated = original.evaluated_get(depsgraph)
    settings = evaluated.splat_stream
    coarsest = Placement.coarsest_level if settings.coarsest_level == LAST_LEVEL else settings.coarsest_level
    shapes, edits, problem = (
        crops.read(depsgraph, evaluated, from_file, matrix),
        texts(original.splat_stream.edits),
        "",
    )
    try:
        kept = cropped(kept_rule(edits), shapes.masked)
    except SplatError as error:
        kept, problem = EVERY_SPLAT, f"object {quoted(original.name)}: {error}"
    grade = Grade(
        settings.exposure,
        tuple(settings.tint),
        settings.temperature,
        settings.black_point,
        settings.white_point,
        settings.contrast,
        settings.saturation,
    )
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
            grade,
            settings.opacity,
            settings.splat_size,
            settings.sh_bands,
            settings.relight,
            settings.use_shadows,
        ),
        crops=shapes.drawn,
        shapes=shapes,
        edits=edits,
        kept=kept,
        problem=problem,
        unnamed_environment=settings.use_unnamed_environment,
        rays=rays,
    )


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
