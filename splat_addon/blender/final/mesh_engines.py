"""What Cycles, EEVEE and Workbench must do differently, so that splats can be set among their meshes."""

import bpy

from ...lod.view import View
from . import borrowing, main_thread, mist
from .matte import Meshes

_WITH_MIST = ("CYCLES", "BLENDER_EEVEE")


def switch_on_passes(scene: bpy.types.Scene, layer_name: str) -> None:
    names = ["z", "environment", "mist"] if _mist_is_free(scene) else ["z", "environment"]
    for name in names:
        borrowing.switch(scene, f"{scene.view_layers[layer_name].path_from_id()}.use_pass_{name}", True)


def adjust(depsgraph: bpy.types.Depsgraph, view: View | None) -> None:
    """Change the evaluated copies, which the engine reads; the user's own settings stay as they are.

    `view` is None for a view layer without splats, which may inherit the copies of another.
    """
    scene, evaluated = depsgraph.scene, depsgraph.scene_eval
    # Only transparent film gives the meshes' coverage.
    transparent = scene.render.film_transparent or bool(view)

    def change() -> None:
        if evaluated.render.film_transparent != transparent:
            evaluated.render.film_transparent = transparent
            if scene.render.engine == "CYCLES":
                evaluated.cycles.film_transparent_glass = False
        if view and _has_linear_mist(depsgraph):
            mist.make_linear(evaluated.world, view)

    if view or evaluated.render.film_transparent != transparent:
        main_thread.call(change)


def describe(depsgraph: bpy.types.Depsgraph) -> Meshes:
    render = depsgraph.scene.render
    world = depsgraph.view_layer_eval.world_override or depsgraph.scene_eval.world
    output = world.node_tree.get_output_node("ALL") if world and world.node_tree else None
    return Meshes(
        engine=render.engine,
        restore_world=not render.film_transparent,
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
        and all(
            borrowing.is_borrowed(scene, f"{layer.path_from_id()}.use_pass_mist")
            for layer in scene.view_layers
            if layer.use_pass_mist
        )
    )
