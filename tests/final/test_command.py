"""`render FILE.blend`."""

import errno
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from splat_addon.cli.main import main
from splat_addon.core.image_files import is_whole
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


def test_existing_frames_are_skipped_but_not_placeholders_or_broken_files(blend, tmp_path):
    folder = tmp_path / "own"
    folder.mkdir()
    Image.new("RGB", (4, 4)).save(folder / "frame_0002.png")
    mine = (folder / "frame_0002.png").read_bytes()
    (folder / "frame_0003.png").touch()
    (folder / "frame_0004.png").write_bytes(mine[:-20])
    # As version 0.1.0 left them when it was killed.
    (folder / ".partial-0f").mkdir()
    os.utime(folder / ".partial-0f", (0, 0))
    report = tmp_path / "report.json"
    command = [sys.executable, "-m", "splat_addon", "render", blend, "--frames", "1-4", "--skip-existing"]
    subprocess.run([*command, "--vram-budget", "24", "--report", report], cwd=ROOT, check=True)
    assert sorted(os.listdir(folder)) == [f"frame_000{number}.png" for number in (1, 2, 3, 4)]
    assert (folder / "frame_0002.png").read_bytes() == mine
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


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP", "OPEN_EXR", "DPX", "MULTI_LAYER_IMAGE"])
def test_a_file_that_is_cut_short_is_known_in_every_format(stage, tmp_path, kind):
    scene = stage.new_shot(samples=1)
    stage.add_cube(rotation_euler=(0.6, 0.3, 0.7))
    scene.view_layers[0].use_pass_z = True
    setattr(scene.render.image_settings, "media_type" if "LAYER" in kind else "file_format", kind)
    path = stage.render_to(tmp_path / f"frame{scene.render.file_extension}")
    data = path.read_bytes()
    assert is_whole(path)
    for length in (len(data) * 3 // 4, len(data) // 2, 9, 0):
        path.write_bytes(data[:length])
        assert not is_whole(path), length


def test_a_frame_that_is_cut_short_is_deleted_and_stops_the_job(stage, card, tmp_path, capfd):
    import bpy

    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    scene.frame_end, scene.render.filepath = 3, str(tmp_path / "frames" / "#")

    def fill_the_disk(*_):
        if scene.frame_current == 2:
            os.truncate(scene.render.frame_path(), 100)

    bpy.app.handlers.render_post.append(fill_the_disk)
    bpy.ops.render.render(animation=True)
    assert os.listdir(tmp_path / "frames") == ["1.png"]
    assert "frame 2 was cut short" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["shot2_", "{scene_name}", "##_"])
def test_a_file_output_that_is_cut_short_is_deleted_and_stops_the_job(stage, card, tmp_path, capfd, name):
    import bpy

    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    tree = scene.compositing_node_group = bpy.data.node_groups.new("Mine", "CompositorNodeTree")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    picture, output = tree.nodes.new("CompositorNodeRLayers"), tree.nodes.new("CompositorNodeOutputFile")
    output.directory, output.file_name = str(folder := tmp_path / "passes"), name
    output.file_output_items.new("RGBA", "beauty")
    for target in (output, tree.nodes.new("NodeGroupOutput")):
        tree.links.new(picture.outputs[0], target.inputs[0])
    scene.frame_end, scene.render.save_output = 3, False

    def fill_the_disk(*_):
        # The first frame's file now stands for one that another process is still writing.
        for path in folder.iterdir() if scene.frame_current == 2 else ():
            os.truncate(path, 100)

    bpy.app.handlers.render_post.insert(0, fill_the_disk)
    bpy.ops.render.render(animation=True)
    (left,) = os.listdir(folder)
    assert "01" in left
    assert "frame 2 was cut short" in capfd.readouterr().err


@pytest.mark.parametrize("is_full", [False, True])
def test_a_video_on_a_full_disk_is_deleted(stage, card, tmp_path, capfd, monkeypatch, is_full):
    import bpy

    def refuse(_file):
        raise OSError(errno.ENOSPC, "No space left on device")

    scene = stage.new_shot(samples=1)
    stage.add_splats(card)
    scene.render.image_settings.media_type = "VIDEO"
    scene.frame_end, scene.render.filepath = 2, str(tmp_path / "video" / "shot")
    if is_full:
        monkeypatch.setattr(os, "fsync", refuse)
    bpy.ops.render.render(animation=True)
    assert len(os.listdir(tmp_path / "video")) == (not is_full)
    assert ("the disk is full" in capfd.readouterr().err) == is_full


@pytest.mark.parametrize("handler", ["render_pre", "frame_change_pre", "render_stats"])
def test_an_interrupt_gives_no_wrong_frame_and_status_130(blend, tmp_path, handler):
    import bpy

    @bpy.app.handlers.persistent
    def interrupt(*_):
        if bpy.context.scene.frame_current == 2 and (tmp_path / "out" / "1.png").exists():
            signal.raise_signal(signal.SIGINT)

    getattr(bpy.app.handlers, handler).append(interrupt)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert render(blend, "--frames", "1-3", "--output", tmp_path / "out" / "#.png") == 130
    finally:
        getattr(bpy.app.handlers, handler).remove(interrupt)
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert os.listdir(tmp_path / "out") == ["1.png"]


def test_a_stereo_frame_has_a_file_for_each_eye(stage, card, tmp_path):
    import bpy

    stage.new_shot(samples=1).render.use_multiview = True
    stage.add_splats(card)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    command = [
        tmp_path / "shot.blend",
        "--frames",
        "1",
        "--output",
        tmp_path / "out" / "#.png",
        "--skip-existing",
    ]
    assert render(*command) == 0
    (tmp_path / "out" / "1_R.png").unlink()
    assert render(*command) == 0
    assert sorted(os.listdir(tmp_path / "out")) == ["1_L.png", "1_R.png"]
