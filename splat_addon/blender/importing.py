"""Making a splat object from a file, a folder or a URL."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bpy
import numpy as np
from bpy.props import BoolProperty, EnumProperty
from mathutils import Vector

from ..core.arrays import Array
from ..core.errors import NotSplats, SplatError
from ..formats.opening import is_url, open_asset
from ..formats.registry import EXTENSIONS
from . import anchors, brackets, paths, preferences
from .objects import select_only
from .opening import ChoosesScene
from .properties import UP_AXIS_ITEMS

if TYPE_CHECKING:
    from ..survey.first_view import FirstView
    from ..survey.outline import Outline

# A viewport's lens is stated for this sensor width, in millimetres.
_SENSOR = 72.0
# Skies and backdrops lie far outside the main part of a capture.
_FAR_RADII = 100
_NEAR_RADII = 0.01
# Past this ratio of far to near, the depth buffer no longer separates meshes from splats.
_DEPTH_RANGE = 1e6


def _is_open(collection: bpy.types.Collection) -> bool:
    return collection.is_editable and not collection.override_library


class SPLAT_STREAM_OT_import_scene(ChoosesScene, bpy.types.Operator):
    """Add a Gaussian-splat scene that streams from its files: PLY, SPZ, glTF, SOG, 3D Tiles and others"""

    bl_idname = "splat_stream.import_scene"
    bl_label = "Import Splat Scene"
    # Not REGISTER: the Info editor would log the call, and with it the token of a signed URL.
    bl_options = {"UNDO"}

    up_axis: EnumProperty(
        name="Up Axis",
        description="The direction in the file that points up",
        items=(
            ("AUTO", "Automatic", "From what the file states, or else from its splats", 6),
            *UP_AXIS_ITEMS,
        ),
        default="AUTO",
        options={"SKIP_SAVE"},
    )
    frame_view: BoolProperty(
        name="Frame in Viewport",
        description="Point the viewport at the scene and fit its clip range",
        default=True,
    )

    def draw(self, _context: bpy.types.Context) -> None:
        self.layout.use_property_split = True
        self.layout.use_property_decorate = False
        self.draw_source(self.layout)
        self.layout.prop(self, "up_axis")
        self.layout.prop(self, "frame_view")

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[Any]:
        # A dropped file arrives with its path set.
        if self.filepath and (importer := _blenders_importer(paths.resolve(self.filepath))):
            importer("INVOKE_DEFAULT", filepath=self.filepath)
            return {"CANCELLED"}
        return super().invoke(context, event)

    def wishes(self, context: bpy.types.Context) -> tuple[str | None, bool]:
        return None if self.up_axis == "AUTO" else self.up_axis, self.frame_view and not bpy.app.background

    def finish(self, context: bpy.types.Context, location: str, outline: "Outline") -> None:
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        name = paths.object_name(location)
        obj = bpy.data.objects.new(name, bpy.data.meshes.new(name))
        obj.splat_stream.filepath = self.stored_path(context, location)
        obj.splat_stream.up_axis = outline.up_axis
        brackets.set_bounds(obj, *outline.bounds)
        obj.splat_stream.is_scene = True
        anchors.place(context.scene, obj, outline.anchor if outline.up_axis == "+Z" else None)
        (context.collection if _is_open(context.collection) else context.scene.collection).objects.link(obj)
        select_only(context, obj)
        if self.frame_view:
            matrix = np.array(obj.matrix_basis)
            within = outline.view_within if obj.matrix_basis.is_identity else None
            frame(context, brackets.object_corners(obj) @ matrix[:3, :3].T + matrix[:3, 3], within)


def _blenders_importer(path: str) -> Any:
    """For a mesh or a point cloud. Only the file's header is read."""
    importers = {
        ".ply": bpy.ops.wm.ply_import,
        ".glb": bpy.ops.import_scene.gltf,
        ".gltf": bpy.ops.import_scene.gltf,
    }
    importer = importers.get(Path(path).suffix.lower())
    if importer and not is_url(path):
        try:
            open_asset(path, preferences.read_options())
        except SplatError as error:
            return importer if isinstance(error, NotSplats) else None
    return None


class SPLAT_STREAM_FH_scene(bpy.types.FileHandler):
    bl_label = "Splat Scene"
    bl_import_operator = SPLAT_STREAM_OT_import_scene.bl_idname
    # Not .zip: dropping one of those installs an extension.
    bl_file_extensions = ";".join(EXTENSIONS)

    @classmethod
    def poll_drop(cls, context: bpy.types.Context) -> bool:
        return context.area is not None and context.area.type in ("VIEW_3D", "OUTLINER")


def _draw_menu(menu: bpy.types.Menu, _context: bpy.types.Context) -> None:
    operator = SPLAT_STREAM_OT_import_scene.bl_idname
    menu.layout.operator(operator, text="Gaussian Splats (.ply, .spz, .sog, .glb, ...)")
    menu.layout.operator(operator, text="Gaussian Splats from URL").ask_for_url = True


classes = (SPLAT_STREAM_OT_import_scene, SPLAT_STREAM_FH_scene)


def register() -> None:
    bpy.types.TOPBAR_MT_file_import.append(_draw_menu)


def unregister() -> None:
    bpy.types.TOPBAR_MT_file_import.remove(_draw_menu)


def frame(context: bpy.types.Context, corners: Array, within: "FirstView | None") -> None:
    area = _viewport(context)
    if area is None:
        return
    space = area.spaces.active
    radius = float(np.linalg.norm(np.ptp(corners, axis=0))) / 2
    space.clip_end = max(space.clip_end, radius * _FAR_RADII)
    space.clip_start = max(min(space.clip_start, radius * _NEAR_RADII), space.clip_end / _DEPTH_RANGE)
    half_angle = math.atan(
        _SENSOR / 2 / space.lens * min(area.width, area.height) / max(area.width, area.height)
    )
    for view in space.region_quadviews or [space.region_3d]:
        if view.view_perspective == "CAMERA":
            view.view_perspective = "PERSP"
        view.view_location = corners.mean(axis=0)
        view.view_distance = radius / math.tan(half_angle)
        if within and not any(space.region_quadviews):
            back = Vector(within.eye - within.target)
            view.view_perspective, view.view_rotation = "PERSP", back.to_track_quat("Z", "Y")
            view.view_location, view.view_distance = within.target, back.length
    area.tag_redraw()


def _viewport(context: bpy.types.Context) -> bpy.types.Area | None:
    if context.area and context.area.type == "VIEW_3D":
        return context.area
    viewports = [area for area in context.screen.areas if area.type == "VIEW_3D"] if context.screen else []
    return max(viewports, key=lambda area: area.width * area.height, default=None)
