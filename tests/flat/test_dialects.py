"""What writers do that no published file here shows."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ply_writer import columns_of, write_columns, write_ply
from splat_addon.core.asset import Upright
from splat_addon.core.chunk import SH_C0, Model
from splat_addon.core.errors import SplatError
from splat_addon.core.geometry import covariances, harmonics, sphere_points
from splat_addon.formats.opening import open_asset
from tests.flat import helpers
from tests.flat.helpers import assert_same, read_all, some_splats, staged
from tests.support.http_server import Server
from tests.support.sog_writer import random_splats, write_sog, write_zip

SPLATS = some_splats(bands=3)


@pytest.fixture
def saved(tmp_path):
    def save(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", helpers.one_of_each())
def test_a_zip_a_url_and_another_name_give_the_same_rows(saved, tmp_path, read_options, name):
    data = helpers.one_of_each()[name]
    expected = read_all(saved(name, data), read_options)
    assert len(expected) == 40
    assert_same(read_all(write_zip(tmp_path / "a.zip", {f"scan/{name}": data}), read_options), expected, 0)
    if not name.endswith(".splat"):
        assert_same(read_all(saved("download", data), read_options), expected, 0)
    with Server(tmp_path) as server:
        assert_same(staged(server.url(name), read_options, tmp_path).read(np.arange(40))[0], expected, 0)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_spz_is_read_to_its_own_precision(saved, read_options, version):
    assert_same(read_all(saved("a.spz", helpers.spz(SPLATS, version)), read_options), SPLATS, 0.05)


def test_other_elements_may_come_before_and_after(saved, read_options):
    head, _, body = helpers.ply(SPLATS).partition(b"end_header\n")
    head = head.replace(b"element vertex", b"element note 2\nproperty list uchar short words\nelement vertex")
    data = head + b"element frame 1\nproperty int number\nend_header\n" + b"\2abcd\1ef" + body + bytes(4)
    assert_same(read_all(saved("a.ply", data), read_options), SPLATS)


def test_byte_colours_in_place_of_sh(saved, read_options):
    columns = {name: values for name, values in columns_of(SPLATS).items() if not name.startswith("f_")}
    rows = np.zeros(len(SPLATS), [*((name, "<f4") for name in columns), ("rgb", "u1", 3)])
    for name, values in (columns | {"rgb": (255, 51, 0)}).items():
        rows[name] = values
    colours = b"property uchar red\nproperty uchar green\nproperty uchar blue\nend_header"
    data = helpers.ply_writer.header(columns, len(rows)).replace(b"end_header", colours) + rows.tobytes()
    np.testing.assert_allclose(
        0.5 + SH_C0 * read_all(saved("a.ply", data), read_options).f_dc[0], (1, 0.2, 0), atol=1e-6
    )


def test_the_filter_of_mip_splatting_is_applied(tmp_path, read_options):
    path = write_columns(tmp_path / "a.ply", columns_of(SPLATS) | {"filter_3D": np.full(len(SPLATS), 0.05)})
    scale = np.sqrt(SPLATS.scale**2 + 0.05**2)
    expected = replace(SPLATS, scale=scale, opacity=SPLATS.opacity * (SPLATS.scale / scale).prod(axis=1))
    assert_same(read_all(path, read_options), expected)


def test_infinite_logits_are_kept_and_unusable_rows_are_counted(tmp_path, read_options):
    columns = {name: values.copy() for name, values in columns_of(SPLATS).items()}
    columns["opacity"][:2], columns["scale_0"][2] = (np.inf, -np.inf), -np.inf
    columns["x"][3], columns["f_rest_7"][4], columns["opacity"][5] = np.inf, np.nan, np.nan
    for number in range(4):
        columns[f"rot_{number}"][6] = 0
    rows, unusable = staged(write_columns(tmp_path / "a.ply", columns), read_options, tmp_path).read(
        np.arange(40)
    )
    assert (len(rows), unusable, rows.opacity[:2].tolist(), rows.scale[2, 0]) == (36, 4, [1, 0], 0)


@pytest.mark.parametrize(
    ("comments", "upright", "model"),
    [
        (["Vertical axis: y"], Upright("-Y"), Model.STANDARD),
        (["Vertical axis: y", "vertical Axis: z"], Upright("+Z", True), Model.STANDARD),
        (["Vertical axis: 0.1 0.98 -0.1", "SplatRenderMode: mip"], Upright("+Y", True), Model.ANTIALIASED),
        (["epsg 32650", "postshot.anti_aliasing=1"], Upright("+Z", True), Model.ANTIALIASED),
    ],
)
def test_comments(tmp_path, read_options, comments, upright, model):
    path = write_ply(tmp_path / "a.ply", SPLATS, [f"comment {text}" for text in comments])
    scan = staged(path, read_options, tmp_path)
    assert (scan.upright, scan.model) == (upright, model)


@pytest.mark.parametrize(("spaces", "is_linear"), [("lin lin srgb", True), ("lin srgb srgb", False)])
def test_most_of_a_gltfs_splats_decide_how_all_are_blended(saved, tmp_path, read_options, spaces, is_linear):
    document, buffer = helpers.gltf_parts(replace(SPLATS, f_dc=0 * SPLATS.f_dc))
    (primitive,) = document["meshes"][0]["primitives"]
    document["meshes"][0]["primitives"] = [
        primitive | {"extensions": {helpers.K: {"colorSpace": f"{space}_rec709_display"}}}
        for space in spaces.split()
    ]
    path = saved("a.glb", helpers.glb(document, buffer))
    assert staged(path, read_options, tmp_path).is_linear == is_linear
    greys = 0.5 + SH_C0 * read_all(path, read_options).f_dc[:: len(SPLATS), 0]
    assert greys == pytest.approx([0.5, 0.5, 0.214] if is_linear else [0.735, 0.5, 0.5], abs=1e-3)


def test_scales_without_their_logarithm_are_warned_of(tmp_path, read_options):
    assert not staged(write_ply(tmp_path / "a.ply", SPLATS), read_options, tmp_path).warning
    path = write_ply(tmp_path / "b.ply", replace(SPLATS, scale=np.exp(SPLATS.scale)))
    assert "logarithm" in staged(path, read_options, tmp_path).warning


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(
    ("frame", "axis", "mirror"), [(4, "+Y", 1), (6, "-Y", 1), (8, "+Y", -1), (12, "+Z", 1)]
)
def test_an_spz_that_names_its_frame(saved, tmp_path, read_options, version, frame, axis, mirror):
    extensions = struct.pack("<II3s", 7, 3, b"new") + struct.pack("<III", 0xADBE0003, 4, frame)
    path = saved("a.spz", helpers.spz(SPLATS, version, 2, extensions))
    assert staged(path, read_options, tmp_path).upright == Upright(axis, True)
    np.testing.assert_allclose(
        read_all(path, read_options).position, SPLATS.position * (mirror, 1, 1), atol=1e-3
    )


def test_only_the_leaves_of_sparks_tree_are_drawn(saved, tmp_path, read_options):
    halved, children = replace(SPLATS, opacity=SPLATS.opacity / 2), (np.arange(40) < 10).astype("<u2")
    path = saved("a.spz", helpers.spz(halved, 3, 0x80, children.tobytes() + bytes(160)))
    rows, unusable = staged(path, read_options, tmp_path).read(np.arange(40))
    assert unusable == 0
    assert_same(rows, SPLATS[10:], 0.05)


@pytest.mark.parametrize("scale", [(2, 2, 2), (-1, 1, 1), (1, 3, 0.5)])
def test_a_nodes_transform_moves_shapes_and_view_dependent_colour(saved, read_options, scale):
    node = {"rotation": [0, 0, 0.6, 0.8], "translation": [1, 2, 3], "scale": scale}
    turn = np.array([(0.28, -0.96, 0), (0.96, 0.28, 0), (0, 0, 1)])
    found = read_all(saved("a.glb", helpers.glb(*helpers.gltf_parts(SPLATS, **node))), read_options)
    linear, directions = turn * scale, sphere_points(30)
    np.testing.assert_allclose(found.position, SPLATS.position @ linear.T + (1, 2, 3), atol=1e-5)
    before, after = (
        covariances(each.rotation_wxyz, each.scale).transpose(2, 0, 1) for each in (SPLATS, found)
    )
    np.testing.assert_allclose(after, linear @ before @ linear.T, atol=1e-6)
    turned = directions @ (turn * np.sign(scale)).T
    np.testing.assert_allclose(
        harmonics(turned)[:, :15] @ found.sh, harmonics(directions)[:, :15] @ SPLATS.sh, atol=1e-5
    )


def test_the_basis_is_that_of_3dgs():
    x, y, z = 0.36, 0.48, 0.8
    expected = {0: -0.48860251 * y, 2: -0.48860251 * x, 3: 1.09254843 * x * y, 6: -1.09254843 * x * z}
    expected |= {8: -0.59004359 * y * (3 * x * x - y * y), 13: 1.44530572 * z * (x * x - y * y)}
    np.testing.assert_allclose(
        harmonics(np.array([(x, y, z)]))[0, [*expected]], [*expected.values()], atol=1e-7
    )


def test_a_gltf_reads_buffers_beside_it_and_no_others(saved, read_options):
    document, buffer = helpers.gltf_parts(SPLATS)
    saved("my scan.bin", buffer)
    document["buffers"][0]["uri"] = "my%20scan.bin"
    assert_same(read_all(saved("a.gltf", json.dumps(document).encode()), read_options), SPLATS)
    document["buffers"][0]["uri"] = "../my%20scan.bin"
    with pytest.raises(SplatError, match="outside its own folder"):
        open_asset(str(saved("b.gltf", json.dumps(document).encode())), read_options)


@pytest.mark.parametrize("first", b"<{[\x1f")
def test_a_splat_file_may_begin_with_any_byte(saved, read_options, first):
    assert len(read_all(saved("a.splat", bytes([first]) + helpers.splat(SPLATS)[1:]), read_options)) == 40


def test_a_folder_with_a_sog_and_the_ply_that_it_came_from_opens_the_sog(tmp_path, read_options):
    write_ply(tmp_path / "scan.ply", SPLATS)
    assert open_asset(str(tmp_path), read_options).format == "PLY"
    write_sog(tmp_path / "scan.sog", random_splats(5))
    assert open_asset(str(tmp_path), read_options).format == "SOG"
