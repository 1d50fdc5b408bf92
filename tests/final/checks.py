"""What the pictures of `stage`'s shots must look like, whichever way they were rendered."""

import numpy as np

from tests.final.scans import VEIL_OPACITY
from tests.support.pictures import assert_close


def check_half_buried_cube(picture, with_mesh_card):
    is_cube = with_mesh_card[..., 0] > 0.9
    assert 0.1 < is_cube.mean() < 0.25
    assert_close(picture, with_mesh_card, 29)
    # The world is pure blue; neither the cube nor the card has more than 0.4 of it.
    assert picture[..., 2].max() < 0.42, "the world shows around the cube"
    between = (picture[..., 0] > 0.35) & (picture[..., 0] < 0.9)
    assert between.sum() > 50, "the cube's edge is not antialiased"


def check_meshes_around_a_veil(picture):
    """The veil's centre is the picture's. Its standard deviation is one unit, or 22 pixels."""
    for column, behind in ((40, (1, 0, 0)), (50, (0, 0, 1))):
        opacity = VEIL_OPACITY * np.exp(-0.5 * ((column + 0.5 - 48) / 22.2) ** 2)
        expected = opacity * np.array([0, 1, 0]) + (1 - opacity) * np.array(behind)
        np.testing.assert_allclose(picture[32, column], expected, atol=0.03)
    np.testing.assert_allclose(picture[32, 58], (1, 1, 0), atol=0.03)


def read_passes(path):
    import bpy

    bpy.utils.expose_bundled_modules()
    import OpenImageIO

    channels = {}
    for part in range(OpenImageIO.ImageBuf(str(path)).nsubimages):
        image = OpenImageIO.ImageBuf(str(path), part, 0)
        channels |= zip(image.spec().channelnames, np.moveaxis(image.get_pixels(), 2, 0), strict=True)
    return channels


def blurred(image, radius):
    size = 2 * radius + 1
    padded = np.pad(np.asarray(image, float), radius, mode="edge")
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size)).mean(axis=(2, 3))
