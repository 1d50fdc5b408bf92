"""A picture's splats as two surfaces, so that a mesh can stand before them, between them or behind them.

Where a mesh is known to be, the near surface holds exactly the splats in front of it. Elsewhere it exists
only where a pixel's splats lie far apart, as along an outline. The far surface holds the rest. Both are
grids of cells, and it is their opacity that gives an outline its shape.

Depths here are in *pixels*: a measure whose unit is everywhere as long as a pixel is wide.
"""

import math
from dataclasses import dataclass
from enum import Enum
from functools import reduce

import numpy as np

from ..core.arrays import Array
from ..core.view import Projection, View, Window

# A cell that joins two distant depths is a long sliver, and many of those make ray tracing slow.
_MOST_CELLS, _MOST_JOINED_CELLS = 300_000, 20_000
_STEEPEST = 4
# Splats are far apart when the gap in depth would span this share of the picture's width.
_GAP_SHARE, _BENT_GAP_SHARE = 0.015, 0.1
_CLEARANCE = 1.0
_EDGE_PIXELS, _EVEN_PIXELS = 2, 6
# A key is a depth in fractions of a pixel, above the number of the placement that lies there.
_KEY_STEPS, _OWNER_BITS = 64, 20
_NOTHING = 1 << 62


class Grid(Enum):
    PLAIN = "only the meshes need the depth"
    LOOSE = "cells that leave gaps for any ray but the camera's own"
    JOINED = "fewer cells, with no gaps"
    BENT = "joined, for rays from any side, to which a floor in two surfaces would show seams"


@dataclass(frozen=True)
class DepthLayers:
    view: View
    window: Window
    # The pixels of the window at which the grid has its nodes.
    rows: Array
    columns: Array
    depths: Array  # in the view's own depth, as (near and far, four corners, rows, columns) of cells
    owners: Array  # for each cell of each surface, the number of its placement
    boundary: Array  # for each pixel, the depth up to which splats are near ones; negative if none are
    is_hidden: Array  # for each cell, whether a solid mesh hides all of the far surface

    @classmethod
    def of(
        cls, quantiles: Array, solid: Array, clear: Array, view: View, window: Window, grid: Grid
    ) -> "DepthLayers":
        """From `FinalFrame.depth_quantiles`, which must have found a splat, and the meshes' depths."""
        # A pane in front of all the splats divides nothing, and leaves the choice to what is behind it.
        meshes = np.where(clear > quantiles[0, ..., 0], np.minimum(solid, clear), solid)
        is_joined = grid in (Grid.JOINED, Grid.BENT)
        step = math.ceil(math.sqrt(meshes.size / (_MOST_JOINED_CELLS if is_joined else _MOST_CELLS)))
        nodes = [np.append(np.arange(0, max(size - 1, 1), step), size - 1) for size in meshes.shape]
        front, middle, back = keys = _node_keys(quantiles, view, nodes, step)
        gap = (_BENT_GAP_SHARE if grid == Grid.BENT else _GAP_SHARE) * max(view.width, view.height)
        steepest = _STEEPEST * step

        # One surface stays where half of the opacity is reached. The other takes the wider gap.
        pair = np.where(middle - front > back - middle, [front, middle], [middle, back])
        is_apart = _key_depth(pair[1] - pair[0]) > gap
        if grid == Grid.PLAIN:
            is_apart &= np.isfinite(
                _extreme(np.minimum(solid, clear), nodes, range(-2 * step, 2 * step + 1), np.minimum)
            )
        pair, is_split = _corners(np.where(is_apart, pair, middle)), _corners(is_apart).any(axis=0)

        mesh = _in_pixels(meshes, view)
        least = _cell_extreme(mesh, nodes, step + _EDGE_PIXELS, np.minimum)
        most = _cell_extreme(np.where(np.isfinite(mesh), mesh, -np.inf), nodes, step + 1, np.maximum)
        # Where one mesh ends before another, it is the nearer that counts.
        most = np.clip(most, least, least + 4 * steepest)
        front, middle, back = (_corners(each) for each in keys)
        reach = _key_depth(np.array([front.min(axis=0), back.max(axis=0)]))
        is_within = (reach[0] < most + steepest) & (reach[1] > least - steepest)
        # Where a thin, even surface cuts a mesh, the engine finds a smoother line than the pixels would.
        thickness = _cell_extreme(_thickness(quantiles, view), nodes, step + _EVEN_PIXELS, np.maximum)
        is_cut = is_within & (thickness < 2 * _CLEARANCE) & (reach[1] - reach[0] < 3 * steepest)
        # A slanting ray could slip between the surfaces where one takes over, so joined ones divide less.
        has_mesh = np.isfinite(least) & ~is_cut & (is_within | (not is_joined))
        is_before, is_behind = _key_depth(middle.min(axis=0)) < least, _key_depth(middle.max(axis=0)) > most
        pair = np.where(
            has_mesh, [np.where(is_before, middle, front), np.where(is_behind, middle, back)], pair
        )

        near, far = _key_depth(pair)
        # A cell's corner is half a pixel from the middle of its node's pixel.
        for own in () if is_joined else (near, far):
            own -= ((own[1] + own[2] - 2 * own[0]) / (2 * step)).clip(-_STEEPEST, _STEEPEST)
        between = np.where(is_split, (near.min(axis=0) + far.max(axis=0)) / 2, -np.inf)
        far = np.maximum(far, np.where(has_mesh, most + _CLEARANCE, -np.inf))
        # Joining takes a neighbour's far surface behind the mesh too, so its splats are divided as well.
        cells = [np.arange(size) for size in has_mesh.shape]
        is_divided = np.isfinite(least) & _extreme(
            has_mesh, cells, range(-is_joined, is_joined + 1), np.maximum
        )
        near = np.minimum(near, np.where(is_divided, least, far) - _CLEARANCE)
        if is_joined:
            near, far = _joined(near, np.minimum), _joined(far, np.maximum)
        else:
            near, far = (
                np.minimum(near, near.min(axis=0) + steepest),
                np.maximum(far, far.max(axis=0) - steepest),
            )

        limits = (_per_pixel(np.where(is_divided, each, between), nodes) for each in (least, most))
        boundary = np.clip(mesh, *limits)
        # Where a pane comes out in front of the splats, the near surface may still lie before it.
        is_over_pane = _per_pixel(near.min(axis=0), nodes) < _in_pixels(clear, view)
        boundary[
            (clear < meshes) & is_over_pane & (mesh > boundary) & _per_pixel(is_divided, nodes)
        ] = -np.inf
        boundary = np.where(np.isfinite(boundary), _from_pixels(boundary, view), -1e30).astype(np.float32)
        depths = _from_pixels(np.array([near, far]), view).clip(view.near * 1.0005, view.far * 0.9995)
        owners = np.array([pair[0].min(axis=0), pair[1].max(axis=0)]) & ((1 << _OWNER_BITS) - 1)
        is_hidden = has_mesh & (
            _cell_extreme(_in_pixels(solid, view), nodes, step + 1, np.maximum) <= most + steepest
        )
        return cls(view, window, nodes[0], nodes[1], depths, owners, boundary, is_hidden)

    def per_pixel(self, cells: Array) -> Array:
        return _per_pixel(cells, [self.rows, self.columns])

    def cells_with(self, is_marked: Array) -> Array:
        """The cells that hold a marked pixel, or end at one."""
        rows = np.logical_or.reduceat(is_marked, self.rows[:-1], axis=0) | is_marked[self.rows[1:]]
        return np.logical_or.reduceat(rows, self.columns[:-1], axis=1) | rows[:, self.columns[1:]]


def _node_keys(quantiles: Array, view: View, nodes: list[Array], step: int) -> Array:
    """The front of the splats around each node, their middle at it, and their back around it."""

    def keys_of(found: Array, nothing: int) -> Array:
        keys = (_in_pixels(found[..., 0], view) * _KEY_STEPS).astype(np.int64) << _OWNER_BITS
        return np.where(found[..., 0] != 0, keys | found[..., 1].astype(np.int64), nothing)

    shifts = range(-step, step + 1)
    front = _filled(_extreme(keys_of(quantiles[0], _NOTHING), nodes, shifts, np.minimum))
    middle = keys_of(quantiles[1][nodes[0]][:, nodes[1]], _NOTHING)
    middle = np.where(middle == _NOTHING, front, middle)
    back = _extreme(keys_of(quantiles[2], -_NOTHING), nodes, shifts, np.maximum)
    return np.array([front, middle, np.maximum(back, middle)])


def _thickness(quantiles: Array, view: View) -> Array:
    return _in_pixels(quantiles[2, ..., 0], view) - _in_pixels(quantiles[0, ..., 0], view)


def _key_depth(keys: Array) -> Array:
    return (keys >> _OWNER_BITS) / _KEY_STEPS


def _in_pixels(depth: Array, view: View) -> Array:
    depth = np.maximum(depth, view.near, dtype=np.float64)
    return abs(view.focal[0]) * (depth if view.projection == Projection.ORTHOGRAPHIC else np.log(depth))


def _from_pixels(pixels: Array, view: View) -> Array:
    scaled = pixels / abs(view.focal[0])
    return scaled if view.projection == Projection.ORTHOGRAPHIC else np.exp(scaled)


def _extreme(values: Array, nodes: list[Array], shifts: range, extreme: np.ufunc) -> Array:
    for axis, own in enumerate(nodes):
        values = reduce(extreme, (values.take(own + shift, axis, mode="clip") for shift in shifts))
    return values


def _cell_extreme(values: Array, nodes: list[Array], pixels: int, extreme: np.ufunc) -> Array:
    """Of each cell's pixels, and on every side as many more as `pixels` exceeds its size."""
    step = int(nodes[1][1] - nodes[1][0])
    return _extreme(values, [own[:-1] for own in nodes], range(min(step - pixels, 0), pixels + 1), extreme)


def _per_pixel(cells: Array, nodes: list[Array]) -> Array:
    for axis, own in zip((-2, -1), nodes, strict=True):
        cells = cells.take(np.searchsorted(own[1:-1], np.arange(own[-1] + 1), "right"), axis)
    return cells


def _corners(nodes: Array) -> Array:
    """(..., 4, rows, columns): each cell's lower left, lower right, upper left and upper right."""
    return np.stack(
        [nodes[..., :-1, :-1], nodes[..., :-1, 1:], nodes[..., 1:, :-1], nodes[..., 1:, 1:]], axis=-3
    )


def _joined(corners: Array, extreme: np.ufunc) -> Array:
    """With the corners that meet at a node at one depth."""
    sides = [((down, 1 - down), (left, 1 - left)) for down in (0, 1) for left in (0, 1)]
    absent = np.inf if extreme is np.minimum else -np.inf
    padded = (np.pad(own, side, constant_values=absent) for own, side in zip(corners, sides, strict=True))
    return _corners(reduce(extreme, padded))


def _filled(keys: Array) -> Array:
    """With each empty node at the depth of a neighbour."""
    if keys.size == 1 or (keys != _NOTHING).all():
        return keys
    height, width = keys.shape
    halved = _corners(np.pad(keys, (0, 1), mode="edge"))[:, ::2, ::2].min(axis=0)
    return np.where(keys == _NOTHING, _filled(halved).repeat(2, 0).repeat(2, 1)[:height, :width], keys)
