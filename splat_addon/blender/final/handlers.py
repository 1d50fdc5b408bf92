"""Blender's handlers: they keep the compositor joined, and open and close each render's session."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
from bpy.app.handlers import persistent

from ...core.errors import SplatError
from . import main_thread, outcome, rigging, session
from .camera import ENGINE
from .session import Session

_WATCH_SECONDS = 0.5
_editing = False
_counts = (0, 0)


@contextmanager
def _edit() -> Iterator[None]:
    """Our own edits come back as depsgraph updates."""
    global _editing
    before, _editing = _editing, True
    try:
        yield
    finally:
        _editing = before


@persistent
def _depsgraph_updated(_scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    global _counts
    # A render is using the layer scenes.
    if _editing or session.running or bpy.app.is_job_running("RENDER"):
        return
    counts = (len(bpy.data.objects), len(bpy.data.scenes))
    if counts != _counts or depsgraph.id_type_updated("COLLECTION"):
        with _edit():
            rigging.update()
        _counts = (len(bpy.data.objects), len(bpy.data.scenes))


@persistent
def _put_right(*_arguments: Any) -> None:
    if not session.running:
        with _edit():
            session.tidy()
            rigging.update()


@persistent
def _leaving(*_arguments: Any) -> None:
    main_thread.is_away = True


@persistent
def _loaded(*_arguments: Any) -> None:
    main_thread.is_away = False
    if bpy.app.is_job_running("RENDER"):  # the file could not be read, and the render goes on
        return
    main_thread.discard_waiting()
    _abandon()
    outcome.reset()
    _put_right()


def _abandon() -> None:
    """An animation that cannot start, as when its video cannot be written, ends without a handler."""
    while session.running:
        session.running.pop().close()


def _watch() -> float | None:
    if bpy.app.is_job_running("RENDER"):
        return _WATCH_SECONDS
    if session.running:
        _abandon()
        _put_right()
    return None


@persistent
def _render_begins(scene: bpy.types.Scene, *_arguments: Any) -> None:
    if session.running and not session.running[-1].has_frames:
        _abandon()
    if not session.running:
        outcome.reset()
    current = Session(scene)
    session.running.append(current)

    def begin() -> None:
        with _edit():
            session.tidy()
            current.begin()
        if not bpy.app.background and not bpy.app.timers.is_registered(_watch):
            bpy.app.timers.register(_watch, first_interval=_WATCH_SECONDS)

    with current.guarded():
        main_thread.call(begin)
    current.stop_if_failed()


@persistent
def _frame_begins(*_arguments: Any) -> None:
    if session.running:
        session.running[-1].next_frame()


@persistent
def _evaluated(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph | None = None) -> None:
    current = session.running[-1] if session.running else None
    if current and not current.is_idle and depsgraph and depsgraph.mode == "RENDER":
        with current.guarded():
            current.observe(scene, depsgraph)
        # Our own engine evaluates the times within the shutter while it holds the GPU.
        if scene.render.engine != ENGINE:
            current.stop_if_failed()


@persistent
def _render_ends(*_arguments: Any) -> None:
    if not session.running:
        return
    ended = session.running.pop()
    try:
        ended.end()
    finally:
        if not session.running:
            main_thread.call_soon(_after_render)


def _after_render() -> None:
    _put_right()
    outcome.pop_up(outcome.latest.failure)


_HANDLERS = (
    ("depsgraph_update_post", _depsgraph_updated),
    ("load_pre", _leaving),
    ("exit_pre", _leaving),
    ("load_post", _loaded),
    ("load_post_fail", _loaded),
    ("undo_post", _put_right),
    ("redo_post", _put_right),
    ("render_init", _render_begins),
    ("render_pre", _frame_begins),
    ("frame_change_post", _evaluated),
    ("render_complete", _render_ends),
    ("render_cancel", _render_ends),
)


def stop_render() -> bool:
    """Make a render that is under way fail at its next frame. Returns whether there is one."""
    if not bpy.app.is_job_running("RENDER"):
        return False
    for current in session.running:
        if not current.is_idle:
            current.fail(SplatError("the add-on was disabled during the render"))
            current.stop_if_failed()
    return True


def register() -> None:
    for name, handler in _HANDLERS:
        getattr(bpy.app.handlers, name).append(handler)


def unregister() -> None:
    for name, handler in _HANDLERS:
        getattr(bpy.app.handlers, name).remove(handler)
    if bpy.app.timers.is_registered(_watch):
        bpy.app.timers.unregister(_watch)
    _abandon()
