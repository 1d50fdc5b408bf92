"""Operators whose work takes many jobs. The window stays live and Esc cancels; a script waits."""

from typing import Any

import bpy

from ..core.errors import SplatError
from . import running

_POLL_SECONDS = 0.05


class LongWork:
    """`begin(context)` gives a `Stepper` with a pool of its own, and `end(context, stepper)` reports."""

    doing: str

    def execute(self: Any, context: bpy.types.Context) -> set[Any]:
        try:
            self._work = self.begin(context)
            if bpy.app.background or not self.options.is_invoke:
                self._work.finish(lambda _: None)
                return self._conclude(context)
        except SplatError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        self._timer = context.window_manager.event_timer_add(_POLL_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self: Any, context: bpy.types.Context, event: bpy.types.Event) -> set[Any]:
        if event.type == "ESC" and event.value == "PRESS":
            self.cancel(context)
            self.report({"WARNING"}, f"{self.doing} was cancelled, and has left nothing behind")
            return {"CANCELLED"}
        if event.type == "TIMER" and not running.is_dragging():
            self._work.poll()
            context.workspace.status_text_set(f"{self.doing}: {self._work.share:.0%}. Esc cancels")
            if self._work.is_over:
                self.cancel(context)
                return self._conclude(context)
        return {"PASS_THROUGH"}

    def cancel(self: Any, context: bpy.types.Context) -> None:
        # Blender also calls this when the file browser is closed.
        if hasattr(self, "_timer"):
            self._work.stop()
            context.window_manager.event_timer_remove(self._timer)
            if context.workspace:
                context.workspace.status_text_set(None)

    def _conclude(self: Any, context: bpy.types.Context) -> set[Any]:
        try:
            if self._work.error:
                raise SplatError(self._work.error)
            self.end(context, self._work)
        except SplatError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}
