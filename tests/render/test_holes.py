"""A budgeted final frame is not see-through where the scan is solid."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.common import references, scene_path, view_of
from splat_addon.core.errors import SplatError
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View
from tests.render.test_final_frames import POSE
from tests.support import SAMPLE
from tests.support.sog_writer import Splats, join, write_streamed
from tests.support.worlds import camera, patch

pytestmark = pytest.mark.gpu

CLOSE = camera((0, 0, 4), size=(192, 128))


def solid_pixels(engine, placement, view):
    """Where the coarsest and the finest levels are both solid; the former's splats; the latter's alpha."""
    coarsest, finest = (
        engine.render([replace(placement, finest_level=n)], view, Quality()) for n in (255, 0)
    )
    is_solid = np.minimum(coarsest.color, finest.color)[..., 3] > 0.98
    return is_solid, coarsest.report.splats_drawn, finest.color[..., 3]


def test_pruning_opens_no_hole_in_a_solid_surface(engine, shared_data):
    reference = references()["breig-0"]
    placement, view = Placement(engine.open(str(scene_path(reference)))), view_of(reference)
    is_solid, coarsest, _ = solid_pixels(engine, placement, view)
    frame = engine.render([placement], view, Quality(200_000))
    assert coarsest < frame.report.splats_drawn <= 200_000
    assert frame.color[is_solid, 3].min() >= 0.5


@pytest.mark.parametrize(("suits_software", "budget"), [(True, 14_593), (False, 24_322)])
def test_a_hole_that_splats_with_solid_cores_covered_is_closed(engine, monkeypatch, suits_software, budget):
    monkeypatch.setattr(engine.renderer, "suits_software", suits_software)
    placements, view = [Placement(engine.open(str(SAMPLE)))], View.perspective(POSE, (320, 180), 40)

    def both(frame):
        selection = frame.select(Quality(budget), None, view.whole)
        unpruned = selection.with_spans(
            lambda p: p.choice.whole(p.choice.levels, p.index).part(p.index).spans
        )
        return [
            frame.draw(each, (view, placements), None, view.whole).color for each in (unpruned, selection)
        ]

    (unpruned, drawn), _ = engine.run_frame((view, placements), both, lambda _: None)
    assert drawn[unpruned[..., 3] > 0.95, 3].min() >= 0.5


def turned(degrees, distance=1.0):
    """The sample's camera, about the vertical."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    pose = np.array([[cosine, 0, sine, 0], [0, 1, 0, 0], [-sine, 0, cosine, 0], [0, 0, 0, 1]]) @ POSE
    pose[:3, 3] *= distance
    return pose


SEAM_VIEWS = {
    "perspective": View.perspective(POSE, (320, 180), 40),
    "close": View.perspective(turned(130, 0.5), (320, 180), 60),
    "orthographic": View.orthographic(turned(70), (320, 180), 40),
    "panorama": View.equirectangular(turned(250, 0.5), (640, 320)),
}


@pytest.mark.parametrize("suits_software", [True, False])
@pytest.mark.parametrize("view", SEAM_VIEWS.values(), ids=SEAM_VIEWS)
def test_no_seam_opens_where_levels_meet_and_no_real_gap_is_filled(engine, monkeypatch, view, suits_software):
    monkeypatch.setattr(engine.renderer, "suits_software", suits_software)
    placement = Placement(engine.open(str(SAMPLE)))
    is_solid, coarsest, finest = solid_pixels(engine, placement, view)
    is_gap, viewpoint = finest < 0.1, (view, [placement])
    for share in (1.05, 1.2, 1.5, 3):
        budget = int(share * coarsest)

        def both(frame, budget=budget):
            backed = frame.select(Quality(budget), None, view.whole)
            return [
                frame.draw(each, viewpoint, None, view.whole).color[..., 3]
                for each in (replace(backed, backing=None), backed)
            ]

        (bare, backed), report = engine.run_frame(viewpoint, both, lambda _: None)
        assert report.splats_drawn <= budget
        assert backed[is_solid].min() >= 0.5, share
        assert (backed - bare)[is_gap].max() < 0.2, share


def test_a_budget_with_no_room_for_its_backing_falls_back_on_the_coarsest_levels(engine, monkeypatch):
    placement, view = Placement(engine.open(str(SAMPLE))), SEAM_VIEWS["perspective"]
    monkeypatch.setattr(engine.renderer, "suits_software", False)
    monkeypatch.setattr("splat_addon.engine.backing._TRIES", 1)
    is_solid, coarsest, _ = solid_pixels(engine, placement, view)
    frame = engine.render([placement], view, Quality(10_400))
    assert frame.report.splats_drawn <= 10_400 < coarsest
    assert frame.color[is_solid, 3].min() >= 0.5


def test_a_budget_above_the_coarsest_levels_with_no_room_for_its_backing_is_refused(engine, monkeypatch):
    placement, view = Placement(engine.open(str(SAMPLE))), SEAM_VIEWS["perspective"]
    monkeypatch.setattr(engine.renderer, "suits_software", False)
    monkeypatch.setattr("splat_addon.engine.view_session._BACKING_SHARE", 0)
    is_solid, coarsest, _ = solid_pixels(engine, placement, view)
    quality = Quality(int(1.05 * coarsest))
    assert engine.render([placement], view, quality).color[is_solid, 3].min() >= 0.5
    monkeypatch.setattr("splat_addon.engine.backing._TRIES", 1)
    with pytest.raises(SplatError, match="would leave holes: closing them needs at least"):
        engine.render([placement], view, quality)


@pytest.fixture(scope="module")
def felt(tmp_path_factory):
    """A wall with a soft spot, of many splats that are each too faint to keep."""
    wall, random = patch((0, 0, 0), 192, width=4), np.random.default_rng(0)
    is_firm = np.hypot(*wall.position[:, :2].T) > 0.09
    firm = Splats(wall.position[is_firm], np.array([0.015, 0.015, 0.001]), (1, 0, 0), 0.95)
    places = random.uniform(-0.085, 0.085, (5000, 3)) * (1, 1, 0.1)
    soft = Splats(places, np.full(3, 0.001), (0, 1, 0), 0.032)
    levels = [join([firm, soft]), patch((0, 0, 0), 8, width=4)]
    return str(write_streamed(tmp_path_factory.mktemp("felt"), [levels]))


def test_a_hole_among_faint_splats_is_closed_in_every_way_of_drawing_the_frame(engine, monkeypatch, felt):
    # The other measure rates these splats higher, and leaves no hole here.
    monkeypatch.setattr(engine.renderer, "suits_software", True)
    placements, quality = [Placement(engine.open(felt))], Quality(35_300)
    is_solid = engine.render(placements, CLOSE, Quality()).color[..., 3] > 0.98
    assert is_solid[63:65, 95:97].all()
    viewpoint = (CLOSE, placements)

    def both(frame):
        selection = frame.select(quality, None, CLOSE.whole)
        bare = frame.draw(replace(selection, backing=None), viewpoint, None, CLOSE.whole).color
        return bare, *(frame.draw(selection, viewpoint, None, CLOSE.whole, d).color for d in (False, True))

    (bare, kept, drawn_again), report = engine.run_frame(viewpoint, both, lambda _: None)
    assert bare[is_solid, 3].min() < 0.5 <= kept[is_solid, 3].min()
    assert np.allclose(kept, drawn_again, atol=1e-5)
    assert report.splats_drawn <= quality.splat_budget
