"""Keeping in step with the .blend: edits, undo, loading, and the end of the program."""

import atexit
from typing import Any

import bpy
from bpy.app.handlers import persistent

from . import bounds, brackets, doctor, objects, paths, reported_vram, running, timer
from .integration import scene_lighting
from .viewport import instance_cache, mesh_list, state


@persistent
def _after_update(_scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    instance_cache.note_changes(depsgraph)
    mesh_list.note_changes(depsgraph)
    scene_lighting.note_changes(depsgraph)
    for change in depsgraph.updates:
        obj = change.id.original
        if change.is_updated_geometry and isinstance(obj, bpy.types.Object) and objects.is_splat_object(obj):
            brackets.remember_transform(obj)
    if not running.engine():
        return
    if not bpy.app.background:
        timer.tidy_soon()
    else:  # no timers fire
        timer.tidy()


@persistent
def _after_frame_change(_scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if depsgraph.mode == "VIEWPORT":
        instance_cache.note_changes(depsgraph)
        mesh_list.note_changes(depsgraph)
        scene_lighting.note_changes(depsgraph)


@persistent
def _after_undo(*_: Any) -> None:
    instance_cache.invalidate()
    mesh_list.free()
    scene_lighting.forget()
    bounds.stop_fitting()
    timer.tidy_soon()


@persistent
def release_everything(*_: Any) -> None:
    # The timer goes first: one that outlives the GPU objects has crashed Blender at exit.
    timer.stop()
    instance_cache.invalidate()
    mesh_list.free()
    scene_lighting.forget()
    state.regions.clear()
    running.shut_down()


def _handlers() -> list[tuple[list[Any], Any]]:
    lists = bpy.app.handlers
    return [
        (lists.depsgraph_update_post, _after_update),
        (lists.frame_change_post, _after_frame_change),
        (lists.undo_post, _after_undo),
        (lists.redo_post, _after_undo),
        (lists.load_pre, release_everything),
        (lists.exit_pre, release_everything),
        (lists.save_pre, objects.drop_deleted_crops),
        (lists.save_pre, paths.before_save),
        (lists.save_post, paths.after_save),
        (lists.save_post_fail, paths.after_failed_save),
        (lists.blend_import_post, paths.after_append),
    ]


def register() -> None:
    for handlers, handler in _handlers():
        handlers.append(handler)
    # The bpy wheel calls exit_pre only after Python has taken this module apart.
    atexit.register(unregister)
    # The window manager is out of reach while add-ons register.
    if not bpy.app.background:
        bpy.app.timers.register(reported_vram.probe, persistent=True)


def unregister() -> None:
    atexit.unregister(unregister)
    if bpy.app.timers.is_registered(reported_vram.probe):
        bpy.app.timers.unregister(reported_vram.probe)
    for handlers, handler in _handlers():
        handlers.remove(handler)
    doctor.stop()
    release_everything()
