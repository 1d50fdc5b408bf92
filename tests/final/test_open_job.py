"""The Open Job Description template, run by its makers' own command line."""

import os
import subprocess
import time

import numpy as np
import pytest

from tests.final import scans
from tests.support import ROOT
from tests.support.parts import installed
from tests.support.pictures import load_picture
from tests.support.program import kill_tree

pytestmark = pytest.mark.program

PATIENCE = 300


def test_two_processes_share_a_cache_and_one_is_killed_and_run_again(program, tmp_path):
    openjd, template, frames = (
        installed("farm") / "bin" / "openjd",
        ROOT / "farm" / "shot.yaml",
        tmp_path / "frames",
    )
    row, blend = scans.write_row(tmp_path / "row"), tmp_path / "shot.blend"
    program.script(
        f"""import sys, bpy; sys.path.append({str(ROOT)!r}); from tests.final import stage
stage.fly_past({str(row)!r}).frame_end = 4
bpy.ops.wm.save_as_mainfile(filepath={str(blend)!r})
bpy.context.scene.render.filepath = "//alone/#"
bpy.ops.render.render(animation=True)"""
    )
    subprocess.run([openjd, "check", template], check=True)

    def start(numbers):
        values = {"Blend": blend, "Frames": numbers, "OutputFolder": frames, "OutputName": "#.png"}
        values |= {"CacheFolder": tmp_path / "cache", "Blender": program.executable}
        command = [
            openjd,
            "run",
            template,
            *(f"--job-param={name}={value}" for name, value in values.items()),
        ]
        environment = os.environ | {"BLENDER_USER_RESOURCES": str(program.resources), "TMPDIR": str(tmp_path)}
        return subprocess.Popen(command, env=environment)

    killed, other = start("1-3"), start("4")
    deadline = time.monotonic() + PATIENCE
    while not (frames / "1.png").exists() and killed.poll() is None and time.monotonic() < deadline:
        time.sleep(0.05)
    time.sleep(1.5)
    kill_tree(killed.pid)
    assert (killed.wait() != 0, other.wait(PATIENCE)) == (True, 0)
    assert not (frames / "3.png").exists()

    written = (frames / "1.png").stat().st_mtime_ns
    assert start("1-3").wait(PATIENCE) == 0
    assert (frames / "1.png").stat().st_mtime_ns == written
    assert sorted(os.listdir(frames)) == [f"{number}.png" for number in (1, 2, 3, 4)]
    for name in os.listdir(frames):
        assert np.array_equal(load_picture(frames / name), load_picture(tmp_path / "alone" / name))
