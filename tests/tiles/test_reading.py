"""Tilesets as files: where their splats lie, what they may name, and how they fail."""

import gzip
import json
import shutil
import zipfile

import numpy as np
import pytest

from splat_addon.core.asset import ReadOptions
from splat_addon.core.chunk import positions
from splat_addon.core.errors import SplatError
from splat_addon.core.globe import Anchor
from splat_addon.formats.opening import open_asset
from splat_addon.streaming.decoding import load
from splat_addon.streaming.tile_walk import finest_tiles, splat_tiles
from tests.flat.helpers import glb
from tests.support import tilesets
from tests.support.http_server import Server
from tests.support.tilesets import box, tile, write_glb, write_tileset
from tests.support.worlds import patch

AROUND = box((0, 0, 0), 1)


def centres(location, walk=finest_tiles):
    """Of each tile, by its name."""
    asset = open_asset(str(location), options := ReadOptions())
    chunks = {asset.chunks[n].name: load(asset.chunks[n], options) for n in walk(asset, options)}
    return asset, {name: positions(chunk, np.arange(chunk.coding.count)) for name, chunk in chunks.items()}


def count(location):
    return sum(map(len, centres(location)[1].values()))


@pytest.fixture
def folder(tmp_path):
    write_glb(tmp_path / "set" / "a.glb", patch((0, 0, 0), 4))
    return tmp_path / "set"


@pytest.mark.parametrize("name", ["cesium-synthetic", "made-biker-explicit", "made-leica-implicit"])
def test_published_tiles_lie_within_a_millimetre(shared_data, name):
    rows, folder = (
        np.load(shared_data / "flat" / "rows" / f"{name}.npz"),
        shared_data / "flat" / "tiles" / name,
    )
    asset, found = centres(folder, splat_tiles)
    assert (asset.anchor is not None) == ("biker" in name)
    expected = rows["world_position"]
    if asset.anchor:
        frame = tilesets.on_the_globe(*vars(asset.anchor).values())
        expected = (expected - frame[:3, 3]) @ frame[:3, :3]
        assert (asset.anchor.latitude, asset.anchor.longitude) == pytest.approx((52.0875, 5.14), abs=1e-5)
    assert len(found) == len(rows["tile_uri"])
    for number, uri in enumerate(rows["tile_uri"]):
        own = found[str(folder / uri)]
        assert len(own) == rows["tile_count"][number]
        for point in expected[rows["tile"] == number]:
            assert np.linalg.norm(own - point, axis=1).min() < 1e-3


@pytest.mark.parametrize("place", [(52, 5, 45), (-33.9, 151.2, -20), (0, 180, 8000), (89.99, -70, 0)])
@pytest.mark.parametrize("kind", ["box", "sphere", "region"])
def test_each_volume_anchors_a_tileset_on_the_globe(folder, place, kind):
    (latitude, longitude), reach = np.radians(place[:2]), 1e-6
    wrapped = (longitude + np.array([-1, 1]) * reach / np.cos(latitude) + np.pi) % (2 * np.pi) - np.pi
    region = [wrapped[0], latitude - reach, wrapped[1], latitude + reach, place[2] - 1, place[2] + 1]
    volume = {"box": AROUND, "sphere": {"sphere": [0, 0, 0, 2]}, "region": {"region": region}}[kind]
    frame = tilesets.on_the_globe(*place)
    asset, found = centres(
        write_tileset(folder / "tileset.json", tile(volume, "a.glb", transform=frame.T.ravel().tolist()))
    )
    np.testing.assert_allclose(asset.anchor.frame, frame, 0, 1e-5)
    assert Anchor.from_text(asset.anchor.text) == asset.anchor
    (own,) = found.values()
    np.testing.assert_allclose(np.sort(own, axis=0), np.sort(patch((0, 0, 0), 4).position, axis=0), atol=1e-4)
    assert (np.abs(own - asset.layout.middle[0]) <= asset.layout.half[0]).all()


def test_it_opens_zipped_gzipped_renamed_and_served(tmp_path):
    path, finest = tilesets.write_quadtree(folder := tmp_path / "set", side=4)
    with zipfile.ZipFile(tmp_path / "set.3tz", "w") as archive:
        for file in folder.rglob("*.*"):
            archive.write(file, file.relative_to(folder))
    shutil.copytree(folder, packed := tmp_path / "packed")
    for file in packed.rglob("*.*"):
        file.write_bytes(gzip.compress(file.read_bytes()))
    (packed / "tileset.json").rename(packed / "site.json")
    with Server(tmp_path, query="key=secret") as server:
        remote = [server.url(name) + "?key=secret" for name in ("set/tileset.json", "set/", "set.3tz")]
        for location in (path, folder, tmp_path / "set.3tz", packed, packed / "site.json", *remote):
            assert count(location) == len(finest), location
        assert sum(request.path.endswith("2/3-3.glb") for request in server.requests) <= 2


def test_an_implicit_tree_is_read_only_where_it_is_available(tmp_path):
    tilesets.write_quadtree(tmp_path, levels=4, side=2)
    (tmp_path / "subtrees").mkdir()
    # Of level 1, x = 1 and y = 0; of its children, x = 2 and y = 1.
    (tmp_path / "subtrees/0-0-0.subtree").write_bytes(
        tilesets.subtree([1, 0, 1, 0, 0], [0, 0, 1, 0, 0], [0] * 6 + [1] + [0] * 9)
    )
    (tmp_path / "subtrees/2-2-1.subtree").write_bytes(tilesets.subtree([1, 0, 0, 1, 1], 1, 1))
    path = write_tileset(
        tmp_path / "tileset.json", tilesets.implicit_root(box((0, 0, 0), (4, 4, 1)), 4, 2, 1)
    )
    names = {name.removeprefix(f"{tmp_path}/") for name in centres(path, splat_tiles)[1]}
    assert names == {"1/1-0.glb", "2/2-1.glb", "3/4-3.glb", "3/5-3.glb"}


def test_a_uri_may_climb_within_the_top_folder_or_the_origin(folder):
    write_tileset(folder / "deep" / "er" / "inner", tile(AROUND, "../../a.glb?v=2#part"))
    path = write_tileset(folder / "tileset.json", tile(AROUND, "./deep/%65r/inner"))
    write_tileset(folder / "deep" / "tileset.json", tile(AROUND, children=[tile(AROUND, "../a.glb")]))
    assert count(path) == 16
    with pytest.raises(SplatError, match="outside its own folder"):
        count(folder / "deep" / "tileset.json")
    with Server(folder) as server:
        assert count(server.url("deep/tileset.json")) == 16


def test_nothing_leaves_its_origin_or_its_disk(folder):
    with Server(folder) as own, Server(folder) as other:
        outside = [other.url("a.glb"), other.url("a.glb").removeprefix("http:"), (folder / "a.glb").as_uri()]
        for number, uri in enumerate(outside):
            path = write_tileset(folder / f"{number}.json", tile(AROUND, uri))
            with pytest.raises(SplatError, match="outside its own folder"):
                count(path)
            with pytest.raises(SplatError, match="not a file on its own server") as raised:
                count(own.url(f"{number}.json").replace("//", "//me:hidden@") + "?key=hidden")
            assert "hidden" not in str(raised.value)
        assert not other.requests


def _mesh(folder):
    (folder / "b.glb").write_bytes(glb({"meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}]}, b""))


@pytest.mark.parametrize(
    ("root", "prepare", "cause"),
    [
        (tile(AROUND, "b.glb"), _mesh, "only tilesets of splats"),
        (tile(AROUND, "b"), lambda f: (f / "b").write_bytes(b"b3dm" + bytes(40)), "only tilesets of splats"),
        (tile(AROUND, "tileset.json"), None, "form a cycle"),
        (
            tile(AROUND, "b.json"),
            lambda f: write_tileset(f / "b.json", tile(AROUND, "tileset.json")),
            "form a cycle",
        ),
        (tile(AROUND, "b.glb"), None, "b.glb: no such file"),
        (
            tile(AROUND, "b.glb"),
            lambda f: (f / "b.glb").write_bytes((f / "a.glb").read_bytes()[:-9]),
            "truncated",
        ),
        (tile(AROUND, "b.glb"), lambda f: (f / "b.glb").write_text("<html>"), "a web page"),
        (tile(box((9, 0, 0), 1), "a.glb"), None, "outside its tile's bounding volume"),
        (tile({"box": [0] * 11}, "a.glb"), None, "must be 12 finite numbers"),
        (tile(AROUND, "a.glb", refine="MERGE"), None, "refine must be"),
        (tile(AROUND, "a.glb", error=-1), None, "geometricError must be"),
        (tile(AROUND, "a.glb", transform=np.eye(4)[::-1].ravel().tolist()), None, "not affine"),
        (tilesets.implicit_root(AROUND, 99, 2, 1), None, "more than the limit"),
    ],
)
def test_a_bad_tileset_gets_its_cause(folder, root, prepare, cause):
    if prepare:
        prepare(folder)
    with pytest.raises(SplatError, match=cause):
        count(write_tileset(folder / "tileset.json", root))


def test_info_checks_every_tile(tmp_path, capsys):
    from splat_addon.cli.main import main

    path, _ = tilesets.write_quadtree(
        tmp_path, side=2, transform=tilesets.on_the_globe(10, 20, 30).T.ravel().tolist()
    )
    assert main(["info", path, "--check"]) == 0
    assert "latitude 10.000000000, longitude 20.000000000, height 30.0000 m" in capsys.readouterr().out
    for name in ("1/0-1.glb", "2/3-3.glb"):
        (tmp_path / name).write_bytes(b"glTF")
    assert main(["info", path, "--check", "--json"]) == 1
    facts = json.loads(capsys.readouterr().out)
    assert (facts["chunks"], len(facts["problems"]), facts["up_axis"]) == (21, 2, None)


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 4)):
            yield from _places(value[key], (*path, key))


def test_no_wrong_value_anywhere_gives_anything_but_an_error(tmp_path):
    tilesets.write_quadtree(tmp_path, levels=2, side=2)
    (tmp_path / "subtrees").mkdir()
    described = {"tileAvailability": {"bitstream": 0}, "childSubtreeAvailability": {"constant": 0}}
    described |= {"contentAvailability": [{"constant": 1}], "buffers": [{"uri": "bits", "byteLength": 1}]}
    described["bufferViews"] = [{"buffer": 0, "byteOffset": 0, "byteLength": 1}]
    (tmp_path / "subtrees" / "bits").write_bytes(b"\3")
    square, same = box((0, 0, 0), 4), np.eye(4).ravel().tolist()
    children = [tilesets.implicit_root(square, 2, 2, 1), tile({"region": [0, 0, 1, 1, 0, 1]}, transform=same)]
    root = tile({"sphere": [0, 0, 0, 9]}, "0/0-0.glb", children, refine="ADD", transform=same)
    documents = {
        "tileset.json": {"asset": {"version": "1.1"}, "root": root},
        "subtrees/0-0-0.subtree": described,
    }
    outcomes = set()
    for name, document in documents.items():
        for *above, key in filter(None, _places(document)):
            for value in (None, -1, 0, 1e300, "x", "\0", "\ud800", [], {}, [[]], True):
                changed = owner = json.loads(json.dumps(document))
                for step in above:
                    owner = owner[step]
                owner[key] = value
                for each, own in (documents | {name: changed}).items():
                    (tmp_path / each).write_text(json.dumps(own))
                try:
                    outcomes.add(count(tmp_path / "tileset.json"))
                except SplatError as error:
                    outcomes.add(str(error).isprintable())
    assert {8, True} <= outcomes and False not in outcomes
