import pickle
import zipfile

import numpy as np
import pytest

from splat_addon.core.asset import Leaves, ReadOptions, RowTree
from splat_addon.formats.opening import open_asset
from splat_addon.formats.quantising import fit_table
from tests.rad.helpers import SH_C0, degrees_between, load, load_rows
from tests.support.rad_writer import EXACT, build_tree, write_rad
from tests.support.sog_writer import Splats, random_splats

HALVES = {"center": "f16_lebytes", "rgb": "f16", "scales": "ln_f16", "orientation": "f16", "sh": "f16"}
BYTES = {"center": "f16", "alpha": "r8", "rgb": "r8", "sh": "s8_delta", "sh_label": "u32"}


def assert_rows_are(rows, splats):
    np.testing.assert_allclose(rows.position, splats.position, atol=1e-3)
    np.testing.assert_allclose(rows.scale, splats.scale, rtol=0.05)
    np.testing.assert_allclose(0.5 + SH_C0 * rows.f_dc, splats.color, atol=0.008)
    np.testing.assert_allclose(rows.opacity, splats.opacity, atol=0.008)
    np.testing.assert_allclose(rows.sh, splats.sh, atol=0.008)
    assert degrees_between(rows.rotation_wxyz, splats.rotation_wxyz).max() < 3.5


@pytest.fixture(scope="module")
def tree():
    return build_tree(random_splats(400, bands=3))


@pytest.mark.parametrize("codebook", [False, True])
@pytest.mark.parametrize(
    ("chunk_rows", "separate", "encodings", "compressed"),
    [
        (65536, False, None, True),
        (100, True, HALVES, True),
        (64, False, EXACT, False),
        (1, False, BYTES, True),
        (37, False, lambda number: (None, HALVES, EXACT, {"rgb_range": (-0.2, 1.3)})[number % 4], True),
    ],
)
def test_rows_survive_any_layout(tmp_path, tree, chunk_rows, separate, encodings, compressed, codebook):
    path = write_rad(tmp_path / "a.rad", tree, chunk_rows, separate, encodings, compressed, codebook)
    assert_rows_are(load_rows(path), tree.splats)


def test_small_chunks_are_grouped(tmp_path):
    splats = random_splats(70_000)
    scene, chunks = load(write_rad(tmp_path / "a.rad", splats, chunk_rows=2048))
    assert [chunk.coding.count for chunk in chunks] == [65536, 4464]
    assert isinstance(scene.layout, Leaves)
    assert scene.layout.count.tolist() == [[65536], [4464]]
    assert scene.layout.chunk.tolist() == [[0], [1]]


def test_a_header_may_leave_out_what_is_optional(tmp_path):
    def edit(part, _, value):
        if part == "header":
            del value["chunkSize"], value["maxSh"], value["lodTree"]
            value["splatEncoding"] = {"rgbMin": None, "rgbMax": 7}
            value["comment"] = "longer than one read " * 5000

    splats = random_splats(50)
    assert_rows_are(load_rows(write_rad(tmp_path / "a.rad", splats, edit=edit)), splats)


@pytest.mark.parametrize("separate", [False, True])
def test_a_zipped_scene_reads_the_same(tmp_path, tree, separate):
    write_rad(tmp_path / "a.rad", tree, 200, separate)
    with zipfile.ZipFile(tmp_path / "download.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in tmp_path.glob("a*"):
            archive.write(file, f"scene/{file.name}")
    assert_rows_are(load_rows(tmp_path / "download.zip"), tree.splats)


def test_a_scene_can_go_to_a_worker(tmp_path, tree):
    scene = pickle.loads(pickle.dumps(open_asset(str(write_rad(tmp_path / "a.rad", tree, 2)), ReadOptions())))
    assert scene.layout == RowTree(len(tree), 512)
    assert scene.chunks[1].load(ReadOptions()).coding.count == len(tree) - 512


def test_fingerprints_tell_chunks_and_versions_apart(tmp_path, tree):
    def fingerprints(path):
        return [chunk.fingerprint(ReadOptions()) for chunk in open_asset(str(path), ReadOptions()).chunks]

    assert len(set(fingerprints(write_rad(tmp_path / "inline.rad", tree, 2)))) == 2
    path = write_rad(tmp_path / "a.rad", tree, 2, separate=True)
    before = fingerprints(path)
    with (tmp_path / "a-260.radc").open("ab") as file:
        file.write(bytes(8))
    after = fingerprints(path)
    assert before[0] == after[0] and before[1] != after[1]


def test_alpha_above_one_becomes_density(tmp_path):
    splats = Splats(np.zeros((6, 3)), opacity=[-1, 0.5, 1, 1.25, 2, 40])
    assert load_rows(write_rad(tmp_path / "a.rad", splats)).opacity.tolist() == [0, 0.5, 1, 2, 5, 5]


def test_unusable_rows_are_left_out_and_cost_the_others_nothing(tmp_path):
    splats = random_splats(2000, bands=1)
    splats.scale[0] = 0
    splats.position[1, 0], splats.position[2, 1], splats.scale[3, 2] = np.nan, 1e30, np.inf
    splats.color[4, 0] = splats.opacity[5] = splats.rotation_wxyz[6, 1] = splats.sh[7, 2, 1] = np.nan
    splats.scale[8, 1] = 0  # a disc

    rows = load_rows(write_rad(tmp_path / "a.rad", splats, encodings=EXACT))

    assert not rows.opacity[:8].any() and not rows.scale[:8].any()
    assert_rows_are(type(rows)(*(column[8:] for column in vars(rows).values())), splats[8:])


def test_a_far_floater_does_not_blur_positions(tmp_path):
    splats = random_splats(1000, centre=(5000, 0, 0))
    splats.position[0] = (-1e6, 1e6, 1e6)
    rows = load_rows(write_rad(tmp_path / "a.rad", splats))
    np.testing.assert_allclose(rows.position[1:], splats.position[1:].astype(np.float32), atol=5e-5, rtol=0)
    np.testing.assert_allclose(rows.position[0], splats.position[0], rtol=1e-4)


def test_a_fitted_table_serves_both_the_bulk_and_the_outliers():
    values = np.append(np.random.default_rng(0).normal(size=50_000), [-900, 40, 700])
    table, index = fit_table(values, np.ones(len(values)))
    errors = np.abs(table[index] - values)
    assert errors[-3:].max() < 1e-6
    # The best possible 256 levels for a normal distribution leave 0.0064.
    assert np.sqrt(np.mean(errors**2)) < 0.0075
