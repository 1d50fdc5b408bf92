"""What Cycles, EEVEE and Workbench must do differently, so that splats can be set among their meshes."""

import bpy

from ...core.view import View
from . import main_thread, mist, overrides
from .matte import Meshes

_FILM = "render.film_transparent"
_WITH_MIST = ("CYCLES", "BLENDER_EEVEE")


def switch_on_passes(scene: bpy.types.Scene, layer_name: str) -> None:
    names = ["z", "environment", "mist"] if _mist_is_free(scene) else ["z", "environment"]
    for name in names:
        overrides.change(scene, f"{scene.view_layers[layer_name].path_from_id()}.use_pass_{name}", True)


def adjust(depsgraph: bpy.types.Depsgraph, view: View | None) -> None:
    """For a frame handler, after which Blender evaluates the changes. No view means no splats."""
    scene = depsgraph.scene
    wanted: dict[str, bool | float | str] = {}
    if not overrides.users_value(scene, _FILM):
        # Only transparent film gives the meshes' coverage.
        wanted[_FILM] = bool(view)
        if view and scene.render.engine == "CYCLES":
            wanted["cycles.film_transparent_glass"] = False
    if view and _has_linear_mist(depsgraph):
        wanted |= {f"world.mist_settings.{name}": value for name, value in mist.linear_settings(view).items()}

    def change() -> None:
        for path, value in wanted.items():
            overrides.change(scene, path, value)

    if any(scene.path_resolve(path) != value for path, value in wanted.items()):
        main_thread.call(change)


def describe(depsgraph: bpy.types.Depsgraph) -> Meshes:
    render = depsgraph.scene.render
    world = depsgraph.view_layer_eval.world_override or depsgraph.scene_eval.world
    output = world.node_tree.get_output_node("ALL") if world and world.node_tree else None
    return Meshes(
        engine=render.engine,
        restore_world=not overrides.users_value(depsgraph.scene, _FILM),
        world_color=tuple(world.color) if world else (0.0, 0.0, 0.0),
        has_linear_mist=_has_linear_mist(depsgraph),
        has_shadow_catcher=render.engine == "CYCLES" and any(o.is_shadow_catcher for o in depsgraph.objects),
        has_world_volume=bool(output and output.inputs["Volume"].is_linked),
    )


def _has_linear_mist(depsgraph: bpy.types.Depsgraph) -> bool:
    layer = depsgraph.view_layer
    return layer.use_pass_mist and not layer.world_override and _mist_is_free(depsgraph.scene)


def _mist_is_free(scene: bpy.types.Scene) -> bool:
    """The range of the mist is the world's, and so is shared with any Mist pass that the user wants."""
    return (
        scene.render.engine in _WITH_MIST
        and scene.world is not None
        and not any(
            overrides.users_value(scene, f"{layer.path_from_id()}.use_pass_mist")
            for layer in scene.view_layers
        )
    )
