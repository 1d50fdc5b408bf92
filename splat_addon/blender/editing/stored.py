"""Reading and changing the selection and the edits that a splat object stores."""

from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.asset import UNBOUNDED
from ...core.edits import Action, edit_text, step_text
from ...core.filters import ColorMatch, Isolation, OpacityRange, SizeRange
from ...core.gamut import srgb_to_linear
from ...core.grading import Grade
from ...core.rules import Combine, Condition
from ..redraw import redraw_viewports

_SWITCHES = ("use_size", "use_opacity", "use_color", "use_floaters")
# Distances are rounded to this many steps an octave, so that a slider finds its counts in the cache again.
_DISTANCE_STEPS = 4


def texts(collection: Any) -> tuple[str, ...]:
    return tuple(each.text for each in collection)


def select(obj: bpy.types.Object, how: str, condition: Condition | None = None) -> None:
    """`how` is SET, or as in `core.edits`."""
    steps = obj.splat_stream.selection
    if how == "SET":
        steps.clear()
    steps.add().text = step_text(Combine.ADD if how == "SET" else how, condition)
    changed(obj)


def deselect(obj: bpy.types.Object) -> None:
    obj.splat_stream.selection.clear()
    for switch in _SWITCHES:
        setattr(obj.splat_stream.filters, switch, False)
    changed(obj)


def selection_steps(obj: bpy.types.Object, matrix: Array, grade: Grade, is_linear: bool) -> tuple[str, ...]:
    """The strokes, narrowed by the filters. Filters alone apply to all splats. `matrix` is file to world."""
    steps = texts(obj.splat_stream.selection)
    filters = [step_text(Combine.INTERSECT, each) for each in _filters(obj, matrix, grade, is_linear)]
    return (*(steps or [step_text(Combine.ADD)]), *filters) if filters else steps


def set_selection(obj: bpy.types.Object, steps: tuple[str, ...]) -> None:
    deselect(obj)
    for text in steps:
        obj.splat_stream.selection.add().text = text


def add_edit(obj: bpy.types.Object, action: Action, steps: tuple[str, ...]) -> None:
    obj.splat_stream.edits.add().text = edit_text(action, steps)
    deselect(obj)


def changed(obj: bpy.types.Object) -> None:
    """Blender does not notice that a collection has changed."""
    obj.update_tag(refresh={"OBJECT"})
    redraw_viewports()


def _filters(obj: bpy.types.Object, matrix: Array, grade: Grade, is_linear: bool) -> list[Condition]:
    own, found = obj.splat_stream.filters, list[Condition]()
    # Rounded, or each turn of the scan would give another rule.
    unit = float(f"{abs(np.linalg.det(matrix[:3, :3])) ** (1 / 3):.4g}")
    if own.use_size:
        found.append(SizeRange(own.size_min / unit, own.size_max / unit or UNBOUNDED))
    if own.use_opacity:
        found.append(OpacityRange(own.opacity_min, own.opacity_max))
    if own.use_color:
        shown, graded = np.array(own.color), grade.matrix(is_linear)
        color = np.linalg.pinv(graded[:, :3]) @ (
            (srgb_to_linear(shown) if is_linear else shown) - graded[:, 3]
        )
        found.append(ColorMatch(color.clip(0, 1), own.color_tolerance))
    if own.use_floaters:
        steps = round(_DISTANCE_STEPS * np.log2(max(own.floater_distance, 1e-6) / unit))
        found.append(Isolation(2 ** (steps / _DISTANCE_STEPS), own.floater_neighbours))
    return found
