"""The box that frames a scene holds most of it and ignores what lies far off."""

import numpy as np
import pytest

from splat_addon.building.opening import open_with_outline
from tests.support.sog_writer import Splats, join, random_splats, write_sog, write_streamed


def bounds(path, read_options):
    return open_with_outline(str(path), read_options, "+Z", False, lambda _: None)[1].bounds


@pytest.mark.parametrize("streamed", [False, True])
def test_floaters_and_sky_are_ignored(tmp_path, read_options, streamed):
    splats = join([random_splats(2000, centre=(10, 0, 0)), random_splats(300, radius=500)])
    leaves = [[splats[::2], splats[::8]], [splats[1::2]]]
    path = write_streamed(tmp_path / "a", leaves) if streamed else write_sog(tmp_path / "a.sog", splats)
    np.testing.assert_allclose(bounds(path, read_options), [[9, -1, -1], [11, 1, 1]], atol=0.2)


def test_a_long_scene_is_covered_although_few_chunks_are_read(tmp_path, read_options):
    manifest = write_streamed(
        tmp_path / "a", [[random_splats(20, x, (2 * x, 0, 0))] for x in range(12)], leaves_per_chunk=1
    )
    for index in range(4, 12):
        (manifest.parent / f"0_{index}" / "meta.json").unlink()
    np.testing.assert_allclose(bounds(manifest, read_options), [[-1, -1, -1], [23, 1, 1]], atol=1.1)


def test_one_splat_or_none_still_gives_a_box(tmp_path, read_options):
    one = write_sog(tmp_path / "one.sog", Splats([1, 2, 3], scale=0.5))
    np.testing.assert_allclose(bounds(one, read_options), [[0.5, 1.5, 2.5], [1.5, 2.5, 3.5]], atol=1e-4)
    assert bounds(write_streamed(tmp_path / "none", []), read_options).tolist() == [[-1] * 3, [1] * 3]


def test_a_row_hierarchy_is_framed_like_the_same_scene_in_leaves(shared_data, read_options):
    leaves = bounds(shared_data / "streamed" / "playbot-errors", read_options)
    np.testing.assert_allclose(bounds(shared_data / "rad" / "playbot.rad", read_options), leaves, atol=0.1)
