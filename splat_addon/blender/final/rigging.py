"""Keeps layer scenes and join nodes in step with the splat objects that the scenes hold."""

import bpy

from ..objects import is_splat_object, splat_objects
from . import compositors, joins, layer_scenes, node_groups, view_transform
from .joins import Join

type Holders = dict[bpy.types.Scene, bpy.types.Object]


def holders() -> Holders:
    """The user's scenes that hold splat objects, each with one of them."""
    if not splat_objects():
        return {}
    found = ((scene, _first_splat_object(scene)) for scene in layer_scenes.with_role("USER"))
    return {scene: obj for scene, obj in found if obj}


def update() -> None:
    """Act when a scene has gained its first splat object or lost its last. Other edits are left alone."""
    # The add-on's other half is gone while a render that outlived it winds down.
    if not hasattr(bpy.types.Object, "splat_stream"):
        return
    holding = {scene: obj for scene, obj in holders().items() if not scene.library}
    layers = [scene for scene in layer_scenes.with_role("LAYER") if not scene.library]
    sources = [scene.splat_stream_render.source for scene in layers]
    if len(sources) == len(holding) and set(sources) == set(holding):
        for scene in layers:
            source = scene.splat_stream_render.source
            layer_scenes.ensure(source, holding[source])
        return
    for scene, obj in holding.items():
        layer_scenes.ensure(scene, obj)
    for scene in layer_scenes.with_role("USER"):
        if not scene.library:
            rig(scene, holding, edit_linked=False)
    for scene in layers:
        source = scene.splat_stream_render.source
        if source not in holding or layer_scenes.find(source) != scene:
            bpy.data.scenes.remove(scene)
    node_groups.remove_unused()


def rig(scene: bpy.types.Scene, holding: Holders, edit_linked: bool) -> list[Join]:
    """Join the splats to every render in the scene's compositor that has some."""
    if scene in holding:
        compositors.ensure(scene)
    roots = compositors.of(scene)
    found = []
    for tree in dict.fromkeys(inner for root in roots for inner in compositors.with_nested(root)):
        if edit_linked or not tree.library:
            wanted = [s for s in joins.sources(tree, scene, tree == roots[0]) if s.scene in holding]
            found += joins.update(tree, wanted, lambda source: layer_scenes.ensure(source, holding[source]))
    if found:
        view_transform.follow(scene)
    elif scene not in holding:
        compositors.remove_ours(scene)
    return found


def unrig_linked() -> None:
    """Linked trees are joined only for the length of a render: their edits are never saved."""
    for tree in bpy.data.node_groups:
        if tree.library and tree.type == "COMPOSITING" and tree.get(node_groups.ROLE) is None:
            joins.update(tree, [], layer_scenes.find)


def _first_splat_object(scene: bpy.types.Scene) -> bpy.types.Object | None:
    pending: list[bpy.types.Collection] = []
    seen: set[bpy.types.Collection] = set()
    backdrop: bpy.types.Scene | None = scene
    while backdrop:
        pending.append(backdrop.collection)
        backdrop = backdrop.background_set
    while pending:
        for obj in pending.pop().all_objects:
            if is_splat_object(obj):
                return obj
            if obj.instance_type == "COLLECTION" and obj.instance_collection not in {None, *seen}:
                seen.add(obj.instance_collection)
                pending.append(obj.instance_collection)
    return None
