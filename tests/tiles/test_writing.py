"""Tilesets as the source of an export, and as its output."""

import json
import os
import subprocess

import numpy as np
import pytest

from splat_addon.cli.main import main
from splat_addon.core.asset import ReadOptions
from splat_addon.core.errors import SplatError
from splat_addon.formats.opening import open_asset
from tests.flat.helpers import ply, some_splats
from tests.support import exports, tilesets, unavailable
from tests.tiles.test_reading import centres

PLACED = tilesets.on_the_globe(48, 11, 500).T.ravel().tolist()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """From a PLY with SH; and that again, from the tileset, once it has been put on the globe."""
    folder = tmp_path_factory.mktemp("written")
    (folder / "scan.ply").write_bytes(ply(some_splats(40_000, bands=2)))
    first, second = (folder / name / "tileset.json" for name in ("first", "second"))
    assert main(["convert", str(folder / "scan.ply"), "--up-axis", "+Z", "--output", str(first)]) == 0
    tileset = json.loads(first.read_text())
    tileset["root"]["transform"] = PLACED
    (placed := first.with_name("placed.json")).write_text(json.dumps(tileset))
    assert main(["convert", str(placed), "--output", str(second)]) == 0
    return first, placed, second


def test_a_written_tileset_keeps_its_splats_and_its_place(written):
    source = some_splats(40_000, bands=2).position
    for path, frame in zip(written[::2], (np.eye(4), np.reshape(PLACED, (4, 4)).T), strict=True):
        asset, found = centres(path)
        back = np.linalg.solve(frame, asset.anchor.frame if asset.anchor else np.eye(4))
        points = np.vstack([*found.values()]) @ back[:3, :3].T + back[:3, 3]
        np.testing.assert_allclose(np.sort(points, axis=0), np.sort(source, axis=0), atol=2e-3)
        assert len(found) > 4 and max(map(len, found.values())) <= 8192


def test_cesiums_validator_passes_it(written, tmp_path):
    if "TILES_VALIDATOR" not in os.environ:
        unavailable("TILES_VALIDATOR does not name 3d-tiles-validator")

    def errors(issues):
        for issue in issues:
            if issue["severity"] == "ERROR" and not issue.get("causes"):
                yield f"{issue['path']}: {issue['message']}"
            yield from errors(issue.get("causes", ()))

    def report(path):
        command = [
            os.environ["TILES_VALIDATOR"],
            "--tilesetFile",
            path,
            "--reportFile",
            tmp_path / "report.json",
        ]
        subprocess.run(command, check=False, capture_output=True)
        return set(errors(json.loads((tmp_path / "report.json").read_text()).get("issues", ())))

    # Its glTF validator does not know the extension's attributes.
    assert all("KHR_gaussian_splatting" in error for error in report(written[2]))
    broken = written[2].with_name("broken.json")
    broken.write_text(written[2].read_text().replace("/1.glb", "/none.glb"))
    assert any("none.glb" in error for error in report(broken))


def test_a_tileset_is_converted_at_full_detail_and_never_overwritten(tmp_path):
    path, finest = tilesets.write_quadtree(tmp_path / "set", side=4)
    exports.export([path], tmp_path / "all.ply")
    found = exports.finest(tmp_path / "all.ply").position
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(finest.position, axis=0), atol=1e-4)
    for output in (path, tmp_path / "set" / "2" / "3-3.glb"):
        with pytest.raises(SplatError, match="in use"):
            exports.export([path], output)


def test_writing_again_leaves_no_old_tiles(tmp_path):
    (tmp_path / "scan.ply").write_bytes(ply(some_splats()))
    for _ in range(2):
        exports.export([tmp_path / "scan.ply"], tmp_path / "out" / "tileset.json")
    assert len(list((tmp_path / "out").rglob("*.glb"))) == 1
    assert open_asset(str(tmp_path / "out"), ReadOptions()).format == "3D Tiles"
