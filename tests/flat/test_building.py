"""Levels that we build: what they hold, and how they are kept."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ply_writer import write_ply
from splat_addon.building import buckets
from splat_addon.building.built import BuildStage
from splat_addon.building.merging import coarser_levels
from splat_addon.core.arrays import expand_ranges
from splat_addon.core.chunk import Splats, unpack
from splat_addon.core.errors import SplatError
from splat_addon.core.geometry import covariances
from splat_addon.engine.engine import Engine
from splat_addon.engine.messages import Settings
from splat_addon.formats.flat.scan import FlatScan
from tests.flat.helpers import assert_same, some_splats
from tests.support import ROOT
from tests.support.sog_writer import random_splats, write_sog, write_streamed

SPLATS = some_splats(6000)
EVERY_LEVEL = 10**9


@pytest.fixture
def engine(read_options):
    own = Engine()
    own.configure(Settings(options=read_options))
    yield own
    own.close()


@pytest.fixture
def path(tmp_path):
    return str(write_ply(tmp_path / "scan.ply", SPLATS))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Two buckets, and more rows than a preview holds."""
    return str(write_ply(tmp_path_factory.mktemp("large") / "large.ply", some_splats(270_000, bands=0)))


def level_of(asset, level):
    leaves, parts = asset.layout, []
    for number in np.unique(leaves.chunk[:, level]):
        own = leaves.chunk[:, level] == number
        rows = expand_ranges(leaves.offset[own, level], leaves.count[own, level])[0]
        parts.append(unpack(asset.chunks[number].load(None), rows))
    return Splats.join(parts)


def by_place(splats):
    return splats[np.lexsort(np.round(splats.position, 2).T[::-1])]


def files_in(options):
    return sorted(path.name for path in options.cache.builds.glob("*/*"))


def finish(engine, location):
    while engine.try_open(location, 1000) is None or engine.busy:
        engine.poll()
        time.sleep(0.002)
    return engine.try_open(location, 1000)


def test_a_merged_splat_has_the_moments_of_its_two():
    pair = replace(some_splats(2), scale=np.full((2, 3), 0.1, "f4"), opacity=np.array([0.6, 0.2], "f4"))
    ((merged, counts, errors),) = coarser_levels(pair, np.array([2]), 1)
    shares, step = np.array([0.75, 0.25]), np.diff(pair.position, axis=0)
    assert counts.tolist() == [1] and errors[0] > 0
    np.testing.assert_allclose(merged.position[0], shares @ pair.position, atol=1e-6)
    np.testing.assert_allclose(merged.sh[0], np.tensordot(shares, pair.sh, 1), atol=1e-6)
    expected = 0.01 * np.eye(3) + shares.prod() * step.T @ step
    np.testing.assert_allclose(covariances(merged.rotation_wxyz, merged.scale)[..., 0], expected, atol=1e-6)


def test_splats_merge_with_their_own_colour():
    splats = some_splats(512, bands=0)
    splats = replace(splats, f_dc=np.sign(splats.f_dc[:, :1] - 0.2) * np.full(3, 1.7, "f4"))
    ((merged, _, _),) = coarser_levels(splats, np.array([512]), 1)
    assert len(merged) == 256
    assert (np.abs(merged.f_dc) > 1.6).mean() > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("change", ["position", "scale", "opacity"])
def test_splats_that_are_all_alike_or_empty_still_halve(change):
    splats = replace(some_splats(256), **{change: 0 * getattr(some_splats(256), change)})
    for number, (level, counts, errors) in enumerate(coarser_levels(splats, np.array([255, 1]), 3), 1):
        assert counts.tolist() == [256 >> number, 1]
        assert all(np.isfinite(each).all() for each in (*vars(level).values(), errors))


def test_every_level_lies_in_its_leaves_and_level_0_is_the_file(engine, tmp_path):
    # Survey coordinates, on a lattice so that the rows can be told apart again.
    far = replace(SPLATS, position=np.indices((10, 20, 30)).reshape(3, -1).T * 0.1 + (6e6, -4e5, 100))
    asset = engine.open(str(write_ply(tmp_path / "far.ply", far, number="double")), EVERY_LEVEL)
    leaves, finest = asset.layout, by_place(level_of(asset, 0))
    assert_same(finest, far, 0.01)
    np.testing.assert_allclose(finest.position, far.position, 0, 1e-5)
    np.testing.assert_allclose(finest.scale, far.scale, 2e-3)
    assert leaves.count.shape[1] == 5
    assert (leaves.count[:, 1:] == (leaves.count[:, :-1] + 1) // 2).all()
    assert (leaves.errors[:, 0] == 0).all() and (np.diff(leaves.errors) > 0).all()
    for level, counts in enumerate(leaves.count.T):
        rows = level_of(asset, level)
        assert rows.sh.any()
        assert (rows.position - rows.scale >= leaves.low.repeat(counts, axis=0)).all()
        assert (rows.position + rows.scale <= leaves.high.repeat(counts, axis=0)).all()


def test_leaves_follow_the_density_and_not_the_unit(engine, tmp_path):
    tiny = replace(SPLATS, position=SPLATS.position / 1024, scale=SPLATS.scale / 1024)
    counts = [
        engine.open(str(write_ply(tmp_path / f"{n}.ply", s))).layout.count
        for n, s in enumerate((SPLATS, tiny))
    ]
    assert len(counts[0]) > 8 and np.array_equal(*counts)


def test_full_detail_does_not_wait_for_coarser_levels_which_then_leave_it_alone(engine, path):
    finest = engine.open(path)
    assert (finest.stage, engine.busy and engine.assets.is_building) == (BuildStage.FINEST, False)
    complete = engine.open(path, EVERY_LEVEL)
    assert complete.stage == BuildStage.COMPLETE
    assert complete.chunks[: len(finest.chunks)] == finest.chunks


def test_a_build_is_found_again_outlives_the_chunks_and_follows_its_source(engine, path, read_options):
    before = os.stat(path)
    engine.open(path, EVERY_LEVEL)
    files = files_in(read_options)
    assert os.stat(path).st_ctime_ns == before.st_ctime_ns
    engine.close()
    replace(read_options.cache, limit_bytes=200).store("any", lambda file: file.write(bytes(100)))
    assert engine.open(path).stage == BuildStage.COMPLETE
    assert not engine.jobs.workers

    write_ply(type(ROOT)(path), SPLATS[:5000])
    assert engine.open(path).layout.facts["splats"] == 5000
    assert not set(files) & set(files_in(read_options)) - {"finest"}
    read_options.cache.clear()
    assert not files_in(read_options)
    assert len(level_of(engine.open(path), 0)) == 5000


def test_a_damaged_chunk_is_never_drawn_and_is_built_again(engine, path):
    chunk = engine.open(path).chunks[1]
    whole = chunk.path.read_bytes()
    chunk.path.write_bytes(whole[:9000] + bytes(100) + whole[9100:])
    with pytest.raises(SplatError, match="damaged"):
        level_of(engine.open(path), 0)
    assert engine.open(path).chunks[1].path.read_bytes() == whole


def test_a_source_that_changes_during_the_build_gives_no_build(engine, path, read_options):
    def rewrite(done):
        if done:
            os.utime(path, ns=(0, 0))

    with pytest.raises(SplatError, match="changed"):
        engine.open(path, progress=rewrite)
    assert "finest" not in files_in(read_options)


def test_a_cache_that_cannot_hold_the_levels_is_named(engine, path, read_options):
    read_options.cache.folder.write_text("a file is in the way")
    with pytest.raises(SplatError, match=r"its levels cannot be written.*another cache folder"):
        engine.open(path)


def test_a_bucket_that_the_sample_has_misjudged_is_cut(tmp_path):
    counts, calls = [np.full((8, 1), buckets.BATCH_ROWS)] * 2, [(FlatScan([]), tmp_path)] * 2
    sizes = [sum(int(n[0]) for _, _, n in pieces) for pieces in buckets.bucket_pieces("", calls, counts)]
    assert sum(sizes) == 16 * buckets.BATCH_ROWS and max(sizes) <= 1.5 * buckets.BUCKET_ROWS


def test_a_viewport_gets_a_preview_and_can_cancel_and_go_on(engine, large, read_options):
    while (preview := engine.try_open(large, 1000)) is None:
        engine.poll()
    assert preview.stage == BuildStage.PREVIEW
    own = engine.build_of(large)
    while own.seconds_left is None:
        engine.poll()
    assert 0 < own.share < 1 and own.seconds_left > 0
    engine.set_building(large, False)
    assert finish(engine, large) is preview
    assert not [name for name in files_in(read_options) if name.startswith("work") or name == "complete"]
    engine.set_building(large, True)
    assert finish(engine, large).layout.facts["splats"] == 270_000


def test_killed_and_simultaneous_builds_end_in_the_same_levels(large, tmp_path):
    def start(cache):
        command = [
            sys.executable,
            "-m",
            "splat_addon",
            "info",
            large,
            "--json",
            "--check",
            "--cache-folder",
            cache,
        ]
        return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, start_new_session=True)

    def manifest(cache):
        (found,) = cache.glob("*/*/complete")
        return found.read_bytes()

    with start(tmp_path / "shared") as killed:
        while killed.poll() is None and not list(tmp_path.glob("shared/*/*/work-*/0")):
            time.sleep(0.002)
        os.killpg(killed.pid, signal.SIGKILL)
    assert not list(tmp_path.glob("shared/*/*/finest"))
    for process in [start(tmp_path / name) for name in ("shared", "shared", "alone")]:
        facts = json.loads(process.communicate()[0])
        assert (facts["splats"], facts["problems"], facts["lod_errors"]) == (270_000, [], True)
    # A manifest names its chunks by their content.
    assert manifest(tmp_path / "shared") == manifest(tmp_path / "alone")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_sog_of_one_level_gets_levels_when_it_outgrows_the_budget(engine, tmp_path, is_streamed):
    splats = random_splats(3000, bands=1)
    leaves = [[splats[:1000]], [splats[1000:]]]
    path = str(
        write_streamed(tmp_path / "a", leaves, leaves_per_chunk=1)
        if is_streamed
        else write_sog(tmp_path / "a.sog", splats)
    )
    own = engine.open(path)
    assert engine.open(path, 3000) is own
    built = engine.open(path, 2999)
    assert built.layout.facts["splats_per_level"][0] == 3000 and built.layout.facts["levels"] > 3
    assert level_of(built, 2).sh.any()
    assert engine.open(path) is own
    assert finish(engine, path) is built
