import numpy as np
import pytest

from splat_addon.core.asset import ReadOptions
from splat_addon.core.errors import SplatError
from splat_addon.formats.opening import open_asset
from tests.rad.helpers import load, load_rows
from tests.support.http_server import Server
from tests.support.rad_writer import build_tree, write_rad
from tests.support.sog_writer import random_splats


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("separate", [False, True])
def test_a_url_gives_the_same_rows(tmp_path, separate, ranges):
    path = write_rad(tmp_path / "a b.rad", build_tree(random_splats(300, bands=1)), 200, separate)
    with Server(tmp_path, ranges=ranges, query="key=secret") as server:
        remote = load_rows(server.url("a%20b.rad?key=secret"))
    np.testing.assert_equal(vars(remote), vars(load_rows(path)))


def test_a_chunk_is_fetched_alone_and_in_one_request(tmp_path):
    size = write_rad(tmp_path / "a.rad", random_splats(140_000), chunk_rows=2048).stat().st_size
    with Server(tmp_path) as server:
        scene = open_asset(server.url("a.rad"), ReadOptions())
        assert server.bytes_sent() < size / 10
        server.requests.clear()
        assert scene.chunks[1].load(ReadOptions()).coding.count == 65536
    assert [request.status for request in server.requests] == [206]
    assert server.bytes_sent() < size / 2


def test_an_error_names_the_chunk_but_not_the_query(tmp_path):
    write_rad(tmp_path / "a.rad", random_splats(20), separate=True)
    (tmp_path / "a-0.radc").write_bytes((tmp_path / "a-0.radc").read_bytes()[:-9])
    with Server(tmp_path) as server, pytest.raises(SplatError, match=r"a-0\.radc.*truncated") as caught:
        load(server.url("a.rad?key=secret"))
    assert "secret" not in str(caught.value)
