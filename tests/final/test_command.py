"""`render FILE.blend`."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from splat_addon.cli.main import main
from tests.support import ROOT
from tests.support.pictures import load_picture

pytestmark = pytest.mark.gpu


@pytest.fixture
def blend(stage, row, tmp_path):
    import bpy

    scene = stage.fly_past(row)
    scene.render.filepath, scene.frame_current = "//own/frame_", 4
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    return tmp_path / "shot.blend"


def render(*arguments):
    return main(["render", *map(str, arguments)])


def test_existing_frames_are_skipped_and_placeholders_are_not(blend, tmp_path):
    folder = tmp_path / "own"
    folder.mkdir()
    (folder / "frame_0002.png").write_bytes(b"mine")
    (folder / "frame_0003.png").touch()
    report = tmp_path / "report.json"
    command = [sys.executable, "-m", "splat_addon", "render", blend, "--frames", "1-4", "--skip-existing"]
    subprocess.run([*command, "--vram-budget", "24", "--report", report], cwd=ROOT, check=True)
    assert sorted(os.listdir(folder)) == [f"frame_000{number}.png" for number in (1, 2, 3, 4)]
    assert (folder / "frame_0002.png").read_bytes() == b"mine"
    assert (load_picture(folder / "frame_0003.png")[..., 1] > 0.1).mean() > 0.2
    figures = json.loads(report.read_text())
    assert [frame["frame"] for frame in figures["frames"]] == [1, 3, 4]
    assert 0 < figures["gpu_bytes_peak"] <= figures["vram_budget_bytes"] == 24 << 20
    assert 0 < figures["splats_drawn"] <= 1800


def test_options_override_the_file(blend, tmp_path):
    output, report = tmp_path / "a {b}" / "still.png", tmp_path / "report.json"
    options = ["--resolution", "60x50", "--transparent", "--splat-budget", "1000", "--allocator", "distance"]
    assert render(blend, "--output", output, "--report", report, *options) == 0
    picture = load_picture(output, "RGBA")
    assert picture.shape == (50, 60, 4)
    assert np.array_equal(picture[(0, 25), 30, 3] > 0.5, [False, True])
    figures = json.loads(report.read_text())
    assert (figures["allocator"], figures["frames"][0]["frame"]) == ("distance", 4)
    assert figures["splats_drawn"] <= 1000


def test_failures_give_one_line_and_no_file(blend, tmp_path, capfd, monkeypatch, row):
    (tmp_path / "text.blend").write_text("not a blend")
    monkeypatch.setenv("SPLAT_STREAM_PATH_MAP", f"{row.parent}=>{tmp_path / 'elsewhere'}")
    for scene, cause in (("none.blend", "no such file"), ("text.blend", "text.blend"), (blend, "elsewhere")):
        capfd.readouterr()
        assert render(tmp_path / scene, "--frames", "1-2", "--output", tmp_path / "out" / "#.png") == 1
        (line,) = capfd.readouterr().err.splitlines()
        assert cause in line
        assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("frames", ["5-2", "1-", "x", "1-9999999"])
def test_bad_frames_are_refused(frames, capsys):
    assert render("shot.blend", "--frames", frames) == 2
    assert "--frames" in capsys.readouterr().err
