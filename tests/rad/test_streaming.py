"""RAD under the budgets that it shares with SOG, in final frames and in viewports."""

import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.common import drawn_spans
from splat_addon.core.asset import ReadOptions
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from splat_addon.engine import engine as engines
from splat_addon.engine.messages import Redraw, Settings
from splat_addon.formats.rad.splats import join_splats
from tests.rad.helpers import rows_of
from tests.support.pictures import assert_close
from tests.support.rad_writer import build_tree, write_rad
from tests.support.sog_writer import random_splats, write_streamed

pytestmark = pytest.mark.gpu

MB = 1 << 20
UP = (0, -1, 0)
NEAR = View.perspective(look_at((0, -0.8, -1.6), (0, -0.5, 0), UP), (192, 108), 60)
LEFT, RIGHT = np.eye(4), np.eye(4)
LEFT[0, 3], RIGHT[0, 3] = -1.2, 1.2


@pytest.fixture
def engine(gpu_context):
    """A new one, so that its peak use is this test's."""
    engines.shutdown()
    engine = engines.shared()
    engine.configure(Settings(vram_budget_bytes=48 * MB))
    yield engine
    engines.shutdown()


@pytest.fixture
def rad(engine, shared_data):
    return Placement(engine.open(str(shared_data / "rad/playbot.rad")), key="rad")


def settle(engine, *args, watch=lambda viewport: None, **options):
    give_up = time.monotonic() + 60
    while True:
        status = engine.step("test", Redraw(*args, **options))
        assert not status.messages and time.monotonic() < give_up
        watch(engine.viewports["test"])
        if status.settled:
            return status
        while not status.redraw and not engine.poll() and engine.busy and time.monotonic() < give_up:
            time.sleep(0.005)


def test_a_mixed_frame_stays_within_the_vram_budget(engine, shared_data, rad):
    sog = Placement(engine.open(str(shared_data / "streamed/playbot-errors")), RIGHT, "sog")
    view = replace(NEAR, camera_to_world=look_at((0, -1.2, -2.6), (0, -0.4, 0), UP))
    pictures = []
    # All of it fits in the larger budget, and needs twice the smaller.
    for megabytes in (8, 48):
        engine.configure(Settings(vram_budget_bytes=megabytes * MB))
        frame = engine.render([replace(rad, matrix=LEFT), sog], view, Quality())
        assert frame.report.gpu_bytes_peak <= megabytes * MB and frame.report.splats_drawn > 450_000
        pictures.append(frame.color)
    assert_close(*pictures, 50)


def test_rad_and_sog_share_the_splat_budget_as_they_share_the_picture(engine, tmp_path):
    splats = random_splats(4096, radius=0.8)
    splats = replace(splats, scale=splats.scale / 2)[np.argsort(splats.position[:, 1])]
    leaves = [[splats[start : start + 256 : step] for step in (1, 2, 4, 32)] for start in range(0, 4096, 256)]
    paths = write_rad(tmp_path / "a.rad", build_tree(splats)), write_streamed(tmp_path / "sog", leaves)
    pair = [
        Placement(engine.open(str(path)), at, path) for path, at in zip(paths, (LEFT, RIGHT), strict=True)
    ]

    def within_budget(viewport):
        assert viewport.status.splats_drawn <= 3000

    def shares(eye, target):
        view = replace(NEAR, camera_to_world=look_at(eye, target, UP))
        assert 2400 < engine.render(pair, view, Quality(3000)).report.splats_drawn <= 3000
        settle(engine, pair, view, Quality(3000), watch=within_budget)
        return [spans.splats / 3000 for spans in drawn_spans(engine, "test")]

    assert min(shares((0, 0, -4), (0, 0, 0))) > 0.3
    assert shares((-4, 0, -1), (0, 0, 0))[0] > 0.6
    assert shares((4, 0, -1), (0, 0, 0))[1] > 0.6


def test_no_page_is_reloaded_between_navigating_and_rest(engine, rad, uploads):
    def splats(navigating):
        options = {"navigating": navigating, "navigation_budget": 10_000}
        return settle(engine, [rad], NEAR, Quality(60_000), **options).splats_drawn

    assert 59_000 < splats(navigating=False) <= 60_000
    uploaded = sum(uploads)
    for _ in range(2):
        assert 9_000 < splats(navigating=True) <= 10_000
        assert 59_000 < splats(navigating=False) <= 60_000
    assert sum(uploads) == uploaded


def test_a_viewport_short_of_memory_never_shows_a_hole_or_a_parent_with_its_children(
    engine, rad, playbot_leaves
):
    engine.configure(Settings(vram_budget_bytes=4 * MB))
    covered = []

    def watch(viewport):
        rows = [rows_of(spans, rad.asset) for spans in drawn_spans(engine, "test")]
        covered.append(sum(playbot_leaves[own].sum() for own in rows))
        assert engine.usage().gpu_bytes <= 4 * MB

    for eye in ((0, -0.8, -1.6), (0.5, -0.3, 0.6)):
        view = replace(NEAR, camera_to_world=look_at(eye, (0, -0.5, 0), UP))
        assert 5_000 < settle(engine, [rad], view, Quality(), watch=watch).splats_drawn < 250_000
    assert set(np.trim_zeros(covered, "f")) == {250_000}


@pytest.fixture
def playbot_leaves(rad):
    """For each row, the leaves that it stands for."""
    splats = join_splats([part for chunk in rad.asset.chunks for part in chunk.decode(ReadOptions())])
    first, count = splats.child_start.astype(int), splats.child_count.astype(int)
    leaves = np.zeros(len(count), int)
    while leaves[0] < (count == 0).sum():
        total = np.append(0, leaves.cumsum())
        leaves = np.where(count == 0, 1, total[first + count] - total[first])
    return leaves
