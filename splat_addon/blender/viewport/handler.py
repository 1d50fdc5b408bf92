"""The draw handlers: one step of streaming per redraw."""

import math
import time
from dataclasses import replace
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.errors import SplatError, quoted
from ...core.lighting import Lighting
from ...core.placement import Placement
from ...core.view import MeshOccluder, Occluder, View
from ...engine.messages import Redraw
from .. import placements, preferences, running, timer
from ..editing.marks import marked
from ..integration import scene_lighting
from ..placements import scene_quality
from ..widgets import building
from . import clipping, instance_cache, mesh_depth, occlusion, overlays, state

# A view that has not moved for this long is at rest.
_REST_SECONDS = 0.2

_handles: list[object] = []
# How far float32 can move a position, as a share of its distance from the origin.
_ROUNDING = 2e-6


def _draw_splats() -> None:
    context = bpy.context
    depsgraph = context.evaluated_depsgraph_get()
    found = instance_cache.of(depsgraph)
    instances = instance_cache.visible_instances(context, found)
    key = context.region.as_pointer()
    if not instances:
        if state.regions.pop(key, None):
            timer.tidy_soon()
        return
    # Blender does not say when a viewport closes, but the others are redrawn then.
    if state.forget_closed_regions():
        timer.tidy_soon()
    region = state.regions.setdefault(key, state.RegionState())
    shown_before = (region.status, region.problems, region.opening)
    region.is_stale = running.is_rendering()
    region.view = region_view(context, depsgraph)
    settings = context.scene.splat_stream
    collected = placements.place(
        clipping.clipped(context, marked(context, instances)),
        False,
        settings.splat_budget,
        settings.overlay.lower(),
    )
    region.problems, region.opening = list(collected.problems.values()), collected.pending
    if collected.placements:
        _draw_placements(context, found, region, collected.placements)
    elif region.status:
        region.status = region.occluder = region.wires = region.pose = None
        timer.tidy_soon()
    overlays.draw_boxes(context, instances, region.view)
    if shown_before != (region.status, region.problems, region.opening):
        timer.refresh_panels_soon()
    timer.wake_if_needed()


def _draw_placements(
    context: bpy.types.Context,
    found: instance_cache.InstanceCache,
    region: state.RegionState,
    placed: list[Placement],
) -> None:
    assert region.view
    if refusal := _refusal(context, found):
        region.status = None
        region.problems.append(refusal)
        return
    pose = (region.view.signature, [placement.matrix.tobytes() for placement in placed])
    moved, region.pose = region.pose is not None and pose != region.pose, pose
    navigating = moved or region.rests_at is not None
    occluder, lifted = _occlusion(context, found, region, navigating or context.screen.is_animation_playing)
    try:
        _step(context, region, placed, occluder, navigating)
    except SplatError as error:
        region.status = None
        region.problems.append(str(error))
    if opacity := occlusion.xray_opacity(context.space_data):
        overlays.draw_xrayed_faces(opacity)
    for part in lifted:
        overlays.put_back(context, part)
    if moved:
        region.rests_at = time.monotonic() + _REST_SECONDS


def _occlusion(
    context: bpy.types.Context,
    found: instance_cache.InstanceCache,
    region: state.RegionState,
    is_moving: bool,
) -> tuple[Occluder | MeshOccluder | None, list[overlays.Lifted]]:
    """What hides the splats, and what must be drawn again over them."""
    assert region.view
    region.wires, shows_wires = None, occlusion.wires_show_through(context, found)
    if is_moving and not shows_wires:
        if not occlusion.has_any(context, found):
            return None, overlays.sketch_markers(context)
        if meshes := occlusion.from_meshes(context, found, region.view):
            return meshes, overlays.sketch_markers(context)
    before, (lamp_updates, other_updates) = region.occluder, region.updates_read
    region.occluder, region.updates_read = (
        occlusion.read(context, found, region.view, before),
        (*scene_lighting.updates,),
    )
    has_only_lamps_moved = region.updates_read[0] != lamp_updates and region.updates_read[1] == other_updates
    if before and region.occluder and region.occluder is not before and has_only_lamps_moved:
        region.occluder = replace(region.occluder, lineage=before.lineage)
    if not shows_wires:
        return region.occluder, (overlays.sketch_markers if is_moving else overlays.lift_markers)(context)
    wires = overlays.lift_wires(context, region.view.whole)
    if region.occluder:
        wires = overlays.in_front(overlays.without_axes(context, wires), region.occluder.depth)
    region.wires = wires.pixels
    return region.occluder, [wires]


def _refusal(context: bpy.types.Context, found: instance_cache.InstanceCache) -> str:
    space, engine = context.space_data, str(context.scene.render.engine)
    camera: Any = space.camera.data if space.camera and space.camera.type == "CAMERA" else None
    is_traced = space.shading.type == "RENDERED" and engine == "CYCLES"
    if (
        is_traced
        and context.region_data.view_perspective == "CAMERA"
        and camera
        and camera.type in ("PANO", "CUSTOM")
    ):
        return "A Rendered viewport cannot show splats through a panoramic or custom camera: press F12"
    if mesh_depth.is_missing(context.scene, space) and (name := mesh_depth.left_out(context)):
        return f"{quoted(name)} cannot hide splats in this shading with overlays off: turn them on"
    return ""


def _step(
    context: bpy.types.Context,
    region: state.RegionState,
    placed: list[Placement],
    occluder: Occluder | MeshOccluder | None,
    navigating: bool,
) -> None:
    assert region.view
    settings = context.scene.splat_stream
    redraw = Redraw(
        placed,
        region.view,
        scene_quality(context.evaluated_depsgraph_get(), settings.splat_budget),
        occluder,
        navigating,
        navigation_budget=max(1, round(settings.splat_budget * settings.navigation_share / 100)),
        target_fps=min(settings.target_fps, _playback_fps(context)),
        frozen=settings.freeze_selection and region.can_freeze,
        has_depth_buffer=True,
        lighting=_lighting(context, region),
    )
    engine, key = preferences.configure_engine(), context.region.as_pointer()
    region.status = engine.step(key, redraw)
    engine.present(key)
    region.can_freeze |= region.status.settled or not settings.freeze_selection
    region.wants_redraw = region.status.redraw


def _lighting(context: bpy.types.Context, region: state.RegionState) -> Lighting | None:
    """It is gathered again only after a change, since that walks every object."""
    space = context.space_data
    asked = (
        *scene_lighting.updates,
        space.shading.type,
        bool(space.local_view),
        context.view_layer.as_pointer(),
    )
    if region.lighting[0] != asked:
        region.lighting = asked, instance_cache.lighting(context)
    return region.lighting[1]


def _playback_fps(context: bpy.types.Context) -> float:
    """Blender plays no faster than this, however idle the GPU is."""
    render = context.scene.render
    return render.fps / render.fps_base if context.screen.is_animation_playing else math.inf


def _draw_messages() -> None:
    context = bpy.context
    region = state.regions.get(context.region.as_pointer())
    if region and (context.space_data.overlay.show_overlays or not region.status or region.status.failed):
        partial = region.status.messages if region.status and region.status.partial else []
        if messages := region.problems + partial + _builds():
            overlays.draw_messages(context, messages)


def _builds() -> list[str]:
    """A preview must not pass for the scan."""
    engine = running.engine()
    builds = [build for build in engine.builds() if not build.is_complete] if engine else []
    return [
        build.error or "Preview: its levels are not built" if build.is_over else building(build)
        for build in builds
    ]


def register() -> None:
    for callback, stage in ((_draw_splats, "POST_VIEW"), (_draw_messages, "POST_PIXEL")):
        _handles.append(bpy.types.SpaceView3D.draw_handler_add(callback, (), "WINDOW", stage))


def unregister() -> None:
    while _handles:
        bpy.types.SpaceView3D.draw_handler_remove(_handles.pop(), "WINDOW")


def region_view(context: bpy.types.Context, depsgraph: bpy.types.Depsgraph) -> View:
    size = (context.region.width, context.region.height)
    return View.from_projection_matrix(_pose(context, depsgraph), size, context.region_data.window_matrix)


def _pose(context: bpy.types.Context, depsgraph: bpy.types.Depsgraph) -> Array:
    """Blender's view matrix is float32, and wobbles by centimetres 100 km out. Its ingredients do not."""
    data, camera = context.region_data, context.space_data.camera
    rounded = np.linalg.inv(np.array(data.view_matrix, np.float64))
    if data.view_perspective == "CAMERA" and camera:
        position = np.array(camera.evaluated_get(depsgraph).matrix_world.translation, np.float64)
    else:
        position = np.array(data.view_location, np.float64)
        if data.is_perspective:
            position += rounded[:3, 2] * data.view_distance
    # A view that is locked to an object, or that shows one eye of a stereo pair, has other ingredients.
    if np.linalg.norm(position - rounded[:3, 3]) <= _ROUNDING * np.linalg.norm(position):
        rounded[:3, 3] = position
    return rounded
