"""The material of a glow. Meshes darken it, so that a reflection stands on its shadow."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.gamut import LUMA
from ...core.lighting import Emitter
from ...core.panorama import Panorama
from ..final.graph import Graph, Operand, Term
from ..final.impostor import PLACE
from .lights import lamp_of

LIGHT = "Light"
# Of what a mesh hides, it takes this much. It sends back the rest.
_TAKEN_FROM_KEYS, _TAKEN_FROM_AMBIENT = 0.95, 0.85
_KEYS = 3  # at most, of the capture's and of lamps
# This many times the scan's size is as good as infinite.
_FAR = 10.0
# Rays start this share of the scan's size above it, clear of its impostor.
_CLEARANCE = 0.002
# Light that is this many times the mean comes from a key.
_KEY_CONTRAST = 5.0


class _Key(NamedTuple):
    """A light that casts a shadow of its own."""

    offset: Term  # from the surface to it
    radius: float
    irradiance: Term  # straight on


def plain(name: str) -> Any:
    """For the bright faces, at which Cycles aims."""
    return _material(name, "FRONT")[0]


def shadowed(name: str, panorama: Panorama, origin: Array, lamps: Sequence[Any], size: float) -> Any:
    material, add, emission = _material(name, "NONE")
    position, normal = add.outputs("ShaderNodeNewGeometry")[:2]
    luma = panorama.radiance @ LUMA
    power = luma * panorama.solid_angles
    is_key = luma > _KEY_CONTRAST * power.sum() / (4 * np.pi)
    # Most shadows fall on the ground.
    total: Any = max(float((power * ~is_key) @ panorama.directions[:, 2].clip(0)), 1e-9)
    # The scan's own corners are dark already.
    own, whole = (
        add.outputs("ShaderNodeAmbientOcclusion", None, 0.15 * size, samples=1, only_local=is_local)[1]
        for is_local in (True, False)
    )
    taken = (own - whole) * (_TAKEN_FROM_AMBIENT * total)
    jitter = add.outputs("ShaderNodeTexWhiteNoise", position * 997.0)[1] - 0.5
    start, from_origin = position + normal * (_CLEARANCE * size), _vector(add, origin) - position
    for key in (
        *_captured_keys(from_origin, panorama, power * is_key, size),
        *(_lamp_key(position, lamp, size) for lamp in lamps[:_KEYS]),
    ):
        offset = jitter * (2 * key.radius) + key.offset
        heading = offset / (distance := offset.length())
        share = heading.dot(normal).at_least(0.0) * key.irradiance
        taken += share * _meets_mesh(add, start, heading, distance * 0.9) * _TAKEN_FROM_KEYS
        total = share + total
    add.tree.links.new((1 - taken / total).at_least(0.0).socket, emission.inputs["Strength"])
    add.lay_out()
    return material


def _vector(add: Graph, values: Array) -> Term:
    return add("ShaderNodeCombineXYZ", *values.tolist())


def _meets_mesh(add: Graph, start: Term, direction: Term, length: Term) -> Term:
    """The node sees everything, and so the scan's impostor too."""
    ray: Any = add.node("ShaderNodeRaycast", start, direction, length)
    ray.sample_attribute_items.new("VECTOR", "Impostor")
    ray.inputs["Impostor"].default_value = PLACE
    is_hit, is_own, place = (Term(add, ray.outputs[name]) for name in ("Is Hit", "Self Hit", "Impostor"))
    return is_hit - is_own - (place.length() > 0.0)


def _material(name: str, sampling: str) -> tuple[Any, Graph, Any]:
    material: Any = bpy.data.materials.new(name)
    material.node_tree.nodes.clear()
    if hasattr(material, "cycles"):
        material.cycles.emission_sampling = sampling
    add = Graph(material.node_tree)
    emission = add("ShaderNodeEmission", add("ShaderNodeAttribute", attribute_name=LIGHT))
    add.node("ShaderNodeOutputMaterial", emission)
    add.lay_out()
    return material, add, emission.socket.node


def _falling_off(offset: Term, radius: float, power: Operand) -> _Key:
    return _Key(offset, radius, offset.graph.math("DIVIDE", power, offset.dot(offset)))


def _captured_keys(from_origin: Term, panorama: Panorama, power: Array, size: float) -> Iterator[_Key]:
    """In parts of equal power."""
    order = panorama.order[power[panorama.order] > 0]
    ends = np.searchsorted(power[order].cumsum(), power.sum() * np.arange(1, _KEYS) / _KEYS)
    for own in filter(len, np.split(order, ends)):
        offsets = panorama.directions[own] * panorama.distances[own, None].clip(max=_FAR * size)
        middle = np.average(offsets, axis=0, weights=power[own])
        spread = np.average(((offsets - middle) ** 2).sum(axis=1), weights=power[own]) ** 0.5
        offset = from_origin + _vector(from_origin.graph, middle)
        yield _falling_off(offset, float(spread), float(power[own].sum() * (middle @ middle)))


def _lamp_key(position: Term, obj: Any, size: float) -> _Key:
    """It follows the lamp, by drivers."""
    add, lamp = position.graph, lamp_of(obj.data, np.array(obj.matrix_world))

    def driven(path: str) -> Term:
        value: Any = add("ShaderNodeValue")
        driver = value.socket.driver_add("default_value").driver
        driver.type, target = "AVERAGE", driver.variables.new().targets[0]
        target.id, target.data_path, target.use_fallback_value = obj, path, True
        return value

    column = 2 if lamp.kind == Emitter.SUN else 3
    place = add("ShaderNodeCombineXYZ", *(driven(f"matrix_world[{column}][{axis}]") for axis in range(3)))
    power = driven("data.energy") * float(lamp.power @ LUMA / (obj.data.energy or 1))
    if lamp.kind == Emitter.SUN:
        return _Key(place * (_FAR * size), lamp.radius * _FAR * size, power)
    return _falling_off(
        place - position, obj.data.size / 2 if lamp.kind == Emitter.AREA else lamp.radius, power
    )
