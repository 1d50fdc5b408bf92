"""The squared error that a level adds to each pixel it supplies, against level 0.

The unit is that of the estimate: halving the splats of a typical leaf costs ln 2. Measurements are
scaled to it, and correct the estimate both for their own leaves and for the rest.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .measured import Measured
from .portrait import PIXEL_SIZES
from .survey import Survey

# Of a pixel whose splats are all missing.
HOLE_ERROR = 8.0
# Of one more pixel's worth of faint splats, from a run that has lost some already: see `thinning_error`.
THINNING_ERROR = 3.0
# Errors grow with a leaf's contrast, but few rays measure it, so it is trusted only by its square root.
_TRUST = 0.5
# A manifest's errors and our estimate count equally.
_MANIFEST_SHARE = np.float32(0.5)
# The estimate counts as this many rays against a leaf's measurement.
_ESTIMATE_RAYS = 24.0
# A coarser level is never quite as good as a finer one, whatever its count.
_PER_LEVEL = 0.01
_LEAST_CONTRAST = 0.002


@dataclass(frozen=True)
class LevelErrors:
    errors: Array  # (levels, columns)
    # For each column, how much a flaw shows in it compared with a typical leaf.
    sensitivity: Array


def thinning_error(lost: Array, supplied: Array) -> Array:
    """Of leaving out splats that supply `lost` of a run's pixels.

    What lies behind a few faint splats is usually alike. By the time half is gone, it is a hole.
    """
    return lost * (1 + 2 * (HOLE_ERROR - 1) * lost / supplied.clip(1e-6))


def spacing_pixels(survey: Survey) -> Array:
    """How far apart each level's splats are on screen."""
    return np.sqrt(survey.box_pixels / np.maximum(survey.whole_splats, 1))


def level_errors(survey: Survey, measured: Measured | None) -> LevelErrors:
    squared = survey.box_pixels / np.maximum(survey.whole_splats, 1)
    # Detail below a pixel buys nothing: spacings that are all under one give a ratio near 1.
    resolved = squared + 1
    errors = np.log(resolved / resolved.min(axis=0))
    errors += np.float32(_PER_LEVEL) * np.arange(len(errors), dtype=np.float32)[:, None]
    errors[0] = 0
    is_level = survey.has_splats
    sensitivity = np.ones(len(survey.leaves), np.float32)
    if survey.table.errors is not None:
        stated = survey.table.errors.take(survey.leaves, axis=1)
        stated = np.maximum(stated - stated[0], 0) * is_level
        if stated.any():
            errors += _MANIFEST_SHARE * (stated * ((errors * is_level).sum() / stated.sum()) - errors)
    if measured is not None and survey.table.finest == 0 and survey.table.own_leaves:
        errors, sensitivity = _with_measurements(errors, survey, measured)
    errors[1:][~is_level[1:]] = HOLE_ERROR
    return LevelErrors(errors, sensitivity)


def _with_measurements(estimate: Array, survey: Survey, measured: Measured) -> tuple[Array, Array]:
    # The environment has no levels to get wrong, so any leaf may stand in for it.
    leaves = np.minimum(survey.leaves, survey.table.own_leaves - 1)
    rays, contrast = (
        measured.rays[leaves].astype(np.float32),
        measured.contrast[leaves] + np.float32(_LEAST_CONTRAST),
    )
    has_contrast = ~np.isnan(contrast)
    if not has_contrast.any():
        return estimate, np.ones(len(leaves), np.float32)
    typical = np.average(contrast[has_contrast], weights=rays[has_contrast])
    sensitivity = np.where(has_contrast, contrast / typical, 1) ** _TRUST
    estimate = estimate * sensitivity

    seen = _at_screen_size(
        measured.errors[leaves, : len(estimate)], measured.grain[leaves] * survey.magnification
    )
    weight = np.where(np.isnan(seen) | (survey.count == 0), 0, rays)
    weight[0] = 0
    seen = np.nan_to_num(seen)
    seen_by_level, estimated_by_level = (weight * seen).sum(axis=1), (weight * estimate).sum(axis=1)
    if not (seen_by_level.sum() > 0 and estimated_by_level.sum() > 0):
        return estimate, sensitivity
    seen *= estimated_by_level.sum() / seen_by_level.sum()
    # What the measured leaves say of each level as a whole carries over to the others.
    prior = 10 * _ESTIMATE_RAYS
    by_level = ((weight * (seen - estimate)).sum(axis=1) / (weight.sum(axis=1) + prior)).astype(np.float32)
    estimate = np.maximum(estimate + by_level[:, None] * sensitivity * _resolved_share(survey), estimate / 4)
    errors = (weight * seen + np.float32(_ESTIMATE_RAYS) * estimate) / (weight + np.float32(_ESTIMATE_RAYS))
    surprise = (errors.sum(axis=0) + 1e-3) / (estimate.sum(axis=0) + 1e-3)
    return errors.astype(np.float32), ((sensitivity * surprise) ** _TRUST).astype(np.float32)


def _resolved_share(survey: Survey) -> Array:
    """Near 1 for a level whose splats are pixels apart, and near 0 for one that is finer than the screen."""
    squared = spacing_pixels(survey) ** 2
    return squared / (squared + 1)


def _at_screen_size(errors: Array, grain_pixels: Array) -> Array:
    """(levels, columns). Beyond the largest pixel size measured, errors fade as pixels grow."""
    pixel = (1 / np.maximum(grain_pixels, 1e-9)).astype(np.float32)
    small, large = PIXEL_SIZES
    blend = np.clip(np.log(pixel / small) / np.log(large / small), 0, 1)
    return (errors[..., 0].T * (1 - blend) + errors[..., 1].T * blend) * np.minimum(large / pixel, 1)
