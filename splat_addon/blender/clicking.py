"""Clicks that land on splats: selecting their object, and placing the 3D cursor.

Blender's own picking sees only geometry. One operator listens to the mouse ahead of it, asks the
user's keymap what the click means, and lets through every click that is not on a splat.
"""

from collections.abc import Hashable

import bpy
import numpy as np
from bpy.props import StringProperty
from bpy_extras.view3d_utils import region_2d_to_origin_3d, region_2d_to_vector_3d

from ..core.arrays import Array
from . import preferences, running
from .viewport import instance_cache, occlusion, state

_KEYMAPS = ("3D View", "3D View Tool: Cursor")
_MODIFIERS = ("shift", "ctrl", "alt", "oskey")
# Blender selects a wire from about this many pixels away.
_REACH = 5

_bindings: list[tuple[bpy.types.KeyMap, bpy.types.KeyMapItem]] = []


class SPLAT_STREAM_OT_click(bpy.types.Operator):
    """Select a splat scene, or place the 3D cursor, by clicking on its splats"""

    bl_idname = "splat_stream.click"
    bl_label = "Click on Splats"
    bl_options = {"UNDO", "INTERNAL"}

    keymap: StringProperty(description="The keymap that gives the click its meaning", options={"HIDDEN"})

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        chosen = preferences.stored()
        drawn = context.region and context.region.as_pointer() in state.drawing_regions()
        return bool(drawn and (not chosen or chosen.use_surface_clicks) and not running.is_rendering())

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        meaning = _meaning(context, self.keymap, event)
        pixel = (event.mouse_region_x, event.mouse_region_y)
        if meaning is None:
            done = False
        elif meaning.idname == "view3d.select":
            done = _select(context, pixel, meaning.properties)
        else:
            done = _place_cursor(context, pixel, self.keymap)
        return {"FINISHED" if done else "PASS_THROUGH"}


def _meaning(context: bpy.types.Context, keymap: str, event: bpy.types.Event) -> bpy.types.KeyMapItem | None:
    for item in context.window_manager.keyconfigs.user.keymaps[keymap].keymap_items:
        if (
            item.active
            and item.idname in ("view3d.select", "view3d.cursor3d")
            and (item.type, item.value) == (event.type, event.value)
            and all(getattr(item, key) in (-1, getattr(event, key)) for key in _MODIFIERS)
        ):
            return item
    return None


def pick(context: bpy.types.Context, pixel: tuple[int, int]) -> tuple[Array, Hashable] | None:
    engine = running.engine()
    return engine.pick(context.region.as_pointer(), *pixel) if engine else None


def _place_cursor(context: bpy.types.Context, pixel: tuple[int, int], keymap: str) -> bool:
    if keymap == "3D View":
        on_surface = context.preferences.edit.use_mouse_depth_cursor
    else:
        tool = context.workspace.tools.from_space_view3d_mode(context.mode)
        on_surface = tool.operator_properties("view3d.cursor3d").use_depth
    hit = pick(context, pixel) if on_surface else None
    if hit:
        context.scene.cursor.location = hit[0]
    return hit is not None


def _select(
    context: bpy.types.Context, pixel: tuple[int, int], options: bpy.types.OperatorProperties
) -> bool:
    if context.mode != "OBJECT" or options.center or options.enumerate:
        return False
    hit = pick(context, pixel)
    if hit is None or _something_in_front(context, pixel, hit[0]):
        return False
    instances = instance_cache.of(context.evaluated_depsgraph_get()).instances
    owner = next((instance.owner for instance in instances if instance.key == hit[1]), None)
    if owner is None or owner not in context.selectable_objects:
        return False
    if options.deselect or (options.toggle and owner.select_get() and owner == context.active_object):
        owner.select_set(False)
        return True
    if not (options.extend or options.toggle):
        for other in context.selected_objects:
            other.select_set(False)
    owner.select_set(True)
    context.view_layer.objects.active = owner
    return True


def _something_in_front(context: bpy.types.Context, pixel: tuple[int, int], point: Array) -> bool:
    """A light or a thin mesh that is seen near the click is what the user aimed at."""
    region, data = context.region, context.region_data
    if occlusion.xray_opacity(context.space_data):
        ray = region_2d_to_origin_3d(region, data, pixel), region_2d_to_vector_3d(region, data, pixel)
        if context.scene.ray_cast(context.evaluated_depsgraph_get(), *ray)[0]:
            return True
    drawn = state.regions[region.as_pointer()]
    reach = round(_REACH * context.preferences.system.ui_scale)
    if drawn.wires is not None and (np.abs(drawn.wires - pixel) <= reach).all(axis=1).any():
        return True
    if drawn.occluder is None or drawn.view is None:
        return False
    columns, rows = (slice(max(0, middle - reach), middle + reach + 1) for middle in pixel)
    clip = np.array(data.window_matrix) @ drawn.view.world_to_camera @ (*point, 1)
    return bool((drawn.occluder.depth[rows, columns] < (clip[2] / clip[3] + 1) / 2).any())


classes = (SPLAT_STREAM_OT_click,)


def register() -> None:
    keyconfig = bpy.context.window_manager.keyconfigs.addon
    if keyconfig is None:  # there is no window
        return
    for name in _KEYMAPS:
        keymap = keyconfig.keymaps.new(name=name, space_type="VIEW_3D")
        for button in ("LEFTMOUSE", "RIGHTMOUSE"):
            for value in ("PRESS", "CLICK"):
                item = keymap.keymap_items.new(SPLAT_STREAM_OT_click.bl_idname, button, value, any=True)
                item.properties.keymap = name
                _bindings.append((keymap, item))


def unregister() -> None:
    while _bindings:
        keymap, item = _bindings.pop()
        keymap.keymap_items.remove(item)
