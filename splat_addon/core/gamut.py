"""The inverse of a view transform, found by trial: for each display colour, the light that comes nearest.

A transform such as AgX cannot show saturated colours. Those keep their luma and hue, and lose chroma.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from .arrays import Array

NODES = 37
_ROUNDS = 32
# Rows for luma, which counts most, and for the two differences of colour.
LUMA = np.array([0.2126, 0.7152, 0.0722])
_WEIGHTS = np.array([8 * LUMA, np.eye(3)[0] - LUMA, np.eye(3)[2] - LUMA])
# Where more saturated light shows no better, the least is taken, which keeps the table smooth.
_RESTRAINT = 0.01 * (np.eye(3) - 1 / 3)
# Both are short, since a strong colour's weakest channel is near zero, below which a transform is flat.
_PROBE, _LONGEST_STEP = 0.002, 0.15
_BRIGHTEST_GREY = 4.0
_BLOCK_PIXELS = 1 << 15


def srgb_to_linear(display: Array) -> Array:
    return np.where(display <= 0.04045, display / 12.92, ((np.abs(display) + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(light: Array) -> Array:
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * np.abs(light) ** (1 / 2.4) - 0.055)


def inverse_table(show: Callable[[Array], Array]) -> Array:
    """`show` turns (pictures, n, 3) light into display values. The table is for `look_up`."""
    # The nodes lie closer near black and white, where a transform flattens out.
    wanted = np.array(list(product((1 - np.cos(np.linspace(0, np.pi, NODES))) / 2, repeat=3)))
    probes = np.vstack([np.zeros(3), np.eye(3)])[:, None]
    # The search starts from the grey of the same luma: a transform is flat below black and above white.
    greys = np.repeat(np.linspace(0, _BRIGHTEST_GREY, len(wanted))[:, None], 3, axis=1)
    lumas = show(_expanded(greys[None]))[0] @ LUMA
    rising = np.flatnonzero(np.diff(np.maximum.accumulate(lumas)) > 0)
    best = trial = np.repeat(np.interp(wanted @ LUMA, lumas[rising], greys[rising, 0])[:, None], 3, axis=1)
    least, reach = np.full(len(wanted), np.inf), np.full(len(wanted), _LONGEST_STEP)
    step = np.zeros_like(best)
    for _ in range(_ROUNDS):
        probe = _PROBE * (0.1 + np.linalg.norm(trial, axis=1, keepdims=True))
        points = trial + probes * probe
        errors = np.dstack([(show(_expanded(points)) - wanted) @ _WEIGHTS.T, points @ _RESTRAINT])
        slopes = ((errors[1:] - errors[0]) / probe).transpose(1, 0, 2)
        normal = slopes @ slopes.transpose(0, 2, 1) + 1e-5 * np.eye(3)
        newton = -np.linalg.solve(normal, slopes @ errors[0][..., None])[..., 0]
        error = (errors[0] ** 2).sum(axis=1)
        is_better = error < least
        best, step = np.where(is_better[:, None], [trial, newton], [best, step])
        length = np.linalg.norm(step, axis=1).clip(1e-9)
        reach = np.where(is_better, np.minimum(2 * reach, _LONGEST_STEP), np.minimum(reach, length) / 3)
        least, trial = np.minimum(least, error), best + step * np.minimum(1, reach / length)[:, None]
    return best.astype(np.float32)


def look_up(table: Array, display: Array) -> Array:
    """Between the corners of a tetrahedron, so that greys come from greys alone."""
    flat = display.reshape(-1, 3)
    light = np.empty(flat.shape, np.float32)
    strides = np.array([NODES**2, NODES, 1])
    for start in range(0, len(flat), _BLOCK_PIXELS):
        place = np.arccos(1 - 2 * flat[start : start + _BLOCK_PIXELS].clip(0, 1).T) * ((NODES - 1) / np.pi)
        cell = np.minimum(place.astype(np.intp), NODES - 2)
        within, first = (place - cell).astype(np.float32), strides @ cell
        most, least, last = within.max(axis=0), within.min(axis=0), first + strides.sum()
        middle = within.sum(axis=0) - most - least
        nodes = (first, first + strides[within.argmax(axis=0)], last - strides[within.argmin(axis=0)], last)
        weights = (1 - most, most - middle, middle - least, least)
        mixed = sum(
            table.take(node, axis=0) * weight[:, None] for node, weight in zip(nodes, weights, strict=True)
        )
        light[start : start + _BLOCK_PIXELS] = _expanded(np.asarray(mixed))
    return light.reshape(display.shape)


def _expanded(compressed: Array) -> Array:
    """The table holds light with the cube root of its strength, in which display values are nearly even."""
    return compressed * np.einsum("...i,...i->...", compressed, compressed)[..., None]
