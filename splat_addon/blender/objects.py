"""Which objects are splat scenes, and which of the objects that they name still exist."""

from collections.abc import Iterable
from typing import Any

import bpy
from bpy.app.handlers import persistent


def is_splat_object(obj: bpy.types.Object | None) -> bool:
    # Merely reading the property group would store an empty one in every object of the file.
    return bool(
        obj and obj.type == "MESH" and obj.is_property_set("splat_stream") and obj.splat_stream.is_scene
    )


def stands_for_scan(obj: bpy.types.Object) -> bool:
    """Whether it is a scan's surface, or the copy of that which glows."""
    return bool(obj.is_property_set("splat_stream") and obj.splat_stream.is_surface)


class EditsSplatObject:
    """For an operator."""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return is_splat_object(context.object) and context.object.is_editable


def select_only(context: bpy.types.Context, obj: bpy.types.Object) -> None:
    for other in context.selected_objects:
        other.select_set(False)
    obj.select_set(True)
    context.view_layer.objects.active = obj


def splat_objects() -> list[bpy.types.Object]:
    return [obj for obj in bpy.data.objects if is_splat_object(obj)]


def is_deleted(obj: bpy.types.Object) -> bool:
    """Delete only takes an object out of its collections while one of our settings points at it."""
    return not obj.library and not obj.users_collection


@persistent
def drop_deleted_crops(*_: Any) -> None:
    """Before a save: a file that links from this one could not tell that they had been deleted."""
    for obj in splat_objects():
        for crop in obj.splat_stream.crops:
            if obj.is_editable and crop.object and is_deleted(crop.object):
                crop.object = None


def users_of(objects: Iterable[bpy.types.Object], through_scenes: bool = True) -> set[bpy.types.ID]:
    """All that uses them, however indirectly: collections, node trees, instancers and scenes."""
    pending: list[bpy.types.ID] = list(objects)
    users = bpy.data.user_map() if pending else {}
    found: set[bpy.types.ID] = set()
    while pending:
        fresh = users.get(pending.pop(), set()) - found
        found |= fresh
        pending += [block for block in fresh if through_scenes or not isinstance(block, bpy.types.Scene)]
    return found
