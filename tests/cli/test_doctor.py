import getpass
import sys
from pathlib import Path

import pytest

from splat_addon.doctor.report import anonymous, is_report_line


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/a b/scan x/meta.json: no such file", "<path>: no such file"),
        (r"No module in 'C:\Users\A B\lib', sorry", "No module in '<path>', sorry"),
        (r"\\server\share\a b: denied", "<path>: denied"),
        ("died (exit status 1: ~/lib/site.py: bad)", "died (exit status 1: <path>: bad)"),
        ("NVIDIA GeForce RTX 3060/PCIe/SSE2; OpenGL 4.6", "NVIDIA GeForce RTX 3060/PCIe/SSE2; OpenGL 4.6"),
        (f"as {getpass.getuser()}.", "as <name>."),
    ],
)
def test_paths_and_names_are_left_out(text, expected):
    assert anonymous(text) == expected


@pytest.mark.gpu
def test_it_goes_on_after_a_failure_and_tells_nothing_private(process, tmp_path):
    (tmp_path / "a file").touch()
    result = process("doctor", "--no-timings", "--cache-folder", tmp_path / "a file" / "cache")
    lines = result.stdout.splitlines()
    assert all(map(is_report_line, lines))
    report = {name: text.strip() for name, _, text in (line.partition(":") for line in lines)}
    assert (result.returncode, report["result"]) == (1, "1 FAILED")
    assert report["cache"].startswith("FAILED")
    assert "pictures are right" in report["compute sort"]
    assert report["tiled sort"].strip() == "it is right" or sys.platform == "darwin"
    assert "pictures are right" in report["numpy sort"]
    assert "decoded" in report["workers"]
    for private in (tmp_path, Path.home(), getpass.getuser()):
        assert str(private) not in result.stdout + result.stderr


@pytest.mark.gpu
def test_its_pictures_use_every_variant(gpu_context, monkeypatch):
    from splat_addon.doctor import drawing
    from splat_addon.render import programs, variants

    used, real = set(), programs.Program.call
    monkeypatch.setattr(
        programs.Program, "call", lambda self, **values: used.add(self) or real(self, **values)
    )
    for suits_software in (False, True):
        drawing.draw_all(suits_software)
    unused = {
        source.name
        for source, defines in variants.every_variant()
        if not used & {programs.compiled(source, **defines)}
    }
    # The first needs a window, and the second is for OpenGL.
    assert unused <= {"present", "fence"}


@pytest.mark.gpu
def test_it_times_a_frame(gpu_context):
    from splat_addon.doctor.drawing import frame_times

    assert frame_times(20_000).endswith(" ms at 1920x1080")
