"""Bad input gives one line that names the cause, a non-zero exit and no file."""

import json
import sys

import pytest

from tests.support import SAMPLE
from tests.support.sog_writer import random_splats, write_streamed

_FRAME = {"eye": [0, -5, 0], "target": [0, 0, 0]}


def assert_refused(result, *words):
    assert result.returncode != 0
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert line.startswith("splat-stream: ")
    assert all(word in line for word in words), line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--resolution 0x10", "--resolution"),
        ("--resolution 960", "--resolution"),
        ("--resolution 99999x99999", "16384"),
        ("--eye=1,2", "--eye"),
        ("--eye=1,2,nan", "not a number"),
        ("--eye=1,2,3 --target=1,2,3", "same point"),
        ("--eye=0,0,3 --target=0,0,0 --camera-up=0,0,1", "line of sight"),
        ("--fov-y 180", "--fov-y"),
        ("--fov-y 40 --ortho-height 2", "not allowed with"),
        ("--ortho-height 0", "--ortho-height"),
        ("--near 0", "--near"),
        ("--up-axis=W", "--up-axis"),
        ("--splat-budget 0", "--splat-budget"),
        ("--splat-budget 5 --full-detail", "not allowed with"),
        ("--vram-budget -1", "--vram-budget"),
        ("--allocator best", "--allocator"),
        ("--levels 3-1", "--levels"),
        ("--frames 1-2", "--camera-track"),
        ("--camera-track absent.json", "absent.json"),
        ("--camera-track absent.json --eye=1,2,3", "--eye"),
        ("--output out.jpg", "out.jpg"),
        ("--report out.png", "overwrite"),
        ("--colour red", "--colour"),
    ],
)
def test_bad_option(command, tmp_path, arguments, cause):
    assert_refused(command("render", SAMPLE, "--output", "out.png", *arguments.split()), cause)
    assert not list(tmp_path.iterdir())


def test_output_is_required(command):
    assert_refused(command("render", SAMPLE), "--output")


def test_a_blend_refuses_options_that_it_would_ignore(command):
    assert_refused(command("render", "shot.blend", "--sh-bands", 0), "--sh-bands", "shot.blend")


@pytest.mark.parametrize("arguments", [["info"], ["render", "--output", "new/out.png"]])
def test_missing_scene(command, tmp_path, arguments):
    assert_refused(command(*arguments, "absent\x1b[2J\n.sog"), "absent?[2J?.sog")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("option", ["--output", "--report"])
@pytest.mark.parametrize("path", ["file/out.png", "folder.png", "x" * 300 + ".png"])
def test_unwritable_output(command, tmp_path, option, path):
    (tmp_path / "file").touch()
    (tmp_path / "folder.png").mkdir()
    assert_refused(command("render", SAMPLE, "--output", "out.png", option, path), path, "cannot be written")
    assert sorted(entry.name for entry in tmp_path.rglob("*")) == ["file", "folder.png"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", '"frames"'),
        (json.dumps({"frames": []}), '"frames"'),
        (json.dumps({"frames": [_FRAME, 7]}), "frame 2"),
        (json.dumps({"frames": [{"eye": [0, 0, 1]}]}), '"target"'),
        (json.dumps({"frames": [_FRAME | {"up": [0, "1", 0]}]}), '"up"'),
        (json.dumps({"frames": [_FRAME | {"fov_y": float("nan")}]}), '"fov_y"'),
        (json.dumps({"frames": [_FRAME, _FRAME | {"eye": [0, 0, 0]}]}), "frame 2: the camera's eye"),
    ],
)
def test_bad_camera_track(command, tmp_path, text, cause):
    (tmp_path / "track.json").write_text(text)
    result = command("render", SAMPLE, "--output", "out.png", "--camera-track", "track.json")
    assert_refused(result, "track.json", cause)
    assert not list(tmp_path.glob("*.png"))


@pytest.mark.gpu
@pytest.mark.skipif(sys.platform != "linux", reason="drivers are hidden by variables that only Linux reads")
def test_no_driver(process, markers, tmp_path):
    hidden = ("__EGL_VENDOR_LIBRARY_FILENAMES", "VK_ICD_FILENAMES", "VK_DRIVER_FILES")
    result = process("render", markers, "--output", "out.png", env=dict.fromkeys(hidden, "absent.json"))
    assert_refused(result, "markers.sog", "driver")
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
def test_a_broken_chunk_keeps_the_previous_picture(gpu_context, command, tmp_path):
    write_streamed(tmp_path / "scene", [[random_splats(50), random_splats(10)]])
    (tmp_path / "scene/0_0/sh0.webp").write_bytes(b"RIFF")
    (tmp_path / "out.png").write_bytes(b"previous")
    assert_refused(command("render", "scene", "--output", "out.png", "--report", "out.json"), "sh0.webp")
    assert (tmp_path / "out.png").read_bytes() == b"previous"
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["out.png", "scene"]
