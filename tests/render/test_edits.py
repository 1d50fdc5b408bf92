"""Edits in pictures: at every level, in every kind of hierarchy, in frames and in viewports."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.common import settle, stepper
from splat_addon.core.filters import ColorMatch, Isolation, OpacityRange, SizeRange
from splat_addon.core.grading import Grade
from splat_addon.core.placement import Look, Placement
from splat_addon.core.quality import Quality
from splat_addon.core.regions import Solid
from splat_addon.core.rules import EVERY_SPLAT, NO_SPLAT, Combine
from tests.editing import yard
from tests.flat.helpers import exact, ply
from tests.support.exports import export
from tests.support.pictures import assert_close
from tests.support.rad_writer import build_tree, write_rad
from tests.support.sog_writer import Splats, write_sog
from tests.support.worlds import camera

pytestmark = pytest.mark.gpu

VIEW = camera((0, -3, 7), (0, 0, 0.5), (160, 160))
FULL = Quality()


def box(centre, half):
    return Solid(np.column_stack([np.eye(3), -np.array(centre)]) / np.array(half)[:, None], False)


def without(*conditions):
    return EVERY_SPLAT.then(*((Combine.SUBTRACT, each) for each in conditions))


SKY = box((0, 0, 3), (9, 9, 2))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yard")
    export([flat := yard.write_ply(folder / "yard.ply")], streamed := folder / "yard" / "lod-meta.json")
    return {
        "ply": flat,
        "streamed": streamed,
        "rad": write_rad(folder / "yard.rad", build_tree(yard.splats()), 4096),
    }


@pytest.fixture(params=["ply", "streamed", "rad"])
def scan(request, engine, files):
    return engine.open(str(files[request.param]), 1000)


def pixels(color):
    """How many show each thing."""
    red, green, blue, _ = np.moveaxis(color, 2, 0)
    shown = {
        "red": red - blue > 0.1,
        "green": green > 0.8,
        "blue": blue - red > 0.3,
        "white": np.minimum(red, blue) > 0.5,
    }
    return {thing: int(where.sum()) for thing, where in shown.items()}


def at_every_level(engine, scan, kept):
    if "levels" not in scan.layout.facts:
        return [
            engine.render([Placement(scan, kept=kept)], VIEW, Quality(n)).color for n in (None, 8000, 3000)
        ]
    levels = range(scan.layout.facts["levels"])
    assert len(levels) > 3
    return [
        engine.render([Placement(scan, finest_level=level, kept=kept)], VIEW, FULL).color for level in levels
    ]


@pytest.mark.picture
def test_erasing_gives_the_picture_of_a_file_without_those_splats(engine, files, tmp_path):
    splats, region = yard.splats(), box((1, 1, 0), (0.8, 2, 1))
    left = splats[(np.abs(splats.position - (1, 1, 0)) > (0.8, 2, 1)).any(axis=1)]
    (path := tmp_path / "left.ply").write_bytes(ply(exact(left)))
    expected = engine.render([Placement(engine.open(str(path)))], VIEW, FULL).color
    frame = engine.render([Placement(engine.open(str(files["ply"])), kept=without(region))], VIEW, FULL)
    assert frame.report.splats_drawn == len(left)
    assert_close(frame.color, expected, 45)


@pytest.mark.parametrize(
    ("condition", "gone"),
    [
        (SKY, "red"),
        (Isolation(0.15, 4), "red white"),
        (ColorMatch(np.array([1.0, 0, 0]), 0.2), "red"),
        (SizeRange(0.1, 9), "white"),
        (OpacityRange(0, 0.1), ""),
    ],
    ids=["box", "floaters", "colour", "size", "opacity"],
)
def test_what_is_erased_comes_back_at_no_level_and_the_rest_stays(engine, scan, condition, gone):
    before, after = (
        list(map(pixels, at_every_level(engine, scan, kept))) for kept in (None, without(condition))
    )
    for thing in gone.split():
        assert before[0][thing] > 20
        assert [each[thing] for each in after] == [0] * len(after)
    for thing in ("green", "blue"):
        assert all(new[thing] >= 0.9 * old[thing] for old, new in zip(before, after, strict=True)), (
            before,
            after,
        )


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_shows_no_merger_of_an_erased_floater_and_the_floor(engine, tmp_path, seed):
    scan = engine.open(str(write_rad(tmp_path / "yard.rad", build_tree(yard.splats(), seed), 4096)))
    erasures = (without(SKY), without(ColorMatch(np.array([1.0, 0, 0]), 0.2)))
    for budget in (30, 100, 400, *range(700, 4000, 100)):
        whole = engine.render([Placement(scan)], VIEW, Quality(budget))
        for kept in erasures:
            frame = engine.render([Placement(scan, kept=kept)], VIEW, Quality(budget))
            assert pixels(frame.color)["red"] == 0, budget
            assert frame.color[..., 1].sum() >= 0.85 * whole.color[..., 1].sum(), budget
            assert 0.8 * budget < frame.report.splats_drawn <= budget


def test_erased_splats_cost_no_budget(engine, scan):
    placements = [Placement(scan, kept=NO_SPLAT.then((Combine.ADD, box(yard.PILLAR, (0.2, 0.2, 0.32)))))]
    full, budgeted = (engine.render(placements, VIEW, quality) for quality in (FULL, Quality(2300)))
    assert full.report.splats_drawn == 2000
    assert_close(budgeted.color, full.color, 50)


def test_separated_parts_add_up_to_the_whole(engine, scan):
    parts = [Placement(scan, key=0, kept=without(SKY)), Placement(scan, key=1, kept=without(SKY).inverted())]
    whole, both = (engine.render(each, VIEW, FULL) for each in ([Placement(scan)], parts))
    assert both.report.splats_drawn == whole.report.splats_drawn
    assert_close(both.color, whole.color, 60)


def test_a_viewport_goes_from_edit_to_edit_with_no_gap(engine, scan):
    step, seen = stepper(engine, 0), []

    def show(placement):
        def watched():
            status = step([placement], VIEW, Quality(10**6))
            seen.append(pixels(engine.viewports[0].layer.read()))
            return status

        seen.clear()
        settle(engine, watched)
        return engine.viewports[0].layer.read()

    whole = pixels(show(Placement(scan)))
    for kept in (without(SKY), without(SKY, box(yard.PILLAR, (0.2, 0.2, 0.32))), None):
        picture = show(placement := Placement(scan, kept=kept))
        assert min(each["green"] for each in seen) > 0.9 * whole["green"]
        engine.close_viewports()
        assert_close(picture, engine.render([placement], VIEW, FULL).color, 45)
        show(placement)


@pytest.mark.picture
def test_marks_colour_the_selected_and_the_erased_splats(engine, tmp_path):
    random = np.random.default_rng(0)
    places = np.column_stack([*np.divmod(random.permutation(144), 12), np.full(144, 5.5)]) - 5.5
    scan = engine.open(str(write_sog(tmp_path / "grey.sog", Splats(places, 0.25, 0.5, sh=np.zeros((3, 3))))))
    marks = (
        NO_SPLAT.then((Combine.ADD, box((-4, 0, 0), (2, 9, 1)))),
        NO_SPLAT.then((Combine.ADD, box((4, 0, 0), (2, 9, 1)))),
    )
    view = camera((0, 0, 6), size=(132, 132), fov_y=90)
    settle(engine, stepper(engine, 0, [Placement(scan, marks=marks)], view, Quality(10**6)))
    centres = engine.viewports[0].layer.read()[5::11, 5::11]
    expected = np.repeat([(0.925, 0.545, 0.125), (0.5, 0.5, 0.5), (0.75, 0.15, 0.4)], 4, axis=0)
    assert centres[..., :3] / centres[..., 3:] == pytest.approx(np.tile(expected, (12, 1, 1)), abs=0.02)


@pytest.mark.picture
def test_each_part_of_a_grade_does_what_it_says(engine, tmp_path):
    placement = Placement(
        engine.open(str(write_sog(tmp_path / "one.sog", Splats((0, 0, 0), 2, (0.7, 0.4, 0.3)))))
    )

    def shown(**grade):
        middle = engine.render([replace(placement, look=Look(Grade(**grade)))], camera(), FULL).color[32, 48]
        return pytest.approx(middle[:3] / middle[3], abs=0.005)

    assert shown(saturation=0) == [0.2126 * 0.7 + 0.7152 * 0.4 + 0.0722 * 0.3] * 3
    assert shown(contrast=2) == [0.9, 0.3, 0.1]
    assert shown(black_point=0.3, white_point=0.7) == [1, 0.25, 0]
    warm, cool = (shown(temperature=kelvin).expected / (0.7, 0.4, 0.3) for kelvin in (10_000, 4000))
    assert warm[0] > 1.05 > 0.95 > warm[2] and cool[0] < 0.95 < 1.05 < cool[2]
