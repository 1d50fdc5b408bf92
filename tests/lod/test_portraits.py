import numpy as np

from splat_addon.formats.opening import open_scene
from splat_addon.formats.scene import Access
from splat_addon.lod.measured import Comparison
from splat_addon.pipeline.engine import Engine
from splat_addon.streaming.portraying import portraits, sitting
from tests.support.sog_writer import write_streamed
from tests.support.worlds import patch


def write_scene(folder):
    """Level 1 is, leaf by leaf: level 0 again, a flat grey for speckles, the wrong colour."""
    same = patch((0, 0, 0), 48)
    leaves = [
        [same, same, patch((0, 0, 0), 8, colour=0.5)],
        [patch((3, 0, 0), 48), patch((3, 0, 0), 24, colour=0.5), patch((3, 0, 0), 8, colour=0.5)],
        [patch((6, 0, 0), 48, colour=0.0), patch((6, 0, 0), 24, colour=1.0), patch((6, 0, 0), 8, colour=0.0)],
    ]
    return str(write_streamed(folder, leaves, leaves_per_chunk=2))


def compare(scene, order):
    comparison = Comparison(scene.layout)
    for chunk in order:
        comparison.add(chunk, portraits(sitting(scene, chunk), Access()))
    return comparison


def test_errors_follow_the_pictures_and_not_the_counts(tmp_path):
    scene = open_scene(write_scene(tmp_path), Access())
    errors = compare(scene, range(len(scene.chunks))).measured.errors[..., 0]
    assert errors[0, 1] < 1e-4
    assert 1e-3 < errors[1, 1] < errors[2, 1] / 4
    assert errors[2, 2] < 1e-4


def test_the_order_of_arrival_does_not_matter_and_unasked_chunks_can_be_left_out(tmp_path):
    scene = open_scene(write_scene(tmp_path), Access())
    chunks = np.arange(len(scene.chunks))
    whole = compare(scene, chunks.tolist())
    np.testing.assert_array_equal(
        whole.measured.errors, compare(scene, chunks[::-1].tolist()).measured.errors
    )
    some = compare(scene, chunks[::2].tolist()).measured
    np.testing.assert_array_equal(whole.among(chunks % 2 == 0).errors, some.errors)
    assert np.isnan(some.errors).any()
    assert not np.isnan(some.errors).all()


def test_an_analysis_is_there_for_the_next_process(tmp_path):
    location = write_scene(tmp_path)
    first, second = Engine(), Engine()
    try:
        assert not first.library.shelf(first.open(location)).is_analysed
        assert list(first.analyze(first.open(location)))[-1] == (6, 6)
        measured = second.library.shelf(second.open(location)).known.measured
        assert np.isfinite(measured.errors).all()
        assert not second.library.workers.process_ids
    finally:
        first.close()
        second.close()
