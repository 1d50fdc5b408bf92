"""RAD through the whole pipeline."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from splat_addon.core.errors import SplatError
from splat_addon.core.placement import Crop, Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from splat_addon.engine import engine as engines
from splat_addon.engine.messages import Settings
from tests.support.http_server import Server
from tests.support.pictures import assert_close, load_picture, psnr
from tests.support.rad_writer import EXACT, build_tree, linked, write_rad
from tests.support.sog_writer import Splats, random_splats, write_sog

pytestmark = [pytest.mark.gpu, pytest.mark.picture]

FRONT = View.perspective(look_at((1, 0.5, 3.5), (0, 0, 0), (0, 1, 0)), (128, 96), 50)


@pytest.fixture(scope="module")
def engine(gpu_context):
    engine = engines.shared()
    engine.configure(Settings(vram_budget_bytes=256 << 20))
    yield engine
    engines.shutdown()


@pytest.fixture(scope="module")
def playbot_views(shared_data):
    """Each camera with splat-transform's picture of the splats that playbot.rad was made from."""
    return [
        (
            View.perspective(look_at(v["eye"], v["target"], v["up"]), v["resolution"], v["fov_y"]),
            load_picture(shared_data / v["picture"]),
        )
        for v in json.loads((shared_data / "views.json").read_text())
        if v["name"].startswith("playbot-errors")
    ]


def picture(engine, location, view, budget=None, **options):
    frame = engine.render([Placement(engine.open(str(location)), **options)], view, Quality(budget))
    assert frame.report.splats_drawn <= (budget or math.inf)
    return frame.color[::-1, :, :3].clip(0, 1)


@pytest.mark.parametrize("number", range(3))
def test_full_detail_matches_the_reference(engine, shared_data, playbot_views, number):
    view, expected = playbot_views[number]
    assert_close(picture(engine, shared_data / "rad/playbot.rad", view), expected, 43)


def test_quality_rises_with_the_budget(engine, shared_data, playbot_views):
    view, expected = playbot_views[0]
    budgets = (20_000, 50_000, 100_000, 250_000)
    decibels = [psnr(picture(engine, shared_data / "rad/playbot.rad", view, b), expected) for b in budgets]
    assert (np.diff(decibels) > 1).all() and decibels[-1] > 43


def sparks_opacity(alpha, sigmas, size):
    """Spark's rule for an upright Gaussian in the middle of a square picture. `sigmas` are in pixels."""
    x, y = np.meshgrid(*[np.arange(size) + 0.5 - size / 2] * 2)
    density = min(4 * alpha - 3, 5)
    variances = np.square(sigmas) + 0.3
    squared = x**2 / variances[0] + y**2 / variances[1]
    gaussian = np.exp(-squared / 2)
    o = density * np.prod(sigmas) / np.sqrt(np.prod(variances))
    opacity = o * gaussian if o <= 1 else 1 - (1 - gaussian) ** np.exp((o * o - 1) / np.e)
    past_cutoff = np.sqrt(squared) - np.sqrt(8) - 0.7 * (density - 1)
    # The GPU holds the cut-off as a half float, so a pixel right on it may go either way.
    return np.ma.array(
        opacity * (past_cutoff <= 0) * (opacity >= 0.5 / 255), mask=np.abs(past_cutoff) < 0.005
    )


@pytest.mark.parametrize(
    ("alpha", "sigmas"), [(1.05, (9, 5)), (1.4, (4, 8)), (2, (7, 3)), (9, (5, 5)), (1.1, (6, 0.4))]
)
def test_opacity_above_one_follows_sparks_rule(engine, tmp_path, alpha, sigmas):
    splat = Splats((0, 0, -5), scale=(*sigmas, 0.01), opacity=alpha)
    path = write_rad(tmp_path / "a.rad", splat, encodings=EXACT | {"orientation": "oct88r8"})
    drawn = picture(engine, path, View.orthographic(np.eye(4), (96, 96), 96))[..., 0]
    assert np.abs(drawn - sparks_opacity(alpha, sigmas, 96)).max() < 0.01


@pytest.mark.parametrize(("bands", "codebook"), [(1, False), (3, False), (2, True), (3, True)])
def test_harmonics_are_drawn_as_in_a_sog(engine, tmp_path, bands, codebook):
    splats = random_splats(400, bands=bands)
    splats.sh *= 4
    # Small chunks, so that the second group of them needs the first one's codebook.
    path = write_rad(tmp_path / "a.rad", build_tree(splats), 2, encodings=EXACT, codebook=codebook)
    assert len(engine.open(str(path)).chunks) == 2
    expected = picture(engine, write_sog(tmp_path / "a.sog", splats), FRONT)
    assert_close(picture(engine, path, FRONT), expected, 38)
    plain = write_sog(tmp_path / "plain.sog", replace(splats, sh=None))
    assert psnr(picture(engine, plain, FRONT), expected) < 28


def test_a_file_with_no_tree_is_drawn_like_its_tree(engine, tmp_path):
    splats = random_splats(700)
    flat = picture(engine, write_rad(tmp_path / "flat.rad", splats, 2), FRONT)
    assert flat.mean() > 0.1
    assert_close(picture(engine, write_rad(tmp_path / "tree.rad", build_tree(splats), 2), FRONT), flat, 50)


def test_a_budget_to_spare_loses_nothing_to_culling_or_crops(engine, tmp_path):
    path = write_rad(tmp_path / "a.rad", build_tree(random_splats(1500)), 2)
    view = View.perspective(look_at((0, 0, 0.8), (1, 0, 0), (0, 1, 0)), (128, 96), 40)
    crops = (Crop(np.diag([0.8, 0.3, 0.8, 1]), ellipsoid=True),)
    for options in ({}, {"crops": crops}):
        whole = picture(engine, path, view, **options)
        assert whole.mean() > 0.05
        assert_close(picture(engine, path, view, 10**6, **options), whole, 60)


@pytest.mark.parametrize("separate", [False, True])
def test_a_url_is_drawn_like_the_file(engine, tmp_path, separate):
    path = write_rad(tmp_path / "a.rad", build_tree(random_splats(500)), 400, separate)
    with Server(tmp_path) as server:
        remote = picture(engine, server.url("a.rad"), FRONT, 200)
    assert remote.mean() > 0.1
    np.testing.assert_array_equal(remote, picture(engine, path, FRONT, 200))


def test_a_broken_tree_fails_the_render(engine, tmp_path):
    with pytest.raises(SplatError, match="forms a cycle"):
        picture(engine, write_rad(tmp_path / "a.rad", linked([1, 2, 0], [1, 1, 1])), FRONT)
