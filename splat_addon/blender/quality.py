"""A Blender scene's settings as a `Quality`."""

import bpy

from ..lod.quality import Foveation, Quality


def scene_quality(depsgraph: bpy.types.Depsgraph, splat_budget: int | None) -> Quality:
    settings = depsgraph.scene_eval.splat_stream
    foveation = Foveation()
    if settings.use_foveation:
        focus = settings.foveation_object
        target = tuple(focus.evaluated_get(depsgraph).matrix_world.translation) if focus else None
        centre = tuple(settings.foveation_centre)
        foveation = Foveation(settings.foveation_strength, settings.foveation_radius, centre, target)
    return Quality(splat_budget, settings.allocator.lower(), foveation, settings.max_error_pixels)
