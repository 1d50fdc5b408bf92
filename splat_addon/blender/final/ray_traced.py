"""Ray-traced mode: a frame's selection as Blender's own splats, for Cycles to light and reflect with.

The camera does not see these clouds. It sees the impostor, which is faster and true to the capture.
"""

from dataclasses import replace
from functools import partial

import bpy
import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.chunk import SH_C0, SH_COEFFICIENTS, Splats
from ...core.errors import SplatError, quoted
from ...core.placement import Look, Placement
from ..placements import Instance
from ..preferences import configure_engine
from . import main_thread, temporary
from .shot import Shot

IS_AVAILABLE = bpy.app.version >= (5, 3)
_CLOUD = "ray_traced"
_NATIVE_BANDS = 3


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
        if not IS_AVAILABLE:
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
        # Blender keeps single precision, which survey coordinates would use up.
        to_file = np.eye(4)
        to_file[:3, 3] = np.median(rows.position, axis=0) if len(rows.position) else 0
        _fill(data, replace(rows, position=rows.position - to_file[:3, 3]), placement.look)
        obj.matrix_world = Matrix(placement.matrix @ to_file)
        obj.visible_camera = False
        obj.hide_viewport = True
        scene.collection.objects.link(obj)


def _fill(data: bpy.types.PointCloud, rows: Splats, look: Look) -> None:
    gain = look.gain(is_linear=False)
    base = ((0.5 + SH_C0 * rows.f_dc) * gain - 0.5) / SH_C0
    opacity = (rows.opacity * look.opacity).clip(0, 1)
    attributes: dict[str, tuple[str, str, Array]] = {
        "position": ("FLOAT_VECTOR", "vector", rows.position),
        "scale": ("FLOAT_VECTOR", "vector", rows.scale * look.splat_size),
        "rotation": ("QUATERNION", "value", rows.rotation_wxyz),
        "radiance:base": ("FLOAT4", "vector", np.column_stack([base, opacity])),
    }
    for index in range(min(rows.sh.shape[1], SH_COEFFICIENTS[min(look.sh_bands, _NATIVE_BANDS)])):
        attributes[f"radiance:sh_{index}"] = ("FLOAT_VECTOR", "vector", rows.sh[:, index] * gain)
    data.type = "GAUSSIAN_SPLAT"
    data.resize(len(rows.position))
    for name, (kind, field, values) in attributes.items():
        attribute = data.attributes.get(name) or data.attributes.new(name, kind, "POINT")
        attribute.data.foreach_set(field, np.ravel(values).astype(np.float32))
