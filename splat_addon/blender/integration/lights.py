"""A scene's lamps and world, as `core.lighting` has them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import bpy
import numpy as np
from mathutils import Euler

from ...core.arrays import Array
from ...core.gamut import srgb_to_linear
from ...core.lighting import Emitter, Lamp, Sky

# On a baked panorama: where it was taken. Its alpha then holds the distances.
ORIGIN = "splat_stream_origin"


def lamp_of(light: Any, matrix: Array) -> Lamp:
    """With the watts that Cycles gives."""
    color = np.array(light.color) * (light.temperature_color if light.use_temperature else 1)
    power = color * light.energy * 2**light.exposure * light.diffuse_factor
    if not light.normalize:
        power *= light.area(matrix_world=matrix.T.tolist())
    if light.type == "SUN":
        return Lamp(
            Emitter.SUN, matrix, power, math.tan(min(light.angle, 3) / 2), casts_shadows=light.use_shadow
        )
    if light.type == "AREA":
        sides = (light.size, light.size_y if light.shape in ("RECTANGLE", "ELLIPSE") else light.size, 1, 1)
        is_round = light.shape in ("DISK", "ELLIPSE")
        return Lamp(
            Emitter.AREA, matrix * sides, power / math.pi, 0, is_round, casts_shadows=light.use_shadow
        )
    lamp = Lamp(
        Emitter.POINT, matrix, power / (4 * math.pi), light.shadow_soft_size, casts_shadows=light.use_shadow
    )
    if light.type == "SPOT":
        dark = math.cos(light.spot_size / 2)
        return replace(lamp, cone=(dark, dark + max((1 - dark) * light.spot_blend, 1e-5)))
    return lamp


def sky_of(world: Any) -> Sky:
    """Its environment texture, or else its colour. Any other nodes are taken for even light."""
    output = world and world.node_tree and world.node_tree.get_output_node("ALL")
    backgrounds = [node for node in _upstream(output) if node.type == "BACKGROUND"] if output else []
    for background in backgrounds:
        for node in _upstream(background):
            if (
                node.type == "TEX_ENVIRONMENT"
                and node.image
                and node.projection == "EQUIRECTANGULAR"
                and node.image.size[0]
            ):
                turns = [
                    each.inputs["Rotation"].default_value[:]
                    for each in _upstream(node)
                    if each.type == "MAPPING"
                ]
                image, strength = node.image.original, background.inputs["Strength"].default_value
                return _panorama(
                    image.session_uid, image.filepath, strength, turns[0] if turns else (0, 0, 0)
                )
    color, strength = (
        (each.default_value for each in backgrounds[0].inputs[:2]) if backgrounds else ((0, 0, 0), 0)
    )
    return _even(tuple(strength * value for value in color[:3]))


def pixels_of(image: Any) -> Array:
    pixels = np.empty((*image.size[:][::-1], image.channels), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    return pixels


def _upstream(node: Any) -> Iterator[Any]:
    """Nearest first. Of a mix, the first input comes first."""
    found = [node]
    for each in found:
        linked = (link.from_node for socket in each.inputs for link in socket.links if not link.is_muted)
        found += [other for other in dict.fromkeys(linked) if other not in found]
    return iter(found[1:])


@lru_cache(maxsize=2)
def _panorama(session_uid: int, _path: str, strength: float, turn: tuple[float, ...]) -> Sky:
    image: Any = next(each for each in bpy.data.images if each.session_uid == session_uid)
    pixels = pixels_of(image)
    radiance = np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3))
    radiance = strength * (radiance if image.is_float else srgb_to_linear(radiance))
    # The node turns the direction in which the texture is looked up.
    rotation = np.array(Euler(turn).to_matrix()).T
    if ORIGIN in image:
        return Sky.of(radiance, rotation, np.array(image[ORIGIN]), pixels[..., 3])
    return Sky.of(radiance, rotation)


@lru_cache(maxsize=2)
def _even(color: tuple[float, ...]) -> Sky:
    # Shadows are a ratio, which needs some light.
    return Sky.of(np.full((64, 128, 3), color).clip(1e-3), np.eye(3))
