"""Selecting splats by dragging: a box, a lasso, a brush and a sphere."""

from typing import Any

import bpy
import numpy as np
from bpy.props import EnumProperty
from bpy_extras.view3d_utils import region_2d_to_location_3d
from numpy.lib.stride_tricks import sliding_window_view

from ...core.arrays import Array
from ...core.edits import MOST_PIXELS
from ...core.errors import SplatError
from ...core.regions import MOST_SEEN_CELLS, ScreenRegion, SeenDepths
from ...core.view import Projection, View, Window
from .. import clicking, running
from ..placements import Instance
from ..viewport import occlusion, state
from . import stored
from .operators import Selects
from .sketch import Sketch, circle

# In pixels: between a path's points, and across a cell of what is seen.
_LEAST_STEP, _LEAST_CELL = 3, 2
# A surface is some splats thick, and all of that counts as seen: this share of the view's height there.
_THICKNESS = 0.015
_WHEEL = {"WHEELUPMOUSE": 1 / 1.2, "WHEELDOWNMOUSE": 1.2}


class SPLAT_STREAM_OT_select_gesture(Selects, bpy.types.Operator):
    """Select splats by dragging. Shift adds, and Ctrl subtracts"""

    bl_idname = "splat_stream.select_gesture"
    bl_label = "Select Splats"
    bl_options: Any = {"UNDO", "BLOCKING", "INTERNAL"}

    gesture: EnumProperty(
        name="Gesture",
        description="What the drag draws",
        items=[
            (name, name.title(), f"Draw a {name.lower()}") for name in ("BOX", "LASSO", "BRUSH", "SPHERE")
        ],
    )

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return super().poll(context) and bool(
            context.region and context.region.as_pointer() in state.drawing_regions()
        )

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[Any]:
        self._path, self._button = [_pixel(context, event)], event.type
        if self.gesture == "SPHERE":
            if (hit := clicking.pick(context, self._path[0])) is None:
                self.report({"WARNING"}, "Begin a sphere on the splats")
                return {"CANCELLED"}
            self._centre = hit[0]
        self._sketch = Sketch(context.region)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[Any]:
        if np.hypot(*np.subtract(pixel := _pixel(context, event), self._path[-1])) >= _LEAST_STEP:
            self._path.append(pixel)
        if event.type == self._button and event.value == "RELEASE":
            self.cancel(context)
            return self._finish(context)
        if event.type in ("ESC", "RIGHTMOUSE", "LEFTMOUSE") and event.value == "PRESS":
            self.cancel(context)
            return {"CANCELLED"}
        if self.gesture == "BRUSH" and event.type in _WHEEL:
            context.window_manager.splat_stream.brush_radius = round(_radius(context) * _WHEEL[event.type])
        self._sketch.show(context, self._lines(context))
        return {"RUNNING_MODAL"}

    def cancel(self, context: bpy.types.Context) -> None:
        self._sketch.close(context)

    def region(self, context: bpy.types.Context, instance: Instance) -> ScreenRegion:
        view = state.regions[context.region.as_pointer()].view
        assert view
        points, radius = self._outline(), _radius(context) * (self.gesture == "BRUSH")
        is_through = context.window_manager.splat_stream.use_through or occlusion.xray_opacity(
            context.space_data
        )
        seen = None if is_through else _seen(context, view, *ScreenRegion.box_of(points, radius))
        return ScreenRegion(ScreenRegion.projection_of(view) @ instance.matrix, points, radius, seen)

    def _finish(self, context: bpy.types.Context) -> set[Any]:
        if len(self._path) == 1 and self.gesture != "BRUSH":
            if self.mode != "SET":
                return {"CANCELLED"}
            context.object.splat_stream.selection.clear()
            stored.changed(context.object)
        elif self.gesture == "SPHERE":
            rim = region_2d_to_location_3d(context.region, context.region_data, self._path[-1], self._centre)
            radius = float(np.linalg.norm(self._centre - rim))
            bpy.ops.splat_stream.select_solid(mode=self.mode, center=self._centre, radius=(radius,) * 3)
        else:
            return self.execute(context)
        return {"FINISHED"}

    def _outline(self) -> Array:
        (left, low), (right, high) = self._path[0], self._path[-1]
        box = [(left, low), (right, low), (right, high), (left, high)]
        return np.array(box if self.gesture == "BOX" else self._path, np.int64)

    def _lines(self, context: bpy.types.Context) -> list[Array]:
        points = self._outline()
        if self.gesture == "SPHERE":
            return [circle(points[0], np.hypot(*points[-1] - points[0]))]
        if self.gesture == "BRUSH":
            return [points, circle(points[0], _radius(context)), circle(points[-1], _radius(context))]
        return [np.vstack([points, points[:1]])]


def _pixel(context: bpy.types.Context, event: bpy.types.Event) -> tuple[int, int]:
    """What lies outside the viewport is not selected."""
    size = np.minimum((context.region.width, context.region.height), MOST_PIXELS - 512)
    x, y = np.clip((event.mouse_region_x, event.mouse_region_y), 0, size - 1).tolist()
    return x, y


def _radius(context: bpy.types.Context) -> int:
    return int(context.window_manager.splat_stream.brush_radius)


def _seen(context: bpy.types.Context, view: View, first: Array, size: Array) -> SeenDepths | None:
    engine, cells = running.engine(), np.clip(size // _LEAST_CELL, 1, MOST_SEEN_CELLS)
    window = Window(*first.tolist(), *size.tolist())
    depths = engine.seen_depths(context.region.as_pointer(), window, cells) if engine else None
    if depths is None:
        raise SplatError("The viewport is not showing the splats now: try again")
    # A surface that slopes away is farther at a cell's edge than in its middle.
    around = sliding_window_view(np.pad(np.where(np.isfinite(depths), depths, -np.inf), 1, "edge"), (3, 3))
    farthest = np.where(np.isfinite(depths), around.max(axis=(2, 3)), np.inf)
    across = (farthest if view.projection == Projection.PERSPECTIVE else 1) * view.height / view.focal[1]
    return SeenDepths.of(farthest + _THICKNESS * across - view.near)


classes = (SPLAT_STREAM_OT_select_gesture,)
