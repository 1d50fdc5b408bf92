import numpy as np

from splat_addon.lod.leaves.hysteresis import LeafHistory

LEAF = np.array([0])


def may_go_back(history, step):
    history.step, error = step, np.array([[0.0], [1.0]], np.float32)
    return history.with_hysteresis(LEAF, np.array([False]), error, np.array([[8.0], [2.0]]))[0][1, 0] == 1


def test_a_change_is_held_from_when_it_shows_however_late_that_is():
    history = LeafHistory(1)
    history.remember(LEAF, np.array([1]))
    history.remember(LEAF, np.array([0]))
    assert not may_go_back(history, 30)
    history.note_shown(30)
    history.note_shown(35)
    assert not may_go_back(history, 40)
    assert may_go_back(history, 41)
