import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks import common
from benchmarks.common import resident_splats, settle
from benchmarks.flight import fly
from benchmarks.quality import undone_changes
from benchmarks.unreliable import unreliable
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from tests.support import SAMPLE
from tests.support.pictures import assert_close
from tests.support.sog_writer import write_sog, write_streamed
from tests.support.worlds import WALL, camera, patch, write_patches

pytestmark = [pytest.mark.gpu, pytest.mark.viewport]

ISLAND = {"eye": (0, -10, 28), "target": (0, -3, 0), "up": (0, -1, 0), "fov_y": 50, "resolution": (128, 72)}


def stepper(engine, placements, view=None, quality=None, key=0, **options):
    return common.stepper(engine, key, placements, view or camera(), quality or Quality(10**6), **options)


def is_covered(engine, key=0):
    return engine.viewports[key].layer.texture.read()[16:48, 25:71, 3].min() > 0.8


@pytest.mark.picture
@pytest.mark.parametrize("allocator", ["auto", "distance"])
def test_the_coarsest_level_comes_first_and_then_no_step_shows_a_hole(engine, wall_path, allocator):
    placements = [Placement(engine.open(wall_path))]
    step, drawn = stepper(engine, placements, quality=Quality(10**6, allocator)), []

    def watched():
        status = step()
        assert not drawn or drawn[-1] < 12 * 64 or is_covered(engine)
        drawn.append(status.splats_drawn)
        return status

    assert settle(engine, watched).progress == 1
    assert 12 * 64 in drawn
    assert engine.usage().gpu_bytes < 8 << 20
    assert_close(
        engine.viewports[0].layer.texture.read(), engine.render(placements, camera(), Quality()).color, 45
    )


def test_a_settled_viewport_stays_settled_and_comes_back_to_rest_with_no_upload(engine, uploads):
    step = stepper(engine, [Placement(engine.open(str(SAMPLE)))], common.orbit(ISLAND, 0), Quality(60_000))
    navigate = partial(step, navigating=True, navigation_budget=25_000)
    rested = settle(engine, step).splats_drawn
    for _ in range(2):
        assert settle(engine, navigate).splats_drawn <= 25_000 < rested <= 60_000
        uploaded = sum(uploads)
        assert settle(engine, step).splats_drawn == rested
        assert sum(uploads) == uploaded > 0
    shown = engine.viewports[0].draw_list
    assert all(step().settled for _ in range(5))
    assert engine.viewports[0].draw_list is shown


def test_turning_round_shows_the_coarse_surround_at_once(engine, wall_path):
    placements = [Placement(engine.open(wall_path))]
    assert settle(engine, stepper(engine, placements, camera(target=(0, 0, 20)))).splats_drawn == 0
    stepper(engine, placements)()
    assert is_covered(engine)


def test_a_missing_chunk_leaves_a_coarser_level_is_reported_once_and_is_tried_again(
    engine, wall_path, tmp_path
):
    folder = shutil.copytree(Path(wall_path).parent, tmp_path / "wall")
    (folder / "0_1").rename(folder / "away")
    step = stepper(engine, [Placement(engine.open(str(folder)))])
    deadline = time.monotonic() + 60
    while not ((status := step()).messages and status.splats_drawn == 9 * 4096 + 3 * 1024):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    assert len(status.messages) == 1
    assert "0_1" in status.messages[0]
    assert is_covered(engine)
    (folder / "away").rename(folder / "0_1")
    status = settle(engine, step)
    assert (status.splats_drawn, status.messages) == (12 * 4096, [])


def test_loads_that_left_the_view_are_never_started(engine, tmp_path):
    path = write_patches(tmp_path / "wall", WALL, (32, 8), leaves_per_chunk=1)
    scene = unreliable(engine.open(path), tmp_path, 0.3)
    scene = replace(scene, chunks=[replace(chunk, failures=0) for chunk in scene.chunks])
    placements, finest = [Placement(scene)], set(scene.layout.chunk[:, 0].tolist())
    step = stepper(engine, placements, quality=Quality(10**6, "distance"))
    deadline = time.monotonic() + 60
    while not finest <= engine.chunks.of(scene).loads.keys():
        assert time.monotonic() < deadline
        step()
    settle(engine, stepper(engine, placements, camera(target=(0, 0, 20))))
    while engine.busy:
        engine.poll()
    assert 0 < len({int(tally.stem) for tally in tmp_path.glob("*.tally")} & finest) < len(finest)


def test_the_budget_changes_live_in_both_directions(engine, limit, wall_path):
    step = stepper(engine, [Placement(engine.open(wall_path))])
    assert settle(engine, step).splats_drawn == 12 * 4096
    limit(1)
    assert engine.usage().gpu_bytes <= 1 << 20
    step()
    assert is_covered(engine)
    assert 12 * 64 < settle(engine, step).splats_drawn < 12 * 4096
    assert engine.budget.peak_bytes <= 1 << 20
    limit(64)
    assert settle(engine, step).splats_drawn == 12 * 4096


def test_a_failed_allocation_halves_the_budget_and_streaming_goes_on(engine, limit, wall_path, monkeypatch):
    limit(600)
    step = stepper(engine, [Placement(engine.open(wall_path))])
    settle(engine, step)
    memory, real, refusals = engine.renderer.memory, engine.renderer.memory.texture, [(70_000, 1)]
    monkeypatch.setattr(
        memory, "texture", lambda use, size, *rest: real(use, refusals.pop() if refusals else size, *rest)
    )
    assert (
        settle(
            engine, stepper(engine, [Placement(engine.open(wall_path))], camera(size=(97, 64)))
        ).splats_drawn
        == 12 * 4096
    )
    assert engine.usage().vram_budget_bytes == 300 << 20
    assert "halved" in engine.usage().notices[0]


def test_coarsest_levels_that_do_not_fit_give_a_partial_picture_that_says_so(engine, limit, wall_path):
    limit(1)
    status = settle(engine, stepper(engine, [Placement(engine.open(wall_path), coarsest_level=0)]))
    assert status.partial
    assert status.splats_drawn >= 4096
    assert "partial" in status.messages[0]


@pytest.mark.parametrize("share", [0.5, 0.8, 0.95])
def test_a_splat_budget_below_the_coarsest_levels_is_partial_at_rest_or_leaves_no_hole(engine, share):
    placements, view = [Placement(engine.open(str(SAMPLE)))], common.orbit(ISLAND | {"eye": (3, -14, 45)}, 0)
    coarsest = engine.render([replace(placements[0], finest_level=3)], view, Quality())
    is_solid = np.minimum(coarsest.color, engine.render(placements, view, Quality()).color)[..., 3] > 0.98
    budget = int(coarsest.report.splats_drawn * share)
    status = settle(engine, stepper(engine, placements, view, Quality(budget)))
    assert status.partial or (share > 0.5 and engine.viewports[0].layer.read()[is_solid, 3].min() >= 0.5)


def test_coarsest_levels_that_are_hidden_leave_the_budget_to_what_shows(engine, tmp_path):
    """As in a city. A coarse level overhangs its outline, where the fine one has no hole."""
    leaves = [[patch((0, 0, -z), 64), patch((0, 0, -z), 16, width=2.2)] for z in (0, *range(4, 44))]
    path = str(write_streamed(tmp_path, leaves))
    placements, view = [Placement(engine.open(path))], camera((0, 0, 3), size=(384, 256))
    full = engine.render(placements, view, Quality()).color
    assert_close(engine.render(placements, view, Quality(6000)).color, full, 35)
    assert not settle(engine, stepper(engine, placements, view, Quality(6000))).partial
    assert_close(engine.viewports[0].layer.read(), full, 35)


@pytest.mark.parametrize("allocator", ["auto", "distance"])
def test_a_scene_with_no_levels_never_vanishes(engine, limit, tmp_path, allocator):
    placements = [
        Placement(engine.open(str(write_sog(tmp_path / "flat.sog", patch((0, 0, 0), 256, width=8)))))
    ]
    navigate = stepper(
        engine, placements, quality=Quality(70_000, allocator), navigating=True, navigation_budget=9000
    )
    status = settle(engine, navigate)
    assert (status.splats_drawn, status.partial) == (256 * 256, False)

    status = settle(engine, stepper(engine, placements, quality=Quality(20_000, allocator)))
    assert status.partial
    assert 18_000 < status.splats_drawn <= 20_000
    assert is_covered(engine)

    limit(1)
    status = settle(engine, stepper(engine, placements, quality=Quality(70_000, allocator)))
    assert status.partial
    assert 10_000 < status.splats_drawn < 256 * 256


def test_copies_share_their_pages(engine, wall_path):
    scene, behind = engine.open(wall_path), np.eye(4)
    behind[2, 3] = -1
    status = settle(engine, stepper(engine, [Placement(scene), Placement(scene, behind, key=1)]))
    assert status.splats_drawn == 2 * 12 * 4096
    assert resident_splats(engine) < 1.2 * 12 * 4096


def test_two_viewports_share_a_tight_budget_without_fighting(engine, uploads, limit):
    limit(3)
    placements = [Placement(engine.open(str(SAMPLE)))]
    steps = [stepper(engine, placements, common.orbit(ISLAND, 180 * key), key=key) for key in (0, 1)]

    def both():
        return min((step() for step in steps), key=lambda status: (not status.redraw, status.settled))

    settle(engine, both)
    uploaded = sum(uploads)
    statuses = [step() for step in steps * 3]
    assert all(status.settled and not status.partial and status.splats_drawn > 15_000 for status in statuses)
    assert sum(uploads) == uploaded


@pytest.mark.picture
def test_a_frozen_selection_stays_and_picking_finds_the_surface(engine, wall_path):
    placements = [Placement(engine.open(wall_path), key="wall")]
    drawn = settle(engine, stepper(engine, placements, camera((3, 0, 1), (3, 0, 0)))).splats_drawn
    assert settle(engine, stepper(engine, placements, frozen=True)).splats_drawn == drawn < 12 * 4096
    settle(engine, stepper(engine, placements))
    point, key = engine.pick(0, 48 + 13.7, 32)
    assert (point, key) == (pytest.approx((2, 0, 0), abs=0.05), "wall")
    assert engine.pick(0, 1, 1) is None


def test_a_slow_orbit_does_not_flicker(engine):
    placement = Placement(engine.open(str(SAMPLE)))
    changes, undone = undone_changes(
        engine, placement, lambda frame: common.orbit(ISLAND, frame), Quality(50_000), 120
    )
    assert changes > 20
    assert undone <= changes / 100


def test_a_flight_through_breig_with_slow_failing_loads(engine, limit, shared_data, tmp_path):
    """A shorter one than that of `./run bench streaming`."""
    limit(48)
    scene = engine.open(str(shared_data / "streamed" / "breig"))
    flight = fly(
        engine,
        Placement(unreliable(scene, tmp_path, seconds=0.02)),
        Placement(scene),
        Quality(600_000),
        40,
        16,
        (64, 36),
    )
    assert flight.messages
    assert flight.largest_holes < 0.002
    assert flight.rests == 1
    assert flight.most_splats <= 600_000
    assert flight.peak_bytes <= 48 << 20
    assert max(flight.private_bytes[20:]) < max(flight.private_bytes[:20]) + (64 << 20)
