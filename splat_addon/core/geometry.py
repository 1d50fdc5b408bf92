"""Splats as ellipsoids: their rotations, covariances and view-dependent colour under a transform."""

import numpy as np

from .arrays import Array, spread_points
from .chunk import SH_COEFFICIENTS, Splats

# Stretches that differ by no more than this share are one scale, as Blender's float32 gives it.
_EVEN = 1e-5


def rotation_matrices(wxyz: Array) -> Array:
    """(3, 3, n), from quaternions of any length. Column j is the splat's axis j."""
    w, x, y, z = np.ascontiguousarray(wxyz.T) * np.sqrt(2 / np.einsum("ij,ij->i", wxyz, wxyz))
    return np.array(
        [
            (1 - y * y - z * z, x * y - w * z, x * z + w * y),
            (x * y + w * z, 1 - x * x - z * z, y * z - w * x),
            (x * z - w * y, y * z + w * x, 1 - x * x - y * y),
        ]
    )


def covariances(wxyz: Array, scale: Array) -> Array:
    """(3, 3, n)."""
    axes = rotation_matrices(wxyz) * scale.T
    return np.einsum("ikn,jkn->ijn", axes, axes)


def ellipsoids(covariance: Array) -> tuple[Array, Array]:
    """The rotations and scales of (3, 3, n) covariances."""
    variances, axes = np.linalg.eigh(np.moveaxis(covariance, 2, 0).astype(np.float64))
    axes[:, :, 0] = np.cross(axes[:, :, 1], axes[:, :, 2])
    return _quaternions(np.moveaxis(axes, 0, 2)), np.sqrt(variances.clip(0))


def _quaternions(rotations: Array) -> Array:
    """Of (3, 3, n) matrices."""
    (a, b, c), (d, e, f), (g, h, i) = rotations
    # Each row is the quaternion times four of its own components. The largest is the most exact.
    rows = np.array(
        [
            (1 + a + e + i, h - f, c - g, d - b),
            (h - f, 1 + a - e - i, b + d, c + g),
            (c - g, b + d, 1 - a + e - i, f + h),
            (d - b, c + g, f + h, 1 - a - e + i),
        ]
    )
    wxyz = rows[np.einsum("iin->in", rows).argmax(axis=0), :, np.arange(len(a))]
    return wxyz / np.linalg.norm(wxyz, axis=1, keepdims=True)


def transformed(splats: Splats, matrix: Array) -> Splats:
    """Under any affine (4, 4) matrix, also one that mirrors or stretches. Every value must be finite."""
    linear = matrix[:3, :3]
    left, stretches, right = np.linalg.svd(linear)
    if np.ptp(stretches) <= _EVEN * stretches[0]:
        # An ellipsoid is its own image through its centre, so a mirror acts on it as a rotation does.
        w, x, y, z = _quaternions((left @ right * np.sign(np.linalg.det(linear)))[..., None])[0]
        wxyz = splats.rotation_wxyz @ np.array([(w, x, y, z), (-x, w, z, -y), (-y, -z, w, x), (-z, y, -x, w)])
        scale = splats.scale * stretches.mean()
    else:
        covariance = covariances(splats.rotation_wxyz.astype(np.float64), splats.scale)
        wxyz, scale = ellipsoids(np.einsum("ik,kln,jl->ijn", linear, covariance, linear, optimize=True))
    turn = _harmonics_turn(left @ right, splats.sh.shape[1]).astype(np.float32)
    return Splats(
        splats.position @ linear.T + matrix[:3, 3],
        wxyz.astype(np.float32),
        scale.astype(np.float32),
        splats.f_dc,
        splats.opacity,
        turn @ splats.sh,
    )


def harmonics(directions: Array) -> Array:
    """(n, 24): bands 1 to 4 of the real basis, in the order and signs of 3DGS."""
    x, y, z = directions.T
    around = [np.ones_like(x) + 0j]
    for _ in range(4):
        around.append(around[-1] * -(x + 1j * y))
    columns = []
    for band in range(1, 5):
        for order in range(-band, band + 1):
            m = abs(order)
            polynomial = np.polynomial.Legendre.basis(band).deriv(m)
            norm = (2 * band + 1) / (4 * np.pi) / np.prod(np.arange(band - m + 1, band + m + 1))
            part = around[m].imag if order < 0 else around[m].real
            columns.append(np.sqrt(norm * (2 if m else 1)) * polynomial(z) * part)
    return np.column_stack(columns)


def sphere_points(count: int) -> Array:
    """(count, 3) directions, spread evenly."""
    steps = np.arange(count)
    z, turn = 1 - (2 * steps + 1) / count, 2 * np.pi * spread_points(steps)[:, 0]
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])


def _harmonics_turn(orthogonal: Array, coefficients: int) -> Array:
    """A band turns into itself, so a fit on a few directions is exact."""
    directions = sphere_points(4 * SH_COEFFICIENTS[-1])
    before, after = (harmonics(each)[:, :coefficients] for each in (directions, directions @ orthogonal.T))
    return np.asarray(np.linalg.lstsq(after, before)[0]) if coefficients else np.zeros((0, 0))
