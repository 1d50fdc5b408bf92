"""The Splat Stream render engine: frames of splats alone, and the layer for other engines' frames."""

from collections.abc import Callable, Sequence

import bpy
import numpy as np
from mathutils import Color

from ...core.arrays import Array
from ...engine.messages import Picture
from . import blur, layer_passes, layer_scenes, mesh_passes, outcome, session
from .camera import ENGINE, window_of
from .frame_inputs import FrameInputs
from .session import Cancelled, Session

_OWN_PASSES = (("Combined", "RGBA", "COLOR"), ("Depth", "Z", "VALUE"), ("Opacity", "X", "VALUE"))
# As in Cycles and EEVEE.
_BACKGROUND_DEPTH = 1e10
_SHUTTER_MOMENTS = 9


class SplatStreamEngine(bpy.types.RenderEngine):
    bl_idname = ENGINE
    bl_label = "Splat Stream"
    bl_use_gpu_context = True
    bl_use_eevee_viewport = True
    bl_use_shading_nodes_custom = False

    def update_render_passes(self, scene: bpy.types.Scene, renderlayer: bpy.types.ViewLayer) -> None:
        role = layer_scenes.role(scene)
        passes: Sequence[tuple[str, str, str]]
        if role == "USER":
            passes = _OWN_PASSES
        elif role == "LAYER" and layer_scenes.source_layer(renderlayer):
            passes = layer_passes.PASSES
        elif role == "LAYER" and scene.splat_stream_render.source:
            passes = mesh_passes.passes_of(scene.splat_stream_render.source, renderlayer.name)
        else:
            passes = _OWN_PASSES[:1]
        for name, channels, kind in passes:
            self.register_pass(scene, renderlayer, name, len(channels), channels, kind)

    def render(self, depsgraph: bpy.types.Depsgraph) -> None:
        if not session.running:
            return
        current, scene = session.running[-1], depsgraph.scene
        role = layer_scenes.role(scene)
        with current.guarded():
            if role == "USER":
                self._write(depsgraph, scene, self._splats_alone(current, depsgraph))
            elif role == "LAYER" and (name := layer_scenes.source_layer(depsgraph.view_layer)):
                source = scene.splat_stream_render.source
                self._write(
                    depsgraph, current.scene, current.passes(self, source, name, self._progress(current))
                )
        if current.failed and role == "USER":
            self.report({"ERROR"}, outcome.latest.failure)
            self.error_set(outcome.latest.failure)

    def render_frame_finish(self) -> None:
        if session.running:
            session.running[-1].stop_if_failed()

    def _splats_alone(self, current: Session, depsgraph: bpy.types.Depsgraph) -> dict[str, Array]:
        scene, name = depsgraph.scene, depsgraph.view_layer.name
        shot = FrameInputs(depsgraph, self.camera_override.original)
        shot.prefetch()
        render = depsgraph.scene_eval.render
        if render.use_motion_blur and depsgraph.view_layer.use_motion_blur:
            frame = shot.frame.time
            for time in (*np.linspace(*blur.shutter_interval(render, frame), _SHUTTER_MOMENTS), frame):
                self.frame_set(int(time // 1), float(time % 1))
                shot.add_moment(depsgraph)
        (layer,) = shot.draw([None], True, self._progress(current))
        current.offer(scene, name, shot, layer)
        assert layer.depth is not None
        return {
            "Combined": _scene_linear(layer, scene.render.film_transparent),
            "Depth": np.minimum(layer.depth, _BACKGROUND_DEPTH),
            "Opacity": layer.color[..., 3],
        }

    def _progress(self, current: Session) -> Callable[[float], None]:
        self.update_stats("", "Drawing splats")

        def progress(done: float) -> None:
            self.update_progress(done)
            if self.test_break() or current.failed:
                raise Cancelled

        return progress

    def _write(
        self, depsgraph: bpy.types.Depsgraph, sized_by: bpy.types.Scene, passes: dict[str, Array]
    ) -> None:
        """Passes that are not given are zero."""
        window = window_of(sized_by.render)
        result = self.begin_result(0, 0, window.width, window.height, layer=depsgraph.view_layer.name)
        try:
            for name, pixels in passes.items():
                result.layers[0].passes[name].rect.foreach_set(
                    np.ravel(pixels).astype(np.float32, copy=False)
                )
        finally:
            self.end_result(result)


def _scene_linear(layer: Picture, transparent: bool) -> Array:
    """The layer as premultiplied light, over black or over nothing."""
    alpha = layer.color[..., 3:] if transparent else np.ones_like(layer.color[..., 3:])
    shown = (layer.color[..., :3] / np.maximum(alpha, 1e-12)).clip(0)
    linear = np.where(shown <= 0.04045, shown / 12.92, ((shown + 0.055) / 1.055) ** 2.4)
    primaries = [Color(primary).from_rec709_linear_to_scene_linear() for primary in np.eye(3)]
    to_working = np.array(primaries, np.float32)
    return np.concatenate([linear @ to_working * alpha, alpha], axis=-1)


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
