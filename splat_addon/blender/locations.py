"""Where a splat object's scene is: the stored path or URL, and what it means from this .blend."""

import os
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import bpy

from ..formats.opening import is_url
from .final.remapping import remap


def resolve(path: str, library: bpy.types.Library | None = None) -> str:
    """An absolute path or a URL. A relative path starts at the folder of the .blend that holds it."""
    if not path or is_url(path):
        return path
    if path.startswith("//"):
        # A .blend saved on Windows has backslashes.
        path = bpy.path.abspath(path.replace("\\", "/"), library=library)
    return os.path.abspath(path)


def path_owner(obj: bpy.types.Object) -> bpy.types.Object:
    """A library override that has not changed the path means what its library meant by it."""
    reference: Any = obj.override_library.reference if obj.override_library else None
    return reference if reference and reference.splat_stream.filepath == obj.splat_stream.filepath else obj


def saved_location(obj: bpy.types.Object) -> str:
    path, library = obj.splat_stream.filepath, path_owner(obj).library
    location = resolve(path, library)
    if path.startswith("//") and not library and not os.path.exists(location):
        # Make Local runs no handler, and leaves the path relative to the library until the next save.
        return next(filter(os.path.exists, (resolve(path, old) for old in bpy.data.libraries)), location)
    return location


def location_of(obj: bpy.types.Object) -> str:
    """Where this machine finds the scene."""
    path = obj.splat_stream.filepath
    # Another system's absolute path must meet the rules as it was written.
    if not path.startswith("//") and (mapped := remap(path)) != path:
        return mapped
    return remap(saved_location(obj))


def relative_to(location: str, blend_path: str) -> str:
    """`location` as the .blend at `blend_path` would name it, where a relative path can reach it."""
    if not blend_path or not location or is_url(location):
        return location
    try:
        return "//" + os.path.relpath(location, os.path.dirname(blend_path)).replace(os.sep, "/")
    except ValueError:  # on another Windows drive
        return location


def shown(path: str) -> str:
    """A stored path or URL, without credentials or query."""
    if is_url(path):
        parts = urlsplit(path)
        path = f"{parts.hostname}{unquote(parts.path)}"
    return "".join(filter(str.isprintable, path))


def object_name(location: str) -> str:
    """A name for the scene, free of a URL's credentials and query."""
    path = PurePosixPath(shown(location).replace(os.sep, "/"))
    if path.name.lower() in ("lod-meta.json", "meta.json"):
        name = path.parent.name
    else:
        name = path.stem if path.suffix.lower() in (".json", ".sog", ".zip", ".rad") else path.name
    return name or "Splats"
