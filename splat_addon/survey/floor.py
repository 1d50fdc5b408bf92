"""The plane of a scan's floor: the lowest of the large flat surfaces that are roughly level."""

import math

import numpy as np

from ..core.arrays import Array, spread_points
from ..core.errors import SplatError
from .sample import Sample, quantile, thinned

_STEEPEST = math.cos(math.radians(50))
_PARALLEL = math.cos(math.radians(25))
_CANDIDATES, _FEWEST_SPLATS = 192, 16
# Lengths are in radii of the bulk of the scan. A plane is fitted to ever thinner slabs.
_NEAR, _SLABS = 2.0, (0.04, 0.04, 0.02, 0.02, 0.01, 0.01)
# A floor under furniture may show less of itself than the ceiling or a table does.
_LEAST_SHARE = 0.3


def floor_of(sample: Sample, up: Array) -> Array:
    """Three points on it. `up` is a unit vector."""
    sample = thinned(sample)
    flatness = np.linalg.norm(sample.normal, axis=1)
    is_level = (flatness > 0.3) & (np.abs(sample.normal @ up) > _STEEPEST * flatness)
    if np.count_nonzero(is_level) < _FEWEST_SPLATS:
        raise SplatError("No floor was found: level it with three clicks, or check its Up Axis")
    middle = quantile(sample.position, 0.5, sample.weight)
    radius = quantile(np.linalg.norm(sample.position - middle, axis=1), 0.8, sample.weight) or 1.0
    points = (sample.position[is_level] - middle) / radius
    normals, area = sample.normal[is_level] / flatness[is_level, None], sample.area[is_level]
    weight = np.minimum(area, np.quantile(area, 0.9)) * np.where(
        np.linalg.norm(points, axis=1) < _NEAR, 1, 1e-6
    )

    tried = np.searchsorted(weight.cumsum(), spread_points(np.arange(_CANDIDATES))[:, 0] * weight.sum())
    heights = points @ normals[tried].T - np.einsum("ij,ij->i", points[tried], normals[tried])
    is_on = (np.abs(heights) < _SLABS[0]) & (np.abs(normals @ normals[tried].T) > _PARALLEL)
    best = tried[(weight @ is_on).argmax()]
    point, axes = _fitted(points, weight, points[best], normals[best])

    normal = axes[2] * np.sign(axes[2] @ up)
    weight = weight * np.where(np.abs(normals @ normal) > _PARALLEL, 1, 1e-6)
    areas, edges = np.histogram(
        (points - point) @ normal, round(2 * _NEAR / _SLABS[0]), (-_NEAR, _NEAR), weights=weight
    )
    areas = areas[:-1] + areas[1:]
    lowest = int((areas >= _LEAST_SHARE * areas.max()).argmax())
    lowest += int(areas[lowest : lowest + 3].argmax())
    point, axes = _fitted(points, weight, point + normal * edges[lowest + 1], normal)
    return np.asarray(middle + radius * (point + np.array([axes[0], axes[1], -axes[0] - axes[1]])))


def _fitted(points: Array, weight: Array, point: Array, normal: Array) -> tuple[Array, Array]:
    """A point of the plane; and two directions in it, then its normal."""
    for slab in _SLABS:
        near = weight / (1 + ((points - point) @ normal / slab) ** 2) ** 4
        point = np.average(points, axis=0, weights=near)
        axes = np.linalg.eigh(((points - point).T * near) @ (points - point))[1].T[::-1]
        normal = axes[2]
    return point, axes
