"""Splats written by the tests' own writer come back as they went in."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from splat_addon.core.chunk import PAGE_ROWS, Model, unpack
from splat_addon.formats.opening import open_asset
from tests.formats.scenes import all_rows, decoded, editing, editing_pixels, first_leaf, small_scene
from tests.support import ROOT
from tests.support.sog_writer import SH_C0, random_splats, write_sog


@pytest.mark.parametrize(("version", "bands"), [(1, 0), (1, 3), (2, 1), (2, 2), (3, 0), (3, 4)])
def test_round_trip(tmp_path, read_options, version, bands):
    splats = random_splats(333, bands=bands)
    if version == 3:
        splats.opacity *= 1.6
    chunk = (
        open_asset(str(write_sog(tmp_path / "a.sog", splats, version)), read_options)
        .chunks[0]
        .load(read_options)
    )
    rows = unpack(chunk, np.arange(333))

    np.testing.assert_allclose(rows.position, splats.position, atol=1e-4)
    np.testing.assert_allclose(rows.scale, splats.scale, rtol=0.01)
    np.testing.assert_allclose(0.5 + SH_C0 * rows.f_dc, splats.color, atol=0.003)
    np.testing.assert_allclose(rows.opacity, splats.opacity, atol=0.007)
    np.testing.assert_allclose(rows.sh, splats.sh, atol=0.001)
    assert np.abs((rows.rotation_wxyz * splats.rotation_wxyz).sum(axis=1)).min() > 0.9999
    assert len(chunk.records) % PAGE_ROWS == 0
    assert not chunk.records[333:].any() and not chunk.extras[333:].any()


def test_version_3_labels_use_the_blue_byte(tmp_path, read_options):
    splats = random_splats(66_000, bands=1)
    rows = decoded(write_sog(tmp_path / "a.sog", splats, version=3), read_options)
    np.testing.assert_allclose(rows.sh, splats.sh, atol=0.001)


@pytest.mark.parametrize(("version", "channel"), [(2, 1), (3, 2)])
def test_a_label_past_the_palette_means_no_sh(tmp_path, read_options, version, channel):
    meta = write_sog(tmp_path / "a", random_splats(50, bands=1), version)
    with editing_pixels(meta.parent / "shN_labels.webp") as pixels:
        pixels[7, channel] = 4
    assert np.flatnonzero(~decoded(meta, read_options).sh.any(axis=(1, 2))).tolist() == [7]


def test_an_unknown_rotation_tag_means_no_rotation(meta, read_options):
    with editing_pixels(meta.parent / "quats.webp") as pixels:
        pixels[3, 3] = 17
    np.testing.assert_allclose(decoded(meta, read_options).rotation_wxyz[3], [1, 0, 0, 0], atol=0.003)


def test_the_manifests_model_applies_to_chunks_that_state_none(manifest, read_options):
    with editing(manifest) as document:
        document["model"] = "antialiased"
    with editing(manifest.parent / "0_1" / "meta.json") as document:
        document["model"] = "2dgs"
    models = [
        chunk.load(read_options).coding.model for chunk in open_asset(str(manifest), read_options).chunks[:2]
    ]
    assert models == [Model.ANTIALIASED, Model.STANDARD]


def test_a_fingerprint_covers_the_images_the_runs_and_the_model(manifest, read_options):
    def fingerprint():
        return open_asset(str(manifest), read_options).chunks[0].fingerprint(read_options)

    seen = [fingerprint()]
    assert fingerprint() == seen[0]
    with editing_pixels(manifest.parent / "0_0" / "sh0.webp") as pixels:
        pixels[:] = 9
    seen.append(fingerprint())
    with editing(manifest) as document:
        first_leaf(document)["lods"]["0"]["count"] = 81
    seen.append(fingerprint())
    with editing(manifest) as document:
        document["model"] = "antialiased"
    assert len({*seen, fingerprint()}) == 4


def test_a_chunk_source_travels_light(manifest, read_options):
    source = open_asset(str(manifest), read_options).chunks[1]
    data = pickle.dumps(source)
    assert len(data) < 1000
    assert (
        all_rows(pickle.loads(data), read_options).position == all_rows(source, read_options).position
    ).all()


def test_a_local_scene_loads_without_importing_requests(manifest):
    script = (
        "import sys; from splat_addon.formats.opening import ReadOptions, open_asset;"
        "open_asset(sys.argv[1], o := ReadOptions()).chunks[0].load(o); print('requests' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, manifest], cwd=ROOT).strip() == b"False"


def test_errors_are_read_by_level(tmp_path, read_options):
    errors = [[0, 0.5], [0, 0.25], [0, 2]]
    layout = open_asset(str(small_scene(tmp_path / "a", errors=errors)), read_options).layout
    assert (layout.errors.tolist(), layout.errors_problem) == (errors, "")


@pytest.mark.parametrize(
    ("errors", "problem"),
    [
        *(([0, bad], "not finite") for bad in (None, np.nan, np.inf, 1e60, "1", True)),
        *((bad, "missing") for bad in (None, [0], 7)),
        ([0, -1e-9], "negative"),
    ],
)
def test_unusable_errors_are_dropped_with_a_reason(tmp_path, read_options, errors, problem):
    manifest = small_scene(tmp_path / "a", errors=[[0, 1]] * 3)
    with editing(manifest) as document:
        first_leaf(document)["errors"] = errors
    layout = open_asset(str(manifest), read_options).layout
    assert layout.errors is None and problem in layout.errors_problem


def test_errors_need_the_header_but_not_a_value_for_an_empty_level(tmp_path, read_options):
    manifest = small_scene(tmp_path / "a", errors=[[0, None], [0, 1], [0, 1]])
    with editing(manifest) as document:
        first_leaf(document)["lods"]["1"] = {"file": -1, "offset": 0, "count": 0}
    layout = open_asset(str(manifest), read_options).layout
    assert (layout.errors[0].tolist(), layout.chunk[0].tolist()) == ([0, 0], [0, -1])
    with editing(manifest) as document:
        del document["lodErrors"]
    assert "no lodErrors" in open_asset(str(manifest), read_options).layout.errors_problem


@pytest.mark.parametrize("value", [None, np.inf, np.nan, 1e30])
@pytest.mark.parametrize("field", ["scales", "sh0", "shN"])
def test_splats_that_use_a_non_finite_entry_are_hidden(tmp_path, read_options, field, value):
    splats = random_splats(20, bands=1)
    {"scales": splats.scale, "sh0": splats.color, "shN": splats.sh}[field][[3, 11], 1] = np.nan
    meta = write_sog(tmp_path / "a", splats)
    with editing(meta) as document:
        document[field]["codebook"][255] = value
    chunk = open_asset(str(meta), read_options).chunks[0].load(read_options)
    assert np.isfinite(chunk.coding.tables).all()
    assert np.flatnonzero(unpack(chunk, np.arange(20)).opacity == 0).tolist() == [3, 11]


@pytest.mark.parametrize("version", [1, 2])
def test_a_splat_beyond_all_reach_is_hidden(tmp_path, read_options, version):
    splats = random_splats(20)
    splats.position[5, 0] = 3e38
    rows = decoded(write_sog(tmp_path / "a", splats, version), read_options)
    assert np.flatnonzero(rows.opacity == 0).tolist() == [5]
