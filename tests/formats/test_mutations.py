"""Whatever is done to a file, it loads correctly or raises SplatError.

"Correctly" is judged against the altered JSON itself, by a plain reading that shares no code with the reader.
"""

import copy
import json
import math
import random
import zipfile
from dataclasses import astuple

import numpy as np
import pytest

from splat_addon.core.chunk import unpack
from splat_addon.core.errors import SplatError
from splat_addon.formats.opening import open_asset
from tests.formats.scenes import content, files_of, small_scene
from tests.support.sog_writer import random_splats, write_sog, write_zip

ROUNDS = 200
VALUES = [
    *(
        None,
        True,
        False,
        0,
        1,
        2,
        3,
        -1,
        7,
        2.0,
        0.5,
        -80.0,
        2**31,
        2**64,
        10**400,
        1e300,
        math.nan,
        -math.inf,
    ),
    *("", "0", "..", "\0", "\ud800", "0_1/meta.json", "sh0.webp", "antialiased"),
    *([], [0], [[]], [0, 0, 0], {}, {"lods": {}}, {"children": []}, {"0": None}),
]
KEYS = ["lods", "children", "tree", "version", "model", "environment", "antialias", "count", "0", "5", "x"]

pytestmark = pytest.mark.filterwarnings("error")


def places(node):
    """Every (container, key), with only the ends of long lists."""
    keys = list(node) if isinstance(node, dict) else list(range(len(node)))
    for key in keys if len(keys) < 20 else keys[:2] + keys[-1:]:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutated(document, chance):
    document = copy.deepcopy(document)
    for _ in range(chance.choice([1, 1, 2, 3])):
        every = list(places(document))
        container, key = chance.choice(every)
        other, other_key = chance.choice(every)
        value = copy.deepcopy(other[other_key] if chance.random() < 0.25 else chance.choice(VALUES))
        action = chance.random()
        if action < 0.2:
            del container[key]
        elif action < 0.35 and isinstance(container, dict):
            container[chance.choice(KEYS)] = value
        else:
            container[key] = value
    return document


def plain_leaves(node):
    if node is None:
        return []
    if node.get("children"):
        return [leaf for child in node["children"] for leaf in plain_leaves(child)]
    runs = {int(level): run for level, run in (node.get("lods") or {}).items() if run and run["count"]}
    return [(node, runs)] if runs else []


def loaded_rows(source, read_options):
    source.fingerprint(read_options)
    chunk = source.load(read_options)
    rows = unpack(chunk, np.arange(chunk.coding.count))
    assert all(np.isfinite(array).all() for array in (chunk.coding.tables, *astuple(rows)))
    return rows


def check_manifest(path, document, read_options):
    scene = open_asset(str(path), read_options)
    layout, leaves = scene.layout, plain_leaves(document.get("tree"))
    counts = [len(loaded_rows(source, read_options).position) for source in scene.chunks]
    assert len(layout.count) == len(leaves)
    assert (layout.low <= layout.high).all() and np.isfinite(layout.high - layout.low).all()
    assert layout.errors is None or (np.isfinite(layout.errors) & (layout.errors >= 0)).all()
    for index, (node, runs) in enumerate(leaves):
        assert layout.low[index].tolist() == np.clip(node["bound"]["min"], -1e15, 1e15).tolist()
        assert np.flatnonzero(layout.count[index]).tolist() == sorted(runs)
        for level, run in runs.items():
            found = [table[index, level] for table in (layout.chunk, layout.offset, layout.count)]
            assert found == [run["file"], run["offset"], run["count"]]
            assert run["offset"] >= 0 and run["offset"] + run["count"] <= counts[found[0]]


def check_meta(path, document, read_options):
    rows = loaded_rows(open_asset(str(path), read_options).chunks[0], read_options)
    first_version = document.get("version") in (None, 1)
    assert len(rows.position) == (document["means"]["shape"][0] if first_version else document["count"])
    if len(rows.position):
        t = np.sign(rows.position) * np.log1p(np.abs(rows.position))
        assert (t >= np.array(document["means"]["mins"]) - 1e-6).all()
        assert (t <= np.array(document["means"]["maxs"]) + 1e-6).all()


def run_mutations(path, check, read_options, seed):
    original, chance, loads = json.loads(path.read_text()), random.Random(seed), 0
    for _ in range(ROUNDS):
        document = mutated(original, chance)
        path.write_text(json.dumps(document))
        try:
            check(path, document, read_options)
            loads += 1
        except SplatError as error:
            assert str(error).startswith(str(path.parent)) and str(error).isprintable()
    assert ROUNDS / 20 < loads < ROUNDS * 19 / 20


def test_mutated_manifests(tmp_path, read_options):
    run_mutations(small_scene(tmp_path / "a", count=8, errors=[[0, 1]] * 3), check_manifest, read_options, 0)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_mutated_meta_json(tmp_path, read_options, version):
    run_mutations(
        write_sog(tmp_path / "a", random_splats(20, bands=1), version), check_meta, read_options, version
    )


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_mutated_zip_bytes(tmp_path, meta, read_options, compression):
    """Checksums cover the content, so a zip that still loads must hold the same splats."""
    expected, chance = content(meta, read_options), random.Random(compression)
    original = write_zip(tmp_path / "a.sog", files_of(meta.parent), compression).read_bytes()
    for round_ in range(ROUNDS // 2):
        data = bytearray(original)
        # The directory, at the end, is where a flipped byte can do the most.
        data[chance.randrange(-600, 100)] = chance.randrange(256)
        path = tmp_path / f"{round_}.sog"
        path.write_bytes(data)
        try:
            assert content(path, read_options) == expected
        except SplatError as error:
            assert str(error).startswith(str(path))
