"""The real program, with the built extension: -f, -a, F12, and what a farm relies on."""

import json
import os
import shutil
import subprocess
import time

import numpy as np
import pytest

from tests.final import scans
from tests.final.checks import check_half_buried_cube, check_meshes_around_a_veil
from tests.support import ROOT
from tests.support.pictures import load_picture

pytestmark = pytest.mark.program

ENGINES = ("CYCLES", "BLENDER_EEVEE")
PATIENCE = 600
PRELUDE = f"import sys, bpy; sys.path.append({str(ROOT)!r}); from tests.final import stage\n"


@pytest.fixture(scope="module")
def shots(program, card, veil, tmp_path_factory):
    """A folder of saved .blend files."""
    folder = tmp_path_factory.mktemp("shots")
    row = scans.write_row(folder / "row")
    source = f"""
for engine in {ENGINES}:
    stage.new_shot(engine)
    stage.acts({str(card)!r}, {str(veil)!r})
    bpy.ops.wm.save_as_mainfile(filepath={str(folder)!r} + f"/{{engine}}.blend")
stage.fly_past({str(row)!r})
bpy.ops.wm.save_as_mainfile(filepath={str(folder / "flight.blend")!r})
bpy.data.objects["row"].splat_stream.filepath = "//row/lod-meta.json"
bpy.ops.wm.save_mainfile()
"""
    program.script(PRELUDE + source, timeout=PATIENCE)
    return folder


def check_acts(folder, prefix):
    cube, mesh_card, veil = (load_picture(folder / f"{prefix}{frame}.png") for frame in (1, 2, 3))
    check_half_buried_cube(cube, mesh_card)
    check_meshes_around_a_veil(veil)


def test_frames_and_animations_from_the_command_line(program, shots, tmp_path):
    arguments = []
    for engine in ENGINES:
        arguments += [shots / f"{engine}.blend", "-o", tmp_path / f"a-{engine}#", "-a"]
        arguments += ["-o", tmp_path / f"f-{engine}#", "-f", "3", "-f", "1", "-f", "2"]
    result = program.run(*arguments, timeout=PATIENCE)
    assert "Traceback" not in result.stderr
    for engine in ENGINES:
        check_acts(tmp_path, f"a-{engine}")
        check_acts(tmp_path, f"f-{engine}")
    held_out = load_picture(tmp_path / "a-BLENDER_EEVEE4.png", "RGBA")
    assert held_out[32, (48, 27), 3].tolist() == [0, 1]


def test_f12_and_render_animation_in_a_window(program, card, veil, tmp_path):
    source = PRELUDE + "import tests.final.in_window"
    with program.start("--python-expr", source, "--", card, veil, tmp_path, window=True) as running:
        pressed, deadline = set(), time.monotonic() + PATIENCE
        while running.process.poll() is None and time.monotonic() < deadline:
            for request in set(tmp_path.glob("press-*")) - pressed:
                pressed.add(request)
                press = [
                    "xdotool",
                    "mousemove",
                    "400",
                    "300",
                    "sleep",
                    "0.2",
                    "key",
                    request.name.split("-")[1],
                ]
                subprocess.run(press, env=running.environment, check=True)
            time.sleep(0.1)
        result = running.wait(1)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    for prefix in (*ENGINES, "animation"):
        check_acts(tmp_path, prefix)
    log = json.loads((tmp_path / "log.json").read_text())
    assert (log["animation"], log["escaped"], log["broken"]) == ("complete", "cancel", "cancel")
    assert sorted(path.name for path in tmp_path.glob("broken*")) == ["broken1.png", "broken2.png"]
    assert "gone.sog" in result.stderr
    assert log["after"] == log["before"]
    assert (log["escaped while loading"], log["seconds to escape"] < 20) == ("cancel", True)
    assert log["steps while loading"] > 10
    for name, columns in (("local", (10, 48)), ("single", (48, 10)), ("composited", (48, 10))):
        shown = load_picture(tmp_path / f"{name}.png")[32, columns]
        np.testing.assert_allclose(shown, [(0.2, 0.8, 0.4), (0, 0, 1)], atol=0.02, err_msg=name)


def test_a_frame_depends_only_on_the_file_and_its_number(program, shots, tmp_path):
    blend, shared = shots / "flight.blend", {"SPLAT_STREAM_CACHE": tmp_path / "cache"}
    # Two processes at once, on one cold cache; then one alone, on the warm cache.
    with (
        program.start(blend, "-o", tmp_path / "sequence#", "-a", env=shared) as sequence,
        program.start(blend, "-o", tmp_path / "cold#", "-f", "7", env=shared) as single,
    ):
        assert (sequence.wait(PATIENCE).returncode, single.wait(PATIENCE).returncode) == (0, 0)
    program.run(blend, "-o", tmp_path / "warm#", "-f", "7", env=shared, timeout=PATIENCE)
    seventh = load_picture(tmp_path / "sequence7.png")
    assert (seventh[..., 1] > 0.1).mean() > 0.2, "there are no splats"
    assert not np.array_equal(seventh, load_picture(tmp_path / "sequence6.png"))
    for name in ("cold7.png", "warm7.png"):
        assert np.array_equal(load_picture(tmp_path / name), seventh)


def test_a_deleted_chunk_fails_the_job(program, shots, tmp_path):
    shutil.copytree(shots / "row", tmp_path / "row")
    shutil.copy(shots / "flight.blend", tmp_path)
    # The last leaf, which the first frames do not see.
    for level in (0, 1):
        shutil.rmtree(tmp_path / "row" / f"{level}_5")
    result = program.run(tmp_path / "flight.blend", "-o", "//frames/##", "-a", check=False, timeout=PATIENCE)
    assert result.returncode == 1
    (message,) = (line for line in result.stderr.splitlines() if line.startswith("Splat Stream: error"))
    assert "_5" in message
    written = sorted(os.listdir(tmp_path / "frames"))
    assert 0 < len(written) < 9
    assert written == [f"{frame:02}.png" for frame in range(1, len(written) + 1)]

    result = program.run(
        tmp_path / "flight.blend", "-o", "//last/##", "-f", 10, check=False, timeout=PATIENCE
    )
    assert result.returncode == 1
    assert not list(tmp_path.glob("last/*"))


def test_without_the_add_on_a_scan_is_a_glaring_placeholder(program, shots, tmp_path):
    arguments = [shots / "CYCLES.blend", "-o", tmp_path / "#", "-f", "1"]
    program.run("--factory-startup", *arguments, timeout=PATIENCE)
    np.testing.assert_allclose(
        load_picture(tmp_path / "1.png")[32, (5, 48)], [(1, 0, 1), (1, 0, 0)], atol=0.02
    )


def test_the_command_renders_a_blend_inside_the_program(program, shots, tmp_path):
    command = ["render", shots / "CYCLES.blend", "--frames", "1-3", "--output", tmp_path / "c#.png"]
    program.run("-c", "splat_stream", *command, timeout=PATIENCE)
    check_acts(tmp_path, "c")


def test_opening_a_file_again_does_not_change_its_frame(program, shared_data, tmp_path):
    """On OpenGL, the next textures get the numbers of those that went with the file."""
    breig = shared_data / "streamed" / "breig"
    source = f"""
scene = bpy.context.scene
scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 1, False
scene.render.resolution_x, scene.render.resolution_y = 240, 136
scene.splat_stream_render.use_full_detail, scene.splat_stream_render.splat_budget = False, 100_000
stage.add_splats({str(breig)!r}, scale=(0.1, 0.1, 0.1)).splat_stream.up_axis = "-Y"
bpy.data.objects.remove(bpy.data.objects["Cube"])
bpy.ops.wm.save_as_mainfile(filepath={str(tmp_path / "shot.blend")!r})
for number in range(3):
    bpy.ops.wm.open_mainfile(filepath=bpy.data.filepath)
    stage.render_to(f"//{{number}}.png")
"""
    program.script(PRELUDE + source, "--gpu-backend", "opengl", timeout=PATIENCE)
    first, *later = (load_picture(tmp_path / f"{number}.png") for number in range(3))
    assert first.std() > 0.02
    assert all(np.array_equal(first, each) for each in later)
