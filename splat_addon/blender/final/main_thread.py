"""An interactive render calls its handlers on Blender's render thread; only the main one may edit data.

Blender's list of timers has no lock, so the render thread registers none. It leaves its work in a queue,
which one lasting timer empties.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import bpy

_IDLE_SECONDS = 0.1
_RENDERING_SECONDS = 0.002
# The main thread fires no timers while it waits for a render to stop. Handlers announce the usual
# reasons, quitting and loading a file, through `is_away`. For the others, its silence is the only sign.
is_away = False
_PATIENCE_SECONDS = 20.0
# In a script it is far more likely to be busy than waiting.
_SCRIPT_PATIENCE_SECONDS = 600.0
_queue: deque[tuple[Callable[[], object], Future[Any]]] = deque()


def call[T](work: Callable[[], T]) -> T:
    """Do `work` on the main thread, and wait for it."""
    future = _submit(work)
    started = time.monotonic()
    while not future.done() and not is_away:
        runs_python = threading.main_thread().ident in sys._current_frames()
        if time.monotonic() - started > (_SCRIPT_PATIENCE_SECONDS if runs_python else _PATIENCE_SECONDS):
            break
        wait([future], 0.1)
    if future.cancel():
        # The main thread is waiting for this one, so the data is safe to edit from here.
        return _synced(work)
    return future.result()


def call_soon(work: Callable[[], object]) -> None:
    """Do `work` on the main thread: now if it is free, later if not, never if it loads another file."""
    future = _submit(work)
    if not is_away and wait([future], 1.0).done:
        future.result()


def discard_waiting() -> None:
    while _queue:
        _queue.popleft()[1].cancel()


def _submit[T](work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    if bpy.app.background or threading.current_thread() is threading.main_thread():
        _run(work, future)
    else:
        _queue.append((work, future))
    return future


def _run(work: Callable[[], object], future: Future[Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(_synced(work))
        except Exception as error:
            future.set_exception(error)


def _synced[T](work: Callable[[], T]) -> T:
    try:
        return work()
    finally:
        # Reading this brings a view layer up to date. A render copies its scene without, and would crash.
        for scene in bpy.data.scenes:
            for layer in scene.view_layers:
                layer.objects.active  # noqa: B018


def _empty_queue() -> float:
    while _queue:
        _run(*_queue.popleft())
    return _RENDERING_SECONDS if bpy.app.is_job_running("RENDER") else _IDLE_SECONDS


def register() -> None:
    if not bpy.app.background:
        bpy.app.timers.register(_empty_queue, persistent=True)


def unregister() -> None:
    if bpy.app.timers.is_registered(_empty_queue):
        bpy.app.timers.unregister(_empty_queue)
    discard_waiting()
