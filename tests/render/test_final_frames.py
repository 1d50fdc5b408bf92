import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.unreliable import unreliable
from splat_addon.core.asset import ReadOptions
from splat_addon.core.disk_cache import DiskCache
from splat_addon.core.errors import SplatError
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, Window, look_at
from tests.support import SAMPLE
from tests.support.pictures import assert_close
from tests.support.worlds import WALL, camera, write_patches

pytestmark = [pytest.mark.gpu, pytest.mark.picture]

POSE = look_at((3, -14, 45), (0, -4, 0), (0, -1, 0))
VIEWS = {
    "perspective": View.perspective(POSE, (160, 90), 40),
    "from above": View.orthographic(look_at((0, -50, 0), (0, 0, 0), (0, 0, 1)), (160, 90), 60),
    "panorama": View.equirectangular(look_at((0, -12, 0), (0, -12, 1), (0, -1, 0)), (128, 64)),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_full_detail_under_a_small_budget_is_the_unbounded_picture(engine, limit, view):
    placements = [Placement(engine.open(str(SAMPLE)))]
    unbounded = engine.render(placements, view, Quality(), depth=True)
    limit(2)
    frame = engine.render(placements, view, Quality(), depth=True)
    assert frame.report.passes > 3
    assert frame.report.gpu_bytes_peak <= 2 << 20
    assert_close(frame.color, unbounded.color, 55)
    solid = unbounded.color[..., 3] > 0.5
    np.testing.assert_allclose(frame.depth[solid], unbounded.depth[solid], rtol=1e-2)


def test_a_flat_wall_with_palettes_is_drawn_in_tiles(engine, limit, tmp_path):
    placements = [Placement(engine.open(write_patches(tmp_path, WALL, (64, 8), bands=1, leaves_per_chunk=1)))]
    unbounded = engine.render(placements, camera(), Quality())
    limit(1)
    frame = engine.render(placements, camera(), Quality())
    assert frame.report.passes > 1
    assert_close(frame.color, unbounded.color, 55)


def test_an_8k_frame_fits_a_small_budget(engine, limit, wall_path):
    limit(64)
    placements, view = (
        [Placement(engine.open(wall_path), finest_level=2)],
        camera((0, 0, 40), size=(7680, 4320)),
    )
    frame = engine.render(placements, view, Quality())
    assert frame.report.gpu_bytes_peak <= 64 << 20
    across_seams = engine.render(placements, view, Quality(), window=Window(3740, 2060, 200, 200)).color
    assert across_seams[..., 3].min() > 0.5
    assert_close(frame.color[2060:2260, 3740:3940], across_seams, 55)


def test_a_frame_does_not_depend_on_what_was_loaded_before(engine, limit, tmp_path):
    limit(256, options=ReadOptions(DiskCache(tmp_path)))
    placements, quality = [Placement(engine.open(str(SAMPLE)))], Quality(30_000)
    cold = engine.render(placements, VIEWS["perspective"], quality).color
    engine.render(placements, VIEWS["from above"], Quality())
    np.testing.assert_array_equal(engine.render(placements, VIEWS["perspective"], quality).color, cold)


@pytest.mark.parametrize("allocator", ["auto", "distance"])
def test_a_splat_budget_below_the_coarsest_levels_fails(engine, wall_path, allocator):
    with pytest.raises(SplatError, match="would leave holes"):
        engine.render([Placement(engine.open(wall_path))], camera(), Quality(200, allocator))


@pytest.mark.parametrize("allocator", ["auto", "distance"])
def test_coarsest_levels_that_outgrow_vram_are_still_drawn_whole(engine, limit, wall_path, allocator):
    placements = [Placement(engine.open(wall_path), coarsest_level=0)]
    unbounded = engine.render(placements, camera(), Quality())
    limit(1)
    assert_close(engine.render(placements, camera(), Quality(100_000, allocator)).color, unbounded.color, 55)


def test_a_missing_chunk_fails_the_frame_even_after_it_was_loaded(engine, wall_path, tmp_path):
    folder = shutil.copytree(Path(wall_path).parent, tmp_path / "wall")
    engine.render([Placement(engine.open(str(folder)))], camera(), Quality())
    (folder / "0_1" / "scales.webp").unlink()
    with pytest.raises(SplatError, match="0_1.scales.webp"):
        engine.render([Placement(engine.open(str(folder)))], camera(), Quality())


def test_workers_that_die_do_not_cost_the_frame(engine, wall_path, tmp_path):
    scene = engine.open(wall_path)
    dying = engine.render([Placement(unreliable(scene, tmp_path, 0, dies=True))], camera(), Quality())
    assert sum(tally.stat().st_size - 1 for tally in tmp_path.iterdir()) >= 3
    np.testing.assert_array_equal(dying.color, engine.render([Placement(scene)], camera(), Quality()).color)


@pytest.mark.parametrize("cache_bytes", [0, 400_000], ids=["no cache", "room for one chunk"])
def test_a_useless_cache_and_little_ram_cost_only_speed(
    engine, limit, wall_path, tmp_path, monkeypatch, cache_bytes
):
    expected = engine.render([Placement(engine.open(wall_path))], camera(), Quality()).color
    engine.assets.forget(wall_path)
    engine.retain([wall_path])
    limit(64, options=ReadOptions(DiskCache(tmp_path, cache_bytes)))
    monkeypatch.setattr("splat_addon.streaming.chunk_store.RAM_LIMIT_BYTES", 100_000)
    scene = engine.open(wall_path)
    np.testing.assert_array_equal(engine.render([Placement(scene)], camera(), Quality()).color, expected)
    assert engine.chunks.of(scene).ram_bytes < 12 * 4096 * 20


def test_a_failed_allocation_halves_the_budget_and_the_frame_goes_on(
    engine, limit, wall_path, monkeypatch, gpu_context
):
    import bpy

    if gpu_context == "VULKAN" and bpy.app.version < (5, 3):
        pytest.skip("this back end refuses no size")
    placements = [Placement(engine.open(wall_path))]
    expected = engine.render(placements, camera(), Quality()).color
    limit(800)
    memory, real, refusals = engine.renderer.memory, engine.renderer.memory.texture, [(70_000, 1)]
    # The driver really refuses a texture this wide.
    monkeypatch.setattr(
        memory, "texture", lambda use, size, *rest: real(use, refusals.pop() if refusals else size, *rest)
    )
    frame = engine.render(placements, camera(), Quality())
    assert frame.report.vram_budget_bytes == 400 << 20
    assert "halved" in frame.report.warnings[0]
    np.testing.assert_array_equal(frame.color, expected)


@pytest.mark.parametrize("allocator", ["auto", "distance"])
def test_a_splat_budget_below_the_coarsest_levels_is_refused_or_leaves_no_hole(engine, allocator):
    view = View.perspective(POSE, (320, 180), 40)
    placement = Placement(engine.open(str(SAMPLE)))
    coarsest, finest = (
        engine.render([each], view, Quality()) for each in (replace(placement, finest_level=3), placement)
    )
    is_solid, least = np.minimum(coarsest.color, finest.color)[..., 3] > 0.98, coarsest.report.splats_drawn
    refused = []
    for share in (0.3, 0.5, 0.7, 0.8, 0.9, 0.97):
        try:
            frame = engine.render([placement], view, Quality(int(least * share), allocator))
        except SplatError as error:
            assert "would leave holes" in str(error)
            refused.append(share)
        else:
            assert frame.report.splats_drawn <= least * share
            assert frame.color[is_solid, 3].min() >= 0.5
    assert 0.3 in refused
    assert (0.97 in refused) == (allocator == "distance")


def test_a_frame_reports_its_own_peak(engine, wall_path):
    placements = [Placement(engine.open(wall_path))]
    large, small = (engine.render(placements, camera(size=(side, side)), Quality()) for side in (1024, 32))
    assert small.report.gpu_bytes_peak < large.report.gpu_bytes_peak - (15 << 20)
