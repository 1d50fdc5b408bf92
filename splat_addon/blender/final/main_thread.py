"""An interactive render calls its handlers on Blender's render thread; only the main one may edit data."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

import bpy

# The main thread fires no timers while it waits for a render to stop. Handlers announce the usual
# reasons, quitting and loading a file, through `is_away`.
_PATIENCE_SECONDS = 20.0
is_away = False


def call(work: Callable[[], object]) -> None:
    """Do `work` on the main thread, and wait for it."""
    future = _submit(work)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not future.done() and not is_away and time.monotonic() < deadline:
        wait([future], 0.1)
    if future.cancel():
        # The main thread is waiting for this one, so the data is safe to edit from here.
        work()
    else:
        future.result()


def call_soon(work: Callable[[], object]) -> None:
    """Do `work` on the main thread: now if it is free, later if not, never if it loads another file."""
    future = _submit(work)
    if not is_away and wait([future], 1.0).done:
        future.result()


def _submit(work: Callable[[], object]) -> Future[None]:
    future: Future[None] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                work()
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(None)

    if bpy.app.background or threading.current_thread() is threading.main_thread():
        run()
    else:
        bpy.app.timers.register(run)
    return future
