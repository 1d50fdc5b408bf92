"""Which objects are splat scenes."""

import bpy


def is_splat_object(obj: bpy.types.Object | None) -> bool:
    # Merely reading the property group would store an empty one in every object of the file.
    return bool(
        obj and obj.type == "MESH" and obj.is_property_set("splat_stream") and obj.splat_stream.is_scene
    )


def splat_objects() -> list[bpy.types.Object]:
    return [obj for obj in bpy.data.objects if is_splat_object(obj)]
