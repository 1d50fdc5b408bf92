import numpy as np
import pytest

from benchmarks import common
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from tests.support.pictures import assert_close, load_picture

pytestmark = [pytest.mark.gpu, pytest.mark.picture]


def render(engine, name, quality):
    reference = common.references()[name]
    return engine.render(
        [Placement(engine.open(str(common.scene_path(reference))))], common.view_of(reference), quality
    )


@pytest.mark.parametrize("family", ["v1", "v2", "v3", "playbot", "breig"])
def test_full_detail_matches_the_converters_pictures(engine, shared_data, family):
    references = {name: view for name, view in common.references().items() if name.startswith(family)}
    assert references
    for name, reference in references.items():
        color = render(engine, name, Quality()).color
        assert_close(np.clip(color[::-1, :, :3], 0, 1), load_picture(shared_data / reference["picture"]), 45)


def test_breig_keeps_within_both_budgets_and_auto_beats_distance(engine, limit, shared_data):
    limit(64)
    decibels = {}
    for allocator in ("auto", "distance"):
        frame = render(engine, "breig-1", Quality(500_000, allocator))
        assert 400_000 < frame.report.splats_drawn <= 500_000
        assert frame.report.gpu_bytes_peak <= frame.report.vram_budget_bytes == 64 << 20
        decibels[allocator] = common.decibels(
            common.squared_error(frame.color, common.references()["breig-1"])
        )
    assert decibels["auto"] > max(25.5, decibels["distance"] + 3)


def test_a_resident_splat_costs_at_most_32_bytes_and_16_spare_ones_on_a_gpu(engine, shared_data):
    frame = render(engine, "breig-0", Quality())
    target = 960 * 540 * 16
    spare = 0 if engine.renderer.suits_software else 16
    assert (frame.report.gpu_bytes_peak - target) / frame.report.splats_drawn <= 32 + spare
