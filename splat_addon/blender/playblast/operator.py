"""The operator that does the job of `render.opengl`, with splats."""

import tempfile
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.props import BoolProperty

from ...core.arrays import Array
from ...core.errors import SplatError
from ...core.image_files import to_image
from .. import running
from . import keyframes, output

_IMAGE = "Viewport Render"


class SPLAT_STREAM_OT_render_viewport(bpy.types.Operator):
    """Render what this viewport shows, splats included, at the scene's resolution"""

    bl_idname = "splat_stream.render_viewport"
    bl_label = "Render Viewport with Splats"

    animation: BoolProperty(
        name="Animation", description="Write the frame range to the output path", options={"SKIP_SAVE"}
    )
    render_keyed_only: BoolProperty(
        name="Keyframes Only",
        description="Hold each picture until the selected objects' next key",
        options={"SKIP_SAVE"},
    )
    write_still: BoolProperty(
        name="Write Image", description="Write a single picture to the output path", options={"SKIP_SAVE"}
    )

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(context.area and context.area.type == "VIEW_3D" and not running.is_rendering())

    def execute(self, context: bpy.types.Context) -> set[Any]:
        scene = context.scene
        if self.write_still and not self.animation and scene.render.is_movie_format:
            self.report({"ERROR"}, "A single picture cannot be written as a video")
            return {"CANCELLED"}
        self._scene, self._frame = scene, (scene.frame_current, scene.frame_subframe)
        is_main = context.region and context.region.type == "WINDOW"
        regions = [region for region in context.area.regions if region.type == "WINDOW"]
        self._viewport = {"area": context.area, "region": context.region if is_main else regions[-1]}
        self._frames = _frames(scene) if self.animation else [scene.frame_current]
        self._keyed = keyframes.of(context.selected_objects) if self.render_keyed_only else set(self._frames)
        self._folder, self._timer = tempfile.TemporaryDirectory(dir=bpy.app.tempdir), None
        self._pictures: dict[int, Path] = {}
        if self.animation and self.options.is_invoke:
            self._timer = context.window_manager.event_timer_add(0, window=context.window)
            context.window_manager.modal_handler_add(self)
            return {"RUNNING_MODAL"}
        while (result := self._advance(context, is_stopped=False)) == {"RUNNING_MODAL"}:
            pass
        return result

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[Any]:
        """No other event gets through: an edit would change the frames that are left."""
        if event.type in ("TIMER", "ESC"):
            return self._advance(context, is_stopped=event.type == "ESC")
        return {"RUNNING_MODAL"}

    def cancel(self, context: bpy.types.Context) -> None:
        if self._timer:
            context.window_manager.event_timer_remove(self._timer)
            if context.workspace:
                context.workspace.status_text_set(None)
        self._folder.cleanup()

    def _advance(self, context: bpy.types.Context, is_stopped: bool) -> set[Any]:
        """Draw a frame; after the last, or when stopped, write those that there are."""
        is_over = True
        try:
            if not is_stopped:
                self._draw(context, self._frames[len(self._pictures)])
                is_over = len(self._pictures) == len(self._frames)
            if is_over and self._pictures and (self.animation or self.write_still):
                output.write(self._scene, self._pictures, self.animation)
        except (SplatError, OSError) as error:
            is_over = True
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        finally:
            if is_over:
                self.cancel(context)
                if self.animation:
                    self._scene.frame_set(self._frame[0], subframe=self._frame[1])
        return {"FINISHED"} if is_over else {"RUNNING_MODAL"}

    def _draw(self, context: Any, frame: int) -> None:
        from . import snapshot

        if self._timer:
            last = self._frames[-1]
            context.workspace.status_text_set(f"Viewport render: frame {frame} of {last}. Esc stops")
        if self._pictures and frame not in self._keyed:
            self._pictures[frame] = self._pictures[max(self._pictures)]
            return
        if self.animation:
            self._scene.frame_set(frame)
        with context.temp_override(**self._viewport):
            picture = to_image(snapshot.take(context), transparent=True)
        self._pictures[frame] = Path(self._folder.name, f"{frame}.png")
        picture.save(self._pictures[frame], compress_level=1)
        if not self.animation:
            _show(context, np.asarray(picture)[::-1], self.options.is_invoke)


def _frames(scene: bpy.types.Scene) -> list[int]:
    """Viewport renders go by the preview range, if there is one."""
    first, last = scene.frame_start, scene.frame_end
    if scene.use_preview_range:
        first, last = scene.frame_preview_start, scene.frame_preview_end
    return list(range(first, last + 1, scene.frame_step))


def _show(context: bpy.types.Context, pixels: Array, in_editor: bool) -> None:
    """Python cannot write to Render Result, so it is an image of its own."""
    height, width = pixels.shape[:2]
    image: Any = bpy.data.images.get((_IMAGE, None)) or bpy.data.images.new(_IMAGE, 1, 1, alpha=True)
    image.scale(width, height)
    image.pixels.foreach_set(pixels.ravel() / np.float32(255))
    image.update()
    if in_editor:
        bpy.ops.render.view_show("INVOKE_DEFAULT")
        areas = [area for window in context.window_manager.windows for area in window.screen.areas]
        for space in (area.spaces.active for area in areas if area.type == "IMAGE_EDITOR"):
            if space.image is None or space.image.type == "RENDER_RESULT":
                space.image = image


classes = (SPLAT_STREAM_OT_render_viewport,)
