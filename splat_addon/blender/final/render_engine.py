"""The Splat Stream render engine: frames of splats alone."""

from collections.abc import Callable
from functools import partial

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.view import Window
from . import outcome, session
from .camera import ENGINE, window_of
from .session import Cancelled, Session
from .shot import Canvas, Capture, Shot

_PASSES = (("Combined", "RGBA", "COLOR"), ("Depth", "Z", "VALUE"), ("Opacity", "X", "VALUE"))
# As in Cycles and EEVEE.
_BACKGROUND_DEPTH = 1e10
_SHUTTER_MOMENTS = 9


class SplatStreamEngine(bpy.types.RenderEngine):
    bl_idname = ENGINE
    bl_label = "Splat Stream"
    bl_use_eevee_viewport = True
    bl_use_shading_nodes_custom = False

    def update_render_passes(self, scene: bpy.types.Scene, renderlayer: bpy.types.ViewLayer) -> None:
        for name, channels, kind in _PASSES:
            self.register_pass(scene, renderlayer, name, len(channels), channels, kind)

    def render(self, depsgraph: bpy.types.Depsgraph) -> None:
        if not session.running:
            return
        current = session.running[-1]
        with current.guarded():
            if not current.failed:
                self._render(current, depsgraph)
        if outcome.latest.failure:
            self.report({"ERROR"}, outcome.latest.failure)
            self.error_set(outcome.latest.failure)

    def _render(self, current: Session, depsgraph: bpy.types.Depsgraph) -> None:
        layer, window = depsgraph.view_layer, window_of(depsgraph.scene_eval.render)
        shot = Shot(depsgraph, self.camera_override.original, self._progress(current))
        colors, is_on = current.colors(depsgraph), layer.splat_stream_render.use_splats
        if shot.shutter is not None:
            for time in (*np.linspace(shot.opens, shot.closes, _SHUTTER_MOMENTS), shot.time):
                self.frame_set(int(time // 1), float(time % 1))
                shot.add_moment(depsgraph)
        for name in shot.views:
            held, limit = np.zeros((window.height, window.width), np.float32), None
            if is_on and any(each.rays.camera and each.rays.holdout for each in shot.instances.values()):
                cut = shot.draw(
                    name,
                    lambda each: each.rays.camera and each.rays.holdout,
                    window,
                    partial(_drawn, window, None),
                )
                assert cut.depth is not None
                held, limit = (
                    cut.color[..., 3] * cut.share,
                    np.where(cut.color[..., 3] > 0.5, cut.depth, np.inf),
                )
            color, share, depth = shot.draw(
                name,
                lambda each: is_on and each.rays.camera and not each.rays.holdout,
                window,
                partial(_drawn, window, limit),
            )
            assert depth is not None
            opacity = color[..., 3] * share
            alpha = opacity if colors.is_transparent else 1 - held * (1 - opacity)
            combined = np.dstack([colors.alone(color) * share[..., None], alpha])
            self._write(layer.name, name, window, [combined, np.minimum(depth, _BACKGROUND_DEPTH), opacity])
        current.drew((depsgraph.scene.session_uid, layer.name), shot)

    def _progress(self, current: Session) -> Callable[[float], None]:
        self.update_stats("", "Drawing splats")

        def progress(done: float) -> None:
            self.update_progress(done)
            if current.failed or self.test_break():
                raise Cancelled

        return progress

    def _write(self, layer: str, view: str, window: Window, passes: list[Array]) -> None:
        result = self.begin_result(0, 0, window.width, window.height, layer=layer, view=view)
        try:
            for (name, _, _), pixels in zip(_PASSES, passes, strict=True):
                target = result.layers[0].passes.find_by_name(name, view)
                target.rect.foreach_set(np.ravel(pixels).astype(np.float32, copy=False))
        finally:
            self.end_result(result)


def _drawn(window: Window, limit: Array | None, canvas: Canvas) -> Capture:
    return canvas.blurred(window, limit, with_depth=True)


def _common_panels() -> list[type[bpy.types.Panel]]:
    """Blender's panels that suit any engine: output, colour management, camera, and so on."""
    panels = bpy.types.Panel.__subclasses__()
    return [panel for panel in panels if "BLENDER_RENDER" in getattr(panel, "COMPAT_ENGINES", ())]


def register() -> None:
    bpy.utils.register_class(SplatStreamEngine)
    for panel in _common_panels():
        panel.COMPAT_ENGINES.add(ENGINE)


def unregister() -> None:
    for panel in _common_panels():
        panel.COMPAT_ENGINES.discard(ENGINE)
    bpy.utils.unregister_class(SplatStreamEngine)
