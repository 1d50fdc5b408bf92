"""The material of a glow. Meshes darken it, so that a reflection stands on its shadow."""

from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.gamut import LUMA
from ...core.panorama import Panorama
from ..final.graph import Graph, Term
from ..final.impostor import PLACE

LIGHT = "Light"
# Of what a mesh hides, it takes this much. It sends back the rest.
_TAKEN_FROM_KEYS, _TAKEN_FROM_AMBIENT = 0.95, 0.85
_KEYS = 3
# Rays start this share of the scan's size above it, clear of its impostor.
_CLEARANCE = 0.002
# Light that is this many times the mean comes from a key.
_KEY_CONTRAST = 5.0


@dataclass(frozen=True)
class _Key:
    place: Array
    radius: float
    power: float  # the irradiance that it gives at a distance of 1, in units of the ambient one


def plain(name: str) -> Any:
    """For the bright faces, at which Cycles aims."""
    return _material(name, "FRONT")[0]


def shadowed(name: str, panorama: Panorama, origin: Array, size: float) -> Any:
    material, add, emission = _material(name, "NONE")
    position, normal = add.outputs("ShaderNodeNewGeometry")[:2]
    # The scan's own corners are dark already.
    own, whole = (
        add.outputs("ShaderNodeAmbientOcclusion", None, 0.15 * size, samples=1, only_local=is_local)[1]
        for is_local in (True, False)
    )
    taken: Term = (own - whole) * _TAKEN_FROM_AMBIENT
    total: Any = 1.0
    jitter = add.outputs("ShaderNodeTexWhiteNoise", position * 997.0)[1] - 0.5
    for key in _keys(panorama, origin, size):
        to_key = jitter * (2 * key.radius) + add("ShaderNodeCombineXYZ", *key.place.tolist()) - position
        distance = to_key.length()
        share = (to_key / distance).dot(normal).at_least(0.0) * key.power / (distance * distance)
        is_hidden = _meets_mesh(
            add, position + normal * (_CLEARANCE * size), to_key / distance, distance * 0.9
        )
        taken, total = taken + share * is_hidden * _TAKEN_FROM_KEYS, share + total
    add.tree.links.new((1 - taken / total).at_least(0.0).socket, emission.inputs["Strength"])
    add.lay_out()
    return material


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


def _keys(panorama: Panorama, origin: Array, size: float) -> list[_Key]:
    """The brightest light, in parts of equal power."""
    luma = panorama.radiance @ LUMA
    power = luma * panorama.solid_angles
    is_key = luma > _KEY_CONTRAST * power.sum() / (4 * np.pi)
    # Most shadows fall on the ground.
    ambient = max((power * ~is_key) @ panorama.directions[:, 2].clip(0), 1e-9)
    order = panorama.order[is_key[panorama.order]]
    if not len(order):
        return []
    ends = np.searchsorted(power[order].cumsum(), power[order].sum() * np.arange(1, _KEYS) / _KEYS)
    keys = []
    for own in filter(len, np.split(order, ends)):
        offsets = panorama.directions[own] * panorama.distances[own, None].clip(max=10 * size)
        middle = np.average(offsets, axis=0, weights=power[own])
        spread = np.average(((offsets - middle) ** 2).sum(axis=1), weights=power[own]) ** 0.5
        keys.append(
            _Key(origin + middle, float(spread), float(power[own].sum() * (middle @ middle) / ambient))
        )
    return keys
