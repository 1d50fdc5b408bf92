import json
import shutil

import pytest

from tests.support import ROOT
from tests.support.pictures import load_picture, psnr

pytestmark = pytest.mark.gpu

_ISLAND = ROOT / "samples" / "island"
_FRAMES = 16


@pytest.fixture
def fly(command, gpu_context, tmp_path):
    frames = [{"eye": [3 * n, -40, 14], "target": [0, 0, 4], "fov_y": 34} for n in range(_FRAMES)]
    (tmp_path / "track.json").write_text(json.dumps({"frames": frames}))
    options = ["--camera-track", "track.json", "--resolution", "160x90", "--report", "report.json"]
    return lambda *more, scene=_ISLAND: command("render", scene, *options, "--up-axis=-Y", *more)


def reported(tmp_path):
    return json.loads((tmp_path / "report.json").read_text())["frames"]


def test_a_preview_keeps_its_budget_and_counts_what_measuring_adds(fly, tmp_path):
    assert fly("--preview", "--splat-budget", "60k", "-o", "moving_##.png").returncode == 0
    frames = reported(tmp_path)
    assert len(frames) == _FRAMES
    assert all(30_000 < frame["splats_drawn"] <= 60_000 for frame in frames)
    added = [frame["splats_processed"] - frame["splats_drawn"] for frame in frames[1:]]
    assert min(added) >= 0 and 10_000 < max(added) <= 30_000
    for number in (1, _FRAMES):
        assert fly("--frames", number, "-o", "whole_##.png").returncode == 0
        moving, whole = (load_picture(f"{name}_{number:02}.png") for name in ("moving", "whole"))
        assert 24 < psnr(moving, whole) < 50
    assert psnr(load_picture("moving_01.png"), whole) < 20


def test_with_budget_to_spare_its_first_frame_is_the_final_one(fly):
    for name, more in (("moving", ["--preview"]), ("whole", [])):
        assert fly("--frames", 1, "-o", f"{name}_#.png", *more).returncode == 0
    assert psnr(load_picture("moving_1.png"), load_picture("whole_1.png")) > 45


def test_a_part_of_the_track_is_reached_by_flying_there(fly, tmp_path, monkeypatch):
    from splat_addon.engine.preview import Preview

    eyes, draw = [], Preview.draw
    monkeypatch.setattr(Preview, "draw", lambda own, v: eyes.append(v.camera_to_world[0, 3]) or draw(own, v))
    assert fly("--preview", "--frames", "3-4", "-o", "f#.png").returncode == 0
    assert eyes == [0, 3, 6, 9]
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["f3.png", "f4.png"]
    assert [frame["camera"]["eye"][0] for frame in reported(tmp_path)] == [6, 9]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--splat-budget", "100"], "coarsest"),
        (["--vram-budget", "8", "--resolution", "800x600"], "resolution"),
    ],
)
def test_it_gives_no_frame_with_holes_or_a_lower_resolution(fly, tmp_path, more, cause):
    result = fly("--preview", "-o", "f#.png", *more)
    assert (result.returncode, list(tmp_path.glob("*.png"))) == (1, [])
    assert cause in result.stderr


def test_a_missing_chunk_is_an_error_and_not_a_coarser_picture(fly, tmp_path):
    scene = shutil.copytree(_ISLAND, tmp_path / "island")
    shutil.rmtree(scene / "0_0")
    result = fly("--preview", "-o", "f#.png", scene=scene)
    assert (result.returncode, list(tmp_path.glob("*.png"))) == (1, [])
    assert "0_0" in result.stderr


def test_it_needs_a_track(command):
    assert "--preview needs --camera-track" in command("render", _ISLAND, "-o", "f.png", "--preview").stderr
