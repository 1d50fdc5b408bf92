"""Helpers that make small scenes, alter them and compare what they decode to."""

import io
import json
from contextlib import contextmanager
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image

from splat_addon.core.chunk import unpack
from splat_addon.core.errors import SplatError
from splat_addon.formats.opening import open_asset
from tests.support.sog_writer import random_splats, write_streamed


def small_scene(folder, seed=0, count=40, **options):
    """Three leaves in a row, with two levels; chunks 0_0, 0_1, 1_0 and 1_1."""
    fine = [random_splats(count, seed + leaf, (3 * leaf, 0, 0), bands=1) for leaf in range(3)]
    return write_streamed(folder, [[run, run[::4]] for run in fine], leaves_per_chunk=2, **options)


def all_rows(source, read_options):
    chunk = source.load(read_options)
    return unpack(chunk, np.arange(chunk.coding.count))


def decoded(location, read_options):
    """The rows of a scene's first chunk."""
    return all_rows(open_asset(str(location), read_options).chunks[0], read_options)


def content(location, read_options):
    """Everything that a scene holds, in a form that == compares."""
    scene = open_asset(str(location), read_options)
    arrays = list(astuple(scene.layout)[:5])
    for source in scene.chunks:
        source.fingerprint(read_options)
        arrays += astuple(all_rows(source, read_options))
    return [array.tobytes() for array in arrays]


def refusal(location, read_options):
    with pytest.raises(SplatError) as caught:
        content(location, read_options)
    message = str(caught.value)
    assert message.isprintable()
    return message


def files_of(folder, prefix=""):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {prefix + path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def first_leaf(manifest):
    return manifest["tree"]["children"][0]


@contextmanager
def editing(path):
    document = json.loads(path.read_text())
    yield document
    path.write_text(json.dumps(document))


@contextmanager
def editing_pixels(path):
    """Yields uint8 (pixels, 4)."""
    pixels = np.array(Image.open(io.BytesIO(path.read_bytes())).convert("RGBA"))
    yield pixels.reshape(-1, 4)
    Image.fromarray(pixels).save(path, lossless=True, exact=True)


def save_again(path, mode="RGBA", target=None, **options):
    Image.open(io.BytesIO(path.read_bytes())).convert(mode).save(target or path, **options)


def check_chunks(asset, read_options):
    return [source.problems(read_options) for source in asset.chunks]
