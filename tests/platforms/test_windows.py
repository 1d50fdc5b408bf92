"""Windows's Python and Blender under Wine. The driver is still Mesa's."""

import json
import subprocess
import sys

import pytest

from scripts.build_extension import build
from tests.final import scans
from tests.final.checks import check_half_buried_cube
from tests.support import ROOT, SAMPLE
from tests.support.parts import installed
from tests.support.pictures import assert_close, load_picture


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture
def wine(tmp_path, monkeypatch):
    installed("windows")
    monkeypatch.setenv("SPLAT_STREAM_CACHE", windows_path(tmp_path / "cache"))

    def run(*arguments):
        command = [ROOT / "scripts" / "wine-python", *map(str, arguments)]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
        assert result.returncode == 0, f"exit {result.returncode}:\n{result.stdout}\n{result.stderr}"
        return result

    return run


def test_workers_files_and_the_cache(wine, tmp_path):
    tests = ("tests/streaming", "tests/formats/test_odd_files.py", "tests/formats/test_boxes.py")
    # Wine makes no symbolic links.
    options = (
        "-q",
        "-k",
        "not links",
        "-p",
        "no:cacheprovider",
        "--basetemp",
        windows_path(tmp_path / "tests"),
    )
    assert " passed" in wine("-m", "pytest", *options, *tests).stdout


def test_a_render_gives_the_same_picture_and_ends_cleanly(wine, tmp_path):
    options = ["--resolution", "160x90", "--levels", "1-3", "--splat-budget", "50k", "--output"]
    here = ["render", SAMPLE, "--cache-folder", tmp_path, *options, tmp_path / "here.png"]
    subprocess.run([sys.executable, "-m", "splat_addon", *here], cwd=ROOT, check=True)
    result = wine(
        "-m", "splat_addon", "render", windows_path(SAMPLE), *options, windows_path(tmp_path / "é ü.png")
    )
    # Linux's own C++ library may print this, when Wine ends a thread of the Linux driver.
    assert result.stdout + result.stderr.replace("terminate called without an active exception\n", "") == ""
    assert list((tmp_path / "cache").iterdir())
    assert_close(load_picture(tmp_path / "é ü.png"), load_picture(tmp_path / "here.png"), 45)


def test_the_zip_installs_and_cycles_renders_a_frame(wine, tmp_path, monkeypatch):
    (archive,) = build(tmp_path, ["windows-x64"])
    card = scans.write_card(tmp_path / "card.sog", (0.2, 0.8, 0.4))
    (tmp_path / "resources").mkdir()
    monkeypatch.setenv("BLENDER_USER_RESOURCES", windows_path(tmp_path / "resources"))
    wine("-m", "tests.platforms.installed_frame", *map(windows_path, (archive, card, tmp_path)))
    check_half_buried_cube(load_picture(tmp_path / "splats.png"), load_picture(tmp_path / "mesh.png"))
    modules = json.loads((tmp_path / "modules.json").read_text())
    assert all("resources" in path for path in modules.values()), modules
