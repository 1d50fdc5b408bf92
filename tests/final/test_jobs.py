"""What must hold from the first frame of a job to its last."""

import json
import os
import shutil
from contextlib import suppress

import numpy as np
import pytest

from splat_addon.cli.main import main
from splat_addon.streaming import budget
from tests.support.pictures import assert_close, load_picture
from tests.support.sog_writer import random_splats, write_sog

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("engine", ["CYCLES", "SPLAT_STREAM"])
def test_an_export_that_is_half_copied_between_two_frames_stops_the_job(stage, row, tmp_path, capfd, engine):
    import bpy

    folder = shutil.copytree(row.parent, tmp_path / "row")
    scene = stage.new_shot(engine, samples=1)
    stage.add_splats(folder)
    scene.frame_end, scene.render.filepath = 3, str(tmp_path / "frames" / "#")

    def replace_one_chunk(*_):
        write_sog(folder / "0_2", random_splats(600, seed=9, centre=(-0.6, 0, 0), radius=0.5))

    bpy.app.handlers.render_write.append(replace_one_chunk)
    with suppress(RuntimeError):
        bpy.ops.render.render(animation=True)
    bpy.app.handlers.render_write.remove(replace_one_chunk)
    assert os.listdir(tmp_path / "frames") == ["1.png"]
    assert "changed after the scene was opened" in capfd.readouterr().err
    assert stage.render_to(tmp_path / "again.png").exists()


@pytest.fixture
def workbench_renders(stage, monkeypatch):
    """As on a Mac. Lists the frames at which a Workbench scene is rendered."""
    import bpy

    frames = []

    @bpy.app.handlers.persistent
    def note(scene, depsgraph=None):
        if depsgraph and depsgraph.mode == "RENDER" and scene.render.engine == "BLENDER_WORKBENCH":
            frames.append(scene.frame_current)

    monkeypatch.setattr(budget, "KEEPS_TRANSFERS", True)
    bpy.app.handlers.frame_change_post.append(note)
    yield frames
    bpy.app.handlers.frame_change_post.remove(note)


@pytest.mark.parametrize("engine", ["CYCLES", "SPLAT_STREAM"])
def test_metal_gets_a_workbench_render_with_each_frame(stage, card, picture, request, tmp_path, engine):
    import bpy

    scene = stage.new_shot(engine, samples=1)
    stage.half_buried_cube(lambda scale: stage.add_splats(card))
    expected, scenes = picture(), bpy.data.scenes.keys()
    frames = request.getfixturevalue("workbench_renders")
    scene.frame_end, scene.render.filepath = 2, str(tmp_path / "frame#")
    bpy.ops.render.render(animation=True)
    assert frames == [1, 2]
    assert bpy.data.scenes.keys() == scenes
    np.testing.assert_array_equal(load_picture(tmp_path / "frame1.png"), expected)


def test_metal_gets_one_between_the_frames_of_a_camera_path(stage, card, workbench_renders, tmp_path):
    stage.new_shot()
    (tmp_path / "track.json").write_text(
        json.dumps({"frames": [{"eye": [0, -4, 0], "target": [0, 0, 0]}] * 3})
    )
    options = ["--up-axis=+Z", "--camera-track", tmp_path / "track.json", "--resolution", "48x32"]
    assert main(["render", *map(str, [card, *options, "--output", tmp_path / "#.png"])]) == 0
    assert len(workbench_renders) == 2
    first = load_picture(tmp_path / "1.png")
    assert first.mean() > 0.05
    np.testing.assert_array_equal(load_picture(tmp_path / "3.png"), first)


def test_a_survey_scan_blurs_as_a_local_one_does(stage, picture, tmp_path):
    import bpy

    pictures = []
    for centre in ((0, 0, 0), (500_000, 4_000_000, 100)):
        scene = stage.new_shot("SPLAT_STREAM")
        scene.render.use_motion_blur, scene.splat_stream_render.blur_samples = True, 5
        splats = stage.add_splats(write_sog(tmp_path / f"{centre[0]}.sog", random_splats(300, centre=centre)))
        scene.cursor.location = centre
        bpy.ops.object.origin_set(type="ORIGIN_CURSOR")
        splats.location = (0, 0, 0)
        stage.keyframe(splats, "rotation_euler", {0: (0, -1, 0), 2: (0, 1, 0)})
        pictures.append(picture())
    assert pictures[0].mean() > 0.05
    assert_close(pictures[1], pictures[0], 45)
