import os
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

from splat_addon.core.asset import ReadOptions
from splat_addon.core.disk_cache import DiskCache
from splat_addon.formats.opening import open_asset
from splat_addon.streaming.decoding import decode
from tests.support.sog_writer import random_splats, write_sog


class Counted:
    def __init__(self, source):
        self.source, self.loads, self.fingerprint = source, 0, source.fingerprint

    def load(self, read_options):
        self.loads += 1
        return self.source.load(read_options)


@pytest.fixture
def read_options(tmp_path):
    return ReadOptions(DiskCache(tmp_path / "cache"))


@pytest.fixture
def source(tmp_path, read_options):
    return Counted(
        open_asset(str(write_sog(tmp_path / "a.sog", random_splats(500, bands=1))), read_options).chunks[0]
    )


def assert_same(decoded, chunk):
    np.testing.assert_array_equal(decoded.chunk().records, chunk.records)
    np.testing.assert_array_equal(decoded.chunk().palette[: len(chunk.palette)], chunk.palette)
    np.testing.assert_array_equal(decoded.coding.tables, chunk.coding.tables)


def test_a_second_load_decodes_nothing_and_holds_no_payload_in_ram(source, read_options):
    decode(source, read_options)
    again = decode(source, read_options)
    assert (source.loads, again.payload_ram_bytes) == (1, 0)
    assert_same(again, source.load(read_options))


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[: len(b) // 2],
        lambda b: b"",
        lambda b: b[:2000] + bytes(4096) + b[6096:],
        lambda b: b"\xff" * len(b),
        lambda b: b.replace(b'"count": 500', b'"count": 400'),
        lambda b: b[:2048] + b[3072:4096] + b[2048:3072] + b[4096:],
        lambda b: bytes(byte ^ 128 * (place in (2055, 2063)) for place, byte in enumerate(b)),
    ],
    ids=["truncated", "empty", "zeroed", "garbage", "header", "blocks swapped", "two bits"],
)
def test_a_damaged_entry_is_rebuilt(source, read_options, damage):
    decode(source, read_options)
    (entry,) = read_options.cache.folder.glob("*.splatcache")
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert_same(decode(source, read_options), source.load(read_options))
    assert entry.read_bytes() == whole


def test_a_changed_source_is_decoded_again(source, read_options, tmp_path):
    before = decode(source, read_options).chunk().records.copy()
    write_sog(tmp_path / "a.sog", random_splats(500, seed=1, bands=1))
    assert not np.array_equal(decode(source, read_options).chunk().records, before)


def test_a_rewrite_that_keeps_the_size_and_the_date_is_noticed(source, read_options, tmp_path):
    path = tmp_path / "a.sog"
    before, status = source.fingerprint(read_options), path.stat()
    time.sleep(0.05)  # a tick of the file system's clock
    with path.open("r+b") as file:
        file.seek(status.st_size // 2)
        file.write(b"new")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert source.fingerprint(read_options) != before


def test_a_source_that_changes_while_it_is_read_is_not_cached_as_the_old_one(source, read_options, tmp_path):
    def replace_and_load(read_options):
        del source.load
        write_sog(tmp_path / "a.sog", random_splats(500, seed=1))
        return source.load(read_options)

    source.load = replace_and_load
    assert decode(source, read_options).fingerprint == source.fingerprint(read_options)


def test_an_entry_that_another_process_stored_and_holds_open_is_used(source, read_options):
    with ExitStack() as files:

        def race(read_options):
            decode(source.source, read_options)
            files.enter_context(next(read_options.cache.folder.glob("*.splatcache")).open("rb"))
            return source.source.load(read_options)

        source.load = race
        assert decode(source, read_options).payload_ram_bytes == 0


@pytest.mark.skipif(sys.platform != "linux", reason="moves the default folder by XDG_CACHE_HOME")
def test_only_the_default_folder_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("SPLAT_STREAM_CACHE", str(tmp_path / "by variable"))
    caches = [DiskCache(), DiskCache(tmp_path / "named")]
    monkeypatch.delenv("SPLAT_STREAM_CACHE")
    (tmp_path / "plain").mkdir()
    plain = (tmp_path / "plain").stat().st_mode & 0o777
    folders = [cache.store("key", lambda file: None).parent for cache in (*caches, DiskCache())]
    assert [folder.stat().st_mode & 0o777 for folder in folders] == [plain, plain, 0o700]


def test_a_cache_that_cannot_be_written_costs_only_speed(source, tmp_path):
    (tmp_path / "file").touch()
    for cache in (DiskCache(tmp_path / "file" / "cache"), DiskCache(tmp_path / "small", limit_bytes=100)):
        assert_same(decode(source, ReadOptions(cache)), source.load(ReadOptions(cache)))
        assert cache.size_bytes() == 0


def test_the_least_recently_used_entries_go_and_other_files_stay(tmp_path):
    cache = DiskCache(tmp_path, limit_bytes=350)
    (tmp_path / "notes.txt").write_text("mine")
    for age, key in enumerate("abc"):
        os.utime(cache.store(key, lambda file: file.write(bytes(100))), (age, age))
    cache.find("a")
    cache.store("d", lambda file: file.write(bytes(100)))
    assert [key for key in "abcd" if cache.find(key)] == ["a", "c", "d"]
    cache.clear()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_an_entry_is_not_seen_until_it_is_whole_and_a_failed_write_leaves_nothing(tmp_path):
    cache = DiskCache(tmp_path)

    def run_out_of_space(file):
        file.write(b"half")
        assert cache.find("key") is None
        raise OSError("no space left")

    assert cache.store("key", run_out_of_space) is None
    assert not list(tmp_path.iterdir())


def test_writes_scan_the_folder_only_when_it_is_full(tmp_path, monkeypatch):
    caches, scans, scandir = [DiskCache(tmp_path, limit_bytes=10_000) for _ in range(2)], [], os.scandir
    caches[0].store("first", lambda file: file.write(bytes(100)))
    monkeypatch.setattr(os, "scandir", lambda folder: scans.append(folder) or scandir(folder))
    for number in range(199):
        caches[number % 2].store(str(number), lambda file: file.write(bytes(100)))
        assert number >= 99 or not scans
        assert sum(entry.stat().st_size for entry in scandir(tmp_path) if "cache" in entry.name) <= 10_000
    assert 0 < len(scans) <= 20
