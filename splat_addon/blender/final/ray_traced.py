"""Ray-traced mode: a frame's selection as Blender's own splats, for Cycles to light and reflect with.

The camera does not see these clouds. It sees the impostor, which is faster and true to the capture.
"""

from dataclasses import replace
from functools import partial

import bpy

from ...core.chunk import Splats
from ...core.errors import SplatError, quoted
from ...core.placement import Placement
from .. import native
from ..placements import Instance
from ..preferences import configure_engine
from . import main_thread, temporary
from .shot import Shot

_CLOUD = "ray_traced"


def is_ray_traced(obj: bpy.types.Object) -> bool:
    return obj.is_property_set("splat_stream_render") and obj.splat_stream_render.use_ray_tracing


def update(scene: bpy.types.Scene, shot: Shot | None, splat_budget: int) -> None:
    """Replace the clouds by those of `shot`."""
    placements = shot.placements if shot and str(scene.render.engine) == "CYCLES" else []
    chosen = [
        (p, shot.instances[p.key]) for p in placements if shot and is_ray_traced(shot.instances[p.key].object)
    ]
    clouds = []
    if shot and chosen:
        if not native.IS_AVAILABLE:
            raise SplatError(
                f"object {quoted(chosen[0][1].object.name)}: Ray Traced needs Blender 5.3 or later"
            )
        quality, view = (
            replace(shot.budgeted_quality, splat_budget=splat_budget),
            next(iter(shot.views.values())),
        )
        rows = configure_engine().extract([placement for placement, _ in chosen], view, quality)
        clouds = [(*pair, own) for pair, own in zip(chosen, rows, strict=True)]
    main_thread.call(partial(_replace, scene, clouds))


def remove() -> None:
    temporary.remove(_CLOUD)


def _replace(scene: bpy.types.Scene, clouds: list[tuple[Placement, Instance, Splats]]) -> None:
    remove()
    for placement, instance, rows in clouds:
        data = temporary.marked(bpy.data.pointclouds.new("Splat Stream Rays"), _CLOUD)
        obj = temporary.marked(bpy.data.objects.new(data.name, data), _CLOUD)
        for kind in ("diffuse", "glossy", "transmission", "volume_scatter", "shadow"):
            name = f"visible_{kind}"
            setattr(obj, name, getattr(instance.object, name) and getattr(instance.owner, name))
        native.fill(obj, rows, placement)
        obj.visible_camera = False
        obj.hide_viewport = True
        scene.collection.objects.link(obj)
