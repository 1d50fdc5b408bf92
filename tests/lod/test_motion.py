import numpy as np
import pytest

from splat_addon.lod.motion import Coverage, Motion
from tests.support.worlds import camera


def orbit(degrees):
    angle = np.radians(degrees)
    return camera((10 * np.sin(angle), 2, 10 * np.cos(angle)), size=(960, 540))


def motion_of(angles, latency=4):
    return Motion.of([orbit(angle).camera_to_world for angle in angles], latency)


def test_an_orbit_is_foreseen_and_a_cut_in_it_is_not():
    for angles in (range(7), [*range(-93, -90), *range(3, 7)]):
        ahead = motion_of(angles).ahead(orbit(6), 20)
        assert ahead.camera_to_world == pytest.approx(orbit(26).camera_to_world, abs=0.01)


@pytest.mark.parametrize("stride", [0.1, 0.5, 1])
def test_a_selection_covers_the_way_ahead_and_not_the_way_back(stride):
    motion = motion_of(np.arange(-6, 1) * stride)
    coverage = Coverage.ahead_of(orbit(0), motion, 10)
    assert all(coverage.includes(orbit(stride * step)) for step in range(round(motion.notice) + 1))
    assert not coverage.includes(orbit(-5))


def test_an_unsteady_or_standing_camera_gets_a_wider_margin():
    steady, jerky, standing = (
        Coverage.ahead_of(orbit(0), motion_of(np.cumsum(steps)), 10).margin.share
        for steps in ([0.1] * 7, [0, 0.2, 0, 0.2, 0, 0.2, 0], [0] * 7)
    )
    assert 3 * steady < jerky == standing


def test_a_still_view_covers_only_itself():
    assert Coverage([orbit(0)]).includes(orbit(0))
    assert not Coverage([orbit(0)]).includes(orbit(0.001))
