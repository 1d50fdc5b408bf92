"""All that one frame of one view layer needs, copied out of a render depsgraph, and its drawing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.quality import Quality
from ...core.view import Occluder, View
from ...engine.messages import Picture, Report
from ..brackets import file_corners
from ..placements import collect, scene_quality
from ..preferences import configure_engine
from . import blur
from .blur import Moment
from .camera import lens_of, view_of, window_of

if TYPE_CHECKING:
    from ...engine.frame import FinalFrame


class FrameInputs:
    def __init__(self, depsgraph: bpy.types.Depsgraph, camera: bpy.types.Object) -> None:
        """`depsgraph` stands at the frame itself. `camera` is an original object."""
        scene = depsgraph.scene_eval
        settings = scene.splat_stream_render
        self._camera = camera
        configure_engine()
        collected = collect(depsgraph, for_render=True)
        self.objects = collected.objects
        self._middles = [file_corners(obj).mean(axis=0) for obj in self.objects]
        evaluated = camera.evaluated_get(depsgraph)
        self.frame = Moment(_time(scene), view_of(evaluated, depsgraph), collected.placements)
        self.lens = lens_of(evaluated, depsgraph)
        self.window = window_of(depsgraph.scene.render)
        self.budgeted_quality = scene_quality(depsgraph, settings.splat_budget)
        self.quality = Quality() if settings.use_full_detail else self.budgeted_quality
        self.reports: list[Report] = []
        self._moments = {self.frame.time: self.frame}
        self._blur_samples: int = settings.blur_samples
        self._shutter = blur.shutter_weights(scene.render) if scene.render.use_motion_blur else None

    def add_moment(self, depsgraph: bpy.types.Depsgraph) -> None:
        """Note where things are at another time within the shutter."""
        time = _time(depsgraph.scene_eval)
        if time not in self._moments:
            view = view_of(self._camera.evaluated_get(depsgraph), depsgraph)
            self._moments[time] = Moment(time, view, collect(depsgraph, for_render=True).placements)

    @property
    def is_blurred(self) -> bool:
        """Meshes may move while the camera and the splats stand still."""
        return bool(self.lens) or (self._shutter is not None and len(self._moments) > 1)

    def prefetch(self, previous: View | None = None) -> None:
        """Start decoding this frame's data or, given the previous frame's view, the next one's."""
        view = self.frame.view
        if previous:
            pose = view.camera_to_world
            view = replace(view, camera_to_world=pose @ previous.world_to_camera @ pose)
        configure_engine().prefetch(self.frame.placements, view, self.quality)

    def draw(
        self, depths: Sequence[Array | None], with_depth: bool, progress: Callable[[float], None]
    ) -> list[Picture]:
        """For each depth image of the window, the splats in front of it. The last one is the farthest."""
        occluders = [None if depth is None else self._surface(depth) for depth in depths]
        own = (self.frame.view, self.frame.placements)
        samples = [(m.view, m.placements) for m in self._samples]
        share = 1 / len(samples) / len(occluders)

        def select_and_draw(frame: "FinalFrame") -> list[Picture]:
            others = samples if self._samples != [self.frame] else ()
            selection = frame.select(self.quality, occluders[-1], self.window, others)
            return [
                _mean(
                    frame.draw(selection, each, occluder, self.window, with_depth, share) for each in samples
                )
                for occluder in occluders
            ]

        layers, report = configure_engine().run_frame(own, select_and_draw, progress)
        self.reports.append(report)
        return layers

    def _surface(self, depth: Array) -> Occluder:
        view, window = self.frame.view, self.window
        margins = (
            (window.y, view.height - window.y - window.height),
            (window.x, view.width - window.x - window.width),
        )
        return Occluder(np.pad(depth, margins, mode="edge"))

    @cached_property
    def _samples(self) -> list[Moment]:
        moments = sorted(self._moments.values(), key=lambda moment: moment.time)
        count = self._blur_samples
        if self._shutter is not None and any(m.signature != self.frame.signature for m in moments):
            opens, closes = moments[0].time, moments[-1].time
            times = opens + (closes - opens) * blur.shutter_shares(self._shutter, count)
            samples = [blur.at(time, self.frame, moments, self._middles) for time in times]
        else:
            samples = [self.frame] * (count if self.lens else 1)
        if lens := self.lens:
            pairs = zip(samples, lens.points(count), strict=True)
            samples = [replace(moment, view=lens.through(moment.view, point)) for moment, point in pairs]
        return samples


def _mean(pictures: Iterator[Picture]) -> Picture:
    """Depths are weighted by alpha."""
    color: Any = 0
    weighted: Any = 0
    count = 0
    for picture in pictures:
        color, count = color + picture.color, count + 1
        if picture.depth is not None:
            weighted += np.where(np.isfinite(picture.depth), picture.depth, 0) * picture.color[..., 3]
    if picture.depth is None:
        return Picture(color / count, None)
    depth = np.divide(weighted, color[..., 3], out=np.full_like(weighted, np.inf), where=weighted != 0)
    return Picture(color / count, depth)


def _time(scene: bpy.types.Scene) -> float:
    return scene.frame_current + scene.frame_subframe
