import os
import subprocess
import sys

import pytest

from splat_addon.cli.main import main
from tests.support import ROOT
from tests.support.sog_writer import Splats, write_sog


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Runs a command in this process, in the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, status, *capfd.readouterr())

    return run


@pytest.fixture
def process(tmp_path):
    """Runs `python -m splat_addon`, in the test's own folder."""

    def run(*arguments, env=None):
        return subprocess.run(
            [sys.executable, "-m", "splat_addon", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)} | (env or {}),
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run


@pytest.fixture(scope="session")
def markers(tmp_path_factory):
    """With -Y up: a red splat at Blender's +X, a green one at +Y and a half-opaque blue one at +Z."""
    splats = Splats(
        position=[(-1, 0, 0), (0, 0, -1), (0, -1, 0)],
        color=[(1, 0, 0), (0, 1, 0), (0, 0, 0.8)],
        opacity=[1, 1, 0.5],
        scale=0.15,
    )
    return write_sog(tmp_path_factory.mktemp("markers") / "markers.sog", splats)
