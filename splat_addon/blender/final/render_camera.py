"""The camera that Blender renders a scene from. It tells only engines, so handlers must work it out."""

import threading
import time
from collections.abc import Iterable
from typing import Any

import bpy

from ...core.errors import SplatError, quoted

_FRESH_SECONDS = 60.0
# When a render was last asked for by key or menu, and the name of the viewport's own camera, if any.
_asked: tuple[float, str] = (-_FRESH_SECONDS, "")


def note_request(context: bpy.types.Context) -> None:
    global _asked
    camera = _local_camera(context.space_data)
    _asked = (time.monotonic(), camera.name if camera else "")


def runs_in_place() -> bool:
    """As for a script, where the context is that of the call."""
    return threading.current_thread() is threading.main_thread()


def of_viewport(scene: bpy.types.Scene, is_in_place: bool) -> bpy.types.Object | None:
    """The local camera of the viewport that started the render. For the main thread."""
    global _asked
    if is_in_place:
        return _local_camera(bpy.context.space_data)
    (when, name), _asked = _asked, (-_FRESH_SECONDS, "")
    windows = bpy.context.window_manager.windows
    cameras = {_local_camera(area.spaces.active) for window in windows for area in window.screen.areas}
    renders: list[Any] = [
        o for w in windows for o in w.modal_operators if o and o.bl_idname == "RENDER_OT_render"
    ]
    if cameras <= {None, scene.camera} or not any(each.properties.use_viewport for each in renders):
        return None
    if time.monotonic() - when > _FRESH_SECONDS:
        raise SplatError(
            "a viewport has a Local Camera: start the render with its key or from the Render menu"
        )
    return bpy.data.objects.get(name)


def of_strip(scene: bpy.types.Scene, edit: bpy.types.Scene) -> tuple[bpy.types.Object | None, set[str]]:
    """Of the strip for which `edit` renders `scene`: its own camera, if any, and its possible layers."""
    shown = [s for s in _strips(scene, [edit]) if s.left_handle <= edit.frame_current < s.right_handle]
    # Otherwise it is in an edit that this one nests.
    strips = shown or _strips(scene, bpy.data.scenes)
    if len({strip.scene_camera or scene.camera for strip in strips}) > 1:
        raise SplatError(
            f"scene {quoted(scene.name)} has overlapping strips with different cameras, which splats cannot "
            "tell apart: give each camera a linked copy of the scene"
        )
    layers = {strip.view_layer.name if strip.view_layer else "" for strip in strips}
    return next((strip.scene_camera for strip in strips), None), layers


def _strips(scene: bpy.types.Scene, edits: Iterable[bpy.types.Scene]) -> list[Any]:
    strips: list[Any] = [s for edit in edits if edit.sequence_editor for s in edit.sequence_editor.strips_all]
    return [
        s
        for s in strips
        if s.type == "SCENE" and s.scene == scene and s.scene_input == "CAMERA" and not s.mute
    ]


def _local_camera(space: Any) -> bpy.types.Object | None:
    return space.camera if space and space.type == "VIEW_3D" and space.use_local_camera else None
