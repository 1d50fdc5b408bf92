"""Other people's files against other people's readers."""

import numpy as np
import pytest

from splat_addon.core.chunk import Splats
from splat_addon.core.errors import SplatError
from splat_addon.formats.opening import open_asset
from tests.flat.helpers import staged
from tests.support import ROOT

KINDS = ("ply", "compressed", "spz", "splat", "ksplat", "gltf")
FOLDER = ROOT.parent / "shared" / "data" / "flat"
FILES = [
    f"{kind}/{path.name}"
    for kind in KINDS
    for path in sorted((FOLDER / kind).glob("*"))
    if path.suffix != ".bin"
]


@pytest.mark.parametrize("name", [*FILES, "tiles/cesium-synthetic/0/0.gltf"])
def test_rows(shared_data, read_options, tmp_path, name):
    stem = name.split("/")[1].partition(".")[0]
    expected = np.load(shared_data / "flat" / "rows" / f"{stem}.npz")
    scan = staged(shared_data / "flat" / name, read_options, tmp_path)
    assert scan.count == expected["count"]
    width = expected["f_rest"].shape[1] // 3
    with np.errstate(all="ignore"):
        parts = [each.rows.read(np.arange(each.rows.count)) for each in scan.sections]
    for part in parts:
        object.__setattr__(part, "sh", np.pad(part.sh, ((0, 0), (0, width - part.sh.shape[1]), (0, 0))))
    rows = Splats.join(parts)[expected["index"]]

    def check(found, key, tolerance=1e-4):
        np.testing.assert_allclose(
            found, expected[key].reshape(found.shape), tolerance, tolerance, err_msg=key
        )

    check(rows.position, "position")
    check(rows.f_dc, "f_dc")
    check(rows.opacity, "opacity")
    check(rows.sh.transpose(0, 2, 1), "f_rest")
    scales = np.exp(expected["log_scale"])
    np.testing.assert_allclose(rows.scale[:, : scales.shape[1]], scales, 1e-4, 1e-12)
    ours, theirs = (
        q / np.linalg.norm(q, axis=1, keepdims=True) for q in (rows.rotation_wxyz, expected["rotation_wxyz"])
    )
    gap = np.minimum(np.abs(ours - theirs).max(axis=1), np.abs(ours + theirs).max(axis=1))
    assert gap.max() < (0.01 if name.endswith(".splat") else 1e-4)
    if "node_matrix" in expected:
        matrix = expected["node_matrix"]
        for section in scan.sections:
            np.testing.assert_allclose(
                np.eye(4) if section.matrix is None else section.matrix, matrix, atol=1e-6
            )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("not-splats/mesh-beetle.ply", "is a mesh.*Stanford PLY"),
        ("not-splats/points-ascii-crlf.ply", "is a point cloud.*Export"),
        ("not-splats/points-colmap.ply", "is a point cloud"),
        ("not-splats/points-double.ply", "is a point cloud"),
        ("lcc/v4-index-only", "is an LCC.*export it as a PLY"),
    ],
)
def test_what_is_not_splats_is_named(shared_data, read_options, name, words):
    with pytest.raises(SplatError, match=words):
        open_asset(str(shared_data / "flat" / name), read_options)
