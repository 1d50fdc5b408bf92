"""One frame of a viewport, at the scene's resolution: Blender's picture, with the splats laid in by depth."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import bpy
import gpu
import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.errors import SplatError, quoted
from ...core.view import Occluder, View
from ..final.camera import ENGINE, whole_window
from ..placements import place, scene_quality
from ..preferences import configure_engine
from ..viewport import clipping, instance_cache, occlusion

# These write depth, and would score lines through all that lies below the floor.
_GRID = ("show_floor", "show_axis_x", "show_axis_y", "show_axis_z", "show_ortho_grid")
_QUICK_ENGINES = ("BLENDER_EEVEE", "BLENDER_WORKBENCH", ENGINE)


def take(context: bpy.types.Context) -> Array:
    """Premultiplied display values, bottom row first."""
    _refuse_what_cannot_be_drawn(context)
    depsgraph, settings, space = (
        context.evaluated_depsgraph_get(),
        context.scene.splat_stream,
        context.space_data,
    )
    window = whole_window(context.scene.render)
    size = (window.width, window.height)
    pose, projection = _camera(context, depsgraph, size)
    behind = _drawn(context, size, pose, projection)[0]
    with ExitStack() as changes:
        for name in _GRID:
            changes.enter_context(_changed(space.overlay, name, False))
        # EEVEE leaves no depth.
        if space.shading.type in ("MATERIAL", "RENDERED"):
            changes.enter_context(_changed(space.shading, "type", "SOLID"))
            changes.enter_context(_changed(space.shading, "show_xray", False))
        depth = _drawn(context, size, pose, projection)[1]

    visible = instance_cache.visible_instances(context, instance_cache.of(depsgraph))
    shown = [each for each in clipping.clipped(context, visible) if each.display != "BOUNDS"]
    engine, collected = configure_engine(), place(shown, True, settings.splat_budget)
    placements = [
        replace(p, look=each.viewport_look(settings.overlay.lower()))
        for p, each in zip(collected.placements, collected.instances, strict=True)
    ]
    view = View.from_projection_matrix(np.array(pose, np.float64), size, projection)
    quality = scene_quality(depsgraph, settings.splat_budget)
    occluder, lighting = Occluder(depth, is_depth_buffer=True), instance_cache.lighting(context)
    splats = engine.render(placements, view, quality, occluder, lighting=lighting).color.clip(0, 1)
    return splats + behind * (1 - splats[..., 3:])


def _refuse_what_cannot_be_drawn(context: bpy.types.Context) -> None:
    space, render = context.space_data, context.scene.render
    if occlusion.xray_opacity(space) is not None:
        raise SplatError("Viewport renders cannot show splats with X-ray on")
    if space.shading.type == "RENDERED" and str(render.engine) not in _QUICK_ENGINES:
        raise SplatError("This engine's Rendered shading gives no viewport render: use Material Preview")
    if render.use_multiview:
        raise SplatError("Viewport renders cannot show splats in stereo: use the Render menu")


def _camera(
    context: bpy.types.Context, depsgraph: bpy.types.Depsgraph, size: tuple[int, int]
) -> tuple[Matrix, Matrix]:
    """Its pose and projection."""
    space, data, render = context.space_data, context.region_data, context.scene.render
    camera = space.camera if space.use_local_camera else context.scene.camera
    if data.view_perspective == "CAMERA" and camera:
        if camera.type == "CAMERA" and camera.data.type not in ("PERSP", "ORTHO"):
            raise SplatError(f"camera {quoted(camera.name)} is panoramic or custom: use the Render menu")
        camera = camera.evaluated_get(depsgraph)
        return camera.matrix_world.normalized(), camera.calc_matrix_camera(
            depsgraph, x=size[0], y=size[1], scale_x=render.pixel_aspect_x, scale_y=render.pixel_aspect_y
        )
    # A view that is locked to an object has moved with the frame.
    data.update()
    # The longer side of the picture sees what the longer side of the viewport does.
    projection = data.window_matrix.copy()
    zoom = min(projection[0][0], projection[1][1]) * max(size)
    projection[0][0], projection[1][1] = zoom / size[0], zoom / size[1]
    return data.view_matrix.inverted(), projection


def _drawn(
    context: bpy.types.Context, size: tuple[int, int], pose: Matrix, projection: Matrix
) -> tuple[Array, Array]:
    """Blender's colour and depth."""
    scene, shape = context.scene, size[::-1]
    color, depth = np.empty((*shape, 4), np.float32), np.empty(shape, np.float32)
    try:
        offscreen: Any = gpu.types.GPUOffScreen(*size)
    except RuntimeError:
        raise SplatError(f"The GPU has no room for a viewport render of {size[0]}x{size[1]}") from None
    try:
        offscreen.draw_view3d(
            *(scene, context.view_layer, context.space_data, context.region, pose.inverted(), projection),
            do_color_management=True,
            draw_background=not scene.render.film_transparent,
        )
        with offscreen.bind():
            framebuffer = gpu.state.active_framebuffer_get()
            framebuffer.read_color(0, 0, *size, 4, 0, "FLOAT", data=_buffer(color))
            framebuffer.read_depth(0, 0, *size, data=_buffer(depth))
    finally:
        offscreen.free()
    return color, depth


def _buffer(values: Any) -> gpu.types.Buffer:
    return gpu.types.Buffer("FLOAT", values.size, values.reshape(-1))


@contextmanager
def _changed(owner: Any, name: str, value: object) -> Iterator[None]:
    own = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, own)
