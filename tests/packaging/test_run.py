"""The ./run script, in the environment that ./run test has already set up."""

import json
import os
import subprocess

import pytest

from tests.support import ROOT, unavailable
from tests.support.pictures import load_picture
from tests.support.sog_writer import random_splats, write_sog


@pytest.fixture
def run(tmp_path):
    if "SPLAT_STREAM_DEV" not in os.environ:
        unavailable("needs the set-up that ./run test does")
    return lambda *arguments: subprocess.run(
        [ROOT / "run", *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )


def test_it_is_quiet_and_paths_are_the_callers(run, tmp_path):
    write_sog(tmp_path / "my scene.sog", random_splats(5))
    (tmp_path / "numpy.py").write_text("raise SystemExit('a module in the working folder was imported')")
    result = run("info", "my scene.sog", "--json")
    assert result.stderr == ""
    assert json.loads(result.stdout)["splats"] == 5


@pytest.mark.gpu
def test_the_demo_fills_its_picture(run, tmp_path):
    result = run("demo", "--resolution", "96x54", "--levels", "3", "--output", "demo.png")
    assert (result.returncode, result.stderr) == (0, "")
    assert load_picture(tmp_path / "demo.png").max(axis=2).min() > 0.1
