import os
import sys
from pathlib import Path

import numpy as np
import pytest

from splat_addon.cli import outputs
from splat_addon.core.errors import SplatError
from tests.support.pictures import load_picture


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("a.png", "a0012.png"), ("a_###_b.png", "a_012_b.png"), ("#/a#_#.png", "#/a#_12.png")],
)
def test_frame_numbers(pattern, name):
    assert outputs.numbered(Path(pattern), 12) == Path(name)


def test_png_is_top_row_first_and_clamped(tmp_path):
    color = np.array([[[0.1, 0.2, 0.3, 0.5]], [[1.7, -0.2, 0, 1]], [[0, 0, 0, 0]]], np.float32)
    outputs.write_png(tmp_path / "black.png", color, transparent=False)
    outputs.write_png(tmp_path / "clear.png", color, transparent=True)
    black, clear = (load_picture(tmp_path / name, "RGBA")[:, 0] for name in ("black.png", "clear.png"))
    assert np.allclose(black, [(0, 0, 0, 1), (1, 0, 0, 1), (0.1, 0.2, 0.3, 1)], atol=0.002)
    assert np.allclose(clear, [(0, 0, 0, 0), (1, 0, 0, 1), (0.2, 0.4, 0.6, 0.5)], atol=0.002)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_write_that_fails_midway_keeps_the_old_file(tmp_path):
    import resource

    path = tmp_path / "report.json"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(SplatError, match="report.json: cannot be written"):
            outputs.write_json(path, {"text": "x" * 50_000})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        outputs.write_json(tmp_path / "pipe", {})
        assert reader.read() == b"{}\n"
