"""Downloads that broke off, and copies that were damaged in the cache."""

import os
import random
from contextlib import suppress
from dataclasses import replace

import pytest

from splat_addon.errors import SplatError
from splat_addon.formats.opening import open_scene
from splat_addon.formats.sources import transport
from splat_addon.formats.sources.url import visit
from splat_addon.formats.summary import check_chunks
from splat_addon.streaming.decoded import decode
from tests.formats.scenes import content, editing, files_of, refusal, save_again, small_scene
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
    monkeypatch.setattr(transport, "FIRST_PAUSE_SECONDS", 0.001)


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


def records(location, access):
    return [
        decode(chunk, access).chunk().records.tobytes() for chunk in open_scene(str(location), access).chunks
    ]


@pytest.mark.parametrize("options", [{}, {"ranges": False}, {"compress": "always"}], ids=str)
@pytest.mark.parametrize("cut", ["cut", "cut chunks", "cut and measured"])
@pytest.mark.parametrize(("scene", "file"), FILES)
def test_a_reply_that_breaks_off_is_fetched_again(site, access, scene, file, cut, options):
    with Server(site, **options) as server:
        server.script[file] = [cut]
        assert records(server.url(scene), access) == records(site / scene, access)
        assert not server.script[file]


@pytest.mark.parametrize(("scene", "file"), FILES)
def test_a_bad_copy_does_not_outlast_the_trouble(site, access, scene, file):
    with Server(site, ranges=False) as server:
        server.script[file] = ["cut and measured"] * 99
        with suppress(SplatError):
            assert records(server.url(scene), access) != records(site / scene, access)
        server.script.clear()
        assert not any(check_chunks(open_scene(server.url(scene), access), access))
        offline = replace(access, online=False)
        assert records(server.url(scene), offline) == records(site / scene, access)


def test_a_scene_that_stays_open_recovers(site, access):
    with Server(site) as server:
        chunk = open_scene(server.url("loose/"), access).chunks[0]
        server.script["loose/0_0/sh0.webp"] = ["cut"] * 2
        with pytest.raises(SplatError, match=r"sh0\.webp: the image is truncated"):
            decode(chunk, access)
        assert decode(chunk, access).coding.count == 80


def test_a_range_that_breaks_off_is_asked_for_again_and_not_the_whole_file(tmp_path, access):
    data = os.urandom(1 << 20)
    (tmp_path / "a.rad").write_bytes(data)
    with Server(tmp_path) as server:
        file = visit(server.url("a.rad"), access)
        server.script["a.rad"] = ["cut"]
        assert file.read_range(access, 500_000, 1000) == data[500_000:501_000]
    assert server.bytes_sent() == 65536 + 1500


def test_a_zip_that_ends_after_a_zip_within_it_is_not_taken_for_that_one(site, tmp_path, access):
    data = (site / "all.zip").read_bytes()
    (tmp_path / "cut.zip").write_bytes(data[: data.index(b"PK\5\6") + 40])
    assert "truncated" in refusal(tmp_path / "cut.zip", access)


@pytest.mark.parametrize("ranges", [False, True])
@pytest.mark.parametrize("scene", ["loose/", "all.zip", "inline.rad"])
def test_a_flipped_bit_anywhere_in_the_cache_is_found(site, access, scene, ranges):
    def loaded(location):
        return [chunk.load(access).records.tobytes() for chunk in open_scene(str(location), access).chunks]

    chance, expected = random.Random(0), loaded(site / scene)
    with Server(site, ranges=ranges) as server:
        for _ in range(6):
            assert loaded(server.url(scene)) == expected
            for entry in sorted(access.cache.folder.iterdir()):
                data = bytearray(entry.read_bytes())
                data[chance.randrange(len(data))] ^= 1
                entry.write_bytes(data)


def test_a_changed_digit_is_not_served_offline_either(site, access):
    with Server(site) as server:
        expected = content(server.url("loose/"), access)
        for entry in access.cache.folder.iterdir():
            entry.write_bytes(entry.read_bytes().replace(b'"offset": 40', b'"offset": 39'))
        assert "cache is damaged" in refusal(server.url("loose/"), replace(access, online=False))
        assert content(server.url("loose/"), access) == expected


def test_only_the_part_that_is_read_is_verified(tmp_path, access):
    data = os.urandom(1 << 20)
    (tmp_path / "a.rad").write_bytes(data)
    with Server(tmp_path, ranges=False) as server:
        file = visit(server.url("a.rad"), access)
        (entry,) = access.cache.folder.iterdir()
        entry.write_bytes(entry.read_bytes().replace(data[900_000:900_016], bytes(16)))
        assert file.read_range(access, 60_000, 200_000) == data[60_000:260_000]
        assert len(server.requests) == 1
        assert file.read_range(access, 899_990, 100) == data[899_990:900_090]


def test_an_old_copy_that_is_held_open_is_not_served_later(tmp_path, access):
    (tmp_path / "a.json").write_bytes(b"old")
    with Server(tmp_path) as server:
        visit(server.url("a.json"), access)
        (tmp_path / "a.json").write_bytes(b"new")
        with next(access.cache.folder.iterdir()).open("rb"):
            assert visit(server.url("a.json"), access).read(access, 9) == b"new"
    # Another limit stands for another process, which has none of this one's temporary files.
    other = replace(access, cache=replace(access.cache, limit_bytes=1 << 20), online=False)
    try:
        assert visit(server.url("a.json"), other).read(other, 9) == b"new"
    except SplatError as error:
        assert "not in the cache" in str(error)
