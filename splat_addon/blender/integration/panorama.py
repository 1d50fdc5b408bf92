"""A panorama of the scans, as light: for the world, or as an HDRI of its own."""

import math
import os
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.props import BoolProperty, FloatProperty, IntProperty, StringProperty

from ...core.arrays import Array
from ...core.errors import SplatError, printable
from ...core.gamut import LUMA, srgb_to_linear
from ...core.panorama import FARTHEST, clipped_share, estimated_stops, far_enough, missing_sky
from ...core.quality import Quality
from ...core.view import View, look_at
from .. import paths, placements, preferences
from ..final import temporary
from ..final.colors import Colors
from ..final.gpu_context import call
from ..objects import splat_objects
from .lights import ORIGIN, pixels_of

WIDTH = 2048
# On a baked panorama: how far its highlights were lifted.
STOPS = "splat_stream_stops"
_SPLAT_BUDGET = 4_000_000
# Splats nearer than this share of the scan's size would fill the panorama with a blur.
_NEAR_SHARE = 1e-3


class LiftsHighlights:
    """For an operator."""

    use_estimate: BoolProperty(
        name="Estimate Highlights",
        description="A capture clips its lamps and its sun. Judge their strength by what they light",
        default=True,
    )
    highlights: FloatProperty(
        name="Highlights",
        description="Without the estimate, raise what is white to this many stops above 1",
        default=2,
        min=0,
        max=16,
        soft_max=10,
    )

    def stops(self) -> float | None:
        return None if self.use_estimate else self.highlights

    def draw(self: Any, _context: bpy.types.Context) -> None:
        self.layout.use_property_split = True
        self.layout.prop(self, "use_estimate")
        row = self.layout.row()
        row.active = not self.use_estimate
        row.prop(self, "highlights")


def _light(color: Array, distance: Array, colors: Colors, stops: float | None) -> tuple[Array, float]:
    """From premultiplied display values, with their lamps at least `stops` above 1, and their gaps filled."""
    display, cover = (color[..., :3] / color[..., 3:].clip(1e-6)).clip(0, 1), color[..., 3:].clip(0, 1)
    may_be_lamp = (distance < FARTHEST) & (far_enough(distance) | (stops is not None))
    clipped = clipped_share(display * may_be_lamp[..., None]) * cover[..., 0]
    if stops is None:
        stops = estimated_stops(srgb_to_linear(display) * cover, clipped, distance)
    white = float(colors.light(np.ones(3, np.float32)) @ LUMA * 2**colors.exposure)
    light = colors.light(display).clip(0) * (1 + max(2**stops / white - 1, 0) * clipped[..., None])
    height = np.linspace(-1, 1, len(color))[:, None, None]
    weights = np.cos(height * math.pi / 2) * cover + 1e-12
    mean = (light * weights).sum(axis=(0, 1)) / weights.sum()
    backdrop = mean + (missing_sky(light, 1 - cover[..., 0]) - mean) * (0.5 + 10 * height).clip(0, 1)
    return light * cover + backdrop * (1 - cover), stops


def bake(context: bpy.types.Context, name: str, origin: Array, width: int, stops: float | None) -> Any:
    """A new image of the light, with the distances in alpha."""
    found = placements.instances(context.evaluated_depsgraph_get(), for_render=True)
    if not found:
        raise SplatError("No scan is visible")
    engine = preferences.configure_engine()
    collected = placements.place(found, True, _SPLAT_BUDGET)
    near = _NEAR_SHARE * min(float(np.ptp(each.corners, axis=0).max()) for each in found)
    view = View.equirectangular(
        look_at(origin, np.add(origin, (1, 0, 0)), (0, 0, 1)), (width, width // 2), near
    )

    def draw(frame: Any) -> Any:
        return frame.draw(
            frame.select(Quality(_SPLAT_BUDGET), None, view.whole),
            (view, collected.placements),
            None,
            view.whole,
            True,
        )

    color, depth = engine.run_frame((view, collected.placements), draw, lambda _: None, call)[0]
    if not color[..., 3].any():
        raise SplatError("No splats can be seen from there")
    distance = np.where(color[..., 3] > 0.5, np.minimum(depth, FARTHEST), FARTHEST)
    light, stops = _light(color, distance, Colors.of(context.scene, False), stops)
    image = bpy.data.images.new(name, width, width // 2, alpha=True, float_buffer=True)
    image[ORIGIN], image[STOPS] = origin.tolist(), stops
    image.alpha_mode, image.use_half_precision = "CHANNEL_PACKED", False
    return temporary.fill(image, np.dstack([light, distance]))


class SPLAT_STREAM_OT_bake_panorama(LiftsHighlights, bpy.types.Operator):
    """Write what the scans show around the 3D cursor as an HDRI"""

    bl_idname = "splat_stream.bake_panorama"
    bl_label = "Bake HDRI"

    filepath: StringProperty(
        name="File Path",
        description="An .exr or .hdr",
        subtype="FILE_PATH",
        options={"SKIP_SAVE", "PATH_SUPPORTS_BLEND_RELATIVE"},
    )
    check_existing: BoolProperty(default=True, options={"HIDDEN", "SKIP_SAVE"})
    width: IntProperty(
        name="Width", description="It is half as high", subtype="PIXEL", default=WIDTH, min=64, max=8192
    )

    def draw(self, context: bpy.types.Context) -> None:
        super().draw(context)
        self.layout.prop(self, "width")

    @classmethod
    def poll(cls, _context: bpy.types.Context) -> bool:
        return bool(splat_objects())

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[Any]:
        self.filepath = self.filepath or "panorama.exr"
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: bpy.types.Context) -> set[Any]:
        try:
            self._write(context, paths.resolve(self.filepath))
        except SplatError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}

    def _write(self, context: bpy.types.Context, path: str) -> None:
        from ...exporting.destination import Destination

        if not (kind := {".exr": "OPEN_EXR", ".hdr": "HDR"}.get(os.path.splitext(path)[1].lower())):
            raise SplatError(f"{printable(path)}: its name must end in .exr or .hdr")
        destination = Destination.of(Path(path))
        image = bake(context, "HDRI", np.array(context.scene.cursor.location), self.width, self.stops())
        try:
            temporary.fill(image, np.where((0, 0, 0, 1), 1, pixels_of(image)))
            with destination.writing():
                destination.work.mkdir()
            image.file_format = kind
            image.save(filepath=str(destination.made), save_copy=True)
            destination.publish()
        except RuntimeError:
            raise SplatError(f"{destination.name}: it cannot be written") from None
        finally:
            bpy.data.images.remove(image)
            destination.clean_up()


classes = (SPLAT_STREAM_OT_bake_panorama,)
