"""What a depsgraph holds, kept until it changes: walking its instances is too slow for every redraw."""

from dataclasses import dataclass
from functools import partial

import bpy

from ...core.lighting import Lighting
from ..integration import scene_lighting
from ..objects import is_splat_object, splat_objects
from ..placements import Instance, instances


@dataclass(frozen=True)
class InstanceCache:
    instances: list[Instance]
    # Every other object of the view layer, as an original.
    others: list[bpy.types.Object]
    in_front: list[bpy.types.Object]
    # The session ids of the splat objects and their crops.
    involved: set[int]


_caches: dict[int, InstanceCache] = {}


def of(depsgraph: bpy.types.Depsgraph) -> InstanceCache:
    cached = _caches.get(depsgraph.as_pointer())
    if cached is None:
        objects, found = splat_objects(), instances(depsgraph)
        others = [obj for obj in depsgraph.view_layer.objects if not is_splat_object(obj)] if found else []
        crops = [crop.object for obj in objects for crop in obj.splat_stream.crops if crop.object]
        involved = {obj.session_uid for obj in objects + crops}
        cached = InstanceCache(found, others, [obj for obj in others if obj.show_in_front], involved)
        _caches[depsgraph.as_pointer()] = cached
    return cached


def visible_instances(context: bpy.types.Context, cached: InstanceCache) -> list[Instance]:
    """Those that this viewport shows, given hiding, local view and local collections."""
    owners = {instance.owner for instance in cached.instances}
    shown = {owner for owner in owners if is_visible(context, owner)}
    return [instance for instance in cached.instances if instance.owner in shown]


def lighting(context: bpy.types.Context) -> Lighting | None:
    """For the shading modes in which lamps light meshes too."""
    if context.space_data.shading.type not in ("MATERIAL", "RENDERED"):
        return None
    depsgraph = context.evaluated_depsgraph_get()
    return scene_lighting.gather(
        depsgraph, visible_instances(context, of(depsgraph)), partial(is_visible, context)
    )


def is_visible(context: bpy.types.Context, obj: bpy.types.Object) -> bool:
    return obj.visible_get(view_layer=context.view_layer, viewport=context.space_data)


def note_changes(depsgraph: bpy.types.Depsgraph) -> None:
    """Dragging or modelling an unrelated object must not cost a new walk for each redraw."""
    cached = _caches.get(depsgraph.as_pointer())
    is_current = cached and not any(_concerns(cached, change) for change in depsgraph.updates)
    # The others belong to view layers that may since have been deleted.
    invalidate()
    if cached and is_current:
        _caches[depsgraph.as_pointer()] = cached


def _concerns(cached: InstanceCache, change: bpy.types.DepsgraphUpdate) -> bool:
    block = change.id.original
    if not isinstance(block, bpy.types.Object):
        # A mesh that changes takes its objects with it.
        return bool(cached.involved) and not isinstance(block, bpy.types.Mesh)
    if not cached.involved:
        return is_splat_object(block)
    may_instance = block.is_instancer or any(modifier.type == "NODES" for modifier in block.modifiers)
    has_only_moved = change.is_updated_transform or change.is_updated_geometry
    return block.session_uid in cached.involved or may_instance or not has_only_moved or block.show_in_front


def invalidate() -> None:
    _caches.clear()
