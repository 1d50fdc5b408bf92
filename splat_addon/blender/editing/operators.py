"""Selecting all or by a sphere, and what is done with a selection."""

from typing import Any

import bpy
import numpy as np
from bpy.props import EnumProperty, FloatVectorProperty

from ...core.edits import INVERT, Action, is_separation, selection_rule
from ...core.errors import SplatError
from ...core.regions import Solid
from ...core.rules import Condition
from .. import bounds, crops, placements
from ..objects import EditsSplatObject, select_only
from . import marks, stored, tools


class Edits(EditsSplatObject):
    """`edit(context, instance)` may raise SplatError, and must do so before it changes anything."""

    bl_options: Any = {"REGISTER", "UNDO"}

    def execute(self: Any, context: bpy.types.Context) -> set[Any]:
        try:
            self.edit(context, placements.own_instance(context.evaluated_depsgraph_get(), context.object))
        except SplatError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}


class Selects(Edits):
    """`region(context, instance)` gives what was drawn around."""

    mode: EnumProperty(
        name="Mode",
        description="What becomes of the selection",
        items=(
            ("SET", "Set", "Start a new selection", "SELECT_SET", 0),
            ("ADD", "Extend", "Add to the selection", "SELECT_EXTEND", 1),
            ("SUBTRACT", "Subtract", "Take from the selection", "SELECT_SUBTRACT", 2),
            ("INTERSECT", "Intersect", "Keep only what is in both", "SELECT_INTERSECT", 3),
        ),
        options={"SKIP_SAVE"},
    )

    def edit(self: Any, context: bpy.types.Context, instance: placements.Instance) -> None:
        region = self.region(context, instance)
        has_only_filters = not instance.object.splat_stream.selection and marks.selection_steps(instance)
        if has_only_filters and self.mode in ("SUBTRACT", "INTERSECT"):
            stored.select(instance.object, "SET")
        stored.select(instance.object, self.mode, region)


class SPLAT_STREAM_OT_select_solid(Selects, bpy.types.Operator):
    """Select the splats inside a sphere or a box in the world"""

    bl_idname = "splat_stream.select_solid"
    bl_label = "Select Splats in a Solid"

    shape: EnumProperty(
        name="Shape",
        description="The shape of the solid",
        items=(
            ("SPHERE", "Sphere", "A sphere or an ellipsoid"),
            ("BOX", "Box", "A box along the world's axes"),
        ),
    )
    center: FloatVectorProperty(name="Center", description="Its middle", subtype="TRANSLATION")
    radius: FloatVectorProperty(
        name="Radius",
        description="Half its size along each axis",
        subtype="XYZ_LENGTH",
        default=(1, 1, 1),
        min=1e-9,
    )

    def region(self, _context: bpy.types.Context, instance: placements.Instance) -> Condition:
        from_file = instance.matrix[:3].copy()
        from_file[:, 3] -= self.center
        return Solid(from_file / np.array(self.radius)[:, None], self.shape == "SPHERE")


class SPLAT_STREAM_OT_select_all(Edits, bpy.types.Operator):
    """Select all the splats, none, or those that are not selected"""

    bl_idname = "splat_stream.select_all"
    bl_label = "Select All Splats"

    action: EnumProperty(
        name="Action",
        description="What becomes of the selection",
        items=(
            ("SELECT", "All", "Select all the splats"),
            ("DESELECT", "None", "Select nothing, and turn the filters off"),
            ("INVERT", "Invert", "Select the splats that are not selected"),
        ),
    )

    def edit(self, _context: bpy.types.Context, instance: placements.Instance) -> None:
        if self.action == "SELECT":
            stored.select(instance.object, "SET")
        elif self.action == "DESELECT":
            stored.deselect(instance.object)
        else:
            stored.set_selection(instance.object, marks.selection_steps(instance))
            stored.select(instance.object, INVERT)


def _selected(instance: placements.Instance) -> tuple[str, ...]:
    if not (steps := marks.selection_steps(instance)):
        raise SplatError("No splats are selected")
    selection_rule(steps)
    return steps


def _fit_for_a_script(*objects: bpy.types.Object) -> None:
    """In a window, the timer has workers do it."""
    for obj in objects if bpy.app.background else ():
        bounds.fit_now(obj)


class SPLAT_STREAM_OT_erase(Edits, bpy.types.Operator):
    """Erase the selected splats. The file is not changed"""

    bl_idname = "splat_stream.erase"
    bl_label = "Erase Splats"

    def edit(self, _context: bpy.types.Context, instance: placements.Instance) -> None:
        stored.add_edit(instance.object, Action.ERASE, _selected(instance))
        _fit_for_a_script(instance.object)


class SPLAT_STREAM_OT_restore(Edits, bpy.types.Operator):
    """Bring back the selected splats that were erased. Show Erased lets you see them"""

    bl_idname = "splat_stream.restore"
    bl_label = "Restore Splats"

    def edit(self, _context: bpy.types.Context, instance: placements.Instance) -> None:
        stored.add_edit(instance.object, Action.RESTORE, _selected(instance))
        _fit_for_a_script(instance.object)


class SPLAT_STREAM_OT_restore_all(Edits, bpy.types.Operator):
    """Bring back all the splats that were erased. Those that were separated stay in their own object"""

    bl_idname = "splat_stream.restore_all"
    bl_label = "Restore All Splats"

    def edit(self, _context: bpy.types.Context, instance: placements.Instance) -> None:
        edits = instance.object.splat_stream.edits
        try:
            for number in reversed(range(len(edits))):
                if not is_separation(edits[number].text):
                    edits.remove(number)
        except TypeError:
            raise SplatError("These edits come from a linked library: select all, and restore them") from None
        stored.changed(instance.object)
        _fit_for_a_script(instance.object)


class SPLAT_STREAM_OT_separate(Edits, bpy.types.Operator):
    """Move the selected splats into a new object"""

    bl_idname = "splat_stream.separate"
    bl_label = "Separate Splats"

    def edit(self, context: bpy.types.Context, instance: placements.Instance) -> None:
        obj, steps = instance.object, _selected(instance)
        if obj.override_library:
            raise SplatError("A library override cannot be separated: make it local first")
        new = obj.copy()
        new.name, new.data = f"{obj.name} Part", obj.data.copy()
        crops.link_beside(new, obj)
        crops.take_along(new)
        new.splat_stream.surface = new.splat_stream.glow = None
        stored.add_edit(obj, Action.GIVE_AWAY, steps)
        stored.add_edit(new, Action.KEEP_ONLY, steps)
        if marks.is_editing(context):
            tools.leave(context)
        select_only(context, new)
        _fit_for_a_script(obj, new)


class SPLAT_STREAM_OT_fit_bounds(Edits, bpy.types.Operator):
    """Fit the brackets to what the edits and crops leave. In a window this happens by itself"""

    bl_idname = "splat_stream.fit_bounds"
    bl_label = "Fit Splat Bounds"

    def edit(self, _context: bpy.types.Context, instance: placements.Instance) -> None:
        bounds.fit_now(instance.object)


classes = (
    SPLAT_STREAM_OT_select_solid,
    SPLAT_STREAM_OT_select_all,
    SPLAT_STREAM_OT_erase,
    SPLAT_STREAM_OT_restore,
    SPLAT_STREAM_OT_restore_all,
    SPLAT_STREAM_OT_separate,
    SPLAT_STREAM_OT_fit_bounds,
)
