"""The same command line as `blender -b -c splat_stream`, and what each may do on the network."""

import pytest

from tests.support import SAMPLE
from tests.support.http_server import Server
from tests.support.pictures import assert_close, load_picture

COMMAND = ("-c", "splat_stream")


def test_offline_reads_only_the_cache(command, markers):
    with Server(markers.parent) as server:
        info = ("info", server.url(markers.name), "--cache-folder", "cache")
        assert command(*info, "--offline").returncode == 1
        assert not server.requests
        online = command(*info)
        server.requests.clear()
        assert command(*info, "--offline").stdout == online.stdout != ""
        assert not server.requests


@pytest.mark.program
def test_blender_respects_allow_online_access(program, markers, tmp_path):
    with Server(markers.parent) as server:
        info = (*COMMAND, "info", server.url(markers.name), "--json", "--cache-folder", tmp_path)
        refused = program.run("--offline-mode", *info, check=False)
        assert refused.returncode == 1
        (line,) = refused.stderr.splitlines()
        assert markers.name in line
        assert not server.requests
        assert '"splats": 3,' in program.run("--online-mode", *info).stdout


@pytest.mark.program
def test_blender_renders_the_same_picture(program, process, tmp_path):
    render = ("render", SAMPLE, "--resolution", "96x54", "--levels", 3, "--output")
    assert process(*render, "wheel.png").returncode == 0
    assert program.run(*COMMAND, *render, "program.png", cwd=tmp_path).stderr == ""
    expected = load_picture(tmp_path / "wheel.png")
    assert expected.mean() > 0.05
    assert_close(load_picture(tmp_path / "program.png"), expected, 45)
