"""Whatever is done to a file, it gives usable splats or raises SplatError."""

import random
import struct
from dataclasses import astuple

import numpy as np
import pytest

from splat_addon.core.errors import SplatError
from splat_addon.formats.flat.scan import FlatFile
from splat_addon.formats.opening import open_asset
from splat_addon.formats.packing import pack
from tests.flat import helpers
from tests.formats.test_mutations import mutated

pytestmark = pytest.mark.filterwarnings("error")

FILES = helpers.one_of_each()
ROUNDS = 150


def loads(path, data, options):
    path.write_bytes(data)
    try:
        assert isinstance(open_asset(str(path), options), FlatFile)
        scan = helpers.staged(path, options, path.with_suffix(".work"))
        rows = scan.read(np.arange(scan.count))[0] if scan.count else None
    except SplatError as error:
        assert str(error).startswith(str(path)) and str(error).isprintable()
        return False
    if rows:
        assert all(np.isfinite(each).all() for each in (*astuple(rows), pack(rows, scan.model).coding.tables))
    return True


@pytest.mark.parametrize("name", FILES)
def test_changed_bytes(tmp_path, read_options, name):
    chance, results = random.Random(name), []
    for number in range(ROUNDS):
        data = bytearray(FILES[name])
        # Mostly in the headers, where a byte can do the most.
        starts = [0, 4096] if name.endswith(".ksplat") else [0]
        for _ in range(chance.choice([1, 1, 3])):
            at = chance.choice(starts) + chance.randrange(chance.choice([44, 800, len(data)]))
            data[at % len(data)] = chance.choice([0, 1, 255, *b"09-e \n", chance.randrange(256)])
        results.append(loads(tmp_path / f"{number}{name}", data, read_options))
    assert any(results)
    assert not all(results) or name.endswith(".splat")


def test_changed_gltf_fields(tmp_path, read_options):
    document, buffer = helpers.gltf_parts(helpers.some_splats(), scale=[1, 2, 1], rotation=[0, 0, 0, 1])
    chance = random.Random(0)
    files = (helpers.glb(mutated(document, chance), buffer) for _ in range(3 * ROUNDS))
    results = [loads(tmp_path / f"{number}.glb", data, read_options) for number, data in enumerate(files)]
    assert 0.05 < np.mean(results) < 0.95


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("share", [0.01, 0.53, 0.97])
def test_a_truncated_file_is_named_so(tmp_path, read_options, name, share):
    (tmp_path / name).write_bytes(FILES[name][: int(len(FILES[name]) * share) | 5])
    with pytest.raises(SplatError, match="truncated"):
        helpers.read_all(tmp_path / name, read_options)


def with_fields(**fields):
    document, buffer = helpers.gltf_parts(helpers.some_splats())
    return helpers.glb(document | fields, buffer)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (FILES["a.ply"].replace(b"vertex 40", b"vertex 600000000"), "limit of 500,000,000"),
        (FILES["a.ply"].replace(b"vertex 40", b"vertex 41"), r"has 4,\d+ of 4,\d+ bytes"),
        (FILES["a.ply"].replace(b"f_rest_8", b"other"), "8 f_rest columns"),
        (FILES["a.ply"].replace(b"rot_3", b"other"), "lacks the column rot_3"),
        (b"ply\n" + b"comment and so on\n" * 70_000, "limit of 1 MB"),
        (struct.pack("<4sIIBBBB", b"NGSP", 2, 400_000_000, 3, 12, 0, 0), "limit of 100 times"),
        (struct.pack("<4sIIBBBB", b"NGSP", 5, 1, 3, 12, 0, 0), "version 5 is unknown"),
        (with_fields(extensionsRequired=["EXT_meshopt_compression"]), "needs the extension .EXT_meshopt"),
        (with_fields(nodes=[{"children": [0]}]), "cycle"),
        (with_fields(meshes=[{"primitives": [{"attributes": {}}]}]), "no splats.*Import > glTF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_is_enough_to_refuse(tmp_path, read_options, data, words):
    (tmp_path / "scan").write_bytes(data)
    with pytest.raises(SplatError, match=words):
        open_asset(str(tmp_path / "scan"), read_options)
