"""What a depsgraph holds, kept until it changes: walking its instances is too slow for every redraw."""

from dataclasses import dataclass

import bpy

from ..objects import is_splat_object
from ..placements import Instance, instances


@dataclass(frozen=True)
class Survey:
    instances: list[Instance]
    # Every other object of the view layer, as an original.
    others: list[bpy.types.Object]
    in_front: list[bpy.types.Object]


_surveys: dict[int, Survey] = {}


def of(depsgraph: bpy.types.Depsgraph) -> Survey:
    survey = _surveys.get(depsgraph.as_pointer())
    if survey is None:
        found = instances(depsgraph)
        others = [obj for obj in depsgraph.view_layer.objects if not is_splat_object(obj)] if found else []
        survey = Survey(found, others, [obj for obj in others if obj.show_in_front])
        _surveys[depsgraph.as_pointer()] = survey
    return survey


def visible_instances(context: bpy.types.Context, survey: Survey) -> list[Instance]:
    """Those that this viewport shows, given hiding, local view and local collections."""
    owners = {instance.owner for instance in survey.instances}
    shown = {owner for owner in owners if is_visible(context, owner)}
    return [instance for instance in survey.instances if instance.owner in shown]


def is_visible(context: bpy.types.Context, obj: bpy.types.Object) -> bool:
    return obj.visible_get(view_layer=context.view_layer, viewport=context.space_data)


def invalidate() -> None:
    _surveys.clear()
