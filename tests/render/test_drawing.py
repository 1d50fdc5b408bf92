from dataclasses import replace

import numpy as np
import pytest

from splat_addon.core.grading import Grade
from splat_addon.core.placement import Crop, Look, Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import Occluder, View, Window, look_at
from tests.support.pictures import assert_close
from tests.support.sog_writer import Splats, join, random_splats, write_sog
from tests.support.worlds import camera

pytestmark = [pytest.mark.gpu, pytest.mark.picture]


def moved(x=0.0, y=0.0, z=0.0, scale=(1, 1, 1)):
    matrix = np.diag([*scale, 1.0])
    matrix[:3, 3] = x, y, z
    return matrix


@pytest.fixture
def place(engine, tmp_path):
    def place(splats, **options):
        path = write_sog(tmp_path / f"{len(list(tmp_path.iterdir()))}.sog", splats)
        return Placement(engine.open(str(path)), **options)

    return place


@pytest.fixture
def draw(engine):
    return lambda *placements, view=None, **options: (
        engine.render(placements, view or camera(), Quality(), **options).color
    )


@pytest.mark.parametrize("tiled_fault", [None, "the portable sort is wanted"])
@pytest.mark.parametrize("count", [1, 129, 150_000])
def test_the_compute_sorts_give_numpys_order_ties_and_all(engine, place, monkeypatch, count, tiled_fault):
    from splat_addon.render import self_test

    monkeypatch.setattr(self_test, "_tiled_sort_fault", tiled_fault)
    splats = random_splats(count, radius=8)
    splats.position[::2, 2] = splats.position[::2, 2].round()
    splats.scale[:] = 0.01
    placement, renderer, orders = place(splats), engine.renderer, []
    # Some depths are negative, and some splats out of view.
    view = View.orthographic(
        look_at((0, 0, 3), (0, 0, 0), (0, 1, 0)), (32, 32), 14 if count > 1 else 40, near=-20
    )
    for software in (True, False):
        monkeypatch.setattr(renderer, "suits_software", software)
        submitted = engine.render([placement], view, Quality()).report.splats_drawn
        orders.append(renderer.sorter.order.read().ravel()[:submitted])
    drawn = np.count_nonzero(orders[1] >> 24 != 0xFF)
    assert drawn > count / 2
    np.testing.assert_array_equal(orders[0][:drawn], orders[1][:drawn] & 0xFFFFFF)
    depth = -engine.extract([placement], view, Quality())[0].position[orders[0][:drawn], 2]
    assert (np.diff(depth) <= 1e-5).all()


def test_the_path_for_gpus_draws_the_same_picture_every_time(engine, place, draw, monkeypatch):
    placement = place(random_splats(3000, radius=3, bands=2))
    monkeypatch.setattr(engine.renderer, "suits_software", True)
    expected = draw(placement)
    monkeypatch.setattr(engine.renderer, "suits_software", False)
    assert_close(draw(placement), expected, 55)
    np.testing.assert_array_equal(draw(placement), draw(placement))


def test_objects_sort_together(place, draw):
    splats = random_splats(400, radius=3)
    assert_close(draw(place(splats[::2]), place(splats[1::2], key=1)), draw(place(splats)), 38)


def test_a_mirrored_and_stretched_object_looks_like_its_baked_copy(place, draw):
    splats = Splats(random_splats(60, radius=2).position, (0.3, 0.1, 0.2), random_splats(60).color)
    baked = replace(splats, position=splats.position * (-1.5, 0.5, 1), scale=splats.scale * (1.5, 0.5, 1))
    assert_close(draw(place(splats, matrix=moved(scale=(-1.5, 0.5, 1)))), draw(place(baked)), 50)


def test_far_from_the_origin_the_picture_is_the_same(place, draw):
    placement = place(random_splats(500, radius=3, bands=1))
    far = draw(
        replace(placement, matrix=moved(1e5, -1e5, 1e5)), view=camera((1e5, -1e5, 1e5 + 10), (1e5, -1e5, 1e5))
    )
    assert_close(far, draw(placement), 80)


def test_an_occluder_splits_the_splats_at_its_depth(place, draw):
    near, far = Splats((0, 0, 2), 1.0, (1, 0, 0), 0.6), Splats((0, 0, -2), 1.0, (0, 1, 0), 0.6)
    both, wall = place(join([near, far])), np.full((64, 96), 10, np.float32)
    assert_close(draw(both, occluder=Occluder(wall)), draw(place(near)), 50)
    depth_buffer = np.full_like(wall, (1 - 0.2 / 10) / (1 - 0.2 / 100))
    view = replace(camera(), far=100)
    assert_close(
        draw(both, view=view, occluder=Occluder(depth_buffer, is_depth_buffer=True)), draw(place(near)), 50
    )


def test_the_depth_pass_gives_the_surface(engine, wall_path):
    depth = engine.render([Placement(engine.open(wall_path))], camera(), Quality(), depth=True).depth
    assert depth[32, 48] == pytest.approx(10, abs=0.02)
    assert depth[0, 0] == np.inf


@pytest.mark.parametrize("ellipsoid", [False, True])
@pytest.mark.parametrize("keep_inside", [False, True])
def test_a_crop_keeps_the_splats_whose_centres_it_should(place, draw, ellipsoid, keep_inside):
    placement = place(splats := random_splats(200, radius=3))
    inside = np.linalg.norm((splats.position - (1, 0, 0)) / 2.2, 2 if ellipsoid else np.inf, axis=1) <= 1
    splats.opacity[inside != keep_inside] = 0
    crop = Crop(moved(x=1, scale=(2.2, 2.2, 2.2)), ellipsoid, keep_inside)
    assert_close(draw(replace(placement, crops=(crop,))), draw(place(splats)), 60)


def test_the_look_changes_what_it_names(place, draw):
    splat = Splats((0, 0, 0), 1.0, 0.4, 0.8, sh=np.full((3, 3), 0.2))
    placement = place(splat)

    def middle(**look):
        return draw(replace(placement, look=Look(**look)))[32, 48]

    plain = middle(sh_bands=0)
    assert plain[0] / plain[3] == pytest.approx(0.4, abs=0.005)
    assert middle()[0] / plain[3] == pytest.approx(0.4 - 0.2 * 0.4886, abs=0.005)
    assert (middle(sh_bands=0, grade=Grade(exposure=1))[0] / plain[0]) ** 2.2 == pytest.approx(2, abs=0.02)
    assert middle(sh_bands=0, grade=Grade(tint=(1, 0, 1)))[:2].tolist() == [plain[0], 0]
    assert middle(opacity=0.5)[3] == pytest.approx(plain[3] / 2, abs=0.005)
    coverage = [
        draw(replace(placement, look=look))[..., 3].sum()
        for look in (Look(), Look(splat_size=0.5), Look(points=True))
    ]
    assert coverage[1] == pytest.approx(coverage[0] / 4, rel=0.05)
    assert 1 < coverage[2] < 10


def test_culling_loses_nothing_at_a_windows_edge(engine, place, draw, wall_path):
    placements = [
        Placement(engine.open(wall_path)),
        place(random_splats(300, centre=(0, 0, 8), radius=3), key=1),
    ]
    view = replace(camera((1, 1, 9)), centre=(30, 40))
    assert_close(
        draw(*placements, view=view, window=Window(70, 5, 20, 12)),
        draw(*placements, view=view)[5:17, 70:90],
        60,
    )
