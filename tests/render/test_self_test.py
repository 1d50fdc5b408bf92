"""A device that draws wrongly gives an error, and no picture."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from splat_addon.core.errors import SplatError
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import Projection
from splat_addon.engine.messages import Redraw
from tests.support import ROOT, SAMPLE
from tests.support.worlds import camera

pytestmark = pytest.mark.gpu

# The stage that must be named, the shader, and what a driver might make of one of its expressions.
FAULTS = [
    ("uploading", "common", "<< 16u);", "<< 15u);"),
    ("sorting", "culling", "0x7FFFFFFFu - bits : bits", "bits : bits"),
    ("projecting", "projection", "- q.w * v", "+ q.w * v"),
    ("blending", "draw.frag", "paint * alpha", "paint * alpha * 0.95"),
    ("measuring", "ellipses.comp", "* scale * scale", "* scale / 50.0"),
    ("compiling", "draw.vert", "void main()", "void main(int)"),
]


@pytest.fixture
def faulty(tmp_path):
    """Runs a command from a copy of the package that has a fault in one shader."""

    def run(shader, old, new, *arguments):
        package = shutil.copytree(ROOT / "splat_addon", tmp_path / "splat_addon")
        path = package / "render" / "shaders" / f"{shader}.glsl"
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))
        command = [sys.executable, "-m", "splat_addon", *map(str, arguments)]
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(("stage", "shader", "old", "new"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_render_fails_and_names_the_device_and_the_stage(engine, faulty, tmp_path, stage, shader, old, new):
    options = ("--levels", "2-3", "--splat-budget", "20k", "--resolution", "64x36")
    result = faulty(shader, old, new, "render", SAMPLE, "--output", "frame.png", *options)
    assert result.returncode == 1
    message = result.stderr.splitlines()[-1]
    assert f"{stage} failed" in message
    assert engine.renderer.device.name in message
    assert not (tmp_path / "frame.png").exists()


def test_a_gpu_s_way_of_measuring_is_tested_too(engine, monkeypatch):
    from splat_addon.render import self_test
    from splat_addon.render.known_scene import KnownScene

    trial = self_test.Trial(
        KnownScene(Projection.PERSPECTIVE, 0, *[False] * 4), self_test.Purpose.MEASURING, False
    )
    self_test.run(engine.renderer, trial)
    # A driver that never adds a batch's coverage to that of the nearer ones.
    monkeypatch.setattr("splat_addon.render.renderer.Batches.draw", lambda *_: None)
    with pytest.raises(SplatError, match="measuring failed"):
        self_test.run(engine.renderer, trial)


def test_a_viewport_says_so_and_draws_nothing(engine, wall_path, monkeypatch):
    from benchmarks.common import settle
    from splat_addon.render import self_test
    from splat_addon.render.transfers import PoolTextures

    monkeypatch.setattr(self_test, "_passed", set())
    monkeypatch.setattr(self_test, "fault", "")
    monkeypatch.setattr(PoolTextures, "copy_from", lambda *_: None)
    placements = [Placement(engine.open(wall_path))]

    def step():
        return engine.step(0, Redraw(placements, camera(), Quality(10**6)))

    for status in (settle(engine, step), step()):
        assert status.failed
        assert "uploading failed" in status.messages[0]
        assert not engine.viewports


@pytest.mark.parametrize("projection", Projection)
def test_rounding_cannot_change_the_known_picture(gpu_context, projection):
    from splat_addon.render.known_scene import KnownScene
    from splat_addon.render.self_test import DEPTH_ROUNDING

    def scene():
        return KnownScene(projection, 0, True, True, True, True)

    expected = scene().picture(of_depth=False)
    assert 0.3 < expected[..., 3].mean() < 0.8
    assert scene().is_decided.mean() > 0.85
    for seed in range(8):
        rounded = scene()
        noise = np.random.default_rng(seed).uniform(-0.5, 0.5, len(rounded.depths))
        vars(rounded)["depths"] = rounded.depths + noise * DEPTH_ROUNDING
        assert np.abs(rounded.picture(of_depth=False) - expected)[scene().is_decided].max() < 0.02
