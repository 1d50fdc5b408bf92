from splat_addon.core.asset import ReadOptions
from splat_addon.formats.opening import open_asset
from tests.formats.scenes import check_chunks
from tests.support import SAMPLE


def test_the_sample_is_small_sound_and_worth_streaming():
    assert sum(path.stat().st_size for path in SAMPLE.parent.rglob("*")) < 5_000_000
    scene = open_asset(str(SAMPLE), ReadOptions())
    leaves, levels = scene.layout.count.shape
    assert leaves >= 24
    assert levels >= 3
    assert not any(check_chunks(scene, ReadOptions()))
