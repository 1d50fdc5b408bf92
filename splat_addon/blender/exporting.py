"""File > Export: the selected scans, as they stand and look, in one file."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ..core.errors import SplatError
from ..core.placement import file_to_world
from ..formats.edition import LocalEdition
from . import anchors, paths, placements, preferences, running
from .long_work import LongWork
from .objects import splat_objects

if TYPE_CHECKING:
    from ..exporting.export import Export
    from ..exporting.gathering import Item
    from ..exporting.targets import Target

# As in `exporting.targets`, which is too slow to import while Blender starts.
_FORMATS = (
    ("PLY", "PLY", "Exact, and read by nearly everything. 56 to 236 bytes a splat"),
    ("COMPRESSED_PLY", "Compressed PLY", "As SuperSplat writes it. 16 to 61 bytes a splat"),
    ("SPZ", "SPZ", "Niantic's compressed format"),
    ("SOG", "SOG", "PlayCanvas's compressed format, in one file"),
    ("STREAMED_SOG", "Streamed SOG", "A folder of SOGs with levels of detail, for scenes of any size"),
    ("GLB", "glTF Binary", "With the extension KHR_gaussian_splatting"),
    ("TILES", "3D Tiles", "A folder of tiles with levels of detail, on the globe if the scene has an anchor"),
)


def items_of(instances: Sequence[placements.Instance], target: "Target") -> list["Item"]:
    """Importing the output with its format's usual up axis puts every splat back where it is."""
    from ..exporting.gathering import Item

    from_world = file_to_world(target.up_axis).T
    return [
        Item(
            paths.location_of(each.object),
            from_world @ each.matrix,
            each.whole_rule,
            each.look,
            each.unnamed_environment,
        )
        for each in instances
    ]


def sources_in_use() -> list[str]:
    engine = running.engine()
    editions = [asset.edition for asset in engine.assets] if engine else []
    files = [path for edition in editions if isinstance(edition, LocalEdition) for path in edition.stamps]
    return [*filter(None, map(paths.location_if_known, splat_objects())), *files]


class SPLAT_STREAM_OT_export_scene(LongWork, bpy.types.Operator):
    """Write the selected scans into one file, with their transforms, crops, edits and grading"""

    bl_idname = "splat_stream.export_scene"
    bl_label = "Export Splats"
    doing = "Exporting"

    filepath: StringProperty(
        name="File Path",
        description="Its ending gives the format. A folder is named by its lod-meta.json or tileset.json",
        subtype="FILE_PATH",
        options={"SKIP_SAVE", "PATH_SUPPORTS_BLEND_RELATIVE"},
    )
    check_existing: BoolProperty(default=True, options={"HIDDEN", "SKIP_SAVE"})
    filter_glob: StringProperty(default="*.ply;*.spz;*.sog;*.glb;*.json", options={"HIDDEN"})
    file_format: EnumProperty(name="Format", description="For a name that has no ending", items=_FORMATS)

    @classmethod
    def poll(cls, _context: bpy.types.Context) -> bool:
        return bool(splat_objects())

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[Any]:
        if self.filepath:
            return self.execute(context)
        if not (selected := _selected(context, for_render=False)):
            self.report({"ERROR"}, "Select the scans to export")
            return {"CANCELLED"}
        self.filepath = f"{bpy.path.clean_name(selected[0].object.name)}_export"
        self._shown_format = ""
        self.check(context)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def draw(self, _context: bpy.types.Context) -> None:
        self.layout.prop(self, "file_format", expand=True)

    def check(self, _context: bpy.types.Context) -> bool:
        """The ending follows the format, and the format an ending that is typed."""
        from ..exporting.targets import TARGETS

        before, (stem, typed) = self.filepath, _split(self.filepath)
        if typed and self.file_format == getattr(self, "_shown_format", self.file_format):
            self.file_format = typed
        elif os.path.basename(stem):
            self.filepath = stem + TARGETS[self.file_format].ending * bool(TARGETS[self.file_format].writer)
        self._shown_format = self.file_format
        return bool(self.filepath != before)

    def begin(self, context: bpy.types.Context) -> "Export":
        from ..exporting.export import Export
        from ..exporting.targets import TARGETS
        from ..streaming.jobs import JobPool

        if not self.filepath:
            raise SplatError("No file was named")
        path = paths.resolve(self.filepath)
        typed = _split(path)[1]
        target = TARGETS[typed or self.file_format]
        if not (selected := _selected(context, for_render=True)):
            raise SplatError("Select the scans to export")
        path += "" if typed else target.ending
        return Export(
            items_of(selected, target),
            path,
            target.up_axis,
            sources_in_use(),
            preferences.read_options(),
            JobPool(),
            anchors.of_scene(context.scene),
        )

    def end(self, _context: bpy.types.Context, export: "Export") -> None:
        self.report({"INFO"}, f"Wrote {export.count:,} splats to {export.name}")
        for warning in export.warnings:
            self.report({"WARNING"}, warning)


def _selected(context: bpy.types.Context, for_render: bool) -> list[placements.Instance]:
    found = placements.instances(context.evaluated_depsgraph_get(), for_render)
    return [each for each in found if each.owner.select_get()]


def _split(path: str) -> tuple[str, str | None]:
    """Without its ending, and the format that the ending stands for."""
    from ..exporting.targets import TARGETS

    plain = path.replace("\\", "/").lower()
    name = next((name for name, target in TARGETS.items() if plain.endswith(target.ending)), None)
    return (path[: -len(TARGETS[name].ending)] if name else path), name


def _draw_menu(menu: bpy.types.Menu, _context: bpy.types.Context) -> None:
    menu.layout.operator(
        SPLAT_STREAM_OT_export_scene.bl_idname, text="Gaussian Splats (.ply, .spz, .sog, .glb)"
    )


classes = (SPLAT_STREAM_OT_export_scene,)


def register() -> None:
    bpy.types.TOPBAR_MT_file_export.append(_draw_menu)


def unregister() -> None:
    bpy.types.TOPBAR_MT_file_export.remove(_draw_menu)
