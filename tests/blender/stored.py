"""Runs inside Blender: changes every setting that the add-on stores, and lists them all."""

import bpy

MODULE = "bl_ext.user_default.splat_stream"
# These say what the object is, or must stay within the scene's levels.
_KEPT = ("rna_type", "name", "filepath", "up_axis", "active_crop", "finest_level")


def groups():
    obj, scene = bpy.data.objects["card"], bpy.data.scenes["Scene"]
    return {
        "object": obj.splat_stream,
        "crop": obj.splat_stream.crops[0],
        "object render": obj.splat_stream_render,
        "scene": scene.splat_stream,
        "scene render": scene.splat_stream_render,
        "preferences": bpy.context.preferences.addons[MODULE].preferences,
    }


def change_everything():
    for group in groups().values():
        for prop in group.bl_rna.properties:
            name = prop.identifier
            if name in _KEPT or name == "bl_idname" or prop.is_hidden or prop.type == "COLLECTION":
                continue
            value = getattr(group, name)
            if prop.type == "BOOLEAN":
                value = not value
            elif prop.type == "ENUM":
                value = prop.enum_items[-1].identifier
            elif prop.type == "POINTER":
                value = value or bpy.data.objects["Camera"]
            elif prop.type == "STRING":
                value = "//elsewhere"
            elif prop.is_array:
                value = [0.25 + 0.25 * index for index in range(len(value))]
            else:
                value = value - 1 if prop.type == "INT" and value else value * 0.75 or 0.5
            setattr(group, name, value)


def listed():
    def plain(value):
        if isinstance(value, bpy.types.ID | bpy.types.PropertyGroup):
            return value.name
        return value if isinstance(value, str | int | float | None) else list(value)

    return {
        f"{title}: {prop.identifier}": plain(getattr(group, prop.identifier))
        for title, group in groups().items()
        for prop in group.bl_rna.properties
        if prop.identifier != "rna_type" and prop.type != "COLLECTION"
    }
