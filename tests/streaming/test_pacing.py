import pytest

from splat_addon.engine.pacing import Pacer


def scales(seconds_at, frames=60, target_fps=30, pacer=None):
    """Of a flight in which a frame takes `seconds_at(its scale)`."""
    pacer, now, found = pacer or Pacer(), 0.0, []
    for _ in range(frames):
        found.append(pacer.scale(now, target_fps))
        now += seconds_at(found[-1])
    pacer.scale(now, 0)
    return found


@pytest.mark.parametrize("seconds", [1 / 24, 1 / 8, 1.0])
def test_a_pace_that_the_resolution_does_not_change_costs_one_short_trial(seconds):
    found = scales(lambda _: seconds)
    assert min(found) == 0.75
    assert found.count(0.75) <= 3
    assert found[-1] == 1


def test_playback_at_its_own_rate_is_never_lowered():
    assert set(scales(lambda _: 1 / 24, target_fps=24)) == {1}


@pytest.mark.parametrize(("seconds", "expected"), [(0.02, 1), (0.05, 0.75), (0.11, 0.5), (1.5, 0.35)])
def test_a_slow_gpu_gets_the_highest_resolution_that_holds_the_rate(seconds, expected):
    assert set(scales(lambda scale: 0.004 + seconds * scale**2)[20:]) == {expected}


def test_it_follows_a_load_that_changes_and_is_sharp_at_rest():
    pacer = Pacer()
    assert scales(lambda _: 1 / 24, pacer=pacer)[-1] == 1
    assert scales(lambda scale: 0.5 * scale**2, pacer=pacer)[-1] == 0.35
    assert pacer.scale(100, 0) == 1
    assert scales(lambda scale: 0.01 * scale**2, pacer=pacer)[-1] == 1
