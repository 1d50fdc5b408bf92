from splat_addon.formats.opening import open_scene
from splat_addon.formats.scene import Access
from splat_addon.formats.summary import check_chunks
from tests.support import SAMPLE


def test_the_sample_is_small_sound_and_worth_streaming():
    assert sum(path.stat().st_size for path in SAMPLE.parent.rglob("*")) < 5_000_000
    scene = open_scene(str(SAMPLE), Access())
    leaves, levels = scene.layout.count.shape
    assert leaves >= 24
    assert levels >= 3
    assert not any(check_chunks(scene, Access()))
