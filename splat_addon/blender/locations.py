"""Where a splat object's scene is: the stored path or URL, and what it means from this .blend."""

import os
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

import bpy

from ..formats.opening import is_url


def resolve(path: str, library: bpy.types.Library | None = None, start: str | None = None) -> str:
    """An absolute path or a URL. A relative path starts at the folder of the .blend that holds it."""
    if not path or is_url(path):
        return path
    if path.startswith("//"):
        # A .blend saved on Windows has backslashes.
        path = bpy.path.abspath(path.replace("\\", "/"), start=start, library=library)
    return os.path.abspath(path)


def location_of(obj: bpy.types.Object) -> str:
    override = obj.override_library
    if (
        override
        and override.reference
        and override.reference.splat_stream.filepath == obj.splat_stream.filepath
    ):
        obj = override.reference
    return resolve(obj.splat_stream.filepath, obj.library)


def relative_to(location: str, blend_path: str) -> str:
    """`location` as the .blend at `blend_path` would name it, where a relative path can reach it."""
    if not blend_path or not location or is_url(location):
        return location
    try:
        return "//" + os.path.relpath(location, os.path.dirname(blend_path)).replace(os.sep, "/")
    except ValueError:  # on another Windows drive
        return location


def object_name(location: str) -> str:
    """A name for the scene, free of a URL's credentials and query."""
    if is_url(location):
        parts = urlsplit(location)
        path = PurePosixPath(parts.hostname or "", unquote(parts.path).lstrip("/"))
    else:
        path = PurePosixPath(location.replace(os.sep, "/"))
    if path.name.lower() in ("lod-meta.json", "meta.json"):
        name = path.parent.name
    else:
        name = path.stem if path.suffix.lower() in (".json", ".sog", ".zip", ".rad") else path.name
    return "".join(filter(str.isprintable, name)) or "Splats"
