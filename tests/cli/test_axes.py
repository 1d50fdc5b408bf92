import numpy as np
import pytest

from splat_addon.core.placement import UP_AXES, file_to_world


@pytest.mark.parametrize("axis", UP_AXES)
def test_the_named_axis_ends_up_pointing_up_without_a_mirror(axis):
    up = np.eye(3)["XYZ".index(axis[1])] * (1 if axis[0] == "+" else -1)
    rotation = file_to_world(axis)[:3, :3]
    assert (rotation @ up).tolist() == [0, 0, 1]
    assert np.linalg.det(rotation) == pytest.approx(1)


def test_the_two_stated_conventions():
    assert (file_to_world("-Y") @ (1, 2, 3, 1)).tolist() == [-1, -3, -2, 1]
    assert np.array_equal(file_to_world("+Z"), np.eye(4))
