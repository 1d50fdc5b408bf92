"""What the options of `render` do to the picture and the report."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import SAMPLE
from tests.support.pictures import assert_close, load_picture, psnr
from tests.support.sog_writer import Splats, join, random_splats, write_sog, write_streamed

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu_context")]

# Ten pixels to a unit, with the origin in the middle of pixel (20, 20).
FRONT = ["--eye", "0,-5,0", "--target", "0,0,0", "--ortho-height", 4.1, "--resolution", "41x41"]


@pytest.fixture
def render(command):
    def run(scene, *options, mode="RGB"):
        result = command("render", scene, "--output", "out.png", "--report", "out.json", *options)
        assert result.returncode == 0, result.stderr
        return load_picture("out.png", mode), json.loads(Path("out.json").read_text())

    return run


def centres(picture):
    """The (row, column) at which each of red, green and blue is brightest."""
    return [divmod(int(picture[..., channel].argmax()), picture.shape[1]) for channel in range(3)]


def test_a_whole_process_matches_the_reference_picture(process, shared_data, tmp_path):
    view = next(v for v in json.loads((shared_data / "views.json").read_text()) if v["name"] == "v2-sh3")
    (tmp_path / "temporary").mkdir()
    options = {"eye": view["eye"], "target": view["target"], "camera-up": view["up"]}
    result = process(
        *("render", shared_data / view["scene"], "--output", "new folder/é.png", "--report", "r.json"),
        *(f"--{name}={x},{y},{z}" for name, (x, y, z) in options.items()),
        *("--up-axis=+Z", "--fov-y", view["fov_y"], "--resolution", "{}x{}".format(*view["resolution"])),
        *("--full-detail", "--vram-budget", 64),
        env={"TMPDIR": str(tmp_path / "temporary")},
    )
    assert not list((tmp_path / "temporary").iterdir())
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert_close(load_picture(tmp_path / "new folder/é.png"), load_picture(shared_data / view["picture"]), 45)
    report = json.loads((tmp_path / "r.json").read_text())
    assert 0 < report["gpu_bytes_peak"] <= report["vram_budget_bytes"] == 64 << 20
    assert report["splats_drawn"] > 0
    assert {"open", "start", "write", "total"} < report["seconds"].keys()


def test_the_default_up_axis_and_straight_alpha(render, markers):
    picture, _ = render(markers, *FRONT, "--transparent", mode="RGBA")
    assert picture[20, 30] == pytest.approx((1, 0, 0, 1), abs=0.02)
    assert picture[10, 20] == pytest.approx((0, 0, 0.8, 0.5), abs=0.02)
    assert not picture[0, 0].any()


def test_another_up_axis_over_black(render, markers):
    picture, _ = render(markers, *FRONT, "--up-axis", "-X")
    assert centres(picture) == [(10, 20), (20, 10), (20, 20)]
    assert picture[20, 20] == pytest.approx((0, 0, 0.4), abs=0.02)


def test_a_panorama_looks_along_y(render, markers):
    picture, _ = render(markers, "--equirect", "--eye=0,0,0", "--resolution", "128x64")
    red, green, blue = np.array(centres(picture))
    assert np.abs([red - (31.5, 95.5), green - (31.5, 63.5)]).max() <= 2
    assert blue[0] <= 2


@pytest.mark.parametrize("radius", [0.01, 300])
def test_with_no_camera_it_frames_the_bulk(render, tmp_path, radius):
    centre = np.multiply((3, 1, -2), radius)
    floaters = Splats([centre + 500 * radius, centre - 900 * radius], scale=radius / 10)
    scene = write_sog(tmp_path / "a.sog", join([random_splats(600, centre=centre, radius=radius), floaters]))
    picture, _ = render(scene, "--resolution", "96x54")
    rows, columns = np.nonzero(picture.max(axis=2) > 0.3)
    assert np.ptp(rows) > 0.6 * 54
    assert 10 < columns.min() < columns.max() < 86


def test_budget_allocator_and_warning(command, tmp_path):
    (tmp_path / "track.json").write_text(
        json.dumps({"frames": [{"eye": [3, -51, 14], "target": [0, 0, 4]}] * 2})
    )
    result = command(
        *("render", SAMPLE, "--output", "out.png", "--report", "out.json", "--camera-track", "track.json"),
        *("--splat-budget", "20k", "--allocator", "error", "--resolution", "64x36"),
    )
    (warning,) = [line for line in result.stderr.splitlines() if "warning" in line]
    assert "lodErrors" in warning
    report = json.loads((tmp_path / "out.json").read_text())
    assert report["allocator"] == "distance"
    assert 12_000 < report["splats_drawn"] <= 20_000


def test_levels_bands_and_environment(render, tmp_path):
    shiny = np.zeros((1, 3, 3))
    shiny[:, :, 2] = 0.4
    fine, coarse = (Splats((0, 0, 0), 0.2, color, sh=shiny) for color in ((1, 0, 0.5), (0, 1, 0.5)))
    scene = write_streamed(tmp_path / "scene", [[fine, coarse]])
    write_sog(tmp_path / "scene/environment.sog", Splats((-1, 0, 0), 0.2))

    plain, _ = render(scene, *FRONT)
    assert plain[20, 20, :2] == pytest.approx((1, 0), abs=0.02)
    assert abs(plain[20, 20, 2] - 0.5) > 0.1
    assert not plain[20, 30].any()
    chosen, _ = render(scene, *FRONT, "--levels", 1, "--sh-bands", 0, "--unnamed-environment")
    assert chosen[20, 20] == pytest.approx((0, 1, 0.5), abs=0.02)
    assert chosen[20, 30].min() > 0.95


def test_foveation_chooses_which_leaf_is_refined(render, tmp_path):
    def leaf(x):
        fine, coarse = (random_splats(count, centre=(x, 0, 0), radius=0.4) for count in (400, 40))
        fine.color, coarse.color = (
            np.tile(c, (len(s), 1)) for s, c in ((fine, (1, 0, 0)), (coarse, (0, 1, 0)))
        )
        return [fine, coarse]

    scene = write_streamed(tmp_path / "scene", [leaf(-1), leaf(1)])
    options = [*FRONT, "--splat-budget", 450, "--foveation", 50, "--foveation-radius", 0.05]
    left, _ = render(scene, *options, "--foveation-centre", "0.25,0.5")
    right, _ = render(scene, *options, "--foveation-target", "1,0,0")
    assert (left[20, 10].argmax(), left[20, 30].argmax()) == (0, 1)
    assert (right[20, 10].argmax(), right[20, 30].argmax()) == (1, 0)
    _, report = render(scene, *FRONT, "--max-error", 1000)
    assert report["splats_drawn"] == 80


def test_a_camera_track_equals_its_stills(command, render, markers, tmp_path):
    frames = [{"eye": [x, -4, 1], "target": [0, 0, 0], "up": [0, 0.1, 1], "fov_y": 40 + x} for x in range(3)]
    (tmp_path / "track.json").write_text(json.dumps({"frames": frames}))
    Image.new("RGB", (2, 2)).save(tmp_path / "f_02.png")
    (tmp_path / "f_03.png").write_bytes((tmp_path / "f_02.png").read_bytes()[:-8])
    result = command(
        *("render", markers, "--output", "f_##.png", "--resolution", "48x32"),
        *("--camera-track", "track.json", "--skip-existing"),
    )
    assert result.returncode == 0
    assert load_picture("f_02.png").shape == (2, 2, 3)
    camera = ["--eye=2,-4,1", "--target=0,0,0", "--camera-up=0,0.1,1", "--fov-y", 42]
    still, _ = render(markers, *camera, "--resolution", "48x32")
    assert np.array_equal(load_picture("f_03.png"), still)
    assert psnr(load_picture("f_01.png"), still) < 35


def test_skipping_renders_over_an_empty_file_and_always_reports(markers, tmp_path, monkeypatch):
    from splat_addon.cli.main import main

    monkeypatch.chdir(tmp_path)
    (tmp_path / "track.json").write_text('{"frames": [{"eye": [2, -4, 1], "target": [0, 0, 0]}]}')
    (tmp_path / "f_1.png").touch()
    options = "-o f_#.png --camera-track track.json --skip-existing --resolution 8x8 --report report.json"
    for frames in (1, 0):
        assert main(["render", str(markers), *options.split()]) == 0
        assert len(json.loads((tmp_path / "report.json").read_text())["frames"]) == frames
        assert load_picture("f_1.png").shape == (8, 8, 3)
