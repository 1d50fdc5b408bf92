"""All that one frame of one view layer needs, copied out of a render depsgraph, and its drawing."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import bpy
import numpy as np

from ...core import gamut
from ...core.arrays import Array
from ...core.quality import Quality
from ...core.selection import Selection
from ...core.view import Occluder, View, Window
from ...engine.depth_layers import DepthLayers, Grid
from ...engine.messages import Picture, Report
from ..integration.scene_lighting import gather
from ..placements import Instance, collect, scene_quality
from ..preferences import configure_engine
from . import blur, gpu_context
from .blur import Moment
from .camera import lens_of, views_of
from .neighbours import Neighbours

if TYPE_CHECKING:
    from ...engine.frame import FinalFrame


class Capture(NamedTuple):
    """In a blur, a pixel is taken as sharp splats that cover a share of it."""

    color: Array  # premultiplied display values
    share: Array
    depth: Array | None = None


class Shot:
    def __init__(
        self, depsgraph: bpy.types.Depsgraph, camera: bpy.types.Object, progress: Callable[[float], None]
    ) -> None:
        """`depsgraph` stands at the frame itself. `camera` is an original object."""
        scene = depsgraph.scene_eval
        settings = scene.splat_stream_render
        self._camera, self.progress = camera, progress
        configure_engine()
        collected = collect(depsgraph, True, progress)
        self.instances = {instance.key: instance for instance in collected.instances}
        self.time = time_of(depsgraph)
        self.views = views_of(camera, depsgraph)  # by the names of a stereo frame's views
        self.lens = lens_of(camera.evaluated_get(depsgraph), depsgraph)
        self.placements = collected.placements
        self._lighting = (
            None if scene.render.engine == "BLENDER_WORKBENCH" else gather(depsgraph, collected.instances)
        )
        self.budgeted_quality = scene_quality(depsgraph, settings.splat_budget)
        self.quality = Quality() if settings.use_full_detail else self.budgeted_quality
        self.reports: list[Report] = []
        self.moments = {self.time: {n: Moment(self.time, v, self.placements) for n, v in self.views.items()}}
        self._blur_samples: int = settings.blur_samples
        has_shutter = scene.render.use_motion_blur and depsgraph.view_layer.use_motion_blur
        self.shutter = blur.shutter_weights(scene.render) if has_shutter else None
        self.opens, self.closes = blur.shutter_interval(scene.render, self.time)

    @property
    def has_whole_shutter(self) -> bool:
        return max(self.moments) - min(self.moments) > 0.99 * (self.closes - self.opens)

    def add_moment(self, depsgraph: bpy.types.Depsgraph) -> dict[Hashable, Array]:
        """Note where things are at another time. Returns the placements' matrices."""
        time, placements = time_of(depsgraph), collect(depsgraph, True, self.progress).placements
        views = views_of(self._camera, depsgraph)
        self.moments.setdefault(time, {name: Moment(time, view, placements) for name, view in views.items()})
        return {placement.key: placement.matrix for placement in placements}

    def prefetch(self, previous: View) -> None:
        """Start decoding the next frame's data, given the previous frame's view."""
        view = next(iter(self.views.values()))
        view = replace(
            view, camera_to_world=view.camera_to_world @ previous.world_to_camera @ view.camera_to_world
        )
        configure_engine().prefetch(self.placements, view, self.quality)

    def draw[T](
        self,
        name: str,
        is_wanted: Callable[[Instance], bool],
        window: Window,
        work: Callable[["Canvas"], T],
        is_blurred: bool = True,
    ) -> T:
        """Select once, among the wanted scans, for one of the views. `work` then draws from that."""
        frame = self.moments[self.time][name]
        frame = replace(frame, placements=[p for p in frame.placements if is_wanted(self.instances[p.key])])
        samples = self._samples(name, frame) if is_blurred else [frame]

        def select_and_draw(final: "FinalFrame") -> T:
            others = [] if samples == [frame] else [(each.view, each.placements) for each in samples]
            return work(Canvas(final, final.select(self.quality, None, window, others), frame, samples))

        viewpoint = (frame.view, frame.placements)
        result, report = configure_engine().run_frame(
            viewpoint, select_and_draw, self.progress, gpu_context.call, self._lighting
        )
        self.reports.append(report)
        return result

    def _samples(self, name: str, frame: Moment) -> list[Moment]:
        moments, count = [self.moments[time][name] for time in sorted(self.moments)], self._blur_samples
        if self.shutter is not None and len({moment.signature for moment in moments}) > 1:
            opens, closes = moments[0].time, moments[-1].time
            times = opens + (closes - opens) * blur.shutter_shares(self.shutter, count)
            middles = [self.instances[p.key].file_middle for p in frame.placements]
            samples = [blur.at(time, frame, moments, middles) for time in times]
        else:
            samples = [frame] * (count if self.lens else 1)
        if lens := self.lens:
            pairs = zip(samples, lens.points(count), strict=True)
            samples = [replace(moment, view=lens.through(moment.view, point)) for moment, point in pairs]
        return samples


@dataclass(frozen=True)
class Canvas:
    """Draws one selection."""

    final: "FinalFrame"
    selection: Selection
    frame: Moment
    samples: Sequence[Moment]

    @property
    def is_blurred(self) -> bool:
        return list(self.samples) != [self.frame]

    def sharp(self, window: Window, limit: Array | None = None) -> Array:
        """With `limit`, a depth for each pixel of the window, only the splats in front of it."""
        return self._draw(self.frame, window, self._occluder(window, limit), False, 0.4).color

    def blurred(self, window: Window, limit: Array | None = None, with_depth: bool = False) -> Capture:
        share, occluder = 0.5 / len(self.samples), self._occluder(window, limit)
        pictures = (self._draw(each, window, occluder, with_depth, share) for each in self.samples)
        if self.is_blurred:
            return _mean(pictures, len(self.samples))
        color, depth = next(pictures)
        return Capture(color, np.ones(color.shape[:2], np.float32), depth)

    def layers(self, window: Window, sharp: Array, around: Neighbours | None, grid: Grid) -> DepthLayers:
        view = self.frame.view
        found = self.final.depth_quantiles(
            self.selection, (view, self.frame.placements), window, sharp[..., 3], 0.1
        )
        solid, clear = (
            self.final.mesh_depth(own, view, window) for own in (around.meshes() if around else ([], []))
        )
        return DepthLayers.of(found, solid, clear, view, window, grid)

    def _draw(
        self, at: Moment, window: Window, occluder: Occluder | None, with_depth: bool, share: float
    ) -> Picture:
        return self.final.draw(self.selection, (at.view, at.placements), occluder, window, with_depth, share)

    def _occluder(self, window: Window, limit: Array | None) -> Occluder | None:
        if limit is None:
            return None
        depth = np.zeros((self.frame.view.height, self.frame.view.width), np.float32)
        depth[window.within(self.frame.view.whole)] = limit
        return Occluder(depth)


def time_of(depsgraph: bpy.types.Depsgraph) -> float:
    return depsgraph.scene_eval.frame_current + depsgraph.scene_eval.frame_subframe


def _mean(pictures: Iterator[Picture], count: int) -> Capture:
    """It is light that is averaged, so a blur keeps it. Depths are weighted by alpha."""
    sums = None
    for color, depth in pictures:
        alpha = color[..., 3]
        sums = np.zeros((6, *alpha.shape), np.float32) if sums is None else sums
        sums[:3] += np.moveaxis(gamut.srgb_to_linear(color[..., :3]), 2, 0)
        sums[3:5] += alpha, alpha**2
        if depth is not None:
            sums[5] += np.where(alpha > 0, depth, 0) * alpha
    assert sums is not None
    alphas = np.maximum(sums[3], 1e-12)
    opacity = sums[4] / alphas
    covering = np.where(opacity > 0, alphas / np.maximum(opacity, 1e-12), count)
    color = np.dstack([*gamut.linear_to_srgb(sums[:3] / covering), opacity])
    return Capture(color, covering / count, np.where(sums[3] > 0, sums[5] / alphas, np.inf))
