"""Scenes on a real server on loopback."""

import base64
import gzip
import logging
import os
import pickle
import time
import traceback
from dataclasses import replace
from email.utils import formatdate

import numpy as np
import pytest

from splat_addon.core import limits
from splat_addon.core.asset import ReadOptions
from splat_addon.core.disk_cache import DiskCache
from splat_addon.core.errors import SplatError
from splat_addon.formats.opening import open_asset
from splat_addon.sources import transport
from splat_addon.sources.url import open_url
from tests.formats.scenes import content, editing, editing_pixels, files_of, refusal, small_scene
from tests.support.http_server import Server
from tests.support.sog_writer import random_splats, write_sog, write_zip

MANIFEST = "lod-meta.json"
IMAGE = "0_0/quats.webp"
SECRET = "s3cr3t"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(transport, "BACKOFF_SECONDS", 0.005)


@pytest.fixture
def server(manifest):
    with Server(manifest.parent) as running:
        yield running


@pytest.fixture
def local(manifest, read_options):
    return content(manifest, read_options)


def test_a_slow_server_gives_the_local_scene_over_one_connection(server, local, read_options):
    server.delay = 0.005
    assert content(server.url(MANIFEST), read_options) == local
    assert len({request.connection for request in server.requests}) == 1
    paths = [request.path for request in server.requests]
    assert len(paths) == len(set(paths))


def test_only_what_is_loaded_is_fetched(server, read_options):
    scene = open_asset(server.url(MANIFEST), read_options)
    assert [request.path for request in server.requests] == [MANIFEST, "environment.sog"]
    pickle.loads(pickle.dumps(scene.chunks[2])).load(read_options)
    assert {request.path.split("/")[0] for request in server.requests[2:]} == {"1_0"}


@pytest.mark.parametrize("compress", [False, True, "always"])
@pytest.mark.parametrize("ranges", [False, True])
@pytest.mark.parametrize("name", ["scene/", "bundled/lod-meta.json", "all.zip", "one.sog", "single/"])
def test_every_kind_of_scene_on_every_kind_of_server(
    tmp_path, read_options, manifest, meta, name, ranges, compress
):
    small_scene(tmp_path / "bundled", bundled=True)
    write_zip(tmp_path / "all.zip", files_of(manifest.parent) | {"notes.bin": os.urandom(200_000)})
    write_zip(tmp_path / "one.sog", files_of(meta.parent) | {"notes.bin": os.urandom(200_000)})
    expected = content(tmp_path / name, read_options)
    with Server(tmp_path, ranges=ranges, compress=compress) as server:
        assert content(server.url(name), read_options) == expected
    assert content(server.url(name), read_options) == expected


def test_names_are_escaped_in_urls(server, manifest, local, read_options):
    (manifest.parent / "0_0").rename(manifest.parent / "höhe #1 100%")
    with editing(manifest) as document:
        document["filenames"][0] = "höhe #1 100%\\meta.json"
    assert content(server.url(MANIFEST) + "#view", read_options) == local


def test_a_remote_zip_is_read_in_parts(tmp_path, manifest, read_options):
    write_zip(tmp_path / "all.zip", {"video.bin": os.urandom(2 << 20)} | files_of(manifest.parent))
    with Server(tmp_path) as server:
        assert content(server.url("all.zip"), read_options) == content(manifest, read_options)
    assert server.bytes_sent() < 300_000


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
@pytest.mark.parametrize("ranges", [False, True])
def test_byte_ranges(tmp_path, read_options, ranges, validator):
    data = np.random.default_rng(0).bytes(1_000_000)
    (tmp_path / "big.rad").write_bytes(data)
    with Server(tmp_path, ranges=ranges, validator=validator) as server:
        file = open_url(server.url("big.rad"), read_options)
        spans = [(0, 8), (500_000, 1000), (500_000, 1000), (999_990, 100), (2_000_000, 5), (7, 0)]
        for start, length in spans:
            assert file.read_range(read_options, start, length) == data[start : start + length]
        assert file.size(read_options) == len(data)
        assert server.bytes_sent() == (65536 + 1010 if ranges else len(data))

        (tmp_path / "big.rad").write_bytes(data[::-1])
        os.utime(tmp_path / "big.rad", (1e9, 1e9))
        again = open_url(server.url("big.rad"), read_options)
        assert again.fingerprint(read_options) != file.edition
        assert again.read_range(read_options, 500_000, 1000) == data[::-1][500_000:501_000]


def test_parts_of_two_versions_are_never_mixed(tmp_path, read_options):
    (tmp_path / "big.rad").write_bytes(bytes(200_000))
    with Server(tmp_path) as server:
        file = open_url(server.url("big.rad"), read_options)
        (tmp_path / "big.rad").write_bytes(b"x" * 200_000)
        with pytest.raises(SplatError, match="changed on the server"):
            file.read_range(read_options, 100_000, 10)


@pytest.mark.parametrize("trouble", ["drop", 503, 429, 500, "hang", "trickle"])
def test_passing_trouble_is_retried(server, local, read_options, monkeypatch, trouble):
    monkeypatch.setattr(transport, "SILENCE_SECONDS", 0.3)
    server.script[IMAGE] = [trouble]
    assert content(server.url(MANIFEST), read_options) == local
    assert len(server.asked(IMAGE)) == 2


@pytest.mark.parametrize(("trouble", "cause"), [("drop", "connection was lost"), (503, "HTTP 503")])
def test_lasting_trouble_backs_off_and_then_names_the_file(server, local, read_options, trouble, cause):
    server.script[IMAGE] = [trouble] * transport.ATTEMPTS
    message = refusal(server.url(MANIFEST), read_options)
    assert IMAGE in message and cause in message
    pauses = np.diff([request.time for request in server.asked(IMAGE)])
    assert (pauses >= transport.BACKOFF_SECONDS * np.array([0, 2, 4, 8])).all()
    assert content(server.url(MANIFEST), read_options) == local


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(server, read_options, as_date):
    wait = formatdate(time.time() + 2, usegmt=True) if as_date else "1"
    server.script[MANIFEST] = [(503 if as_date else 429, {"Retry-After": wait})]
    start = time.monotonic()
    open_asset(server.url(MANIFEST), read_options)
    assert server.asked(MANIFEST)[1].time - start >= 0.95


def test_a_very_long_retry_after_is_reported_and_not_waited_for(server, read_options):
    server.script[MANIFEST] = [(429, {"Retry-After": "3600"})]
    assert "3600 s" in refusal(server.url(MANIFEST), read_options)
    assert len(server.requests) == 1


def test_a_missing_file_is_not_retried_and_not_remembered(server, read_options):
    server.script[IMAGE] = [404]
    chunk = open_asset(server.url(MANIFEST), read_options).chunks[0]
    with pytest.raises(SplatError, match=f"{IMAGE}: .*404"):
        chunk.load(read_options)
    assert len(server.asked(IMAGE)) == 1
    assert chunk.load(read_options).coding.count == 80


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_a_second_visit_revalidates_and_downloads_nothing(server, local, read_options, validator):
    server.validator = validator
    first = open_asset(server.url(MANIFEST), read_options)
    content(server.url(MANIFEST), read_options)
    server.requests.clear()
    assert content(server.url(MANIFEST), read_options) == local
    assert {request.status for request in server.requests if request.path != "environment.sog"} == {304}
    second = open_asset(server.url(MANIFEST), read_options)
    assert second.chunks[0].fingerprint(read_options) == first.chunks[0].fingerprint(read_options)


@pytest.mark.parametrize("validator", ["ETag", None])
def test_a_changed_image_is_noticed(server, manifest, local, read_options, validator):
    server.validator = validator
    before = open_asset(server.url(MANIFEST), read_options).chunks[0].fingerprint(read_options)
    with editing_pixels(manifest.parent / IMAGE) as pixels:
        pixels[:, 0] += 1
    assert open_asset(server.url(MANIFEST), read_options).chunks[0].fingerprint(read_options) != before
    assert content(server.url(MANIFEST), read_options) == content(manifest, read_options) != local


def test_an_old_copy_does_not_stand_in_for_a_file_known_to_have_changed(server, manifest, read_options):
    content(server.url(MANIFEST), read_options)
    with editing_pixels(manifest.parent / IMAGE) as pixels:
        pixels[:, 0] += 1
    server.script[IMAGE] = ["drop"] * transport.ATTEMPTS
    assert "connection was lost" in refusal(server.url(MANIFEST), read_options)


def test_old_chunks_are_not_served_under_a_new_manifest(server, manifest, read_options):
    content(server.url(MANIFEST), read_options)
    small_scene(manifest.parent, seed=9)
    open_asset(server.url(MANIFEST), read_options)
    assert "not in the cache" in refusal(server.url(MANIFEST), replace(read_options, online=False))


def test_a_failing_server_is_asked_briefly_and_the_cache_serves(server, local, read_options):
    content(server.url(MANIFEST), read_options)
    server.requests.clear()
    server.script[MANIFEST] = [503] * 9
    assert content(server.url(MANIFEST), read_options) == local
    assert len(server.requests) == 2


def test_without_online_access_nothing_is_asked(server, local, read_options):
    offline = replace(read_options, online=False)
    assert "online access is turned off" in refusal(server.url(MANIFEST), offline)
    assert not server.requests
    content(server.url(MANIFEST), read_options)
    server.requests.clear()
    assert content(server.url(MANIFEST), offline) == local
    assert not server.requests


def test_a_renewed_signature_reuses_the_cache_but_another_query_does_not(server, local, read_options):
    content(server.url(MANIFEST + "?v=1&X-Amz-Signature=a&Expires=1"), read_options)
    offline = replace(read_options, online=False)
    assert content(server.url(MANIFEST + "?v=1&X-Amz-Signature=b&Expires=2"), offline) == local
    assert "not in the cache" in refusal(server.url(MANIFEST + "?v=2&X-Amz-Signature=a&Expires=1"), offline)


@pytest.mark.parametrize("limit", [0, 3000])
def test_a_cache_too_small_still_gives_the_scene(server, local, tmp_path, limit):
    cache = DiskCache(tmp_path / "small", limit)
    assert content(server.url(MANIFEST), ReadOptions(cache)) == local
    assert cache.size_bytes() <= limit


def test_damaged_cache_entries_are_fetched_again(server, local, read_options):
    content(server.url(MANIFEST), read_options)
    for index, entry in enumerate(read_options.cache.folder.iterdir()):
        entry.write_bytes(entry.read_bytes()[: -1 if index % 2 else 5])
    assert content(server.url(MANIFEST), read_options) == local


def test_a_short_link_leads_to_the_scene_and_keeps_its_query_on_its_own_origin(
    tmp_path, server, local, read_options
):
    with Server(tmp_path / "nothing") as shortener:
        shortener.script["abc"] = [(302, {"Location": server.url(MANIFEST)})]
        url = shortener.url(f"abc?key={SECRET}").replace("//", f"//me:{SECRET}@")
        assert content(url, read_options) == local
    assert not any(request.query or "Authorization" in request.headers for request in server.requests)


def test_files_that_are_each_redirected_are_asked_for_at_the_first_address(
    tmp_path, server, local, read_options
):
    with Server(tmp_path / "nothing") as front:
        for name in files_of(server.folder):
            front.script[name] = [(302, {"Location": server.url(f"{name}?for={name}")})]
        assert content(front.url(MANIFEST), read_options) == local
    assert all(request.query == f"for={request.path}" for request in server.requests if request.status == 200)


def test_redirects_cannot_loop_or_reach_a_local_file(server, manifest, read_options):
    server.script[MANIFEST] = [(302, {"Location": manifest.as_uri()})]
    assert "not a valid http(s) URL" in refusal(server.url(MANIFEST), read_options)
    server.script[MANIFEST] = [(302, {"Location": "/" + MANIFEST})] * 20
    assert "redirects without end" in refusal(server.url(MANIFEST), read_options)


def test_credentials_reach_every_file_and_nothing_else(server, local, read_options, caplog):
    caplog.set_level(logging.DEBUG)
    server.query = f"token={SECRET}%2B%2F%3D"
    url = server.url(f"{MANIFEST}?{server.query}").replace("//", f"//me:{SECRET}@")
    assert content(url, read_options) == local
    basic = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert all(request.headers["Authorization"] == basic for request in server.requests)

    scene = open_asset(url, read_options)
    assert scene.name == server.url(MANIFEST)
    assert (
        SECRET
        not in repr(scene) + scene.chunks[0].name + scene.chunks[0].fingerprint(read_options) + caplog.text
    )
    assert not any(
        SECRET.encode() in name.encode() + data for name, data in files_of(read_options.cache.folder).items()
    )


@pytest.mark.parametrize(
    "trouble", [401, 403, 404, 418, 503, "drop", "stopped", (302, {"Location": "x://y"})]
)
def test_no_failure_shows_a_token(server, read_options, trouble):
    server.script[MANIFEST] = [trouble] * 9
    if trouble == "stopped":
        server.stop()
    url = server.url(f"{MANIFEST}?token={SECRET}").replace("//", f"//me:{SECRET}@")
    with pytest.raises(SplatError, match=MANIFEST) as caught:
        open_asset(url, read_options)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "location",
    [
        f"http://me:{SECRET}/x@127.0.0.1/a.json",
        f"http://[127.0.0.1/a.json?token={SECRET}",
        f"http:///a.json?token={SECRET}",
        f"ftp://me:{SECRET}@127.0.0.1/a.json?token={SECRET}",
        f"127.0.0.1/a.json?token={SECRET}",
        f"http://127.0.0.1/token={SECRET}/a.json",
        f"http://127.0.0.1/a.ply?token={SECRET}",
    ],
)
def test_no_odd_url_shows_a_token(read_options, location):
    assert SECRET not in refusal(location, replace(read_options, online=False))


def test_a_remote_manifest_cannot_name_a_local_file_or_leave_its_folder(
    tmp_path, manifest, meta, read_options
):
    with Server(tmp_path) as server:
        for name in (str(meta), meta.as_uri(), "../single/meta.json", server.url("single/meta.json")):
            with editing(manifest) as document:
                document["filenames"][0] = name
            assert "outside its own folder" in refusal(server.url("scene/" + MANIFEST), read_options)
    assert {request.path for request in server.requests} == {"scene/" + MANIFEST}


def test_a_local_manifest_cannot_cause_a_download(server, manifest, read_options):
    with editing(manifest) as document:
        document["environment"] = server.url(f"0_0/meta.json?token={SECRET}")
    message = refusal(manifest, read_options)
    assert "outside its own folder" in message and SECRET not in message
    assert not server.requests


def test_oversized_downloads_are_refused(server, read_options, monkeypatch):
    server.script[MANIFEST] = [(200, {"Content-Length": 1 << 40})]
    assert "larger than the limit" in refusal(server.url(MANIFEST), read_options)
    monkeypatch.setattr(limits, "INFLATED_BYTES", 1 << 20)
    server.script[MANIFEST] = [(200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(20 << 20)))]
    assert "larger than the limit" in refusal(server.url(MANIFEST), read_options)


def test_an_unnamed_environment_is_offered_without_being_downloaded(server, manifest, read_options):
    file = write_sog(manifest.parent / "environment.sog", random_splats(40_000))
    environment = open_asset(server.url(MANIFEST), read_options).environment
    assert (environment.count, environment.named) == (40_000, False)
    assert server.bytes_sent() < file.stat().st_size / 2


def test_a_web_page_is_named_as_one(server, read_options):
    server.script["view"] = [(200, {}, b"<!DOCTYPE html><title>A viewer</title>")]
    assert "web page" in refusal(server.url("view"), read_options)


@pytest.mark.parametrize("ranges", [False, True])
@pytest.mark.parametrize("name", ["synth-sh1-inline.rad", "synth-codebook.rad"])
def test_rad_by_url_and_in_a_zip(shared_data, tmp_path, read_options, name, ranges):
    def last_chunk(location):
        source = open_asset(str(location), read_options).chunks[-1]
        source.fingerprint(read_options)
        return source.load(read_options).records.tobytes()

    folder = shared_data / "rad"
    expected = last_chunk(folder / name)
    with Server(folder, ranges=ranges) as server:
        assert last_chunk(server.url(name)) == expected
    assert last_chunk(server.url(name)) == expected
    files = {path.name: path.read_bytes() for path in folder.glob(name.replace(".rad", "*.rad*"))}
    assert last_chunk(write_zip(tmp_path / "a.zip", files)) == expected
