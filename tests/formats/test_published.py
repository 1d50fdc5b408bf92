"""Real files against the makers' own decoding of them."""

import numpy as np
import pytest

from splat_addon.core.chunk import Model, positions, unpack
from splat_addon.formats.opening import open_asset

SINGLE = [
    "v1-cake-sh3",
    "v2-angel.sog",
    "v2-room-sh3.sog",
    "v2-sh3.sog",
    "v3-2dgs.sog",
    "v3-antialiased.sog",
    "v3-opacity-above-one.sog",
    "v3-sh1-folder",
    "v3-sh4.sog",
]


@pytest.mark.parametrize("name", SINGLE)
def test_rows_match_the_converter(shared_data, read_options, name):
    expected = np.load(shared_data / "rows" / f"{name.removesuffix('.sog')}.npz")
    scene = open_asset(str(shared_data / "single" / name), read_options)
    chunk = scene.chunks[0].load(read_options)
    rows = unpack(chunk, expected["index"])

    assert chunk.coding.count == scene.layout.count.sum() == expected["count"]
    assert chunk.coding.model is (Model.ANTIALIASED if "antialiased" in name else Model.STANDARD)
    close = {"rtol": 1e-5, "atol": 1e-5}
    np.testing.assert_allclose(rows.position, expected["position"], **close)
    axes = expected["log_scale"].shape[1]
    np.testing.assert_allclose(np.log(rows.scale[:, :axes]), expected["log_scale"], **close)
    np.testing.assert_allclose(rows.f_dc, expected["f_dc"], **close)
    np.testing.assert_allclose(rows.opacity, expected["opacity"], **close)
    sign = np.sign((rows.rotation_wxyz * expected["rotation_wxyz"]).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(rows.rotation_wxyz * sign, expected["rotation_wxyz"], **close)
    f_rest = rows.sh.transpose(0, 2, 1).reshape(len(rows.sh), -1)
    np.testing.assert_allclose(f_rest, expected.get("f_rest", f_rest[:, :0]), **close)
    assert (rows.position - rows.scale >= scene.layout.low).all()
    assert (rows.position + rows.scale <= scene.layout.high).all()


@pytest.mark.parametrize(
    ("name", "levels", "finest", "errors", "environment"),
    [
        ("breig", 5, 2.70e6, False, False),
        ("playbot", 7, 500_000, False, False),
        ("playbot-errors", 4, 250_000, True, False),
        ("playbot-v3", 4, 250_000, False, True),
    ],
)
def test_runs_lie_inside_their_leaves(shared_data, read_options, name, levels, finest, errors, environment):
    scene = open_asset(str(shared_data / "streamed" / name), read_options)
    leaves = scene.layout
    assert leaves.count.shape[1] == levels
    assert leaves.count[:, 0].sum() == pytest.approx(finest, rel=0.002)
    assert (leaves.errors is not None, scene.environment is not None) == (errors, environment)

    index = leaves.chunk[:, -1].max()
    chunk = scene.chunks[index].load(read_options)
    for leaf in np.flatnonzero(leaves.chunk[:, -1] == index):
        points = positions(chunk, leaves.offset[leaf, -1] + np.arange(leaves.count[leaf, -1]))
        slack = 1e-3 * (1 + np.abs(points))
        assert (points >= leaves.low[leaf] - slack).all()
        assert (points <= leaves.high[leaf] + slack).all()
