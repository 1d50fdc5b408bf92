"""Comparing pictures: float arrays in 0..1, top row first."""

import math
import os
import re
from pathlib import Path

import numpy as np
from PIL import Image

FAILURES = Path(__file__).parents[2] / "build" / "failures"
_DIFFERENCE_GAIN = 8


def psnr(a, b):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    assert a.shape == b.shape, f"shapes differ: {a.shape} and {b.shape}"
    error = np.mean(np.square(a - b))
    return math.inf if error == 0 else float(-10 * np.log10(error))


def load_picture(path, mode="RGB"):
    with Image.open(path) as image:
        return np.asarray(image.convert(mode), np.float32) / 255


def assert_close(picture, expected, min_db):
    """On failure, saves the picture, the expected one and their amplified difference side by side."""
    decibels = psnr(picture, expected)
    if decibels >= min_db:
        return
    difference = np.abs(np.subtract(picture, expected, dtype=np.float64)) * _DIFFERENCE_GAIN
    strip = np.atleast_3d(np.hstack([picture, expected, difference]))[..., :3].squeeze()
    test = os.environ.get("PYTEST_CURRENT_TEST", "picture").removesuffix(" (call)")
    path = FAILURES / (re.sub(r"\W+", "-", test).strip("-")[-150:] + ".png")
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(np.nan_to_num(strip).clip(0, 1) * 255).astype(np.uint8)).save(path)
    raise AssertionError(f"{decibels:.1f} dB is below {min_db} dB; see {path}")
