"""pip's install, used outside the checkout. Dependencies come from the environment that runs the tests."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, SAMPLE
from tests.support.pictures import load_picture


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip(command, *arguments):
    run(sys.executable, "-m", "pip", command, "--no-index", "--no-deps", "--no-build-isolation", *arguments)


def install(requirement, folder):
    """Gives a function that runs the installed command in `folder`."""
    site = folder / "site"
    pip("install", "--no-compile", "--target", site, requirement)
    script = shutil.which("splat-stream", path=site / "bin")
    return lambda *arguments: run(script, *arguments, cwd=folder, env=os.environ | {"PYTHONPATH": str(site)})


@pytest.fixture
def source(tmp_path):
    """A copy, since setuptools writes beside what it builds."""
    folder = tmp_path / "source"
    shutil.copytree(
        ROOT / "splat_addon", folder / "splat_addon", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.mark.gpu
def test_a_built_wheel_renders(source, tmp_path):
    pip("wheel", "--wheel-dir", tmp_path, source)
    shutil.rmtree(source)
    splat_stream = install(*tmp_path.glob("*.whl"), tmp_path)
    splat_stream("render", SAMPLE, "--output", "out.png", "--resolution", "64x36", "--levels", 3)
    red, _, blue = load_picture(tmp_path / "out.png").mean(axis=(0, 1))
    assert blue > red > 0.02


def test_a_git_url_installs(source, tmp_path):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        run("git", *identity, *step, cwd=source)
    splat_stream = install(f"git+{source.as_uri()}", tmp_path)
    assert json.loads(splat_stream("info", SAMPLE, "--json"))["format"] == "Streamed SOG"
