"""A Blender scene's settings as a `Quality`."""

import bpy

from ..lod.quality import Foveation, Quality
from .objects import is_deleted


def scene_quality(depsgraph: bpy.types.Depsgraph, splat_budget: int | None) -> Quality:
    settings = depsgraph.scene_eval.splat_stream
    foveation = Foveation()
    if settings.use_foveation:
        focus = settings.foveation_object
        target = None
        if focus and not is_deleted(focus.original):
            target = tuple(focus.evaluated_get(depsgraph).matrix_world.translation)
        centre = tuple(settings.foveation_centre)
        foveation = Foveation(settings.foveation_strength, settings.foveation_radius, centre, target)
    return Quality(splat_budget, settings.allocator.lower(), foveation, settings.max_error_pixels)
