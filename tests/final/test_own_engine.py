"""The Splat Stream render engine."""

import numpy as np
import pytest

from tests.final.checks import read_passes

pytestmark = pytest.mark.gpu


def test_a_known_plane_is_at_its_known_depth(stage, card, tmp_path):
    scene = stage.new_shot("SPLAT_STREAM")
    stage.add_splats(card, location=(0, 1.25, 0))
    stage.add_cube(location=(0, -2, 0))
    scene.render.film_transparent = True
    scene.render.image_settings.media_type = "MULTI_LAYER_IMAGE"
    passes = read_passes(stage.render_to(tmp_path / "frame.exr"))
    card_pixels, corner = np.s_[18:46, 34:62], np.s_[:8, :8]
    np.testing.assert_allclose(passes["ViewLayer.Depth.Z"][card_pixels], stage.DISTANCE + 1.25, atol=0.002)
    assert (passes["ViewLayer.Depth.Z"][corner] == 1e10).all()
    for alpha in ("ViewLayer.Combined.A", "ViewLayer.Opacity.X"):
        assert passes[alpha][card_pixels].min() > 0.98
        assert passes[alpha][corner].max() == 0
    color = [passes[f"ViewLayer.Combined.{channel}"][32, 48] for channel in "RGB"]
    np.testing.assert_allclose(color, stage.linear(stage.CARD_COLOR), atol=0.015)


def test_a_holdout_scan_cuts_the_others(stage, card, picture):
    stage.new_shot("SPLAT_STREAM")
    stage.add_splats(card, scale=(3, 3, 3))
    for x, y in ((-1.2, -1), (1.2, 1)):
        stage.add_splats(card, location=(x, y, 0), scale=(0.5, 0.5, 0.5), is_holdout=True)
    np.testing.assert_allclose(picture("RGBA")[32, (16, 48, 70), 3], (0, 1, 1), atol=0.02)


def test_full_detail_is_the_default_and_a_budget_is_kept(stage, row, picture):
    from splat_addon.blender.final import outcome

    scene = stage.new_shot("SPLAT_STREAM")
    scene.camera.location.y = -12
    scene.splat_stream.splat_budget = 1000
    stage.add_splats(row)
    picture()
    assert outcome.latest.reports[0]["splats_drawn"] == 6 * 600
    scene.splat_stream_render.use_full_detail, scene.splat_stream_render.splat_budget = False, 2000
    picture()
    assert 6 * 150 <= outcome.latest.reports[0]["splats_drawn"] <= 2000


def test_a_missing_scene_is_an_error(stage, card, tmp_path):
    stage.new_shot("SPLAT_STREAM")
    stage.add_splats(card).splat_stream.filepath = str(tmp_path / "gone.sog")
    with pytest.raises(RuntimeError, match="gone.sog"):
        stage.render_to(tmp_path / "frame.png")
    assert not (tmp_path / "frame.png").exists()
