"""File > External Data for scans, whose paths Blender's own entries there cannot see."""

import glob
import os
import re
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, StringProperty

from ..core.errors import SplatError, printable, quoted
from ..formats.opening import is_url
from . import paths, preferences
from .long_work import LongWork
from .objects import splat_objects

if TYPE_CHECKING:
    from ..exporting.collecting import Collecting

# Every scan of its kind has this name, so that of its folder must match too.
_COMMON_NAMES = ("lod-meta.json", "meta.json")
_VISITED = {"SKIP_PACKED", "SKIP_WEAK_REFERENCES"}


def _missing() -> list[bpy.types.Object]:
    locations = {obj: paths.location_if_known(obj) for obj in splat_objects() if obj.users}
    return [
        obj
        for obj, location in locations.items()
        if not (is_url(location or obj.splat_stream.filepath) or os.path.exists(location))
    ]


class SPLAT_STREAM_OT_report_missing(bpy.types.Operator):
    """List the scans whose files are not where this file says"""

    bl_idname = "splat_stream.report_missing"
    bl_label = "Report Missing Scans"

    def execute(self, _context: bpy.types.Context) -> set[str]:
        for obj in (missing := _missing()):
            self.report(
                {"WARNING"}, f"{quoted(obj.name)}: {paths.shown(obj.splat_stream.filepath)} was not found"
            )
        self.report({"WARNING" if missing else "INFO"}, f"Missing scans: {len(missing)}")
        return {"FINISHED"}


class SPLAT_STREAM_OT_find_missing(bpy.types.Operator):
    """Search a folder, and those in it, for the scans that are missing"""

    bl_idname = "splat_stream.find_missing"
    bl_label = "Find Missing Scans"
    bl_options = {"UNDO"}

    directory: StringProperty(
        name="Folder",
        description="Where to search",
        subtype="DIR_PATH",
        options={"PATH_SUPPORTS_BLEND_RELATIVE"},
    )

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[Any]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, _context: bpy.types.Context) -> set[str]:
        missing = {obj: _parts(obj.splat_stream.filepath) for obj in _missing() if obj.is_editable}
        names, root = {parts[0] for parts in missing.values() if parts}, paths.resolve(self.directory)
        found = [root] if names else []
        for folder, folders, files in os.walk(root) if names else ():
            found += [os.path.join(folder, name) for name in (*folders, *files) if name.lower() in names]
        for obj, parts in missing.items():
            shared = {path: sum(takewhile(bool, map(eq, parts, _parts(path)))) for path in found}
            least = max([2 if parts and parts[0] in _COMMON_NAMES else 1, *shared.values()])
            best = [path for path, length in shared.items() if length >= least]
            if len(best) == 1:
                is_relative = obj.splat_stream.filepath.startswith("//")
                obj.splat_stream.filepath = paths.relative_to(best[0], bpy.data.filepath * is_relative)
            elif best:
                self.report(
                    {"WARNING"}, f"{quoted(obj.name)}: {len(best)} files could be it: relink it by hand"
                )
        left = len(_missing())
        self.report({"WARNING" if left else "INFO"}, f"Scans that are still missing: {left}")
        return {"FINISHED"}


def _parts(path: str) -> tuple[str, ...]:
    """From the last, whichever system wrote it."""
    return PurePosixPath(path.replace("\\", "/").lower()).parts[::-1]


class SPLAT_STREAM_OT_convert_paths(bpy.types.Operator):
    """Make the paths of all scans relative to this file, or absolute"""

    bl_idname = "splat_stream.convert_paths"
    bl_label = "Convert Scan Paths"
    bl_options = {"UNDO"}

    relative: BoolProperty(name="Relative", description="Otherwise they become absolute", default=True)

    def execute(self, _context: bpy.types.Context) -> set[str]:
        if not bpy.data.filepath:
            self.report({"ERROR"}, "Save the file first")
            return {"CANCELLED"}
        for obj in filter(paths.owns_path, splat_objects()):
            # Another system's absolute path is left for the path map.
            if obj.splat_stream.filepath.startswith("//") or os.path.isabs(obj.splat_stream.filepath):
                location = paths.saved_location(obj)
                obj.splat_stream.filepath = paths.relative_to(location, bpy.data.filepath * self.relative)
        return {"FINISHED"}


class SPLAT_STREAM_OT_collect(LongWork, bpy.types.Operator):
    """Copy this file, its scans and its other files into a new folder that renders anywhere"""

    bl_idname = "splat_stream.collect"
    bl_label = "Collect"
    doing = "Collecting"

    filepath: StringProperty(
        name="Folder",
        description="A folder that is new or empty",
        subtype="FILE_PATH",
        options={"SKIP_SAVE", "PATH_SUPPORTS_BLEND_RELATIVE"},
    )

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[Any]:
        if self.filepath:
            return self.execute(context)
        self.filepath = f"{_blend_name().stem}_collected"
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def begin(self, _context: bpy.types.Context) -> "Collecting":
        from ..exporting.collecting import Collecting
        from ..streaming.jobs import JobPool

        if not self.filepath:
            raise SplatError("No folder was named")
        scans, self._remote = dict[str, Path](), list[str]()
        for obj in (obj for obj in splat_objects() if obj.users):
            if is_url(location := paths.location_of(obj)):
                self._remote.append(obj.name)
            elif not (obj.is_editable and paths.owns_path(obj)):
                raise SplatError(f"{quoted(obj.name)} is linked from a library: make it local first")
            elif location not in scans:
                scans[location] = Path(
                    "scans", f"{len(scans) + 1}-{bpy.path.clean_name(paths.object_name(location))}"
                )
        moved, copies = _other_files()

        def finish(folder: Path, opened: dict[str, Path]) -> None:
            _save_copy(folder / _blend_name(), opened, moved)

        return Collecting(
            paths.resolve(self.filepath), scans, copies, finish, preferences.read_options(), JobPool()
        )

    def end(self, _context: bpy.types.Context, collecting: "Collecting") -> None:
        self.report({"INFO"}, f"Collected in {collecting.name}")
        for name in self._remote:
            self.report({"WARNING"}, f"{quoted(name)} still streams from its URL: export it to have a copy")


def _blend_name() -> Path:
    return Path(os.path.basename(bpy.data.filepath) or "untitled.blend")


def _other_files() -> tuple[dict[str, Path], dict[str, Path]]:
    """Where each stored path is to point, and each file is to go. A path may stand for a sequence."""
    moved, copies, folders = dict[str, Path](), dict[str, Path](), dict[str, Path]()
    found: list[tuple[Any, str]] = []
    bpy.data.file_path_foreach(lambda block, path, _: found.append((block, path)), flags=_VISITED)
    for block, stored in found:
        if not stored or stored == "<builtin>":
            continue
        if block.library and not isinstance(block, bpy.types.Library):
            raise SplatError(
                f"{quoted(block.name)} is linked, and has a file of its own: make it local first"
            )
        folder, name = os.path.split(paths.resolve(stored))
        pattern = re.sub(r"<UDIM>|<UVTILE>|#+", "*", glob.escape(name))
        if getattr(block, "source", "") == "SEQUENCE" or getattr(block, "is_sequence", False):
            pattern = re.sub(r"\d+(?=\D*$)", "[0-9]*", pattern)
        if not (names := glob.glob(pattern, root_dir=folder, include_hidden=True)):
            raise SplatError(f"{printable(stored)}: it is missing; see File > External Data")
        home = folders.setdefault(folder, Path("files", str(len(folders) + 1)))
        moved[stored] = home / name
        copies |= {os.path.join(folder, each): home / each for each in names}
    return moved, copies


def _save_copy(path: Path, scans: dict[str, Path], others: dict[str, Path]) -> None:
    """The open file keeps its own paths."""
    forward = {stored: f"//{copy.as_posix()}" for stored, copy in others.items()}
    back = {copy: stored for stored, copy in forward.items()}
    before = {
        obj: obj.splat_stream.filepath for obj in splat_objects() if paths.location_if_known(obj) in scans
    }
    try:
        for obj, location in [(obj, paths.location_of(obj)) for obj in before]:
            obj.splat_stream.filepath = f"//{scans[location].as_posix()}"
        bpy.data.file_path_foreach(lambda _block, stored, _: forward.get(stored), flags=_VISITED)
        with paths.saved_as_they_are():
            bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True, relative_remap=False)
    except RuntimeError as error:
        raise SplatError(printable(str(error).strip())) from None
    finally:
        bpy.data.file_path_foreach(lambda _block, stored, _: back.get(stored), flags=_VISITED)
        for obj, stored in before.items():
            obj.splat_stream.filepath = stored


def _draw_menu(menu: bpy.types.Menu, _context: bpy.types.Context) -> None:
    layout = menu.layout
    layout.separator()
    layout.operator("splat_stream.convert_paths", text="Make Scan Paths Relative").relative = True
    layout.operator("splat_stream.convert_paths", text="Make Scan Paths Absolute").relative = False
    layout.operator("splat_stream.report_missing")
    layout.operator("splat_stream.find_missing", text="Find Missing Scans...")
    layout.operator("splat_stream.collect", text="Collect File and Scans...")


classes = (
    SPLAT_STREAM_OT_report_missing,
    SPLAT_STREAM_OT_find_missing,
    SPLAT_STREAM_OT_convert_paths,
    SPLAT_STREAM_OT_collect,
)


def register() -> None:
    bpy.types.TOPBAR_MT_file_external_data.append(_draw_menu)


def unregister() -> None:
    bpy.types.TOPBAR_MT_file_external_data.remove(_draw_menu)
