"""Keeps each scan's brackets around what its edits and crops leave."""

from contextlib import suppress
from typing import TYPE_CHECKING

import bpy

from ..core.arrays import Array
from ..core.errors import SplatError
from ..core.rules import Rule
from . import brackets, crops, placements, preferences
from .objects import is_splat_object, splat_objects

if TYPE_CHECKING:
    from ..streaming.jobs import Job

# After all that a viewport is waiting for.
_PRIORITY = -1.0
# By the object's session id. Each with the name of the rule that it is for.
_jobs: dict[int, tuple[str, "Job"]] = {}


def fit_now(obj: bpy.types.Object) -> None:
    from ..survey.remainder import bounds_left

    instance = placements.own_instance(bpy.context.evaluated_depsgraph_get(), obj)
    engine, rule = preferences.configure_engine(), instance.whole_rule
    asset = engine.open(instance.location, None, lambda _: None)
    _apply(obj, _name(rule), bounds_left(asset, rule, preferences.read_options(), lambda _: None))


def start_fitting() -> None:
    """In workers, for the scans on screen whose bounds are out of date."""
    from ..streaming.jobs import Job
    from ..survey.remainder import bounds_left

    layers = {window.view_layer for manager in bpy.data.window_managers for window in manager.windows}
    for obj, layer in {obj: own for own in layers for obj in own.objects if _can_change(obj)}.items():
        crops.take_along(obj)
        with suppress(SplatError):
            instance = placements.own_instance(layer.depsgraph, obj)
            name, running = _name(rule := instance.whole_rule), _jobs.get(obj.session_uid)
            if running and running[0] != name:
                _jobs.pop(obj.session_uid)[1].is_wanted = False
            if (
                name == obj.splat_stream.bounds_for
                or obj.session_uid in _jobs
                or instance.display == "BOUNDS"
            ):
                continue
            engine = preferences.configure_engine()
            if asset := engine.try_open(instance.location):
                job = Job(
                    asset.name, bounds_left, (asset, rule, preferences.read_options()), _PRIORITY, False, True
                )
                if engine.submit(job):
                    _jobs[obj.session_uid] = name, job


def is_fitting() -> bool:
    return bool(_jobs)


def finish_fitting() -> None:
    for number in [number for number, (_, job) in _jobs.items() if job.is_over]:
        name, job = _jobs.pop(number)
        for obj in splat_objects():
            if obj.session_uid == number and _can_change(obj) and job.state.name == "DONE":
                _apply(obj, name, job.value)


def stop_fitting() -> None:
    while _jobs:
        _jobs.popitem()[1][1].is_wanted = False


def _can_change(obj: bpy.types.Object) -> bool:
    if not (is_splat_object(obj) and obj.is_editable and not obj.override_library and obj.mode == "OBJECT"):
        return False
    settings = obj.splat_stream
    # A mesh that the user has joined to the brackets would be lost.
    return bool(settings.crops or settings.edits or settings.bounds_for) and brackets.is_bare(obj)


def _name(rule: Rule) -> str:
    return rule.digest if rule.is_selective else ""


def _apply(obj: bpy.types.Object, name: str, bounds: Array | None) -> None:
    if bounds is None or not brackets.is_bare(obj):
        obj.splat_stream.bounds_for = name
    else:
        brackets.set_bounds(obj, bounds[0], bounds[1], name)
