"""Whether a scan is being edited, and how it is then shown.

An add-on cannot add a mode. So editing is having one of our tools in hand, with a scan active.
"""

from contextlib import suppress
from dataclasses import replace

import bpy

from ...core.edits import rules_of, selection_rule
from ...core.errors import SplatError
from ...core.rules import NO_SPLAT, cropped
from .. import running
from ..objects import EditsSplatObject
from ..placements import Instance
from . import stored

TOOL_PREFIX = "splat_stream.tool_"


def active_tool(context: bpy.types.Context) -> str:
    tool = context.workspace and context.workspace.tools.from_space_view3d_mode("OBJECT", create=False)
    return tool.idname if tool else ""


def is_editing(context: bpy.types.Context) -> bool:
    has_tool = context.mode == "OBJECT" and active_tool(context).startswith(TOOL_PREFIX)
    return has_tool and EditsSplatObject.poll(context)


def selection_steps(instance: Instance) -> tuple[str, ...]:
    engine = running.engine()
    opened = engine and engine.assets.by_location.get(instance.location)
    is_linear = bool(opened and opened.first.is_linear)
    return stored.selection_steps(instance.object, instance.matrix, instance.look.grade, is_linear)


def marked(context: bpy.types.Context, instances: list[Instance]) -> list[Instance]:
    if not is_editing(context):
        return instances
    shows_erased = context.window_manager.splat_stream.show_erased
    return [
        _marked(each, shows_erased) if each.owner == each.object == context.object else each
        for each in instances
    ]


def _marked(instance: Instance, shows_erased: bool) -> Instance:
    selected = NO_SPLAT
    with suppress(SplatError):
        selected = selection_rule(selection_steps(instance))
    if not shows_erased or instance.problem:
        return replace(instance, marks=(selected, NO_SPLAT))
    own, erased = rules_of(instance.edits)
    return replace(instance, kept=cropped(own, instance.shapes.masked), marks=(selected, erased))
