"""A navigating viewport leaves out what is hidden, opens no hole by it, and selects in its worker."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.common import settle, stepper, wait_for_workers
from benchmarks.unreliable import Unreliable
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import Mesh, MeshOccluder, Occluder
from splat_addon.lod.holes import HOLE_ALPHA
from splat_addon.lod.planner import Planner
from tests.support.pictures import psnr
from tests.support.sog_writer import join, write_streamed
from tests.support.worlds import WALL, camera, patch, write_patches

pytestmark = pytest.mark.gpu

SIZE = (192, 128)


def fly(engine, placements, budget, views, **options):
    """The picture and the status of each view, after the first has settled."""
    step = stepper(engine, 0, placements, quality=Quality(budget), navigating=True, **options)
    settle(engine, lambda: step(views[0]))
    for view in views:
        wait_for_workers(engine)
        status = step(view)
        assert status.splats_drawn <= budget and status.splats_processed <= 1.5 * budget
        yield engine.viewports[0].layer.read()


def layered(centres, sides=(32, 8), gap=0.02, layers=5):
    """Leaves of several sheets each, of which only the first is seen from the front."""
    return [
        [join([patch((x, y, z - gap * n), own, seed=n + own) for n in range(layers)]) for own in sides]
        for x, y, z in centres
    ]


@pytest.fixture(scope="module")
def thick_wall(tmp_path_factory):
    return str(write_streamed(tmp_path_factory.mktemp("thick"), layered(WALL)))


def strafing(steps, stride=0.03, eye=6):
    return [camera((stride * n, 0, eye), (stride * n, 0, 0), SIZE) for n in range(steps)]


@pytest.mark.picture
def test_what_is_hidden_costs_a_moving_view_next_to_nothing(engine, thick_wall):
    placements, views = [Placement(engine.open(thick_wall))], strafing(20, eye=8)
    *_, moving = fly(engine, placements, 30_000, views)
    full = engine.render(placements, views[-1], Quality())
    assert full.report.splats_drawn > 60_000
    assert psnr(moving, full.color) > 30


def test_a_near_surface_uncovers_no_hole_in_the_one_behind_it(engine, tmp_path):
    behind = [(x, y, 0) for x in (-3, -1, 1, 3) for y in (-1, 1)]
    leaves = layered([*behind, (0, 0, 3.5)], sides=(64, 32), layers=4)
    placements = [Placement(engine.open(str(write_streamed(tmp_path, leaves))))]
    step = stepper(engine, 0, placements, quality=Quality(38_000), navigating=True)
    settle(engine, lambda: wait_for_workers(engine) or step(camera((0, 0, 6), size=SIZE)))
    # The very same splats, from the side. Those that were hidden count for half, so a few are pruned.
    assert not step(camera((5, 0, 6), size=SIZE), frozen=True).partial
    alpha = engine.viewports[0].layer.read()[40:88, 62:170, 3]
    assert alpha.min() > HOLE_ALPHA
    assert np.mean(alpha < 0.8) < 0.01


def test_a_slight_move_shows_no_hole_past_a_surface_of_small_splats(engine, tmp_path):
    wall = [[patch((x, y, 0), 16)] * 2 for x in (-1, 1) for y in (-1, 1)]
    front = [join([patch((0, 0, 2 - 0.02 * n), side, width=1.6) for n in range(4)]) for side in (128, 32)]
    placements = [Placement(engine.open(str(write_streamed(tmp_path, [*wall, front]))))]
    step = stepper(engine, 0, placements, quality=Quality(8000), navigating=True)
    settle(engine, lambda: wait_for_workers(engine) or step(camera((0, 0, 6), size=SIZE)))
    for aside in (0.45, 0.7, 1.0):
        step(camera((aside, 0, 6), size=SIZE), frozen=True)
        assert engine.viewports[0].layer.read()[26:102, 58:134, 3].min() > 0.8, aside


def test_a_spot_that_only_faint_splats_cover_stays_closed(engine, tmp_path):
    def mended(centre, side):
        sheet = patch(centre, side)
        is_around = np.abs(sheet.position - centre).max(axis=1) > 0.13
        return join([sheet[is_around], *(patch(centre, 8, width=0.3, seed=n) for n in range(12))])

    leaves = [[mended(centre, side) for side in (128, 64, 32, 16)] for centre in WALL]
    placements = [Placement(engine.open(str(write_streamed(tmp_path, leaves))))]
    for picture in fly(engine, placements, 15_000, strafing(12, eye=8)):
        assert picture[25:103, 42:140, 3].min() > 0.8


@pytest.mark.parametrize("cut", [camera((0, 0, -6), size=SIZE), camera((0, 0, 6), (3, 0, 0), SIZE)])
def test_a_cut_to_another_view_shows_no_hole(engine, thick_wall, cut):
    placements = [Placement(engine.open(thick_wall))]
    *_, picture = fly(engine, placements, 30_000, [*strafing(6), cut])
    is_solid = engine.render(placements, cut, Quality()).color[..., 3] > 0.999
    assert is_solid.mean() > 0.4
    assert picture[is_solid, 3].min() > 0.8


@pytest.mark.parametrize("state", ["at rest", "navigating", "playback begins"])
def test_a_mesh_that_moves_away_leaves_no_hole(engine, thick_wall, state):
    navigating = state == "navigating"
    placements, view = [Placement(engine.open(thick_wall))], camera((0, 0, 6), size=SIZE)
    corners = np.array([(0, -9, 1), (0, 9, 1), (-20, 0, 1)], np.float32)
    mesh = MeshOccluder([Mesh(corners, np.array([(0, 1, 2)]), [np.eye(4)])])
    wall = Occluder(np.tile(np.where(np.arange(SIZE[0]) < 96, 5, np.inf), (SIZE[1], 1)).astype(np.float32))
    step = stepper(engine, 0, placements, view, Quality(20_000), navigating=navigating, has_depth_buffer=True)
    settle(engine, lambda: step(mesh if navigating else wall))
    assert engine.viewports[0].layer.read()[20:108, 20:90, 3].max() == 0
    step(None if state == "at rest" else MeshOccluder([]))
    assert engine.viewports[0].layer.read()[20:108, 20:172, 3].min() > 0.8


def test_steady_motion_never_waits_for_a_selection_and_makes_none_itself(engine, thick_wall, monkeypatch):
    from splat_addon.engine.viewport import Viewport

    urgent, request, lists = [], Viewport.request, set()
    monkeypatch.setattr(Viewport, "request", lambda own, now: urgent.append(now) or request(own, now))
    monkeypatch.delattr(Planner, "select")
    views = [camera((0, 0, 6), (np.tan(0.01 * n) * 6, 0, 0), SIZE) for n in range(40)]
    for number, _ in enumerate(fly(engine, [Placement(engine.open(thick_wall))], 15_000, views)):
        lists.add(engine.viewports[0].draw_list)
        if number == 0:
            urgent.clear()
    assert len(lists) > 3
    assert urgent and not any(urgent)


def test_a_planning_worker_that_is_killed_is_replaced(engine, wall_path):
    step = stepper(engine, 0, [Placement(engine.open(wall_path))], quality=Quality(10**6))
    settle(engine, lambda: step(camera()))
    engine.planning.connection.worker.process.kill()
    assert step(camera((0, 0, 9))).splats_drawn >= 12 * 64
    assert settle(engine, lambda: step(camera((0, 0, 9)))).splats_drawn == 12 * 4096


def test_frames_and_a_viewport_take_turns_and_upload_nothing_twice(engine, tmp_path, uploads):
    placements = [Placement(engine.open(write_patches(tmp_path, WALL)))]
    step = stepper(engine, 0, placements, camera(), Quality(10**6))
    settle(engine, step)
    before, shown = sum(uploads), engine.viewports[0].layer.read()
    assert psnr(engine.render(placements, camera(), Quality()).color, shown) > 45
    assert step().splats_drawn == 12 * 4096
    assert np.array_equal(engine.viewports[0].layer.read(), shown)
    assert sum(uploads) == before


def test_budgets_may_change_at_any_step_of_a_move(engine, limit, thick_wall):
    random, placements = np.random.default_rng(0), [Placement(engine.open(thick_wall))]
    limit(megabytes := 64)
    for number, view in enumerate(strafing(60, 0.01)):
        if number % 3 == 0:
            limit(megabytes := random.choice([1.5, 2, 4, 64]))
            budget = int(random.choice([8000, 30_000, 100_000]))
        status = stepper(engine, 0, placements, view, Quality(budget), navigating=number % 20 < 15)()
        assert not status.failed and status.splats_drawn <= budget
        assert engine.usage().gpu_bytes <= megabytes * 2**20
        if number % 2:
            wait_for_workers(engine)
    assert status.splats_drawn > 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_worker_keeps_no_file_open_for_the_chunks_that_it_knows(engine, tmp_path):
    placements = [Placement(engine.open(write_patches(tmp_path, WALL[:3], (200, 8), leaves_per_chunk=1)))]
    assert settle(engine, stepper(engine, 0, placements, camera(), Quality(10**6))).splats_drawn > 100_000
    mapped = Path(f"/proc/{engine.planning.connection.worker.process.pid}/maps").read_text()
    assert "numpy" in mapped and "splat-stream-plan" not in mapped


@pytest.mark.parametrize("ground_width", [0.5, 45], ids=["vast", "under three times the median"])
def test_a_sky_whose_levels_lie_in_different_leaves_has_no_hole_while_it_loads(
    engine, tmp_path, ground_width
):
    def sky(side):
        return join([patch((0, 0, -30), side, width=80), patch((0, 0, -30), 1, width=0.01)])

    far_corner = patch((60, 60, -60), 1, width=0.01)
    frame = join([far_corner, patch((-60, -60, -60), 1, width=0.01)])
    ground = [[patch((x, y, 200), side, ground_width) for side in (32, 16)] for x, y, _ in WALL]
    # The first leaf has the sky only when it is coarse, and the second only when it is fine.
    leaves = [[frame, sky(4)], [sky(16), far_corner], *ground]
    scene = engine.open(str(write_streamed(tmp_path, leaves, leaves_per_chunk=1)))
    late = int(scene.layout.chunk[np.argmax(scene.layout.count[:, 0] == len(sky(16))), 0])
    delayed = list(scene.chunks)
    delayed[late] = Unreliable(delayed[late], tmp_path / "tally", failures=0, seconds=1.0)
    step = stepper(engine, 0, [Placement(replace(scene, chunks=delayed))], camera(), Quality(10**6))
    least = []

    def watched():
        status = step()
        if engine.viewports[0].plan.has_picture:
            least.append(engine.viewports[0].layer.read()[8:-8, 8:-8, 3].min())
        return status

    settle(engine, watched)
    assert len(least) > 1 and min(least) > 0.5
