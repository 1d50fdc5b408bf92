import numpy as np
import pytest

from benchmarks.common import opened
from splat_addon.core.placement import Placement
from splat_addon.core.view import View, look_at
from splat_addon.lod.culling import Culler
from splat_addon.lod.pixel_mask import PixelMask
from tests.support import SAMPLE

POSE, SIZE = look_at((1, 2, 3), (0, 0, -4), (0, 1, 0)), (320, 160)
VIEWS = {
    "perspective": View.perspective(POSE, SIZE, 60),
    "orthographic": View.orthographic(POSE, SIZE, 8),
    "panorama": View.equirectangular(POSE, SIZE),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_culler_for_some_pixels_keeps_the_boxes_that_cover_them_and_few_others(view):
    random, placement = np.random.default_rng(0), Placement(opened(SAMPLE))
    middle, half = random.uniform(-10, 10, (4000, 3)), random.uniform(0, 1, (4000, 3)) ** 3 * 2
    whole = Culler(placement, view)
    points = (middle + half * random.uniform(-1, 1, (50, *half.shape))).reshape(-1, 3)
    x, y = whole.pixels(whole.in_camera(points.T))
    in_view = whole.sees(points, np.zeros_like(points))
    for left, low in [(0, 70), (150, 0), (200, 100), (310, 150)]:
        is_set = np.zeros(SIZE[::-1], bool)
        is_set[low : low + 10, left : left + 10] = True
        hits = in_view & (abs(x - left - 5) < 5) & (abs(y - low - 5) < 5)
        covers = hits.reshape(-1, len(middle)).any(axis=0)
        seen = Culler(placement, view, only=PixelMask(is_set)).sees(middle, half)
        assert covers.any() and seen[covers].all()
        assert seen.sum() < 0.2 * whole.sees(middle, half).sum()
