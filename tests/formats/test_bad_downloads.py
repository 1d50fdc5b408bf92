"""Downloads that broke off, and copies that were damaged in the cache."""

import os
import random
from contextlib import suppress
from dataclasses import replace

import pytest

from splat_addon.core.errors import SplatError
from splat_addon.formats.opening import open_asset
from splat_addon.sources import transport
from splat_addon.sources.url import open_url
from splat_addon.streaming.decoding import decode
from tests.formats.scenes import check_chunks, content, editing, files_of, refusal, save_again, small_scene
from tests.support.http_server import Server
from tests.support.rad_writer import write_rad
from tests.support.sog_writer import random_splats, write_sog, write_zip

# What to open, and which of its files breaks off.
FILES = [
    ("loose/lod-meta.json", "loose/lod-meta.json"),
    ("loose/lod-meta.json", "loose/0_1/meta.json"),
    ("loose/lod-meta.json", "loose/0_0/sh0.webp"),
    ("loose/lod-meta.json", "loose/0_0/quats.png"),
    ("loose/lod-meta.json", "loose/environment.sog"),
    ("bundled/lod-meta.json", "bundled/0_1.sog"),
    ("all.zip", "all.zip"),
    ("inline.rad", "inline.rad"),
    ("apart.rad", "apart.rad"),
    ("apart.rad", "apart-0.radc"),
]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(transport, "BACKOFF_SECONDS", 0.001)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    chunk = small_scene(folder / "loose").parent / "0_0"
    save_again(chunk / "quats.webp", target=chunk / "quats.png")
    with editing(chunk / "meta.json") as meta:
        meta["quats"]["files"] = ["quats.png"]
    write_sog(folder / "loose" / "environment.sog", random_splats(30))
    write_zip(folder / "all.zip", files_of(small_scene(folder / "bundled", bundled=True).parent))
    write_rad(folder / "inline.rad", random_splats(9000), chunk_rows=1000)
    write_rad(folder / "apart.rad", random_splats(300), separate=True)
    return folder


def records(location, read_options):
    return [
        decode(chunk, read_options).chunk().records.tobytes()
        for chunk in open_asset(str(location), read_options).chunks
    ]


@pytest.mark.parametrize("options", [{}, {"ranges": False}, {"compress": "always"}], ids=str)
@pytest.mark.parametrize("cut", ["cut", "cut chunks", "cut and measured"])
@pytest.mark.parametrize(("scene", "file"), FILES)
def test_a_reply_that_breaks_off_is_fetched_again(site, read_options, scene, file, cut, options):
    with Server(site, **options) as server:
        server.script[file] = [cut]
        assert records(server.url(scene), read_options) == records(site / scene, read_options)
        assert not server.script[file]


@pytest.mark.parametrize(("scene", "file"), FILES)
def test_a_bad_copy_does_not_outlast_the_trouble(site, read_options, scene, file):
    with Server(site, ranges=False) as server:
        server.script[file] = ["cut and measured"] * 99
        with suppress(SplatError):
            assert records(server.url(scene), read_options) != records(site / scene, read_options)
        server.script.clear()
        assert not any(check_chunks(open_asset(server.url(scene), read_options), read_options))
        offline = replace(read_options, online=False)
        assert records(server.url(scene), offline) == records(site / scene, read_options)


def test_a_scene_that_stays_open_recovers(site, read_options):
    with Server(site) as server:
        chunk = open_asset(server.url("loose/"), read_options).chunks[0]
        server.script["loose/0_0/sh0.webp"] = ["cut"] * 2
        with pytest.raises(SplatError, match=r"sh0\.webp: the image is truncated"):
            decode(chunk, read_options)
        assert decode(chunk, read_options).coding.count == 80


def test_a_range_that_breaks_off_is_asked_for_again_and_not_the_whole_file(tmp_path, read_options):
    data = os.urandom(1 << 20)
    (tmp_path / "a.rad").write_bytes(data)
    with Server(tmp_path) as server:
        file = open_url(server.url("a.rad"), read_options)
        server.script["a.rad"] = ["cut"]
        assert file.read_range(read_options, 500_000, 1000) == data[500_000:501_000]
    assert server.bytes_sent() == 65536 + 1500


def test_a_zip_that_ends_after_a_zip_within_it_is_not_taken_for_that_one(site, tmp_path, read_options):
    data = (site / "all.zip").read_bytes()
    (tmp_path / "cut.zip").write_bytes(data[: data.index(b"PK\5\6") + 40])
    assert "truncated" in refusal(tmp_path / "cut.zip", read_options)


@pytest.mark.parametrize("ranges", [False, True])
@pytest.mark.parametrize("scene", ["loose/", "all.zip", "inline.rad"])
def test_a_flipped_bit_anywhere_in_the_cache_is_found(site, read_options, scene, ranges):
    def loaded(location):
        return [
            chunk.load(read_options).records.tobytes()
            for chunk in open_asset(str(location), read_options).chunks
        ]

    chance, expected = random.Random(0), loaded(site / scene)
    with Server(site, ranges=ranges) as server:
        for _ in range(6):
            assert loaded(server.url(scene)) == expected
            for entry in sorted(read_options.cache.folder.iterdir()):
                data = bytearray(entry.read_bytes())
                data[chance.randrange(len(data))] ^= 1
                entry.write_bytes(data)


def test_a_changed_digit_is_not_served_offline_either(site, read_options):
    with Server(site) as server:
        expected = content(server.url("loose/"), read_options)
        for entry in read_options.cache.folder.iterdir():
            entry.write_bytes(entry.read_bytes().replace(b'"offset": 40', b'"offset": 39'))
        assert "cache is damaged" in refusal(server.url("loose/"), replace(read_options, online=False))
        assert content(server.url("loose/"), read_options) == expected


def test_only_the_part_that_is_read_is_verified(tmp_path, read_options):
    data = os.urandom(1 << 20)
    (tmp_path / "a.rad").write_bytes(data)
    with Server(tmp_path, ranges=False) as server:
        file = open_url(server.url("a.rad"), read_options)
        (entry,) = read_options.cache.folder.glob("*.splatcache")
        entry.write_bytes(entry.read_bytes().replace(data[900_000:900_016], bytes(16)))
        assert file.read_range(read_options, 60_000, 200_000) == data[60_000:260_000]
        assert len(server.requests) == 1
        assert file.read_range(read_options, 899_990, 100) == data[899_990:900_090]


def test_an_old_copy_that_is_held_open_is_not_served_later(tmp_path, read_options):
    (tmp_path / "a.json").write_bytes(b"old")
    with Server(tmp_path) as server:
        open_url(server.url("a.json"), read_options)
        (tmp_path / "a.json").write_bytes(b"new")
        with next(read_options.cache.folder.iterdir()).open("rb"):
            assert open_url(server.url("a.json"), read_options).read(read_options, 9) == b"new"
    # Another limit stands for another process, which has none of this one's temporary files.
    other = replace(read_options, cache=replace(read_options.cache, limit_bytes=1 << 20), online=False)
    try:
        assert open_url(server.url("a.json"), other).read(other, 9) == b"new"
    except SplatError as error:
        assert "not in the cache" in str(error)
