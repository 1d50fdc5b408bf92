"""What is written, read back; and what happens to the files around it."""

import json
import os
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from splat_addon.building.buckets import BUCKET_ROWS
from splat_addon.cli.main import main
from splat_addon.core.asset import ReadOptions
from splat_addon.core.errors import SplatError
from splat_addon.core.filters import Isolation
from splat_addon.core.geometry import covariances
from splat_addon.core.rules import EVERY_SPLAT, NO_SPLAT, Combine
from splat_addon.exporting.gathering import Item
from splat_addon.formats.opening import open_asset
from tests.editing import yard
from tests.flat.helpers import assert_same, exact, ply, some_splats, staged
from tests.support import SAMPLE
from tests.support.exports import ENDINGS, export, finest, start
from tests.support.rad_writer import build_tree, write_rad
from tests.support.sog_writer import random_splats, write_sog


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "source.ply").write_bytes(ply(some_splats(600, bands=3)))
    return path


def matched(found, expected):
    """In the order of `expected`."""
    assert len(found) == len(expected)
    return found[np.linalg.norm(expected.position[:, None] - found.position, axis=2).argmin(axis=1)]


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_format_gives_the_splats_back(source, tmp_path, ending):
    work = export([source], path := tmp_path / f"out{ending}")
    assert (work.count, work.warnings) == (600, [])
    expected = finest(source)
    assert_same(matched(finest(path), expected), expected, 1e-5 if ending in (".ply", ".glb") else 0.035)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_single_splat_with_no_thickness_and_no_sh_is_written(tmp_path, ending):
    one = some_splats(1, bands=0)
    with np.errstate(divide="ignore"):
        (source := tmp_path / "one.ply").write_bytes(ply(one := replace(one, scale=one.scale * (1, 1, 0))))
    export([source], path := tmp_path / f"out{ending}")
    assert_same(finest(path), one, 0.035)


@pytest.mark.parametrize("ending", [".compressed.ply", ".sog", "/lod-meta.json"])
def test_a_shuffled_scan_of_several_buckets_loses_and_repeats_nothing(tmp_path, ending):
    count = BUCKET_ROWS + 1001
    splats = some_splats(count, bands=0)
    cells = np.column_stack(np.divmod(np.random.default_rng(0).permutation(count), 512))
    splats = replace(splats, position=np.pad(cells, ((0, 0), (0, 1))) / 10)
    (source := tmp_path / "many.ply").write_bytes(ply(splats))
    export([source], path := tmp_path / f"out{ending}")
    found = finest(path)
    order = np.argsort(np.rint(found.position[:, :2] * 10) @ (512, 1))
    assert_same(found[order], splats[np.argsort(cells @ (512, 1))], 0.02)


def test_a_streamed_sog_has_levels_errors_and_sound_bounds(tmp_path):
    export([yard.write_ply(tmp_path / "yard.ply")], path := tmp_path / "out" / "lod-meta.json")
    layout = open_asset(str(path), ReadOptions()).layout
    counts = layout.facts["splats_per_level"]
    assert (len(counts), counts[0]) == (5, len(yard.splats()))
    assert np.divide(counts[1:], counts[:-1]) == pytest.approx(0.5, abs=0.03)
    assert (np.diff(layout.errors.mean(axis=0)) > 0).all()
    assert main(["info", str(path), "--check"]) == 0


def test_scans_of_any_kind_merge_each_in_its_place(source, tmp_path):
    tree = write_rad(tmp_path / "tree.rad", build_tree(random_splats(300)), 128)
    moved = [np.eye(4) + np.eye(4, k=3) * x for x in (0, 10, 20)]
    items = [Item(str(each), matrix) for each, matrix in zip((source, tree, source), moved, strict=True)]
    export(items, path := tmp_path / "all.ply")
    found = finest(path)
    assert np.bincount(np.rint(found.position[:, 0] / 10).astype(int)).tolist() == [600, 300, 600]
    assert found.sh[:600].any() and not found.sh[600:900].any()


def test_the_sample_is_written_at_full_detail(tmp_path):
    assert (
        export([SAMPLE], tmp_path / "island.spz").count
        == open_asset(str(SAMPLE), ReadOptions()).layout.facts["splats"]
    )


def test_floaters_are_left_out_of_a_flat_file_and_the_rest_is_exact(tmp_path):
    source, rule = (
        yard.write_ply(tmp_path / "yard.ply"),
        EVERY_SPLAT.then((Combine.SUBTRACT, Isolation(0.15, 4))),
    )
    export([Item(str(source), np.eye(4), rule)], path := tmp_path / "clean.ply")
    whole = exact(yard.splats())
    assert_same(finest(path), whole[whole.f_dc[:, 0] < 0])


def test_opacities_above_one_stay_or_become_size(tmp_path):
    splats = random_splats(50)
    source = write_sog(tmp_path / "cores.sog", replace(splats, opacity=1.44), version=3)
    export([source], tmp_path / "out.sog"), export([source], tmp_path / "out.ply")
    assert finest(tmp_path / "out.sog").opacity == pytest.approx(1.44, abs=0.02)
    assert finest(tmp_path / "out.ply").scale == pytest.approx(1.2 * finest(source).scale, rel=0.01)


def test_survey_coordinates_keep_their_precision_or_are_refused(source, tmp_path):
    far = np.eye(4)
    far[:3, 3] = 500_000, 5_000_000, 100
    expected = replace(own := finest(source), position=own.position + far[:3, 3])
    for ending in (".ply", ".glb", ".sog", "/lod-meta.json"):
        export([Item(str(source), far)], path := tmp_path / f"out{ending}")
        np.testing.assert_allclose(matched(finest(path), expected).position, expected.position, 0, 1e-3)
    for ending in (".compressed.ply", ".spz"):
        with pytest.raises(SplatError, match="too far for"):
            export([Item(str(source), far)], tmp_path / f"out{ending}")


@pytest.mark.parametrize(("size", "is_refused"), [(0.006, False), (0.002, True)])
def test_one_sog_is_refused_only_if_its_steps_are_larger_than_its_splats(tmp_path, size, is_refused):
    """Its 16 bits give steps of 0.004 at 25 units from the origin."""
    splats = some_splats(50)
    position = splats.position * 0.1 + 25
    position[:2] = [[-140] * 3, [140] * 3]
    wide = replace(splats, position=position, scale=np.full((50, 3), size))
    (source := tmp_path / "wide.ply").write_bytes(ply(wide))
    with pytest.raises(SplatError, match="too far for one SOG") if is_refused else nullcontext():
        export([source], tmp_path / "out.sog")
    assert (tmp_path / "out.sog").exists() != is_refused


def test_antialiasing_is_kept_named_or_refused(source, tmp_path):
    smooth = write_sog(tmp_path / "mip.sog", random_splats(9), model="antialiased")
    for ending in (".ply", ".spz"):
        export([smooth], path := tmp_path / f"out{ending}")
        assert staged(path, ReadOptions(), tmp_path).model.name == "ANTIALIASED"
    assert "antialiased" in export([smooth], tmp_path / "out.glb").warnings[0]
    with pytest.raises(SplatError, match="only some of the scans are antialiased"):
        export([smooth, source], tmp_path / "both.ply")


def test_a_source_in_use_is_never_replaced(source, tmp_path):
    export([source], manifest := tmp_path / "scan" / "lod-meta.json")
    chunk = manifest.parent / json.loads(manifest.read_bytes())["filenames"][0]
    os.link(source, twin := tmp_path / "twin.ply")
    before = listing(tmp_path), source.read_bytes()
    for items, path, in_use in (
        ([source], source, ()),
        ([source], twin, ()),
        ([manifest], source, [str(source)]),
        ([manifest.parent], manifest, ()),
        ([source], manifest, [str(chunk)]),
    ):
        with pytest.raises(SplatError, match="a scan that is in use"):
            export(items, path, in_use)
    assert (listing(tmp_path), source.read_bytes()) == before


@pytest.mark.parametrize("ending", [".sog", "/lod-meta.json"])
def test_an_export_that_fails_or_is_cancelled_at_any_step_leaves_the_old_one(source, tmp_path, ending):
    export([source], path := tmp_path / f"out{ending}")
    before = listing(tmp_path), path.read_bytes()
    with pytest.raises(SplatError, match="no splats are left"):
        export([Item(str(source), np.eye(4), NO_SPLAT)], path)
    for share in (0.02, 0.24, 0.54):
        work = start([source, source], path)
        while work.share < share:
            work.poll()
        work.stop()
        assert (listing(tmp_path), path.read_bytes()) == before
    export([source, source], path)
    assert (len(listing(tmp_path)), len(finest(path))) == (len(before[0]), 1200)


def test_a_missing_chunk_or_a_bad_place_is_named(source, tmp_path):
    export([source], manifest := tmp_path / "scan" / "lod-meta.json")
    next(tmp_path.glob("scan/*/0_0/quats.webp")).unlink()
    with pytest.raises(SplatError, match="quats.webp"):
        export([manifest], tmp_path / "out.ply")
    with pytest.raises(SplatError, match="source.ply.out.ply: it cannot be written"):
        export([source], source / "out.ply")
    with pytest.raises(SplatError, match="must end in one of"):
        export([source], tmp_path / "out.obj")
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize(
    ("name", "options", "signs"),
    [
        ("o.ply", [], (1, 1, 1)),
        ("o.spz", [], (1, -1, -1)),
        ("o.glb", [], (-1, -1, 1)),
        ("o.glb", ["--up-axis", "+Y"], (1, 1, 1)),
    ],
)
def test_convert_keeps_the_coordinates_unless_the_format_has_an_up_axis(
    source, tmp_path, name, options, signs
):
    assert main(["convert", str(source), "--output", str(tmp_path / name), *options]) == 0
    found, expected = finest(tmp_path / name), finest(source)
    np.testing.assert_allclose(found.position, expected.position * signs, 0, 1e-3)
    ours, theirs = (covariances(each.rotation_wxyz, each.scale) for each in (found, expected))
    np.testing.assert_allclose(ours, theirs * np.outer(signs, signs)[..., None], 0, 1e-3)
