"""Long lenses, survey coordinates, and GPUs that do not keep a float's bits."""

from dataclasses import replace

import numpy as np
import pytest

from splat_addon.core.placement import Crop, Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from tests.support import SAMPLE
from tests.support.pictures import assert_close
from tests.support.rad_writer import write_rad
from tests.support.sog_writer import Splats, random_splats, write_sog, write_streamed
from tests.support.worlds import camera

pytestmark = [pytest.mark.gpu, pytest.mark.picture]

POSE = look_at((0.3, 0.2, 6), (0.3, 0.2, 0), (0, 1, 0))
PLACES = [(500_000, 4_000_000, 100), (-2_694_045, -4_293_642, 3_857_878)]


def draw(engine, path, view, quality=None, **options):
    placement = Placement(engine.open(str(path)), **options)
    return engine.render([placement], view, quality or Quality()).color


@pytest.mark.parametrize("budget", [None, 100])
@pytest.mark.parametrize(
    "wide",
    [
        View.perspective(POSE, (640, 400), 23),
        View.orthographic(POSE, (640, 400), 2.4),
        View.equirectangular(POSE, (6400, 3200)),
    ],
    ids=lambda view: view.projection.name,
)
def test_a_long_lens_gives_a_crop_of_the_wide_picture(engine, tmp_path, wide, budget):
    """No splat has its centre in the narrow picture, and each is many times its size."""
    wide = replace(wide, width=640, height=400, centre=(320, 200))
    centres = [(x, y, 0.01 * (x + 3 * y)) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    colours = random_splats(9).color
    leaves = [
        [Splats(centre, (0.6, 0.5, 0.01), colour)] for centre, colour in zip(centres, colours, strict=True)
    ]
    path = write_streamed(tmp_path, leaves)
    expected = draw(engine, path, wide)[190:210, 304:336]
    assert expected[..., 3].min() > 0.9
    narrow = replace(wide, width=32, height=20, centre=(16, 10))
    assert_close(draw(engine, path, narrow, Quality(budget)), expected, 55)


def cloud(centre):
    """Sizes and positions on coarse grids, so that every format holds them exactly at any place."""
    splats = random_splats(600, radius=3)
    return replace(splats, position=np.round(splats.position * 2) / 2 + centre, scale=0.06)


def looking_at(centre):
    return camera(np.add(centre, (1.03, 2.01, 9.02)), centre, (192, 128))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", ["sog", "rad"])
def test_survey_coordinates_in_a_file_give_the_local_picture(engine, tmp_path, kind, place):
    def picture(centre):
        path = tmp_path / f"{centre[0]}.{kind}"
        write_sog(path, cloud(centre)) if kind == "sog" else write_rad(path, cloud(centre))
        crop = np.eye(4)
        crop[:3, 3] = np.add(centre, 0.02)
        return draw(engine, path, looking_at(centre), crops=(Crop(crop, keep_inside=False),))

    local = picture((0, 0, 0))
    assert local[..., 3].mean() > 0.02
    assert_close(picture(place), local, 55)


def test_chunks_on_two_continents_are_each_exact_in_slabs(engine, limit, tmp_path):
    def leaf(centre):
        splats = random_splats(60_000, centre=centre, radius=3)
        return [replace(splats, scale=0.02)[np.argsort(splats.position[:, 2])]]

    def from_above(centre):
        return replace(camera(np.add(centre, (0, 0, 9.02)), centre), far=99)

    expected = draw(engine, write_streamed(tmp_path / "local", [leaf((0, 0, 0))]), from_above((0, 0, 0)))
    limit(1)
    path = write_streamed(tmp_path / "far", list(map(leaf, PLACES)), leaves_per_chunk=1)
    for place in PLACES:
        frame = engine.render([Placement(engine.open(str(path)))], from_above(place), Quality())
        assert frame.report.passes > 2
        assert_close(frame.color, expected, 40)


def test_gathered_positions_keep_their_precision(engine, tmp_path):
    splats = random_splats(50, centre=PLACES[0])
    placement = Placement(engine.open(str(write_sog(tmp_path / "far.sog", splats))))
    (rows,) = engine.extract([placement], looking_at(PLACES[0]), Quality())
    np.testing.assert_allclose(rows.position, splats.position, rtol=0, atol=1e-4)


@pytest.mark.parametrize("budget", [None, 40_000])
def test_uploads_need_no_denormals_and_no_nans(engine, monkeypatch, budget):
    from splat_addon.render import textures

    view = View.perspective(look_at((3, -14, 45), (0, -4, 0), (0, -1, 0)), (160, 90), 40)
    expected = draw(engine, SAMPLE, view, Quality(budget), finest_level=1)
    engine.retain(["nothing"])
    uploads = []

    def texture(self, use, size, texels, data=None, real=textures.GpuMemory.texture):
        if data is not None:
            data = np.array(data, np.float32)
            data[np.abs(data) < np.finfo(np.float32).tiny] = 0
            data[np.isnan(data)] = np.nan
            uploads.append(use)
        return real(self, use, size, texels, data)

    monkeypatch.setattr(textures.GpuMemory, "texture", texture)
    np.testing.assert_array_equal(draw(engine, SAMPLE, view, Quality(budget), finest_level=1), expected)
    assert {"staging", "list"} <= set(uploads)
