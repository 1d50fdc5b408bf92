"""Taking the floor grid out of a depth buffer.

Blender's grid writes depth. Left in, it would score dark lines through every part of a scan that
lies below the floor.
"""

import numpy as np

from ...core.arrays import Array
from ...core.view import Projection, View

# In perspective Blender pushes the grid's clip-space z back by an amount in this range.
_PUSH = (1e-4, 3e-4)
# A line's depth is taken up to this far from a pixel's centre.
_PIXELS_OFF = 0.75
_DEPTH_STEPS = 4 / (1 << 24)
# How far to look for what a line hides. Lines run together towards the horizon.
_REACHES = (1, 1, 2, 4, 8)
_UNKNOWN = -1


def erase(depth: Array, overlay: Array, view: View, projection: Array) -> None:
    """Give the grid's pixels the depth of what lies behind them, judged from their neighbours."""
    planes = _floor_planes(view, projection)
    if planes is None:
        return
    nearest, floor, farthest = (_evaluate(plane, view) for plane in planes)
    flat = depth.reshape(-1)
    pixels = np.flatnonzero((flat >= nearest) & (flat <= farthest) & (flat < 1))
    pixels = pixels[~_is_floor_mesh(np.abs(flat - floor) <= _DEPTH_STEPS, pixels, view.width)]
    # Other meshes near the floor have neither overlay nor background colour on them. Nor have the
    # faintest dashes over a rendered world, but those stand alone.
    is_grid = overlay.view(np.uint32).reshape(-1)[pixels] != 0
    beside = [np.minimum(*_either_side(flat, pixels[~is_grid], step)) for step in (1, view.width)]
    is_grid[~is_grid] = np.maximum(*beside) == 1
    _fill(flat, pixels[is_grid], nearest, view.width)


def depth_band(view: View, projection: Array) -> tuple[tuple[float, ...], ...] | None:
    """As `MeshOccluder.floor` has it."""
    planes = _floor_planes(view, projection)
    return (
        None
        if planes is None
        else tuple(
            (across * view.width, up * view.height, constant - (across + up) / 2)
            for across, up, constant in planes[::2].tolist()
        )
    )


def around_those_beyond(boxes: Array, view: View, projection: Array) -> tuple[float, ...]:
    """The part of the view that has those of (n, 8, 3) boxes which reach through the floor."""
    is_flat = view.projection == Projection.ORTHOGRAPHIC
    side = view.camera_to_world[2, 2 if is_flat else 3]
    corners = boxes[(boxes[..., 2] * side < 0).any(axis=1)]
    to_clip = projection @ view.world_to_camera
    x, y, _, w = np.moveaxis(corners @ to_clip[:, :3].T + to_clip[:, 3], 2, 0)
    is_seen = np.all([(w + each > 0).any(axis=1) for each in (x, -x, y, -y)], axis=0)
    if not is_seen.any():
        return 0.0, 0.0, 0.0, 0.0
    if (w[is_seen] <= 0).any():
        return 0.0, 0.0, 1.0, 1.0
    places = np.array([x[is_seen], y[is_seen]]) / w[is_seen] / 2 + 0.5
    return (*places.min(axis=(1, 2)).tolist(), *places.max(axis=(1, 2)).tolist())


def _is_floor_mesh(is_exact: Array, pixels: Array, width: int) -> Array:
    """A mesh that lies right on the floor has its exact depth, for a few pixels along every direction."""
    is_mesh = is_exact[pixels]
    for step in (1, width, width + 1, width - 1):
        runs = [_either_side(is_exact, pixels[is_mesh], step * length) for length in (1, 2, 3)]
        is_mesh[is_mesh] = np.all(runs, axis=0).any(axis=0)
    return is_mesh


def _fill(flat: Array, pixels: Array, nearest: Array, width: int) -> None:
    """From the farthest neighbour that is not itself in front of the floor."""
    flat[pixels] = _UNKNOWN
    for reach in _REACHES:
        around = _either_side(flat, pixels, reach) + _either_side(flat, pixels, reach * width)
        behind = np.max(around, axis=0)
        is_found = behind >= nearest[pixels]
        flat[pixels[is_found]] = behind[is_found]
        pixels = pixels[~is_found]
    flat[pixels] = 1


def _evaluate(plane: Array, view: View) -> Array:
    across, up = np.arange(view.width) * plane[0], np.arange(view.height) * plane[1] + plane[2]
    return (up.astype(np.float32)[:, None] + across.astype(np.float32)).reshape(-1)


def _either_side(flat: Array, pixels: Array, step: int) -> list[Array]:
    return [flat.take(pixels + offset, mode="clip") for offset in (-step, step)]


def _floor_planes(view: View, projection: Array) -> Array | None:
    """The grid's least depth, the floor's, and the grid's greatest, as coefficients of (column, row, 1)."""
    world_to_clip = projection @ view.world_to_camera
    from_floor = world_to_clip[:, [0, 1, 3]]
    to_screen = from_floor[[0, 1, 3]]
    pixel_to_screen = np.array(
        [[2 / view.width, 0, 1 / view.width - 1], [0, 2 / view.height, 1 / view.height - 1], [0, 0, 1]]
    )
    try:
        # To (x, y, 1) / w on the floor.
        pixel_to_floor = np.linalg.solve(to_screen, pixel_to_screen)
    except np.linalg.LinAlgError:  # seen edge on
        return None
    floor = from_floor[2] @ pixel_to_floor / 2 + (0, 0, 0.5)
    push = _PUSH if view.projection == Projection.PERSPECTIVE else (0, 0)
    band = floor + np.outer(push, pixel_to_floor[2]) / 2
    band[:, 2] += np.array([-1, 1]) * (np.abs(floor[:2]).sum() * _PIXELS_OFF + _DEPTH_STEPS)
    return np.array([band[0], floor, band[1]]) if np.abs(band).max() < 1e6 else None
