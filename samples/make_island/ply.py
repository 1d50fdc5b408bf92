"""Writes a cloud as the PLY that splat trainers produce, with -Y up."""

from pathlib import Path

import numpy as np

from splat_addon.core.arrays import Array
from splat_addon.core.placement import file_to_world

from .shapes import Cloud, unit

_SH_C0 = 0.28209479177387814
_OPACITY_LOGIT = 4.0
_COLUMNS = "x y z f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"


def write_ply(path: Path, cloud: Cloud) -> None:
    to_world = file_to_world("-Y")[:3, :3]
    variances, axes = np.linalg.eigh(to_world.T @ cloud.covariance @ to_world + np.diag([0, 1e-9, 2e-9]))
    axes[:, :, 0] *= np.linalg.det(axes)[:, None]
    display = np.clip(cloud.colour, 0, 1) ** (1 / 2.2)
    opacity = np.full(len(display), _OPACITY_LOGIT)
    columns = [cloud.position @ to_world, (display - 0.5) / _SH_C0, opacity, np.log(variances) / 2]
    table = np.column_stack([*columns, _quaternions(axes)]).astype("<f4")
    properties = "".join(f"property float {name}\n" for name in _COLUMNS.split())
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(table)}\n{properties}end_header\n"
    path.write_bytes(header.encode() + table.tobytes())


def _quaternions(rotations: Array) -> Array:
    """(w, x, y, z). Each row of `products` is a multiple of it; the longest is the most precise."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotations.transpose(1, 2, 0)
    products = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
        ]
    )
    longest = np.einsum("iin->in", products).argmax(axis=0)
    return unit(products[longest, :, np.arange(len(rotations))])
