"""The scenes through which our engine takes part in another engine's render.

Blender renders each further scene that the compositor names after the main one and before compositing.
Nothing else lets Python run at that point, with a GPU context, on every route to a frame.
"""

import uuid

import bpy

from . import recycling
from .camera import ENGINE

# On a layer scene's view layer: the name of the source scene's view layer that it draws.
_SOURCE_LAYER = "splat_stream_source"


def role(scene: bpy.types.Scene) -> str:
    return scene.splat_stream_render.role


def with_role(wanted: str) -> list[bpy.types.Scene]:
    return [scene for scene in bpy.data.scenes if role(scene) == wanted]


def find(source: bpy.types.Scene) -> bpy.types.Scene | None:
    return next((s for s in with_role("LAYER") if s.splat_stream_render.source == source), None)


def ensure(source: bpy.types.Scene, splat_object: bpy.types.Object) -> bpy.types.Scene:
    scene = find(source)
    if not scene:
        scene = _new("Splat Stream Layer", "LAYER")
        scene.splat_stream_render.source = source
        # Between renders it is off, so that a Blender without the add-on skips it.
        scene.view_layers[0].use = False
        scene.view_layers[0].name = "Splats"
        scene.view_layers[0][_SOURCE_LAYER] = source.view_layers[0].name
    # Blender refuses a scene with no camera, but takes any object for one. It is never looked through.
    if scene.camera != splat_object:
        scene.camera = splat_object
    return scene


def layer_for(scene: bpy.types.Scene, source_name: str) -> bpy.types.ViewLayer:
    """The view layer of the layer scene `scene` that draws the source's `source_name`."""
    source = scene.splat_stream_render.source
    for layer in scene.view_layers:
        if source_layer(layer) == source_name:
            return layer
    spare = [
        layer for layer in scene.view_layers if source_layer(layer) not in ("", *source.view_layers.keys())
    ]
    layer = spare[0] if spare else scene.view_layers.new("Splats")
    layer.use = False
    layer[_SOURCE_LAYER] = source_name
    return layer


def source_layer(layer: bpy.types.ViewLayer) -> str:
    """Empty for a reader."""
    return layer.get(_SOURCE_LAYER, "")


def add_reader(scene: bpy.types.Scene, source_name: str) -> None:
    """Blender loads a multilayer file only into a view layer of the same name."""
    if taken := scene.view_layers.get(source_name):
        taken.name = f"Splats of {source_name}"
    scene.view_layers.new(source_name)


def new_check(camera: bpy.types.Object) -> bpy.types.Scene:
    """A scene to render last. Without its camera it makes Blender stop, write nothing and exit with 1.

    An engine's own error does that only in the main scene.
    """
    scene = _new("Splat Stream Check", "CHECK")
    scene.camera = camera
    return scene


def new_recycling(camera: bpy.types.Object) -> bpy.types.Scene:
    scene = recycling.new_scene(camera)
    scene.splat_stream_render.role = "CHECK"  # so that it goes when the render ends
    return scene


def disown_results() -> None:
    """Keep an earlier frame's splats out of this one. The compositor finds a result by its layer's name."""
    for scene in with_role("LAYER"):
        for layer in scene.view_layers:
            layer.name = f"Splats {uuid.uuid4().hex[:6]}"


def rest() -> None:
    """Undo what was done for a render."""
    for scene in with_role("CHECK"):
        bpy.data.scenes.remove(scene)
    for scene in with_role("LAYER"):
        for layer in list(scene.view_layers):
            if not source_layer(layer):
                scene.view_layers.remove(layer)
            elif layer.use:
                layer.use = False


def _new(name: str, role: str) -> bpy.types.Scene:
    scene = bpy.data.scenes.new(name)
    scene.splat_stream_render.role = role
    scene.render.engine = ENGINE  # type: ignore[assignment]
    # Blender 5.2.2 crashes on compositing a new scene that has never been evaluated.
    scene.view_layers[0].update()
    return scene
