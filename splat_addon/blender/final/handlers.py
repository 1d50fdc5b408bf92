"""Blender's handlers, which open and close each render's session."""

import atexit
import signal
import sys
from collections.abc import Callable
from typing import Any

import bpy
from bpy.app.handlers import persistent

from ...core.errors import SplatError
from . import main_thread, outcome, render_camera, session, shown_layer, temporary
from .session import Session

_WATCH_SECONDS = 0.2


@persistent
def _put_right(*_arguments: Any) -> None:
    if not session.running:
        session.tidy()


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
    session.running.clear()
    if render_camera.runs_in_place() and signal.getsignal(signal.SIGINT) is _interrupted:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _interrupted(*_arguments: Any) -> None:
    """Python's own answer is an exception, which Blender would print, and then write a blank frame."""
    if not any(current.has_frames for current in session.running):
        _abandon()
        raise KeyboardInterrupt
    outcome.latest.is_interrupted = True
    session.running[0].fail(SplatError("interrupted"))


def _watch() -> float | None:
    done = session.running[-1].progress if session.running else None
    for window in bpy.context.window_manager.windows:
        with bpy.context.temp_override(window=window):
            window.workspace.status_text_set(
                None if done is None else f"Drawing splats: {done:.0%}. Esc cancels"
            )
    if bpy.app.is_job_running("RENDER"):
        return _WATCH_SECONDS
    if session.running:
        _abandon()
        _put_right()
    return None


@persistent
def _render_begins(scene: bpy.types.Scene, *_arguments: Any) -> None:
    if temporary.is_ours(scene):
        return
    if session.running and not session.running[-1].has_frames:
        _abandon()
    if not session.running:
        outcome.reset()
    current = Session(scene, shown_layer.of_call(scene, sys._getframe().f_back))
    session.running.append(current)

    def begin() -> None:
        session.tidy()
        current.begin()
        if not (current.is_idle or bpy.app.background or bpy.app.timers.is_registered(_watch)):
            bpy.app.timers.register(_watch)

    with current.guarded():
        main_thread.call(begin)


def _in_session(work: Callable[[Session], None]) -> None:
    if session.running:
        with (current := session.running[-1]).guarded():
            if not (current.failed or current.is_idle):
                work(current)


@persistent
def _frame_begins(*_arguments: Any) -> None:
    if session.running:
        session.running[-1].has_frames = True
        is_default = (
            render_camera.runs_in_place() and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if is_default and (outcome.is_quiet or not session.running[-1].is_idle):
            signal.signal(signal.SIGINT, _interrupted)
    _in_session(Session.next_frame)


@persistent
def _evaluated(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph | None = None) -> None:
    if depsgraph and depsgraph.mode == "RENDER":
        _in_session(lambda current: current.observe(scene, depsgraph))


@persistent
def _frame_ends(*_arguments: Any) -> None:
    _in_session(Session.composited)


@persistent
def _frame_written(*_arguments: Any) -> None:
    _in_session(Session.wrote)


@persistent
def _render_ends(*_arguments: Any) -> None:
    if len(session.running) > 1:
        session.running.pop()
    elif session.running:
        with (current := session.running[0]).guarded():
            current.end()
        _abandon()
        main_thread.call_soon(_after_render)


def _after_render() -> None:
    _put_right()
    outcome.pop_up(outcome.latest.failure)


_HANDLERS = (
    ("load_pre", _leaving),
    ("exit_pre", _leaving),
    ("load_post", _loaded),
    ("load_post_fail", _loaded),
    ("blend_import_post", _put_right),
    ("undo_post", _put_right),
    ("redo_post", _put_right),
    ("render_init", _render_begins),
    ("render_pre", _frame_begins),
    ("frame_change_post", _evaluated),
    ("render_post", _frame_ends),
    ("render_write", _frame_written),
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
    return True


def register() -> None:
    for name, handler in _HANDLERS:
        getattr(bpy.app.handlers, name).append(handler)
    # The bpy wheel calls exit_pre only after Python has taken this module apart.
    atexit.register(_remove_handlers)


def _remove_handlers() -> None:
    atexit.unregister(_remove_handlers)
    for name, handler in _HANDLERS:
        getattr(bpy.app.handlers, name).remove(handler)


def unregister() -> None:
    _remove_handlers()
    if bpy.app.timers.is_registered(_watch):
        bpy.app.timers.unregister(_watch)
    _abandon()
