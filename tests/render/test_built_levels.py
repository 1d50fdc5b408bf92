"""Flat files, all the way to pixels."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ply_writer import write_ply
from splat_addon.core.chunk import unpack
from splat_addon.core.placement import Placement
from splat_addon.core.quality import ALLOCATORS, Quality
from splat_addon.core.view import View, look_at
from splat_addon.formats.opening import open_asset
from tests.flat.helpers import some_splats
from tests.support.pictures import assert_close, psnr
from tests.support.sog_writer import random_splats, write_sog

pytestmark = [pytest.mark.gpu, pytest.mark.picture]

VIEW = View.perspective(look_at((1, -4, 1), (0, 0, 0), (0, 0, 1)), (96, 96), 50)


def test_a_ply_gives_the_picture_of_the_sog_with_the_same_splats(engine, tmp_path):
    sog = str(write_sog(tmp_path / "a.sog", random_splats(3000, bands=3)))
    options = engine.chunks.options
    ply = str(
        write_ply(
            tmp_path / "a.ply", unpack(open_asset(sog, options).chunks[0].load(options), np.arange(3000))
        )
    )
    expected, finest, complete = (
        engine.render([Placement(engine.open(*call))], VIEW, Quality()).color
        for call in ([sog], [ply], [ply, 1])
    )
    assert expected.std() > 0.1
    assert_close(finest, expected, 55)
    assert np.array_equal(finest, complete)


def test_a_needle_keeps_an_angle_and_a_length_that_bytes_cannot_hold(engine, tmp_path):
    # Hidden splats of every size fill the tables.
    splats = replace(
        some_splats(2000, bands=0), scale=np.geomspace(1e-8, 1e3, 6000, dtype="f4").reshape(-1, 3)
    )
    splats.opacity[:], splats.opacity[0], splats.position[0] = 0, 1, 0
    half = np.arcsin(0.97 / 127.5 / 2**0.5 * 10.5)
    splats.scale[0], splats.rotation_wxyz[0] = (0.4321, 0.004, 0.004), (np.cos(half), 0, 0, np.sin(half))
    view = View.orthographic(look_at((0, 0, 5), (0, 0, 0), (0, 1, 0)), (512, 512), 4)
    alpha = engine.render(
        [Placement(engine.open(str(write_ply(tmp_path / "a.ply", splats))))], view, Quality()
    ).color[..., 3]
    y, x = np.indices(alpha.shape) - 255.5
    assert np.average(x * y, weights=alpha) / np.average(x * x, weights=alpha) == pytest.approx(
        np.tan(2 * half), abs=1e-3
    )
    along = x * np.cos(2 * half) + y * np.sin(2 * half)
    across = y * np.cos(2 * half) - x * np.sin(2 * half)
    squared = along**2 / ((0.4321 * 128) ** 2 + 0.3) + across**2 / ((0.004 * 128) ** 2 + 0.3)
    assert alpha.sum() == pytest.approx((np.exp(-squared / 2) - np.exp(-4.5)).clip(0).sum(), rel=0.01)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_each_allocator_gains_from_built_levels(engine, tmp_path, allocator):
    splats = some_splats(8000, bands=0)
    splats = replace(splats, f_dc=splats.position.astype("f4"), scale=splats.scale / 2)
    placed = [Placement(engine.open(str(write_ply(tmp_path / "a.ply", splats)), 1))]
    full, *frames = (engine.render(placed, VIEW, Quality(budget, allocator)) for budget in (None, 1000, 4000))
    assert [(f.report.allocator, f.report.warnings) for f in frames] == [(allocator, [])] * 2
    assert frames[0].report.splats_drawn <= 1000
    assert 20 < psnr(frames[0].color, full.color) < psnr(frames[1].color, full.color) - 2
