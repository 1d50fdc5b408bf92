"""Pictures of tilesets, in final frames and in viewports."""

import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.common import drawn_spans, settle, stepper, wait_for_workers
from splat_addon.core.errors import SplatError
from splat_addon.core.placement import Crop, Placement, file_to_world
from splat_addon.core.quality import Foveation, Quality
from splat_addon.core.view import Occluder, View, look_at
from splat_addon.engine.fitting import ViewInputs
from splat_addon.engine.view_session import Use, ViewSession
from splat_addon.lod.pixel_mask import PixelMask
from tests.flat.helpers import exact, ply
from tests.support import tilesets
from tests.support.http_server import Server
from tests.support.pictures import assert_close
from tests.support.sog_writer import join, random_splats
from tests.support.tilesets import box, tile, write_glb, write_tileset
from tests.support.worlds import camera, patch

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def levels(tmp_path_factory):
    """Four levels of 256 splats a tile: red, green, blue and red again."""
    return tilesets.write_quadtree(tmp_path_factory.mktemp("levels"), 4, is_coloured=True)[0]


def render(engine, path, view, quality=None, **more):
    return engine.render([Placement(engine.open(str(path)), **more)], view, quality or Quality())


def drawn_tiles(engine):
    return [tile for spans in drawn_spans(engine, 0) for tile in np.unique(spans.chunk).tolist()]


@pytest.mark.parametrize(
    ("name", "source", "up", "eye"),
    [
        ("made-biker-explicit", "compressed/supersplat-biker.compressed.ply", "-Y", (2.5, -2, 0.8)),
        ("made-leica-implicit", "ply/brush-leica.ply", "-Y", (9, -12, 6)),
    ],
)
def test_a_published_tileset_looks_as_its_source(engine, shared_data, name, source, up, eye):
    folder = shared_data / "flat"
    asset, rows = engine.open(str(folder / "tiles" / name)), np.load(folder / "rows" / f"{name}.npz")
    # The tiler's own frame, in which the source's -Y is up.
    matrix = np.diag([-1.0, -1, 1, 1]) @ file_to_world(up)
    if asset.anchor:
        matrix = asset.anchor.from_ecef @ tilesets.on_the_globe(52.0875, 5.14, 45) @ matrix
    middle = np.zeros(3) if asset.anchor else np.median(rows["world_position"], axis=0)
    view = View.perspective(look_at(middle + eye, middle, (0, 0, 1)), (320, 240), 55)
    expected = render(engine, folder / source, view, matrix=matrix).color
    assert expected[..., 3].mean() > 0.05
    assert_close(engine.render([Placement(asset)], view, Quality()).color, expected, 36)


@pytest.mark.picture
def test_added_replaced_and_external_tiles_give_the_picture_of_one_file(engine, tmp_path):
    places = [(0, 0, 0), (-2, 1, 0), (2, 1, 0), (-2, -1, 0), (2, -1, 0), (0, 2, 1), (0, -2, 1)]
    parts = [random_splats(150, seed, place, bands=seed % 3) for seed, place in enumerate(places)]
    for number, part in enumerate(parts):
        write_glb(tmp_path / f"{number}.glb", part)
    write_glb(tmp_path / "coarse.glb", patch((0, 0, 2), 8, 8))
    everywhere, moved = box((0, 0, 0), 4), np.eye(4)
    moved[:3] = [(0, -2, 0, 1), (2, 0, 0, 0), (0, 0, 2, 3)]
    inner = [
        tile(box(places[3], 1), "../3.glb"),
        tile(everywhere, children=[tile(box(places[4], 1), "../4.glb")]),
    ]
    back = np.linalg.inv(moved).T.ravel().tolist()
    write_tileset(tmp_path / "in" / "set", tile(everywhere, "../2.glb", inner, refine="ADD", transform=back))
    replacing = [
        tile(box(places[1], 1), "1.glb"),
        tile(box((0, 0, 0), 4), "in/set", transform=moved.T.ravel().tolist()),
        tile(everywhere, contents=[{"uri": "5.glb"}, {"url": "6.glb"}]),
    ]
    root = tile(
        everywhere, "0.glb", [tile(everywhere, "coarse.glb", replacing, refine="REPLACE")], refine="ADD"
    )
    path = write_tileset(tmp_path / "tileset.json", root)
    padded = [
        replace(part, sh=np.pad(part.sh, ((0, 0), (0, 8 - part.sh.shape[1]), (0, 0)))) for part in parts
    ]
    (tmp_path / "one.ply").write_bytes(ply(exact(join(padded))))
    expected = render(engine, tmp_path / "one.ply", view := camera()).color
    for quality in (Quality(), Quality(2000), Quality(2000, "distance")):
        assert_close(render(engine, path, view, quality).color, expected, 45)
    step = stepper(engine, 0, [Placement(engine.open(path))], view, Quality(2000))
    settle(engine, step)
    assert_close(engine.viewports[0].layer.read(), expected, 45)


@pytest.mark.parametrize("budget", [256, 1000, 1100, 5000, 20_000])
def test_a_budget_holds_and_leaves_no_hole(engine, levels, budget):
    frame = render(engine, levels, camera((0, -3, 5)), Quality(budget))
    assert min(budget, 10_000) / 5 < frame.report.splats_drawn <= budget
    assert frame.color[2:40, 20:76, 3].min() > 0.9


def test_the_search_of_a_seam_stops_at_tiles_whose_error_is_under_a_pixel(engine, levels):
    # From here the root's error is 3.4 pixels, so the third of four levels has less than one.
    placements, view = [Placement(engine.open(levels))], camera((0, 0, 10))
    everywhere = PixelMask(np.ones((view.height, view.width), bool))
    inputs = ViewInputs(placements, view, Quality(1_000_000), only=everywhere)
    found, _ = engine.run_frame(
        (view, placements), lambda f: f.loader.run(ViewSession(Use.EXTRACT), inputs, None), lambda _: None
    )
    assert found.splats == 16 * 256


def test_too_small_a_budget_is_refused_and_a_viewport_shows_a_sample(engine, levels):
    with pytest.raises(SplatError, match="would leave holes"):
        render(engine, levels, camera(), Quality(50))
    status = settle(engine, stepper(engine, 0, [Placement(engine.open(levels))], camera(), Quality(50)))
    assert status.partial and 25 <= status.splats_drawn <= 50


@pytest.mark.parametrize("budget", [None, 50_000])
def test_maximum_error_stops_refinement(engine, levels, budget):
    # The root's error is half a unit, which is 3.4 pixels from here.
    for pixels, level in ((4, 0), (2, 1), (1, 2), (0.5, 3)):
        colour = render(engine, levels, camera(), Quality(budget, max_error_pixels=pixels)).color[32, 48, :3]
        assert colour == pytest.approx(tilesets.level_colour(level), abs=0.03)


def test_detail_goes_to_what_is_near_seen_and_looked_at(engine, tmp_path):
    path = tilesets.write_quadtree(tmp_path, 3, is_coloured=True)[0]
    placements, view = [Placement(engine.open(path))], camera()

    def finest_side(view, quality, occluder=None):
        blue = engine.render(placements, view, quality, occluder).color[..., 2] > 0.6
        return np.nonzero(blue)[1].mean() > 48

    for is_right in (False, True):
        assert finest_side(camera((10 * is_right - 5, 0, 6)), Quality(2600)) == is_right
        assert (
            finest_side(view, Quality(2600, foveation=Foveation(20, 0, (float(is_right), 0.5)))) == is_right
        )
        wall = np.where((np.arange(96) < 56) if is_right else (np.arange(96) > 40), 1, np.inf)
        assert (
            finest_side(view, Quality(1500), Occluder(np.tile(wall, (64, 1)).astype(np.float32))) == is_right
        )


def test_only_the_tiles_in_view_and_within_the_crop_are_read(engine, levels):
    asset = engine.open(levels)
    crop = Crop(np.array([(0.4, 0, 0, 3.5), (0, 0.4, 0, 3.5), (0, 0, 1, 0), (0, 0, 0, 1)]))
    engine.render([Placement(asset, crops=(crop,))], camera(), Quality())
    assert len(engine.chunks.of(asset).decoded) == 1
    engine.render([Placement(asset)], camera((-3.5, -3.5, 0.5), (-3.5, -3.5, 0)), Quality())
    assert len(engine.chunks.of(asset).decoded) <= 10


def test_a_broken_tile_fails_a_frame_and_leaves_a_viewport_its_parent(engine, tmp_path):
    path = tilesets.write_quadtree(tmp_path, 3, is_coloured=True)[0]
    (tmp_path / "2" / "0-0.glb").write_bytes(b"glTF")
    with pytest.raises(SplatError, match=r"0-0\.glb: the file is truncated"):
        render(engine, path, camera())
    step = stepper(engine, 0, [Placement(engine.open(path))], camera(), Quality(10_000))
    deadline = time.monotonic() + 30
    while step().splats_drawn != 13 * 256:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert "0-0.glb" in " ".join(step().messages)
    assert engine.viewports[0].layer.read()[10:54, 26:70, 3].min() > 0.9


def test_a_flight_over_a_slow_and_failing_server(engine, limit, tmp_path):
    tilesets.write_quadtree(tmp_path, 5, side=12, width=32)
    limit(3)
    with Server(tmp_path, delay=0.02) as server:
        for number, file in enumerate(sorted(tmp_path.glob("[1-4]/*"))):
            server.script[f"{file.relative_to(tmp_path)}"] = [[], [503], ["drop"]][number % 3]
        asset = engine.open(server.url("tileset.json"))
        step, tree, deepest = stepper(engine, 0, [Placement(asset)], quality=Quality(3000)), asset.layout, 0
        views = [camera((x, x / 3, 3), (x, x / 3, 0)) for x in np.linspace(-10, 10, 90)]
        settle(engine, lambda: step(views[0]), 100_000)
        for view in [*views, views[0], views[45]]:
            status = step(view, navigating=True)
            assert status.splats_drawn <= 3000 and engine.usage().gpu_bytes <= 3 << 20
            assert engine.viewports[0].layer.read()[..., 3].min() > 0.7, "there is a hole"
            drawn = below = np.array(drawn_tiles(engine))
            while len(below := tree.children(below)[0]):
                assert not np.isin(below, drawn).any(), "a parent is drawn with what replaces it"
            deepest += bool((tree.child_count[drawn] == 0).any())
            time.sleep(0.02)
        assert deepest > 5 and {503} < {request.status for request in server.requests}
        wait_for_workers(engine)
        asked = {request.path for request in server.requests}
        assert len(asked) < len(list(tmp_path.glob("*/*"))) / 2


def test_loads_that_leave_the_view_are_cancelled(engine, tmp_path):
    leaves = [tile(box((x, 0, 0), 1), f"{x}.glb") for x in (*range(0, 60, 2), 1000)]
    for x in (*range(0, 60, 2), 1000):
        write_glb(tmp_path / f"{x}.glb", patch((x, 0, 0), 4))
    write_glb(tmp_path / "top.glb", patch((0, 0, 0), 4))
    write_tileset(tmp_path / "tileset.json", tile(box((500, 0, 0), 501), "top.glb", leaves, refine="ADD"))
    with Server(tmp_path, delay=0.2) as server:
        step = stepper(engine, 0, [Placement(engine.open(server.url("tileset.json")))], quality=Quality(9000))
        while len(server.requests) < 4:
            step(camera((30, 0, 80), (30, 0, 0)))
        status = settle(engine, lambda: step(camera((1000, 0, 5), (1000, 0, 0))), 100_000)
        assert status.splats_drawn == 16 and len(server.requests) < 16
