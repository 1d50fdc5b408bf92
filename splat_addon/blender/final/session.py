"""One render, of a still or an animation, from Blender's first handler to its last.

begin     join nodes are checked; passes, the result file and the layer scenes are switched on
observe   for each view layer: splat objects and the camera are noted, and their data starts loading
          (Cycles, EEVEE or Workbench renders the meshes)
passes    our engine, in the layer scene, draws the splats against this frame's depth
          (the check scene stops a failed frame; the compositor joins a good one)
tidy      everything that `begin` changed is put back
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import bpy

from ...core.arrays import Array
from ...core.asset import Edition
from ...core.errors import changed
from ...core.view import View
from ...engine.messages import Picture
from ...streaming import budget
from ..placements import instances, objects_in
from . import (
    compositors,
    joins,
    layer_passes,
    layer_scenes,
    main_thread,
    mesh_engines,
    mesh_passes,
    outcome,
    overrides,
    ray_traced,
    rigging,
)
from .camera import ENGINE
from .frame_inputs import FrameInputs
from .matte import Meshes

type Key = tuple[int, str]  # a scene's session_uid, and one of its view layers

# The sequencer renders a scene strip within the render of the edit.
running: list["Session"] = []


class Cancelled(Exception):
    """The user has stopped the render."""


@dataclass
class _Frame:
    shots: dict[Key, tuple[FrameInputs, Meshes] | None] = field(default_factory=dict)  # None: no splats
    drawn: dict[Key, Picture] = field(default_factory=dict)  # by our own engine
    scenes: set[int] = field(default_factory=set)  # those whose render has begun


class Session:
    def __init__(self, scene: bpy.types.Scene) -> None:
        self.scene = scene
        self.failed = False
        self.has_frames = False
        self._frame = _Frame()
        self._joined: dict[Key, bool] = {}  # whether the compositor uses the splats' depth
        self._last_views: dict[Key, View] = {}
        self._editions: dict[str, Edition | None] = {}  # by the scene's name
        self._check: bpy.types.Scene | None = None
        self._files: mesh_passes.ResultFiles | None = None
        self._user_caches: bool = scene.render.use_render_cache

    @property
    def is_idle(self) -> bool:
        return not self._check

    def begin(self) -> None:
        """On the main thread."""
        scene, holding = self.scene, rigging.holders()
        if not holding:
            return
        if not scene.render.use_compositing:
            if scene not in holding:
                return
            compositors.stand_in(scene)
        further: list[bpy.types.Scene] = []
        try:
            further = self._join(holding)
        finally:
            if (further or scene in holding) and (trees := compositors.of(scene)):
                self._check = layer_scenes.new_check(next(iter(holding.values())))
                if further and budget.KEEPS_TRANSFERS and bpy.app.background:
                    further.append(layer_scenes.new_recycling(self._check.camera))
                joins.add_triggers(trees[-1], [*further, self._check])

    def _join(self, holding: rigging.Holders) -> list[bpy.types.Scene]:
        """Returns the layer scenes that are to be rendered."""
        found = rigging.rig(self.scene, holding, edit_linked=True)
        if found and self.scene.render.use_single_layer and not bpy.app.background:
            layer_scenes.disown_results()
            outcome.warn(outcome.SINGLE_LAYER)
            outcome.pop_up(outcome.SINGLE_LAYER)
            return []
        if self.scene in holding and not found:
            outcome.warn("the compositor does not use the render's Image, so the splats have nothing to join")
        active = [join for join in found if join.is_active]
        for join in active:
            key = (join.source.scene.session_uid, join.source.layer)
            if key not in self._joined:
                self._switch_on(join.source.scene, join.source.layer)
            self._joined[key] = self._joined.get(key, False) or join.wants_depth
        sources = dict.fromkeys(join.source.scene for join in active)
        return [layer_scenes.ensure(source, holding[source]) for source in sources]

    def _switch_on(self, source: bpy.types.Scene, name: str) -> None:
        layer_scene = layer_scenes.find(source)
        layer_scenes.layer_for(layer_scene, name).use = True
        if source.render.engine == ENGINE:
            return
        layer_scenes.add_reader(layer_scene, name)
        mesh_engines.switch_on_passes(source, name)
        overrides.change(self.scene, "render.use_render_cache", True)
        self._files = self._files or mesh_passes.ResultFiles()

    def next_frame(self) -> None:
        self._frame, self.has_frames = _Frame(), True

    def observe(self, scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
        """An engine has evaluated a view layer: first at the frame, then at times within the shutter."""
        if self._files and scene.session_uid not in self._frame.scenes:
            self._frame.scenes.add(scene.session_uid)
            self._files.expect(scene)
        key = (scene.session_uid, depsgraph.view_layer.name)
        if self.failed or scene.render.engine == ENGINE or layer_scenes.role(scene) != "USER":
            return
        if key not in self._frame.shots:
            self._frame.shots[key] = None
            self._note(key, scene, depsgraph)
        elif noted := self._frame.shots[key]:
            noted[0].add_moment(depsgraph)
        noted = self._frame.shots[key]
        mesh_engines.adjust(depsgraph, noted[0].frame.view if noted else None)

    def _note(self, key: Key, scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
        shot = FrameInputs(depsgraph, scene.camera) if instances(depsgraph, objects_in(depsgraph)) else None
        if shot and key in self._joined:
            self._frame.shots[key] = shot, mesh_engines.describe(depsgraph)
            shot.prefetch()
        # Last: it frees objects that the depsgraph lists until it is evaluated again.
        if str(scene.render.engine) == "CYCLES":
            ray_traced.update(scene, shot, depsgraph.scene_eval.splat_stream_render.ray_traced_budget)

    def offer(self, scene: bpy.types.Scene, name: str, shot: FrameInputs, layer: Picture) -> None:
        """Our own engine has drawn a view layer. The join node will give it its colours."""
        key = (scene.session_uid, name)
        self._frame.drawn[key] = layer
        self._finished(key, shot)

    def passes(
        self,
        engine: bpy.types.RenderEngine,
        source: bpy.types.Scene,
        name: str,
        progress: Callable[[float], None],
    ) -> dict[str, Array]:
        """What the layer scene gives for a view layer of `source`."""
        key = (source.session_uid, name)
        if layer := self._frame.drawn.pop(key, None):
            return layer_passes.alone(layer, source.render.film_transparent)
        noted = self._frame.shots.pop(key, None)
        if self.failed or not noted or not self._files:
            return {}
        shot, meshes = noted
        rendered = self._files.read(engine, source, name, shot.window)
        passes = layer_passes.with_meshes(shot, meshes, rendered, self._joined[key], progress)
        self._finished(key, shot)
        return passes

    def _finished(self, key: Key, shot: FrameInputs) -> None:
        for placement in shot.frame.placements:
            # Each frame opens its scenes anew, and may find a new export half copied.
            scene = placement.asset
            if self._editions.setdefault(scene.name, scene.edition) != scene.edition:
                raise changed(scene.name)
        outcome.drew(shot.reports)
        if previous := self._last_views.get(key):
            shot.prefetch(previous)
        self._last_views[key] = shot.frame.view

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Blender only prints an exception from a handler or an engine, and writes the frame regardless."""
        try:
            yield
        except Cancelled:
            pass
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self.failed = True
        outcome.fail(error)

    def stop_if_failed(self) -> None:
        """Not while an engine holds the GPU: the main thread may be waiting for it, to draw a viewport."""
        if self.failed and self._check and self._check.camera:
            main_thread.call(partial(setattr, self._check, "camera", None))

    def end(self) -> None:
        """On the render's thread; `tidy` follows on the main one."""
        # Without a window only the operator heeds this setting, and -f and -a do not.
        if self.scene.render.use_single_layer and not self.failed and any(self._frame.shots.values()):
            outcome.warn(outcome.SINGLE_LAYER)
        try:
            if self._files and self._user_caches:
                self._files.keep_for_user(self.scene)
        finally:
            self.close()

    def close(self) -> None:
        if self._files:
            self._files.close()


def tidy() -> None:
    """Put back what renders have changed, here or before the file was saved."""
    for tree in bpy.data.node_groups:
        if tree.type == "COMPOSITING":
            joins.remove_triggers(tree)
    rigging.unrig_linked()
    for scene in layer_scenes.with_role("USER"):
        compositors.remove_stand_in(scene)
        overrides.give_back(scene)
    layer_scenes.rest()
    ray_traced.remove()
