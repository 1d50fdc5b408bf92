"""The selection follows the view, the budgets hold, and a viewport at rest costs nothing."""

import shutil

import numpy as np
import pytest

from tests.blender.scenes import GREEN, GROUND_SPLATS
from tests.support import SAMPLE
from tests.support.pictures import assert_close

pytestmark = pytest.mark.program

# The ground is green at its finest level.
NEAR_CORNER, FAR_CORNER = (-3, -3, 0), (3, 3, 0)


def is_finest(blender, *points, index=0):
    return (np.abs(blender.colours_at(*points, index=index) - GREEN).max(axis=1) < 0.1).tolist()


@pytest.fixture
def tight(blender, ground):
    """The ground under a budget that has room for a third of its detail."""
    blender("settings = window().scene.splat_stream; settings.allocator = 'DISTANCE'")
    blender("settings.splat_budget = budget; obj = add(path)", path=ground, budget=GROUND_SPLATS[0] // 3)
    blender("look((-5, -5, 1.5), (-1, -1, 0))")


@pytest.mark.usefixtures("tight")
def test_detail_follows_the_view_unless_it_is_frozen(blender):
    assert is_finest(blender, NEAR_CORNER, FAR_CORNER) == [True, False]
    assert 0 < blender("state().status.splats_drawn") <= GROUND_SPLATS[0] // 3
    blender("look((5, 5, 1.5), (1, 1, 0))")
    assert is_finest(blender, NEAR_CORNER, FAR_CORNER) == [False, True]
    blender("settings.freeze_selection = True")
    blender("look((-5, -5, 1.5), (-1, -1, 0))")
    assert is_finest(blender, NEAR_CORNER, FAR_CORNER) == [False, True]


@pytest.mark.usefixtures("tight")
def test_two_viewports_each_get_their_own_detail_and_come_to_rest(blender):
    blender("ops('screen.area_split', direction='HORIZONTAL')")
    blender("look((-5, -5, 1.5), (-2, -2, 0), index=0); look((5, 5, 1.5), (2, 2, 0), index=1)")
    blender("space(0).lens = space(1).lens = 20")
    assert is_finest(blender, NEAR_CORNER, FAR_CORNER, index=0) == [True, False]
    assert is_finest(blender, NEAR_CORNER, FAR_CORNER, index=1) == [False, True]
    both = blender("engine().usage().gpu_bytes")
    blender("area(1).type = 'CONSOLE'; area(0).tag_redraw()")
    blender.settle()
    assert blender("engine().usage().gpu_bytes") < both


def test_navigating_uses_the_smaller_budget_and_rest_restores_the_full_one(blender, ground):
    blender("add(path); settings = window().scene.splat_stream", path=ground)
    blender("settings.splat_budget, settings.navigation_share = 10_000, 30; look((0, -14, 12))")
    blender.settle()
    at_rest = blender("state().status.splats_drawn")
    blender.until("""
        ops("view3d.view_orbit", angle=0.001, type="ORBITLEFT")
        redraw_now()
        0 < state().status.splats_drawn <= 3000
    """)
    blender.settle()
    assert 3000 < at_rest == blender("state().status.splats_drawn")


def test_a_viewport_at_rest_is_not_redrawn(blender, ground):
    blender("add(path); add_cube((0, 0, 0)); space().show_region_ui = True", path=ground)
    blender.settle()
    blender("draws.clear()")
    for _ in range(25):
        assert blender("is_idle(), len(draws)") == (True, 0)


def test_the_vram_preference_takes_effect_at_once(blender):
    blender("add(path, '-Y', frame_view=True)", path=SAMPLE)
    blender.settle()
    assert blender("engine().usage().gpu_bytes") > 8 << 20
    try:
        blender("preferences().use_automatic_vram, preferences().vram_budget_mb = False, 8")
        assert blender.picture().std() > 0.05
        used, budget = blender("engine().usage().gpu_bytes, engine().usage().vram_budget_bytes")
        assert used <= budget == 8 << 20
    finally:
        blender("preferences().use_automatic_vram = True")


def test_the_cache_preferences_are_used(blender, ground, tmp_path):
    try:
        blender("preferences().cache_folder = folder; add(path)", folder=tmp_path, path=ground)
        blender.settle()
        assert list(tmp_path.iterdir())
        blender("ops('splat_stream.clear_cache')")
        assert not list(tmp_path.iterdir())
    finally:
        blender("preferences().cache_folder = ''")


def test_save_reopen_lose_the_scene_and_relink(blender, ground, tmp_path):
    shutil.copytree(ground.parent, tmp_path / "scan")
    blender("add(path)", path=tmp_path / "scan" / "lod-meta.json")
    before = blender.picture()
    blender("window().scene.splat_stream.freeze_selection = True")
    blender("ops('wm.save_as_mainfile', filepath=path)", path=tmp_path / "shot.blend")
    blender("ops('wm.revert_mainfile')")
    assert_close(blender.picture()[12:-12, 12:-12], before[12:-12, 12:-12], 45)

    (tmp_path / "scan").rename(tmp_path / "moved")
    blender("ops('wm.revert_mainfile')")
    blender("space().overlay.show_overlays = True")
    bottom = blender.picture()[-80:]
    (message,) = blender("state().problems")
    assert "lod-meta.json" in message
    assert (np.abs(bottom - (1, 0.8, 0.3)).max(axis=2) < 0.2).sum() > 50
    blender("ops('splat_stream.relink', filepath=path)", path=tmp_path / "moved")
    assert is_finest(blender, (1, 1, 0)) == [True]
    assert blender("state().problems") == []
