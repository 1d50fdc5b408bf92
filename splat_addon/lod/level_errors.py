"""The squared error that a level adds to each pixel it supplies, against level 0.

The unit is that of the estimate: halving the splats of a typical leaf costs ln 2. A manifest's
errors are scaled to it.
"""

import numpy as np

from ..arrays import Array
from .survey import Survey

# Of a pixel whose splats are all missing.
HOLE_ERROR = 8.0
# Of one more pixel's worth of faint splats, from a run that has lost some already: see `thinning_error`.
THINNING_ERROR = 3.0
# A manifest's errors and our estimate count equally.
_MANIFEST_SHARE = np.float32(0.5)
# A coarser level is never quite as good as a finer one, whatever its count.
_PER_LEVEL = 0.01


def thinning_error(lost: Array, supplied: Array) -> Array:
    """Of leaving out splats that supply `lost` of a run's pixels.

    What lies behind a few faint splats is usually alike. By the time half is gone, it is a hole.
    """
    return lost * (1 + 2 * (HOLE_ERROR - 1) * lost / supplied.clip(1e-6))


def spacing_pixels(survey: Survey) -> Array:
    """How far apart each level's splats are on screen."""
    return np.sqrt(survey.box_pixels / np.maximum(survey.whole_splats, 1))


def level_errors(survey: Survey) -> Array:
    squared = survey.box_pixels / np.maximum(survey.whole_splats, 1)
    # Detail below a pixel buys nothing: spacings that are all under one give a ratio near 1.
    resolved = squared + 1
    errors = np.log(resolved / resolved.min(axis=0))
    errors += np.float32(_PER_LEVEL) * np.arange(len(errors), dtype=np.float32)[:, None]
    errors[0] = 0
    is_level = survey.has_splats
    if survey.table.errors is not None:
        stated = survey.table.errors.take(survey.leaves, axis=1)
        stated = np.maximum(stated - stated[0], 0) * is_level
        if stated.any():
            errors += _MANIFEST_SHARE * (stated * ((errors * is_level).sum() / stated.sum()) - errors)
    errors[1:][~is_level[1:]] = HOLE_ERROR
    return errors
