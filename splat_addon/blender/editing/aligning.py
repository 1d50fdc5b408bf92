"""Levelling a scan, and setting its scale and its origin, from points on its splats."""

from typing import Any

import bpy
import numpy as np
from bpy.props import FloatProperty, FloatVectorProperty
from bpy_extras.view3d_utils import location_3d_to_region_2d
from mathutils import Matrix, Vector

from ...core.errors import SplatError
from .. import clicking, preferences
from ..objects import is_splat_object
from ..placements import Instance
from ..viewport import state
from .operators import Edits
from .sketch import Sketch, circle

_POINTS = ("first", "second", "third")
_NAVIGATION = ("MIDDLEMOUSE", "WHEEL", "TRACKPAD", "NUMPAD", "NDOF", "TIMER")
_DOT_PIXELS = 4
# Three points are too near to a line if their triangle's height is less than this share of its length.
_LEAST_HEIGHT = 0.01


def _point(name: str) -> Any:
    return FloatVectorProperty(
        name=name,
        description="A point on the scan, in the world",
        subtype="TRANSLATION",
        options={"HIDDEN", "SKIP_SAVE"},
    )


class _Clicked(Edits):
    """Asks for a click on the splats for each of `prompts`, unless it is given the points."""

    prompts: tuple[str, ...]

    def invoke(self: Any, context: bpy.types.Context, _event: bpy.types.Event) -> set[Any]:
        if self.properties.is_property_set("first"):
            return self.confirm(context)
        if not state.drawing_regions():
            self.report({"ERROR"}, "No viewport is showing the splats")
            return {"CANCELLED"}
        self._points, self._sketch = list[Any](), None
        context.window.cursor_modal_set("CROSSHAIR")
        context.workspace.status_text_set(f"Click {self.prompts[0]}. Esc cancels")
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self: Any, context: bpy.types.Context, event: bpy.types.Event) -> set[Any]:
        if event.type in ("ESC", "RIGHTMOUSE") and event.value == "PRESS":
            self.cancel(context)
            return {"CANCELLED"}
        if event.type.startswith(_NAVIGATION) or event.alt:
            return {"PASS_THROUGH"}
        for area, region in _viewports_under(context, event):
            with context.temp_override(area=area, region=region):
                pixel = (event.mouse_x - region.x, event.mouse_y - region.y)
                if (event.type, event.value) == ("LEFTMOUSE", "PRESS") and (
                    hit := clicking.pick(context, pixel)
                ):
                    self._points.append(hit[0])
                if len(self._points) == len(self.prompts):
                    self.cancel(context)
                    return self.clicked(context, dict(zip(_POINTS, self._points, strict=False)))
                self._show(context, pixel)
        return {"RUNNING_MODAL"}

    def cancel(self: Any, context: bpy.types.Context) -> None:
        if hasattr(self, "_points"):
            context.window.cursor_modal_restore()
            context.workspace.status_text_set(None)
            if self._sketch:
                self._sketch.close(context)

    def clicked(self: Any, context: bpy.types.Context, points: dict[str, Any]) -> set[Any]:
        for name, point in points.items():
            setattr(self, name, point)
        return self.execute(context)

    def confirm(self: Any, context: bpy.types.Context) -> set[Any]:
        return self.execute(context)

    def _show(self: Any, context: bpy.types.Context, pixel: tuple[int, int]) -> None:
        if self._points:
            self._sketch = self._sketch or Sketch(context.region)
            seen = (
                location_3d_to_region_2d(context.region, context.region_data, point) for point in self._points
            )
            dots = [np.array(each) for each in seen if each]
            self._sketch.show(
                context, [np.array([*dots, pixel]), *(circle(dot, _DOT_PIXELS) for dot in dots)]
            )
            context.workspace.status_text_set(f"Click {self.prompts[len(self._points)]}. Esc cancels")


def _viewports_under(context: bpy.types.Context, event: bpy.types.Event) -> list[tuple[Any, Any]]:
    return [
        (area, region)
        for area in context.screen.areas
        for region in area.regions
        if region.as_pointer() in state.drawing_regions()
        and 0 <= event.mouse_x - region.x < region.width
        and 0 <= event.mouse_y - region.y < region.height
    ]


def _move(context: bpy.types.Context, change: Matrix) -> None:
    """The active scan and the selected ones, such as its separated parts. The views keep it in sight."""
    scans = {context.object, *filter(is_splat_object, context.selected_editable_objects)}
    for obj in scans - {child for scan in scans for child in scan.children_recursive}:
        obj.matrix_world = change @ obj.matrix_world
    for area in context.screen.areas if context.screen and not bpy.app.background else ():
        if area.type == "VIEW_3D" and (view := area.spaces.active.region_3d).view_perspective != "CAMERA":
            view.view_location = change @ view.view_location
            view.view_distance *= change.to_scale().x


def _level(context: bpy.types.Context, points: list[Vector], above: Vector) -> None:
    """Their plane becomes Z = 0. `above` is a direction that is to point upwards from it."""
    normal = (points[1] - points[0]).cross(points[2] - points[0])
    longest = max((points[n] - points[n - 1]).length for n in range(3))
    if not normal.length > _LEAST_HEIGHT * longest**2:
        raise SplatError("The three points lie on one line: spread them over the floor")
    turn = (normal if normal.dot(above) >= 0 else -normal).rotation_difference((0, 0, 1))
    middle = sum(points, Vector()) / 3
    _move(context, Matrix.LocRotScale((middle.x, middle.y, 0), turn, None) @ Matrix.Translation(-middle))


class SPLAT_STREAM_OT_level(_Clicked, bpy.types.Operator):
    """Click three points on the floor, to make it level and put it at height 0"""

    bl_idname = "splat_stream.level"
    bl_label = "Level by Three Points"
    prompts = ("a point on the floor", "a second point on the floor", "a third point on the floor")

    first: _point("First")
    second: _point("Second")
    third: _point("Third")
    above: FloatVectorProperty(
        name="Above",
        description="A direction to the upper side of the floor",
        default=(0, 0, 1),
        options={"HIDDEN", "SKIP_SAVE"},
    )

    def clicked(self, context: bpy.types.Context, points: dict[str, Any]) -> set[Any]:
        view = context.region_data
        eye = view.view_matrix.inverted().translation
        self.above = (
            eye - Vector(points["first"]) if view.is_perspective else view.view_rotation @ Vector((0, 0, 1))
        )
        return super().clicked(context, points)

    def edit(self, context: bpy.types.Context, _instance: Instance) -> None:
        _level(context, [Vector(getattr(self, name)) for name in _POINTS], Vector(self.above))


class SPLAT_STREAM_OT_level_automatically(Edits, bpy.types.Operator):
    """Find the floor, make it level and put it at height 0"""

    bl_idname = "splat_stream.level_automatically"
    bl_label = "Level Automatically"

    def edit(self, context: bpy.types.Context, instance: Instance) -> None:
        from ...survey.floor import floor_of
        from ...survey.remainder import sample_left

        engine, matrix = preferences.configure_engine(), instance.matrix
        asset = (not bpy.app.background and engine.try_open(instance.location)) or engine.open(
            instance.location
        )
        sample = sample_left(asset, instance.whole_rule, preferences.read_options(), lambda _: None)
        points = (
            floor_of(sample, matrix[2, :3] / np.linalg.norm(matrix[2, :3])) @ matrix[:3, :3].T + matrix[:3, 3]
        )
        _level(context, list(map(Vector, points)), Vector((0, 0, 1)))


class SPLAT_STREAM_OT_set_scale(_Clicked, bpy.types.Operator):
    """Click two points, and give the real distance between them"""

    bl_idname = "splat_stream.set_scale"
    bl_label = "Set Scale"
    prompts = ("one end of something whose length you know", "its other end")

    first: _point("First")
    second: _point("Second")
    distance: FloatProperty(
        name="Distance",
        description="The real distance between the two points",
        subtype="DISTANCE",
        default=1,
        min=1e-6,
    )

    def clicked(self, _context: bpy.types.Context, points: dict[str, Any]) -> set[Any]:
        # An operator that is modal already cannot open a dialog.
        distance = float(np.linalg.norm(points["first"] - points["second"]))
        bpy.ops.splat_stream.set_scale("INVOKE_DEFAULT", True, distance=distance, **points)
        return {"CANCELLED"}

    def confirm(self, context: bpy.types.Context) -> set[Any]:
        return context.window_manager.invoke_props_dialog(self)

    def draw(self, _context: bpy.types.Context) -> None:
        self.layout.activate_init = True
        self.layout.prop(self, "distance")

    def edit(self, context: bpy.types.Context, _instance: Instance) -> None:
        if not (length := (self.first - self.second).length):
            raise SplatError("The two points are the same")
        # About a point at height 0, so that a levelled floor stays there.
        pivot = Matrix.Translation(context.object.matrix_world.translation * Vector((1, 1, 0)))
        _move(context, pivot @ Matrix.Scale(self.distance / length, 4) @ pivot.inverted())


class SPLAT_STREAM_OT_set_origin(_Clicked, bpy.types.Operator):
    """Click a point on the floor, to make it the object's origin and move it to the world's"""

    bl_idname = "splat_stream.set_origin"
    bl_label = "Set Origin"
    prompts = ("the point that is to be the origin",)

    first: _point("Point")

    def edit(self, context: bpy.types.Context, _instance: Instance) -> None:
        obj, cursor = context.object, context.scene.cursor
        if obj.override_library:
            raise SplatError("The origin of a library override cannot be set: make it local first")
        if obj.data.users > 1:
            obj.data = obj.data.copy()
        before, cursor.location = cursor.location.copy(), self.first
        with context.temp_override(selected_editable_objects=[obj]):
            bpy.ops.object.origin_set(type="ORIGIN_CURSOR")
        cursor.location = before
        context.view_layer.update()
        _move(context, Matrix.Translation(-self.first))


classes = (
    SPLAT_STREAM_OT_level,
    SPLAT_STREAM_OT_level_automatically,
    SPLAT_STREAM_OT_set_scale,
    SPLAT_STREAM_OT_set_origin,
)
