"""Puts the scans of one view layer into one frame of Cycles, EEVEE or Workbench.

Before the engine starts, the splats are drawn, and an `impostor` of them is added to the scene. The engine
treats it as any glowing mesh. The compositor then puts the exact picture where the impostor is seen directly
(`node_groups`). Where nothing else can be seen, and nothing but the compositor reads the render, the
impostor is left out, since tracing it takes longer than the world does.

Workbench cannot show an impostor, and a material override would paint over it. There the compositor tests
the splats against the Depth pass.
"""

import math
from collections.abc import Callable
from functools import partial, reduce

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.errors import SplatError, quoted
from ...core.view import Projection, Window
from ...engine.depth_layers import DepthLayers, Grid
from ..placements import Instance
from . import main_thread, neighbours, overrides
from .camera import is_fisheye, window_of
from .colors import Colors
from .glow import glows
from .impostor import Impostor, Rays, Surfaces
from .joins import Inputs, needs_depth_test
from .neighbours import Neighbours
from .ray_traced import is_ray_traced
from .shot import Canvas, Capture, Shot, time_of

_IS_SEEN: dict[Rays, Callable[[Instance], bool]] = {
    Rays.CAMERA: lambda each: each.rays.camera and not each.rays.holdout,
    Rays.HOLDOUT: lambda each: each.rays.camera and each.rays.holdout,
    Rays.REFRACTED: lambda each: each.rays.transmission and not is_ray_traced(each.object),
}
# Where the near surface is opaque, the far one repeats it, so that no ray slips between the two.
_BACKING = np.float32(1e-3)
_SOLID, _OPAQUE = 0.95, 0.995


class LayerRender:
    def __init__(
        self,
        depsgraph: bpy.types.Depsgraph,
        shot: Shot,
        colors: Colors,
        inputs: Inputs | None,
        camera: bpy.types.Object,
    ) -> None:
        """Only reads. `inputs` are the compositor's, if it takes this layer's picture."""
        scene, layer = depsgraph.scene_eval, depsgraph.view_layer
        self.shot, self._colors, self._inputs = shot, colors, inputs
        self._scene, self._layer = depsgraph.scene, layer
        self._is_cycles = str(scene.render.engine) == "CYCLES"
        self._around = Neighbours(depsgraph)
        self._neighbours = {shot.time: self._around}
        self._impostors: list[Impostor] = []
        self._is_waiting = False
        self._samples = math.inf if self._is_cycles else layer.samples or scene.eevee.taa_render_samples
        self._margin = 2 + math.ceil(
            1.5 * (scene.cycles.filter_width if self._is_cycles else scene.render.filter_size)
        )
        self._is_blurred = bool(shot.lens) or shot.shutter is not None
        # A fisheye has other pixels than the picture, and EEVEE blurs its image but not its passes.
        self._can_sharpen = (
            inputs is not None and not is_fisheye(camera) and (self._is_cycles or not self._is_blurred)
        )
        self._rays = [rays for rays in Rays if any(map(_IS_SEEN[rays], shot.instances.values()))]
        if Rays.REFRACTED in self._rays and not (self._is_cycles and self._around.transmits):
            self._rays.remove(Rays.REFRACTED)
        self._is_anywhere = Rays.HOLDOUT in self._rays
        self._has_passes = _has_passes(layer)
        # In a window the user can look at any layer, save it, or composite it again.
        is_layered = scene.render.image_settings.media_type == "MULTI_LAYER_IMAGE"
        self._is_read_elsewhere = self._has_passes or is_layered or not bpy.app.background
        # EEVEE's reflections are of what is in the picture.
        self._is_reflected = not (self._is_cycles or self._around.is_empty) and any(
            map(glows, shot.instances.values())
        )
        self._is_whole = (
            is_fisheye(camera)
            or self._is_reflected
            or self._is_blurred
            or self._around.transmits
            or self._around.has_shadow_catcher
        )
        self._border = window_of(scene.render)

    def begin(self) -> None:
        self._refuse_what_cannot_be_drawn()
        for name in self.shot.views:
            if needs_depth_test(self._scene, self._layer):
                if self._inputs and Rays.CAMERA in self._rays:
                    self.shot.draw(
                        name, _IS_SEEN[Rays.CAMERA], self._border, partial(self._for_depth_test, name)
                    )
                continue
            for rays in self._rays:
                window = self.shot.views[name].whole if self._is_whole else self._border
                # Cycles has yet to evaluate the times within the shutter.
                is_exact = rays == Rays.CAMERA and self._can_sharpen and self.shot.shutter is None
                self.shot.draw(
                    name, _IS_SEEN[rays], window, partial(self._add, name, rays, window, is_exact), is_exact
                )
        self._is_waiting = self.shot.shutter is not None and self._can_sharpen and Rays.CAMERA in self._rays
        self._is_waiting &= not needs_depth_test(self._scene, self._layer)

    def follow(self, depsgraph: bpy.types.Depsgraph) -> None:
        """The engine has evaluated another time, for blur or vectors, or has come back to the frame."""
        time = time_of(depsgraph)
        matrices = self.shot.add_moment(depsgraph)
        if self._is_waiting:
            self._neighbours.setdefault(time, Neighbours(depsgraph))
        # Not on the main thread: EEVEE holds the GPU here, for which that thread may be waiting.
        for impostor in self._impostors:
            impostor.move(matrices)
        if self._is_waiting and time == self.shot.time and self.shot.has_whole_shutter:
            for name in self.shot.views:
                capture = self.shot.draw(
                    name, _IS_SEEN[Rays.CAMERA], self._border, lambda c: c.blurred(self._border)
                )
                self._offer(name, capture, True)
            self._is_waiting = False

    def _refuse_what_cannot_be_drawn(self) -> None:
        scene, around, name = self._scene, self._around, f"view layer {quoted(self._layer.name)}"
        if (
            scene.render.use_freestyle
            and self._layer.use_freestyle
            and scene.render.engine != "BLENDER_WORKBENCH"
        ):
            raise SplatError(
                f"{name}: Freestyle cannot be rendered with splats; give it a view layer of its own"
            )
        if catcher := next((each for each in self.shot.instances.values() if each.rays.shadow_catcher), None):
            raise SplatError(f"object {quoted(catcher.object.name)}: splats cannot be a Shadow Catcher")
        has_holdout = around.has_holdout or Rays.HOLDOUT in self._rays
        if around.has_shadow_catcher and has_holdout and self._colors.is_transparent:
            raise SplatError(
                f"{name}: on transparent film, splats cannot have both a shadow catcher and a holdout"
            )
        if not needs_depth_test(scene, self._layer):
            return
        is_workbench = scene.render.engine == "BLENDER_WORKBENCH"
        cause = "Workbench" if is_workbench else "a Material Override"
        if scene.render.image_settings.media_type == "MULTI_LAYER_IMAGE":
            raise SplatError(f"{name}: with {cause}, splats cannot be in the layers of a Multi-Layer EXR")
        if is_workbench and around.see_through:
            raise SplatError(f"object {quoted(around.see_through)}: Workbench cannot show splats through it")
        # The Depth pass that is needed would change what hides the strokes.
        if around.has_drawing:
            raise SplatError(f"{name}: with {cause}, splats cannot be among Grease Pencil; use EEVEE")
        if Rays.HOLDOUT in self._rays:
            raise SplatError(f"{name}: with {cause}, splats cannot be a holdout")
        if not is_workbench and (self._is_blurred or not self._can_sharpen) and self._inputs:
            raise SplatError(f"{name}: with {cause}, splats cannot have blur or a fisheye camera")

    def _reach(self, name: str, margin: int) -> Array:
        """The pixels of a view in which something other than these splats and the world may be seen."""
        seen = [(around, self.shot.moments[time][name].view) for time, around in self._neighbours.items()]
        if lens := self.shot.lens:
            seen = [(around, lens.through(view, point)) for around, view in seen for point in lens.extremes()]
        return neighbours.reach(seen, margin) | self._is_anywhere

    def _add(self, name: str, rays: Rays, window: Window, is_exact: bool, canvas: Canvas) -> None:
        view, around = self.shot.views[name], self._around
        color = canvas.sharp(window)
        is_wanted = _dilated(color[..., 3] > 0, 1)
        may_leave_out = rays == Rays.CAMERA and self._can_sharpen and not self._is_read_elsewhere
        # EEVEE refracts what is in the picture. Behind a catcher, the world stands in for a missing impostor.
        may_leave_out &= not self._is_reflected
        may_leave_out &= not around.has_shadow_catcher and (self._is_cycles or not around.transmits)
        if may_leave_out and (is_exact or around.is_empty):
            is_wanted &= self._reach(name, 2 * self._margin)[window.within(view.whole)]
        seen, is_whole_surface = color.copy(), np.ones(color.shape[:2], bool)
        if is_wanted.any():
            part = window if self._is_whole else _bounds(is_wanted, window, self._margin)
            pixels = part.within(window)
            layers = self._layers(canvas, rays, part, color[pixels])
            near = _near_part(canvas, layers, color[pixels])
            surfaces = self._surfaces(canvas, rays, layers, near, color[pixels], is_wanted[pixels])
            main_thread.call(partial(self._build, surfaces, rays))
            # Before a solid mesh, the picture to restore is that of the near splats alone.
            is_hidden = layers.per_pixel(surfaces.is_hidden)
            seen[pixels][is_hidden] = near[is_hidden]
            is_whole_surface[pixels] = is_hidden | (np.abs(near[..., 3] - 0.5) > _SOLID - 0.5)
        if rays == Rays.CAMERA and self._can_sharpen:
            pixels = self._border.within(window)
            capture = Capture(seen[pixels], np.ones(seen[pixels].shape[:2], np.float32))
            self._offer(
                name, canvas.blurred(self._border) if canvas.is_blurred else capture, is_whole_surface[pixels]
            )

    def _layers(self, canvas: Canvas, rays: Rays, window: Window, color: Array) -> DepthLayers:
        if rays == Rays.REFRACTED:
            return canvas.layers(window, color, None, Grid.BENT)
        if self._is_blurred:
            return canvas.layers(window, color, self._around, Grid.JOINED)
        needs_depth = self._has_passes or self._around.is_anywhere or len(self._rays) > 1 or self._is_whole
        is_round = canvas.frame.view.projection == Projection.EQUIRECTANGULAR
        return canvas.layers(
            window, color, self._around, Grid.LOOSE if needs_depth or is_round else Grid.PLAIN
        )

    def _surfaces(
        self, canvas: Canvas, rays: Rays, layers: DepthLayers, near: Array, color: Array, is_wanted: Array
    ) -> Surfaces:
        near, whole = self._colors.emitted(near), self._colors.emitted(color)
        far = ((whole - near + _BACKING * whole) / (1 - near[..., 3:] + _BACKING)).clip(0)
        # A ray ends at an opaque surface. Only there does Cycles leave a holdout out of the other passes.
        for texture in (near, far):
            texture[texture[..., 3] > (_SOLID if rays == Rays.HOLDOUT else _OPAQUE), 3] = 1
        cells = np.array(
            [layers.cells_with(_dilated(each[..., 3] > 0, 1) & is_wanted) for each in (near, far)]
        )
        # The world behind a catcher counts the surfaces that a ray has passed.
        cells |= cells.any(axis=0) & self._around.has_shadow_catcher
        instances = [self.shot.instances[part.placement.key] for part in canvas.selection.parts]
        is_bent = self._is_blurred or rays == Rays.REFRACTED
        # Past the picture's edge, a glowing scan has its panorama.
        is_framed = not is_bent or (rays == Rays.REFRACTED and all(map(glows, instances)))
        overscan = self._margin if is_framed else max(whole.shape)
        return Surfaces(layers, (near, far), cells, layers.is_hidden & (not is_bent), instances, overscan)

    def _build(self, surfaces: Surfaces, rays: Rays) -> None:
        scene, views = self._scene, len(self.shot.views)
        if not scene.collection.is_editable:
            raise SplatError(
                f"scene {quoted(scene.name)} is linked: make it local to render splats among its meshes"
            )
        self._impostors.append(Impostor(self._layer, surfaces, rays, views > 1, len(self._impostors)))
        if self._is_cycles:
            least = 2 * len(self._impostors) + 1
            overrides.change(
                scene, "cycles.transparent_max_bounces", max(scene.cycles.transparent_max_bounces, least)
            )
        if rays == Rays.CAMERA and self._around.has_shadow_catcher and not self._colors.is_transparent:
            if views > 1:
                raise SplatError("splats cannot have a shadow catcher in a stereo frame")
            self._impostors[-1].show_behind_shadow_catchers(scene, self._layer)

    def _offer(self, name: str, capture: Capture, is_whole_surface: Array | bool) -> None:
        """Give the compositor the exact picture, and a guide to where it may use it."""
        opacity = capture.color[..., 3] * capture.share
        is_clear = ~self._reach(name, self._margin)[self._border.within(self.shot.views[name].whole)]
        is_under = self._around.has_shadow_catcher and self._colors.is_transparent
        # Where both surfaces show, a mesh between them may hide a part of the colour.
        is_solid = (opacity > _SOLID) & is_whole_surface
        # EEVEE's samples each pass a surface or stop at it, which makes its matte noisy.
        noise = np.sqrt((opacity * (1 - opacity)).clip(0) / self._samples)
        least_mean = np.maximum(0.93 * opacity - noise, 0.4 * opacity) - 1e-4
        least = (-_dilated(-opacity, 1)) ** 2 - 3 * noise - 1 / self._samples - 0.02
        guide = np.dstack([np.where(is_clear, 1, -int(is_under)), is_solid, least_mean, least])
        # The impostor spills as far as the pixel filter reaches, and a denoiser carries it further.
        is_near = np.where(is_clear, *(_dilated(opacity > 0, self._margin * n // 2) for n in (4, 1)))
        capture = capture._replace(share=capture.share * is_near)
        self._fill(name, [*self._images(capture), guide])

    def _for_depth_test(self, name: str, canvas: Canvas) -> None:
        window, color = self._border, canvas.sharp(self._border)
        whole = (
            canvas.blurred(window)
            if canvas.is_blurred
            else Capture(color, np.ones(color.shape[:2], np.float32))
        )
        near, guide = whole._replace(color=0 * color), 0 * color
        if color[..., 3].any():
            layers = canvas.layers(window, color, self._around, Grid.LOOSE)
            guide[..., 1], guide[..., 0] = layers.per_pixel(layers.depths.mean(axis=1))
            if (layers.boundary > 0).any():
                near = canvas.blurred(window, layers.boundary)
        # Behind opaque near splats, the far ones' depth would make an edge where no mesh has one.
        guide[near.color[..., 3] > _SOLID, 0] = 0
        in_front, both = (each.color * each.share[..., None] for each in (near, whole))
        far = ((both - in_front) / np.maximum(1 - in_front[..., 3:], 1e-6)).clip(0)
        far = whole._replace(color=far / np.maximum(whole.share, far[..., 3])[..., None].clip(1e-6))
        self._fill(name, [*self._images(far), *self._images(near), guide])

    def _images(self, capture: Capture) -> list[Array]:
        return [capture.color, np.dstack([self._colors.alone(capture.color), capture.share])]

    def _fill(self, name: str, images: list[Array]) -> None:
        assert self._inputs
        main_thread.call(partial(self._inputs.fill, name, images))


def _has_passes(layer: bpy.types.ViewLayer) -> bool:
    owners = [layer, layer.eevee, *([layer.cycles] if hasattr(layer, "cycles") else [])]
    passes = {
        name
        for owner in owners
        for name in dir(owner)
        if name.startswith("use_pass_") and getattr(owner, name)
    }
    return bool(passes - {"use_pass_combined", "use_pass_cryptomatte_accurate"} or layer.lightgroups)


def _near_part(canvas: Canvas, layers: DepthLayers, color: Array) -> Array:
    near, is_split = np.zeros_like(color), (layers.boundary > 0) & (color[..., 3] > 0)
    if is_split.any():
        part = _bounds(is_split, layers.window, 0)
        near[part.within(layers.window)] = canvas.sharp(part, layers.boundary[part.within(layers.window)])
    return near


def _dilated(values: Array, pixels: int) -> Array:
    for axis, size in enumerate(values.shape):
        shifts = range(-pixels, pixels + 1)
        values = reduce(np.maximum, (values.take(np.arange(size) + s, axis, mode="clip") for s in shifts))
    return values


def _bounds(is_marked: Array, window: Window, margin: int) -> Window:
    rows, columns = (np.flatnonzero(is_marked.any(axis=axis)) for axis in (1, 0))
    left, bottom = max(columns[0] - margin, 0), max(rows[0] - margin, 0)
    right, top = min(columns[-1] + margin + 1, window.width), min(rows[-1] + margin + 1, window.height)
    return Window(*map(int, (window.x + left, window.y + bottom, right - left, top - bottom)))
