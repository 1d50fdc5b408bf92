"""Deletes what a full disk has cut short. Blender reports success for most of these files."""

import errno
import glob
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import bpy

from ...core.errors import SplatError
from ...core.image_files import is_whole
from . import compositors
from .camera import view_names

# File systems keep times coarsely, and a server's clock may differ.
_CLOCK_SECONDS = 60
_VARIABLE = r"\{[^{}]*\}"


def check_frame(scene: bpy.types.Scene, started: float) -> None:
    render = scene.render
    still = Path(bpy.path.abspath(render.filepath))
    paths = {*_frame_paths(scene), still, Path(f"{still}{render.file_extension}")}
    _check((path for path in paths if path.suffix.lower() == render.file_extension), scene, started)


def check_file_outputs(scene: bpy.types.Scene, started: float) -> None:
    roots = compositors.of(scene) if scene.render.use_compositing else []
    nodes = {node for root in roots for tree in compositors.with_nested(root) for node in tree.nodes}
    outputs = [node for node in nodes if node.type == "OUTPUT_FILE" and not node.mute]
    _check((path for node in outputs for path in _files_of(node, scene)), scene, started)


def check_video(scene: bpy.types.Scene) -> None:
    """A video has no end by which to tell, so it is the disk that is asked."""
    paths = _frame_paths(scene)
    try:
        with tempfile.TemporaryFile(dir=paths[0].parent, buffering=0) as probe:
            probe.write(os.urandom(4096))
            os.fsync(probe.fileno())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise SplatError(f"{paths[0]}: the video was cut short: the disk is full") from None


def check_closed_video(scene: bpy.types.Scene) -> None:
    """Only once Blender has closed it can it be deleted."""
    try:
        check_video(scene)
    except SplatError:
        for path in _frame_paths(scene):
            path.unlink(missing_ok=True)
        raise


def _frame_paths(scene: bpy.types.Scene) -> list[Path]:
    return [Path(scene.render.frame_path(view=name)) for name in ("", *view_names(scene))]


def _check(paths: Iterable[Path], scene: bpy.types.Scene, started: float) -> None:
    new = [path for path in paths if path.is_file() and path.stat().st_mtime > started - _CLOCK_SECONDS]
    if broken := [path for path in new if not is_whole(path)]:
        for path in broken:
            path.unlink(missing_ok=True)
        raise SplatError(
            f"{broken[0].parent}: frame {scene.frame_current} was cut short: the disk may be full"
        )


def _files_of(node: Any, scene: bpy.types.Scene) -> Iterator[Path]:
    """Those of this frame alone: another process may be writing the next. No call gives their names."""
    number = f"0*{scene.frame_current}"
    views = "|".join(re.escape(view.file_suffix) for view in scene.render.views)
    is_layered = node.format.media_type == "MULTI_LAYER_IMAGE"
    for item in [""] if is_layered else [each.name for each in node.file_output_items]:
        template = os.path.join(bpy.path.abspath(node.directory), node.file_name + item)
        folder, name = os.path.split(template)
        parts = re.split(f"(#+|{_VARIABLE})", name)
        parts[::2] = map(re.escape, parts[::2])
        parts[1::2] = [number if "{" not in part else ".*" for part in parts[1::2]]
        pattern = "".join(parts) + ("" if number in parts else f"(?:{number})?") + f"(?:{views})?"
        for path in map(Path, glob.glob(re.sub(_VARIABLE, "*", glob.escape(folder)) + os.sep + "*")):
            # An animation adds the number to a name that has none, where a variable may match it too.
            added = number not in parts and re.search(rf"(\d{{4}})(?:{views})?$", path.stem)
            is_of_frame = not added or int(added[1]) == scene.frame_current % 10_000
            is_picture = path.suffix.lower() in bpy.path.extensions_image
            if is_picture and is_of_frame and re.fullmatch(pattern, path.stem):
                yield path
