"""Operators that open a scene: asking which, and reading it in a worker while the window stays live."""

from typing import Any

import bpy
from bpy.props import BoolProperty, StringProperty

from ..core.errors import SplatError
from ..formats.opening import is_url
from ..formats.registry import EXTENSIONS
from . import paths, preferences, running, timer

_POLL_SECONDS = 0.05


class OpensScene:
    """Reads `location(context)` afresh. Only then does `finish(context, location, outline)` edit the .blend.

    A script waits for it, as for any operator.
    """

    def wishes(self, _context: bpy.types.Context) -> tuple[str | None, bool]:
        """The up axis, unless one is to be chosen; and whether a first view is wanted."""
        return "+Z", False

    def execute(self: Any, context: bpy.types.Context) -> set[Any]:
        from ..building.opening import open_with_outline
        from ..engine.open_assets import OPENING_PRIORITY
        from ..streaming.jobs import Job

        try:
            self._location = self.location(context)
            up_axis, with_view = self.wishes(context)
            arguments = (self._location, preferences.read_options(), up_axis, with_view)
            if bpy.app.background or not self.options.is_invoke:
                return self._finish(context, open_with_outline(*arguments, lambda _: None), wait=True)
        except SplatError as error:
            return self._fail(str(error))
        self._job = Job("the scene", open_with_outline, arguments, OPENING_PRIORITY, reports_progress=True)
        self._is_submitted = False
        self._timer = context.window_manager.event_timer_add(_POLL_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self: Any, context: bpy.types.Context, event: bpy.types.Event) -> set[Any]:
        job = self._job
        result = {"CANCELLED" if event.type == "ESC" and event.value == "PRESS" else "PASS_THROUGH"}
        if event.type == "TIMER":
            self._is_submitted = self._is_submitted or preferences.configure_engine().submit(job)
            timer.wake_if_needed()
            name = paths.object_name(self._location)
            context.workspace.status_text_set(f"Opening {name}: {job.progress:.0%}. Esc cancels")
            if job.is_over and not running.is_dragging():
                result = self._finish(context, job.value, wait=False) if job.value else self._fail(job.error)
        if result != {"PASS_THROUGH"}:
            self.cancel(context)
        return result

    def cancel(self: Any, context: bpy.types.Context) -> None:
        # Blender also calls this when the file browser is closed.
        if hasattr(self, "_job"):
            self._job.is_wanted = False
            context.window_manager.event_timer_remove(self._timer)
            if context.workspace:
                context.workspace.status_text_set(None)
            timer.tidy_soon()

    def _finish(self: Any, context: bpy.types.Context, opened: tuple[Any, Any], wait: bool) -> set[Any]:
        if not preferences.configure_engine().adopt(self._location, opened[0], wait):
            return {"PASS_THROUGH"}
        timer.tidy_soon()
        self.finish(context, self._location, opened[1])
        return {"FINISHED"}

    def _fail(self: Any, message: str) -> set[Any]:
        self.report({"ERROR"}, message or "Opening the scene was stopped")
        return {"CANCELLED"}


class ChoosesScene(OpensScene):
    """An operator that asks for a scene, in the file browser or as a URL."""

    filepath: StringProperty(
        name="File Path",
        description="A splat file, a zip or folder that holds one, or a URL",
        subtype="FILE_PATH",
        options={"SKIP_SAVE", "PATH_SUPPORTS_BLEND_RELATIVE"},
    )
    filter_glob: StringProperty(
        default=";".join(f"*{each}" for each in (*EXTENSIONS, ".zip")), options={"HIDDEN"}
    )
    use_relative_path: BoolProperty(
        name="Relative Path",
        description="Store the path relative to the .blend file",
        default=True,
        options={"SKIP_SAVE"},
    )
    ask_for_url: BoolProperty(description="Ask for a URL in place of a file", options={"HIDDEN", "SKIP_SAVE"})
    url: StringProperty(
        name="URL",
        description="The http or https address of a splat file",
        options={"SKIP_SAVE"},
    )

    def invoke(self: Any, context: Any, event: Any) -> set[Any]:
        # A dropped file arrives with its path set.
        if self.filepath:
            return self.execute(context)
        if self.ask_for_url:
            return context.window_manager.invoke_props_dialog(self, width=520, confirm_text="Open")
        self.use_relative_path = context.preferences.filepaths.use_relative_paths
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def draw_source(self: Any, layout: bpy.types.UILayout) -> None:
        if not self.ask_for_url:
            layout.prop(self, "use_relative_path")
            return
        row = layout.row()
        row.use_property_split = False
        row.activate_init = True
        row.prop(self, "url", text="", icon="URL", placeholder="https://example.com/scene/lod-meta.json")
        if not bpy.app.online_access:
            layout.label(text="Allow Online Access is off, in Preferences > System > Network", icon="ERROR")

    def location(self: Any, _context: bpy.types.Context) -> str:
        given = self.url or self.filepath
        if is_url(given):
            return given.strip()
        if self.ask_for_url or self.url:
            raise SplatError("A URL must begin with http:// or https://")
        if not given:
            raise SplatError("No file, folder or URL was given")
        return paths.resolve(given)

    def stored_path(self: Any, context: bpy.types.Context, location: str) -> str:
        chosen = self.properties.is_property_set("use_relative_path")
        relative = self.use_relative_path if chosen else context.preferences.filepaths.use_relative_paths
        return paths.relative_to(location, bpy.data.filepath) if relative else location
