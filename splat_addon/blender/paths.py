r"""Where a splat object's files are: the stored path or URL, what it means here, and keeping it true.

SPLAT_STREAM_PATH_MAP holds rules such as `S:\scans=>/mnt/scans;/Volumes/scans=>/mnt/scans`.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import bpy
from bpy.app.handlers import persistent

from ..core.errors import SplatError
from ..formats.opening import is_url
from ..formats.registry import EXTENSIONS
from . import private_urls
from .objects import is_splat_object, splat_objects

VARIABLE = "SPLAT_STREAM_PATH_MAP"
# What the save in progress has replaced, by the object's session id.
_replaced: dict[int, str] = {}
_follows_saves = True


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
    if is_url(path) and private_urls.is_reference(path):
        # A copy on disk needs no token.
        if not is_url(mapped := remap(private_urls.public(path).partition("?")[0])):
            return mapped
        path = private_urls.whole(path, (other.splat_stream.filepath for other in splat_objects()))
        return remap(path)
    # Another system's absolute path must meet the rules as it was written.
    if not path.startswith("//") and (mapped := remap(path)) != path:
        return mapped
    return remap(saved_location(obj))


def location_if_known(obj: bpy.types.Object) -> str:
    """For callers that cannot show an error. Whatever opens the scene will."""
    with suppress(SplatError):
        return location_of(obj)
    return ""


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
    if path.name.lower() in ("lod-meta.json", "meta.json", "tileset.json"):
        name = path.parent.name
    else:
        name = path.stem if path.suffix.lower() in (*EXTENSIONS, ".zip") else path.name
    return name or "Splats"


def remap(location: str) -> str:
    """`location` under the rule with the longest matching folder; unchanged when none matches."""
    plain = location.replace("\\", "/")
    for old, new in sorted(_rules(), key=lambda rule: -len(rule[0])):
        head, rest = plain[: len(old)], plain[len(old) :]
        # Windows paths ignore case, wherever they are read.
        is_windows = old[1:2] == ":" or old.startswith("//")
        if (head.lower() == old.lower() if is_windows else head == old) and rest[:1] in ("", "/"):
            return new + rest
    return location


def _rules() -> list[tuple[str, str]]:
    rules: list[tuple[str, str]] = []
    for text in filter(str.strip, os.environ.get(VARIABLE, "").split(";")):
        old, _, new = (part.strip() for part in text.partition("=>"))
        if not old or not new:
            raise SplatError(f"{VARIABLE}: rule {len(rules) + 1} is not of the form OLD=>NEW")
        if old.startswith("//"):
            old = os.path.abspath(bpy.path.abspath(old.replace("\\", "/")))
        rules.append((old.replace("\\", "/").rstrip("/"), new.rstrip("/\\")))
    return rules


def hide_secrets(settings: Any) -> None:
    if is_url(path := settings.filepath) and (stored := private_urls.put_away(path)) != path:
        settings.filepath = stored


@contextmanager
def saved_as_they_are() -> Iterator[None]:
    global _follows_saves
    _follows_saves = False
    try:
        yield
    finally:
        _follows_saves = True


@persistent
def before_save(target: str, *_: Any) -> None:
    _replaced.clear()
    # As with Blender's own paths, the first save is the first chance to make them relative.
    first_save = not bpy.data.filepath and bpy.context.preferences.filepaths.use_relative_paths
    for obj in splat_objects():
        path = obj.splat_stream.filepath
        if obj.is_editable:
            hide_secrets(obj.splat_stream)
        if not (_follows_saves and owns_path(obj)) or not (first_save or path.startswith("//")):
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


def owns_path(obj: bpy.types.Object) -> bool:
    return path_owner(obj) == obj and not obj.library
