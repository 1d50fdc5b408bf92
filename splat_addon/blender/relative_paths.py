"""Keeping relative paths true through Save As and Append. Blender does so only for its own paths."""

from typing import Any

import bpy
from bpy.app.handlers import persistent

from .locations import path_owner, relative_to, resolve, saved_location
from .objects import is_splat_object, splat_objects

# What the save in progress has replaced, by the object's session id.
_replaced: dict[int, str] = {}


@persistent
def before_save(target: str, *_: Any) -> None:
    _replaced.clear()
    # As with Blender's own paths, the first save is the first chance to make them relative.
    first_save = not bpy.data.filepath and bpy.context.preferences.filepaths.use_relative_paths
    for obj in splat_objects():
        path = obj.splat_stream.filepath
        if not _owns_path(obj) or not (first_save or path.startswith("//")):
            continue
        location = saved_location(obj)
        if target != bpy.data.filepath or location != resolve(path):
            _replaced[obj.session_uid] = path
            # The startup file has no target, and gets an absolute path.
            obj.splat_stream.filepath = relative_to(location, target)


@persistent
def after_save(target: str, *_: Any) -> None:
    if target != bpy.data.filepath:  # a copy
        after_failed_save()


@persistent
def after_failed_save(*_: Any) -> None:
    for obj in splat_objects():
        if obj.session_uid in _replaced:
            obj.splat_stream.filepath = _replaced[obj.session_uid]


@persistent
def after_append(imported: bpy.types.BlendImportContext, *_: Any) -> None:
    for item in imported.import_items:
        obj = item.id
        is_new = isinstance(obj, bpy.types.Object) and item.append_action in ("MAKE_LOCAL", "COPY_LOCAL")
        if is_new and is_splat_object(obj) and obj.splat_stream.filepath.startswith("//"):
            location = resolve(obj.splat_stream.filepath, item.source_library)
            obj.splat_stream.filepath = relative_to(location, bpy.data.filepath)


def _owns_path(obj: bpy.types.Object) -> bool:
    return path_owner(obj) == obj and not obj.library
