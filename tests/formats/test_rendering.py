"""Remote and damaged scenes, all the way to pixels."""

import numpy as np
import pytest

from splat_addon.cli.main import main
from tests.formats.scenes import files_of
from tests.support.http_server import Server
from tests.support.pictures import assert_close, load_picture
from tests.support.sog_writer import join, random_splats, write_sog, write_streamed

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu_context")]

SECRET = "s3cr3t"
CAMERA = ["--eye=0,-6,0", "--target=0,0,0", "--up-axis=+Z", "--resolution=64x48", "--full-detail"]


@pytest.fixture
def render(tmp_path):
    """Gives the picture, or None on failure. All that the command writes lands in `tmp_path / "out"`."""
    out = tmp_path / "out"

    def run(scene, *options):
        (out / "a.png").unlink(missing_ok=True)
        files = [f"--output={out / 'a.png'}", f"--report={out / 'a.json'}", f"--cache-folder={out / 'cache'}"]
        status = main(["render", str(scene), *CAMERA, *files, *options])
        assert (out / "a.png").exists() == (status == 0)
        return None if status else load_picture(out / "a.png")

    return run


@pytest.fixture
def near_and_far(tmp_path):
    """Leaf 0 is in view, and leaf 1 is far off to the side."""
    fine = [random_splats(200, bands=1), random_splats(200, centre=(500, 0, 0), bands=1)]
    return write_streamed(tmp_path / "scene", [[run, run[::4]] for run in fine], leaves_per_chunk=1)


def test_a_url_renders_like_the_disk_from_only_what_the_view_needs(render, near_and_far, tmp_path, capfd):
    local = render(near_and_far)
    assert local.max() > 0.3
    with Server(near_and_far.parent, compress=True, query=f"token={SECRET}", delay=0.01) as server:
        server.script = {"0_0/sh0.webp": ["drop"], "0_0/quats.webp": [503]}
        url = server.url(f"lod-meta.json?{server.query}").replace("//", f"//me:{SECRET}@")
        assert np.array_equal(render(url), local)
    assert {request.path.split("/")[0] for request in server.requests} == {
        "lod-meta.json",
        "environment.sog",
        "0_0",
        "1_1",  # the coarsest level of the leaf that is left out, by which its box is checked
    }
    assert np.array_equal(render(url, "--offline"), local)

    assert SECRET not in "".join(capfd.readouterr())
    assert not any(SECRET.encode() in data for data in files_of(tmp_path / "out").values())


def test_a_chunk_that_the_server_lacks_fails_the_frame_and_shows_no_token(render, near_and_far, capfd):
    (near_and_far.parent / "0_0" / "sh0.webp").unlink()
    with Server(near_and_far.parent) as server:
        assert render(server.url(f"lod-meta.json?token={SECRET}")) is None
    (line,) = capfd.readouterr().err.splitlines()
    assert "0_0/sh0.webp" in line and "404" in line and SECRET not in line


@pytest.mark.picture
def test_non_finite_splats_do_not_spoil_the_frame(render, tmp_path):
    sound = random_splats(15, bands=1)
    # Copies in front of the others, where they would show if they were drawn.
    spoiled = sound[:3]
    spoiled.position[:] = sound.position.min(axis=0)[1] * np.array([0, 1, 0])
    spoiled.scale[0, 0], spoiled.color[1, 2], spoiled.sh[2, 1, 1] = np.inf, np.nan, np.nan
    expected = render(write_sog(tmp_path / "sound.sog", sound))
    assert expected.max() > 0.2
    assert_close(render(write_sog(tmp_path / "spoiled.sog", join([spoiled, sound]))), expected, 80)


def test_an_empty_scene_renders_black(render, tmp_path):
    assert not render(write_streamed(tmp_path / "empty", [])).any()
