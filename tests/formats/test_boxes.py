"""A manifest's boxes must hold the splats of their leaves."""

import numpy as np
import pytest

from splat_addon.core.errors import SplatError
from splat_addon.formats.opening import open_asset
from splat_addon.streaming.decoding import decode
from tests.formats.scenes import check_chunks, editing, first_leaf
from tests.support.sog_writer import random_splats, write_streamed


def problems(manifest, read_options):
    return [
        text
        for found in check_chunks(open_asset(str(manifest), read_options), read_options)
        for text in found
    ]


@pytest.mark.parametrize(("end", "axis", "change"), [("min", 0, 0.5), ("max", 1, -0.5), ("max", 2, -1.5)])
def test_the_check_names_each_chunk_whose_splats_stick_out(manifest, read_options, end, axis, change):
    assert not problems(manifest, read_options)
    with editing(manifest) as document:
        first_leaf(document)["bound"][end][axis] += change
    found = problems(manifest, read_options)
    assert "0_0" in found[0]
    assert all("row 0 lies outside its leaf's bound" in text for text in found)


def test_a_chunk_in_the_cache_is_checked_against_a_new_manifest(manifest, read_options):
    decode(open_asset(str(manifest), read_options).chunks[0], read_options)
    with editing(manifest) as document:
        first_leaf(document)["bound"]["max"][0] -= 1
    with pytest.raises(SplatError, match="outside its leaf's bound"):
        decode(open_asset(str(manifest), read_options).chunks[0], read_options)


@pytest.mark.parametrize("centre", [(0, 0, 0), (500_000, 4_000_000, 100)])
def test_rounding_is_no_fault(tmp_path, read_options, centre):
    """The tiny leaf's box is smaller than a step of its chunk's grid, and in single precision."""
    leaves = [[random_splats(20, centre=centre, radius=radius)] for radius in (1e-4, 500)]
    with editing(manifest := write_streamed(tmp_path, leaves)) as document:
        bound = first_leaf(document)["bound"]
        bound.update({end: np.float32(corner).tolist() for end, corner in bound.items()})
    assert not problems(manifest, read_options)


def test_splats_that_are_not_drawn_may_lie_anywhere(tmp_path, read_options):
    splats = random_splats(20)
    splats.position[7], splats.opacity[7] = 9, 0
    with editing(manifest := write_streamed(tmp_path, [[splats]])) as document:
        document["tree"]["bound"]["max"] = [1.2] * 3
    assert not problems(manifest, read_options)
