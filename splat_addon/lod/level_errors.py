"""The squared error that a level adds to each pixel it supplies, against level 0."""

import numpy as np

from ..arrays import Array
from .survey import Survey

# Of a pixel whose splats are missing, in the units of the estimate.
HOLE_ERROR = 8.0
PIXEL = 1.0
BASE = 0.0


def spacing_pixels(survey: Survey) -> Array:
    """How far apart each level's splats are on screen."""
    area = (survey.table.area[survey.leaves] * survey.magnification**2).clip(1e-6, 1e12).astype(np.float32)
    return np.sqrt(area / np.maximum(survey.count, 1, dtype=np.float32))


def level_errors(survey: Survey, measured: Array | None) -> Array:
    count = survey.count.astype(np.float32)
    area = (survey.table.area[survey.leaves] * survey.magnification**2).clip(1e-6, 1e12).astype(np.float32)
    finest = area / np.maximum(count.max(axis=0), 1) + np.float32(PIXEL)
    error = np.log((area / np.maximum(count, 1) + np.float32(PIXEL)) / finest)
    error += np.float32(BASE) + np.float32(0.01) * np.arange(len(count), dtype=np.float32)[:, None]
    error[survey.count == 0] = HOLE_ERROR
    error[0] = 0
    return error
