"""One render, of a still or an animation, from Blender's first handler to its last.

begin     placeholders are hidden, and join nodes are put in the compositor
observe   for each view layer: the splats are drawn, and an impostor is built (`layer`)
          (the engine renders, the compositor sharpens, and Blender writes the frame)
wrote     a file that is not whole is deleted
tidy      everything that was added or changed is put back
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import bpy

from ...core.asset import Edition
from ...core.errors import SplatError, changed, quoted
from ...core.view import View
from ...streaming import budget
from .. import brackets
from ..objects import splat_objects, users_of
from ..placements import instances
from . import (
    compositors,
    glow,
    impostor,
    joins,
    keys,
    main_thread,
    outcome,
    overrides,
    ray_traced,
    recycling,
    render_camera,
    stopping,
    upgrade,
    view_transform,
    written,
)
from .camera import ENGINE
from .colors import Colors
from .layer import LayerRender
from .shot import Shot

type Key = tuple[int, str]  # a scene's session_uid, and one of its view layers

_ENGINES = ("CYCLES", "BLENDER_EEVEE", "BLENDER_WORKBENCH", ENGINE)

# The sequencer renders a scene strip within the render of the edit.
running: list["Session"] = []


class Cancelled(Exception):
    """The user has stopped the render."""


class Session:
    def __init__(self, scene: bpy.types.Scene, shown_layer: str | None) -> None:
        self.scene, self._shown_layer = scene, shown_layer
        self.is_idle = True  # no scan can be in it
        self.failed = False
        self.has_frames = False
        self._is_stopped = self._has_video = False
        self.progress: float | None = None  # while splats are being drawn
        self._is_in_place = render_camera.runs_in_place()
        self._camera: bpy.types.Object | None = None  # that replaces the scene's
        self._stand_in: compositors.StandIn | None = None
        self._inputs: dict[Key, joins.Inputs] = {}
        self._layers: dict[Key, LayerRender | None] = {}  # of this frame; None has no splats
        self._last_views: dict[Key, View] = {}
        self._editions: dict[str, Edition | None] = {}  # by the scan's name
        self._started = 0.0

    def begin(self) -> None:
        """On the main thread."""
        scene, holding = self.scene, users_of(splat_objects())
        self.is_idle = scene not in holding
        if self.is_idle:
            return
        for obj in splat_objects():
            brackets.hide_placeholder(obj, True)
        glow.give_way(scene)
        if self is running[0]:
            keys.watch_escape()
        if _is_edit(scene):
            return
        if len(running) > 1:
            self._camera, layers = render_camera.of_strip(scene, running[-2].scene)
            self._shown_layer = layers.pop() if len(layers) == 1 else None
        else:
            self._camera = render_camera.of_viewport(scene, self._is_in_place)
        has_tree = scene.render.use_compositing and compositors.of(scene)
        # Without knowing the layer, Blender is left to show its own, with the impostor in it.
        if scene.render.engine != ENGINE and not has_tree and self._shown_layer is not None:
            self._stand_in = compositors.StandIn(scene)
        elif not has_tree and any(joins.needs_depth_test(scene, layer) for layer in scene.view_layers):
            raise SplatError(
                f"scene {quoted(scene.name)}: with Workbench or a Material Override, splats cannot tell "
                "which view layer is asked for; switch the others off"
            )
        roots = compositors.of(scene) if scene.render.use_compositing else []
        for tree in dict.fromkeys(inner for root in roots for inner in compositors.with_nested(root)):
            for source in joins.sources(tree, scene, tree == roots[0]):
                if source.scene in holding and source.scene.render.engine in _ENGINES[:3]:
                    key = (source.scene.session_uid, source.layer.name)
                    if key not in self._inputs:
                        self._inputs[key] = joins.Inputs(source.scene, source.layer, scene)
                    joins.insert(tree, source, self._inputs[key])
        if self._inputs:
            view_transform.follow(running[0].scene)
        if budget.KEEPS_TRANSFERS and bpy.app.background and (roots or self._shown_layer is not None):
            if not roots:
                self._stand_in = compositors.StandIn(scene)
            joins.add_trigger(compositors.of(scene)[-1], recycling.new_scene())

    def next_frame(self) -> None:
        self._layers, self.has_frames, self._started = {}, True, time.time()
        for inputs in self._inputs.values():
            main_thread.call(inputs.clear)

    def observe(self, scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
        """An engine has evaluated a view layer: first at the frame, then at other times."""
        layer = depsgraph.view_layer
        key = (scene.session_uid, layer.name)
        if self._stand_in and not self._layers:
            main_thread.call(partial(self._stand_in.choose, self._shown_layer or layer.name))
        if key in self._layers:
            if known := self._layers[key]:
                with self._drawing(key, known.shot):
                    known.follow(depsgraph)
            return
        self._layers[key] = render = None
        if (
            scene.render.engine != ENGINE
            and layer.splat_stream_render.use_splats
            and instances(depsgraph, for_render=True)
        ):
            if scene.render.engine not in _ENGINES:
                raise SplatError(f"splats cannot be rendered by the engine {quoted(scene.render.engine)}")
            camera = (self._camera if scene == self.scene else None) or scene.camera
            shot = Shot(depsgraph, camera, self._report)
            render = LayerRender(depsgraph, shot, self.colors(depsgraph), self._inputs.get(key), camera)
        # From here on the depsgraph lists freed objects, until Blender evaluates it again after the handler.
        cloud_budget = depsgraph.scene_eval.splat_stream_render.ray_traced_budget
        main_thread.call(impostor.remove)
        ray_traced.update(scene, render.shot if render else None, cloud_budget)
        if render:
            self._layers[key] = render
            with self._drawing(key, render.shot):
                render.begin()

    def colors(self, depsgraph: bpy.types.Depsgraph) -> Colors:
        output = depsgraph.scene_eval if depsgraph.scene == running[0].scene else running[0].scene
        return Colors.of(output, depsgraph.scene_eval.render.film_transparent)

    @contextmanager
    def _drawing(self, key: Key, shot: Shot) -> Iterator[None]:
        drawn = len(shot.reports)
        try:
            yield
        finally:
            self.progress = None
        if len(shot.reports) > drawn:
            self.drew(key, shot)

    def drew(self, key: Key, shot: Shot) -> None:
        for placement in shot.placements:
            # Each frame opens its scans anew, and may find a new export half copied.
            asset = placement.asset
            if running[0]._editions.setdefault(asset.name, asset.edition) != asset.edition:
                raise changed(asset.name)
        outcome.drew(shot.reports)
        if previous := self._last_views.get(key):
            shot.prefetch(previous)
        self._last_views[key] = next(iter(shot.views.values()))

    def composited(self) -> None:
        written.check_file_outputs(self.scene, self._started)

    def wrote(self) -> None:
        if self.scene.render.is_movie_format:
            self._has_video = True
            written.check_video(self.scene)
        else:
            written.check_frame(self.scene, self._started)

    def end(self) -> None:
        """Blender has closed the video, if there is one."""
        if self._has_video:
            written.check_closed_video(self.scene)

    def _report(self, done: float) -> None:
        self.progress = done
        if keys.is_escaped or main_thread.is_away or self.failed:
            raise Cancelled

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Blender only prints an exception from a handler or an engine, and writes the frame regardless."""
        try:
            yield
        except Cancelled:
            self.failed = True
        except Exception as error:
            self.fail(error)
        if self.failed and not self._is_stopped:
            self._is_stopped = True
            stopping.stop_render()

    def fail(self, error: Exception) -> None:
        for each in running:
            each.failed = True
        outcome.fail(error)


def _is_edit(scene: bpy.types.Scene) -> bool:
    """Whether its frames come from the sequencer. A strip of it is rendered from its camera all the same."""
    editor = scene.sequence_editor
    strips = editor.strips if editor and scene.render.use_sequencer and len(running) == 1 else ()
    return any(s.type != "SOUND" and not s.mute and not editor.channels[s.channel].mute for s in strips)


def tidy() -> None:
    """Put back what renders have changed, here or before the file was saved."""
    upgrade.note_muted_joins()
    joins.remove_all()
    impostor.remove()
    ray_traced.remove()
    recycling.remove()
    glow.put_back()
    for scene in bpy.data.scenes:
        compositors.remove_stand_in(scene)
        overrides.give_back(scene)
    upgrade.remove_helpers()
    # The add-on's other half is gone while a render that outlived it winds down.
    for obj in splat_objects() if hasattr(bpy.types.Object, "splat_stream") else ():
        brackets.hide_placeholder(obj, False)
