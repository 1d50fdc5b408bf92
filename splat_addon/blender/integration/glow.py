"""A scan as a source of light: a glowing copy of its surface, which the camera does not see."""

from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.errors import SplatError
from ...core.gamut import LUMA, linear_to_srgb
from ...core.panorama import Panorama
from .. import crops
from ..final.colors import Colors
from ..objects import is_deleted
from . import glow_material
from .glow_material import LIGHT
from .lights import ORIGIN, pixels_of

COLOR = "Color"
# Cycles aims at the brightest faces, of those that have this share of captured white.
_BRIGHT, _MOST_BRIGHT_FACES = 0.85, 20_000


def paint(mesh: Any, name: str, colors: Array) -> None:
    attribute = mesh.attributes.get(name) or mesh.attributes.new(name, "FLOAT_COLOR", "POINT")
    opaque = np.pad(colors, ((0, 0), (0, 1)), constant_values=1)
    attribute.data.foreach_set("color", opaque.astype(np.float32).ravel())


def glow_of(scan: bpy.types.Object) -> Any:
    glow = scan.splat_stream.glow
    return glow if glow and not is_deleted(glow) and glow.parent and glow.parent.parent == scan else None


def add(context: bpy.types.Context, scan: bpy.types.Object, image: bpy.types.Image) -> None:
    """`image` is a baked panorama."""
    remove(scan)
    surface = scan.splat_stream.surface
    glow = scan.splat_stream.glow = bpy.data.objects.new(f"{scan.name} Glow", surface.data)
    glow.parent, glow.display_type, glow.splat_stream.is_surface = surface, "BOUNDS", True
    glow.visible_camera, glow.hide_surface_pick = False, True
    crops.link_beside(glow, scan)
    renew(context, scan, image)


def renew(context: bpy.types.Context, scan: bpy.types.Object, image: Any) -> None:
    if not (glow := glow_of(scan)):
        return
    context.view_layer.update()
    pixels, origin, mesh = pixels_of(image), np.array(image[ORIGIN]), glow.data
    panorama = Panorama.of(pixels[..., :3], pixels[..., 3], 512)
    colors = Colors.of(context.scene, False)
    white = colors.light(np.ones(3, np.float32)) @ LUMA
    own, seen = colors.light(_display(mesh)).clip(0), _seen(glow, panorama, origin)
    # Only the panorama has the lamps lifted, and unmixed with what is just behind them.
    light = np.where((np.maximum(seen @ LUMA, own @ LUMA) > _BRIGHT * white)[:, None] & (seen > 0), seen, own)
    paint(mesh, LIGHT, light)

    corners, firsts = np.empty(len(mesh.loops), np.int32), np.empty(len(mesh.polygons), np.int32)
    mesh.attributes[".corner_vert"].data.foreach_get("value", corners)
    mesh.polygons.foreach_get("loop_start", firsts)
    luma = np.maximum.reduceat((light @ LUMA)[corners], firsts)
    is_bright = luma > max(_BRIGHT * white, np.sort(luma)[-min(_MOST_BRIGHT_FACES, len(luma))] * 0.999)
    mesh.polygons.foreach_set("material_index", is_bright.astype(np.int32))
    while len(mesh.materials) < 2:
        mesh.materials.append(mesh.materials[0] if mesh.materials else None)
    if len(materials := _materials(glow)) < 2:
        lamps = [obj for obj in context.view_layer.objects if obj.type == "LIGHT" and not obj.hide_render]
        lamps.sort(key=lambda obj: (obj.data.type != "SUN", -obj.data.energy))
        materials = [
            glow_material.shadowed(glow.name, panorama, origin, lamps, scan.dimensions.length),
            glow_material.plain(f"{glow.name} Bright"),
        ]
    for slot, material in zip(glow.material_slots, materials, strict=False):
        slot.link = "OBJECT"
        slot.material = material
    mesh.update()


def remove(scan: bpy.types.Object) -> None:
    if glow := glow_of(scan):
        materials = set(_materials(glow))
        if LIGHT in glow.data.attributes:
            glow.data.attributes.remove(glow.data.attributes[LIGHT])
        bpy.data.objects.remove(glow)
        bpy.data.batch_remove([material for material in materials if not material.users])
    scan.splat_stream.glow = None


def _materials(glow: Any) -> list[Any]:
    return [slot.material for slot in glow.material_slots if slot.link == "OBJECT" and slot.material]


def _display(mesh: Any) -> Array:
    if COLOR not in mesh.attributes:
        raise SplatError("The surface has lost its colors: build it again")
    stored = np.empty((len(mesh.vertices), 4), np.float32)
    mesh.attributes[COLOR].data.foreach_get("color", stored.ravel())
    return linear_to_srgb(stored[:, :3].clip(0, 1))


def _seen(glow: Any, panorama: Panorama, origin: Array) -> Array:
    """The panorama's light for each vertex, or 0 where it is hidden."""
    matrix, positions = np.array(glow.matrix_world), np.empty((len(glow.data.vertices), 3), np.float32)
    glow.data.attributes["position"].data.foreach_get("vector", positions.ravel())
    offsets = positions @ matrix[:3, :3].T + (matrix[:3, 3] - origin)
    pixels = panorama.pixels_towards(offsets)
    is_seen = np.abs(np.linalg.norm(offsets, axis=1) / panorama.distances[pixels] - 1) < 0.1
    return np.asarray(panorama.radiance[pixels] * is_seen[:, None])
