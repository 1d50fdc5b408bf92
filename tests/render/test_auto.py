import numpy as np
import pytest

from benchmarks.common import resident_splats
from splat_addon.core.placement import Crop, Look, Placement
from splat_addon.core.quality import Foveation, Quality
from splat_addon.core.view import Occluder, View, look_at
from tests.support import SAMPLE
from tests.support.pictures import assert_close, psnr
from tests.support.worlds import camera, write_patches

pytestmark = pytest.mark.gpu

SIZE = (192, 128)
PAIR = [(-1.2, 0, 0), (1.2, 0, 0)]
CLOSE = camera((0, 0, 4), size=SIZE)


@pytest.fixture(params=["numpy", "by drawing"])
def each_measure(request, engine, monkeypatch):
    monkeypatch.setattr(engine.renderer, "suits_software", request.param == "numpy")


def finest_side(engine, scene, quality, view=CLOSE, crops=(), **options):
    """Whether level 0, which the overlay paints red, shows in the left and in the right half."""
    color = engine.render(
        [Placement(scene, look=Look(overlay="level"), crops=crops)], view, quality, **options
    ).color
    return [bool(color[64, x, 0] > 3 * color[64, x, 1]) for x in (55, 137)]


@pytest.mark.picture
def test_what_other_splats_hide_costs_next_to_nothing(engine, each_measure, tmp_path):
    scene = engine.open(write_patches(tmp_path, [(0, 0, -z) for z in (0, 0.5, 1, 1.5, 2)]))
    view = camera((0, 0, 2.5), size=SIZE)
    full, frame = (engine.render([Placement(scene)], view, quality) for quality in (Quality(), Quality(4700)))
    assert full.report.splats_drawn == 5 * 4096
    assert frame.report.passes == 1
    assert_close(frame.color, full.color, 35)


@pytest.mark.parametrize("hidden", [0, 1])
def test_what_a_mesh_hides_costs_next_to_nothing(engine, each_measure, tmp_path, hidden):
    depth = np.full(SIZE[::-1], np.inf, np.float32)
    depth[:, 96 * hidden : 96 * hidden + 96] = 1
    sides = finest_side(
        engine, engine.open(write_patches(tmp_path, PAIR)), Quality(4200), occluder=Occluder(depth)
    )
    assert sides[1 - hidden]


def test_a_leaf_with_one_corner_in_view_costs_that_corner(engine, tmp_path):
    placements = [Placement(engine.open(write_patches(tmp_path, [(0, 0, 0), (50, 0, 0)], (256, 8))))]
    view = camera((0.9, 0.9, 0.3), (0.9, 0.9, 0), SIZE)
    frame = engine.render(placements, view, Quality(6000))
    assert resident_splats(engine) < 256 * 256 / 8
    assert_close(frame.color, engine.render(placements, view, Quality()).color, 45)


def half_errors(engine, scene, quality, view=CLOSE):
    """The squared error of the left and of the right half."""
    ours, full = (engine.render([Placement(scene)], view, each).color for each in (quality, Quality()))
    return [float(np.mean(half**2)) for half in np.hsplit(ours - full, 2)]


@pytest.mark.parametrize("side", [0, 1])
def test_foveation_follows_a_spot_or_a_point_in_the_world(engine, tmp_path, side):
    scene = engine.open(write_patches(tmp_path, PAIR))
    ortho = View.orthographic(look_at((0, 0, 4), (0, 0, 0), (0, 1, 0)), SIZE, 3.7)
    for view, where in ((CLOSE, {"centre": (0.2 + 0.6 * side, 0.5)}), (ortho, {"target": PAIR[side]})):
        errors = half_errors(engine, scene, Quality(4300, foveation=Foveation(100, 0, **where)), view)
        assert errors[side] < errors[1 - side] / 10


@pytest.mark.parametrize("allocator", ["auto", "distance"])
def test_cropped_splats_cost_no_budget(engine, tmp_path, allocator):
    matrix = np.diag([1.15, 2, 2, 1.0])
    matrix[0, 3] = 1.2
    scene = engine.open(write_patches(tmp_path, PAIR))
    assert finest_side(engine, scene, Quality(4096, allocator), crops=(Crop(matrix),)) == [False, True]


@pytest.mark.parametrize("budget", [None, 10**6])
def test_refinement_stops_at_the_error_limit_with_budget_left(engine, tmp_path, budget):
    placements = [Placement(engine.open(write_patches(tmp_path, PAIR)))]
    drawn = [
        engine.render(placements, CLOSE, Quality(budget, max_error_pixels=limit)).report.splats_drawn
        for limit in (0, 3, 30)
    ]
    assert drawn == [2 * 4096, 2 * 1024, 2 * 64]


def test_palettes_are_paid_for_when_bytes_run_out(engine, limit, tmp_path):
    limit(1)
    scene = engine.open(
        write_patches(tmp_path, [(x, y, 0) for x in (-1, 1) for y in (-1, 1)], bands=3, leaves_per_chunk=1)
    )
    frames = [
        engine.render([Placement(scene, look=Look(sh_bands=bands))], CLOSE, Quality(10**6))
        for bands in (3, 0)
    ]
    assert [frame.report.passes for frame in frames] == [frames[0].report.passes] * 2
    assert 4 * 64 < frames[0].report.splats_drawn < 0.7 * frames[1].report.splats_drawn


@pytest.mark.picture
def test_more_budget_is_better_and_never_worse_than_distance(engine):
    placements = [Placement(engine.open(str(SAMPLE)))]
    view = View.perspective(look_at((10, -10, 25), (0, -4, 0), (0, -1, 0)), SIZE, 50)
    full = engine.render(placements, view, Quality()).color

    def decibels(*quality):
        return psnr(engine.render(placements, view, Quality(*quality)).color, full)

    ours = [decibels(budget) for budget in (25_000, 50_000, 100_000, 10**7)]
    assert ours == sorted(ours)
    assert ours[-1] > 60
    assert ours[1] > decibels(50_000, "distance") + 1
