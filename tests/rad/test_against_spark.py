"""Spark's own decodings and selections. The tolerances are those of Spark's repacking for its GPU."""

import numpy as np
import pytest

from splat_addon.core.asset import ReadOptions
from splat_addon.core.view import Projection, View
from splat_addon.formats.opening import open_asset
from splat_addon.formats.rad.blocks import quaternions
from splat_addon.formats.rad.splats import join_splats
from splat_addon.lod.rows.selector import index_for
from splat_addon.lod.rows.traversal import TraversalLimits, traverse
from tests.rad.helpers import SH_C0, degrees_between, load_links, load_rows, rows_of, spark_weigher

BYTE_CODED = ["playbot", "synth-bytes", "synth-codebook", "synth-sh1-inline", "synth-sh3", "tiny-splats-lod"]
NAMES = [*BYTE_CODED, "synth-f16", "synth-f32-plain"]


def decoded(path):
    scene = open_asset(str(path), ReadOptions())
    return join_splats([part for chunk in scene.chunks for part in chunk.decode(ReadOptions())])


def harmonics(splats):
    if splats.sh is None:
        return np.zeros((len(splats.drawn), 0, 3))
    values = splats.sh.values().T
    return (values if splats.sh_label is None else values[splats.sh_label]).reshape(len(splats.drawn), -1, 3)


def test_every_file_with_answers_is_checked(shared_data):
    assert {path.name.split(".")[0] for path in shared_data.glob("rad/*.expected.npz")} == set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_decoded_rows_match(shared_data, name):
    expected = np.load(shared_data / "rad" / f"{name}.expected.npz")
    splats, rows = decoded(shared_data / "rad" / f"{name}.rad"), expected["index"]
    parents = expected["child_count"] > 0

    np.testing.assert_array_equal(splats.centre.T[rows], expected["center"])
    np.testing.assert_array_equal(splats.child_count[rows], expected["child_count"])
    np.testing.assert_array_equal(splats.child_start[rows][parents], expected["child_start"][parents])
    np.testing.assert_allclose(splats.alpha.values()[0, rows], expected["opacity"], atol=5e-4)
    np.testing.assert_allclose(splats.rgb.values().T[rows], expected["rgb"], atol=5e-4)
    np.testing.assert_allclose(splats.scale.values().T[rows], expected["scales"], rtol=0.004)
    rotation = quaternions(splats.orientation).T[rows]
    assert degrees_between(rotation, expected["rotation_xyzw"][:, [3, 0, 1, 2]]).max() < 0.5

    sh, tolerance = expected["sh"], np.full(expected["sh"].shape, 0.0021)
    if splats.sh_label is not None:
        # With a codebook Spark's finer form has the wrong coefficient here, so its coarser form stands in.
        sh[:, 3], tolerance[:, 3] = expected["sh_packed"][:, 3], 0.5 / 127 + 1e-6
    assert (np.abs(harmonics(splats)[rows] - sh) <= tolerance).all()


@pytest.mark.parametrize("name", NAMES)
def test_packing_keeps_the_decoded_values(shared_data, name):
    path = shared_data / "rad" / f"{name}.rad"
    splats, packed = decoded(path), load_rows(path)
    exact = name in BYTE_CODED
    alpha = np.where(packed.opacity > 1, (packed.opacity + 3) / 4, packed.opacity)

    assert splats.drawn.all()
    assert np.abs(packed.position - splats.centre.T).max() < 2e-6 * np.ptp(splats.centre, axis=1).max()
    np.testing.assert_allclose(alpha, splats.alpha.values()[0].clip(0, 2), atol=0.015)
    np.testing.assert_allclose(packed.scale, splats.scale.values().T, rtol=1e-6 if exact else 0.03)
    np.testing.assert_allclose(
        0.5 + SH_C0 * packed.f_dc, splats.rgb.values().T, atol=1e-6 if exact else 0.005
    )
    # This file gives each degree another encoding, and they share one table.
    exact_sh = exact and name != "synth-bytes"
    np.testing.assert_allclose(packed.sh, harmonics(splats), atol=0 if exact_sh else 0.015)
    angles = degrees_between(packed.rotation_wxyz, quaternions(splats.orientation).T)
    assert angles.max() < (0.001 if exact else 1.1)


@pytest.fixture(scope="module")
def playbot(shared_data):
    return load_links(shared_data / "rad" / "playbot.rad")


def test_sizes_match(shared_data, playbot):
    expected = np.load(shared_data / "rad" / "playbot.expected.npz")
    scene, links = playbot
    sizes = np.zeros(scene.layout.count)
    for chunk, arrays in links.items():
        sizes[chunk * scene.layout.chunk_rows + arrays["row"]] = arrays["shape"][3]
    parents = expected["child_count"] > 0
    np.testing.assert_allclose(sizes[expected["index"][parents]], expected["lod_size"][parents], rtol=0.005)


@pytest.mark.parametrize("number", range(3))
def test_selections_match(shared_data, playbot, number):
    expected = np.load(shared_data / "rad" / "playbot.expected.npz")
    scene, links = playbot
    *eye, budget, limit = expected[f"cut{number}_camera_budget_limit"]
    pose = np.eye(4)
    pose[:3, 3] = eye
    # Spark's limit is the angle of one pixel.
    view = View(pose, 100, 100, Projection.PERSPECTIVE, (1 / limit, 1 / limit), (50, 50))
    weigher = spark_weigher(view)

    cut = traverse(index_for(scene, links), links, weigher, TraversalLimits(splats=int(budget), pixels=1))

    ours, theirs = rows_of(cut.spans, scene), expected[f"cut{number}_rows"]
    assert len(np.intersect1d(ours, theirs)) >= 0.98 * max(len(ours), len(theirs))
