import copy
import math
import random
import struct
import tracemalloc

import numpy as np
import pytest

from splat_addon.core.errors import SplatError
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from splat_addon.lod.culling import Culler
from splat_addon.lod.rows.selector import TreeCutter
from tests.rad.helpers import load
from tests.support.rad_writer import EXACT, build_tree, linked, write_rad
from tests.support.sog_writer import random_splats

VIEW = View.perspective(look_at((0, 0, 4), (0, 0, 0), (0, 1, 0)), (64, 64), 60)
TREE = build_tree(random_splats(30, bands=1))


def use(path):
    """Everything that happens to a file before it reaches the GPU."""
    scene, chunks = load(path)
    assert all(np.isfinite(chunk.coding.tables).all() for chunk in chunks)
    if chunks[0].links:
        links = {number: chunk.links for number, chunk in enumerate(chunks)}
        for budget in (10, None):
            TreeCutter(True).cut(
                Culler(Placement(scene), VIEW), Quality(budget), links, budget or math.inf, math.inf
            )


def assert_refused(path, cause):
    with pytest.raises(SplatError, match=cause) as caught:
        use(path)
    assert str(caught.value).startswith(str(path.parent)) and str(caught.value).isprintable()


def editing(wanted, change):
    return lambda part, _, value: change(value) if part == wanted else None


@pytest.mark.parametrize(
    ("starts", "counts", "cause"),
    [
        ([1, 0, 0], [3, 0, 0], "row 0 has a child link out of range"),
        ([1, 2**32 - 1, 0], [2, 1, 0], "row 1 has a child link out of range"),
        ([2, 0, 1], [1, 0, 1], "row 2 has a child link that points backwards"),
        ([1, 2, 0], [1, 1, 1], "row 2 .* forms a cycle: to row 0"),
        ([1, 1], [1, 1], "row 1 .* forms a cycle: to row 1"),
        ([1, 3, 3, 0], [2, 1, 1, 0], "row 3 has two parents: rows 1 and 2"),
        ([0, 0], [0, 0], "the root row has no children"),
        (range(1, 601), [1] * 599 + [0], "more than 512 generations deep"),
    ],
)
def test_bad_links(tmp_path, starts, counts, cause):
    assert_refused(write_rad(tmp_path / "a.rad", linked(starts, counts)), cause)


def test_a_leafs_child_start_is_ignored(tmp_path):
    use(write_rad(tmp_path / "a.rad", linked([1, 2**32 - 1, 0], [2, 0, 0])))


def test_children_shared_between_chunks(tmp_path):
    starts, counts = np.zeros((2, 600), int)
    starts[[0, 1, 300]], counts[[0, 1, 300]] = (1, 550, 550), (300, 2, 2)
    assert_refused(write_rad(tmp_path / "a.rad", linked(starts, counts), chunk_rows=1), "two parents")


def test_a_chain_through_many_chunks(tmp_path):
    chain = linked(range(1, 601), [1] * 599 + [0])
    assert_refused(write_rad(tmp_path / "a.rad", chain, chunk_rows=1), "generations deep")


@pytest.mark.parametrize("separate", [False, True])
def test_a_file_cut_off_anywhere(tmp_path, separate):
    path = write_rad(tmp_path / "a.rad", TREE, separate=separate)
    victim = tmp_path / "a-0.radc" if separate else path
    data = victim.read_bytes()
    for length in [*range(4, 24), *range(24, len(data), 97), len(data) - 1]:
        victim.write_bytes(data[:length])
        assert_refused(path, "truncated")


def test_a_missing_chunk_is_named(tmp_path):
    path = write_rad(tmp_path / "a.rad", TREE, 16, separate=True)
    (tmp_path / "a-1.radc").unlink()
    assert_refused(path, "a-1.radc: no such file")
    (tmp_path / "a-1.radc").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert_refused(path, "a-1.radc: it is a Git LFS pointer")


@pytest.mark.parametrize("key", ["center", "orientation", "sh1_code", "child_start"])
def test_a_block_is_never_inflated_past_its_shape(tmp_path, key):
    bomb = editing("blocks", lambda blocks: blocks.update({key: bytes(20 << 20)}))
    path = write_rad(tmp_path / "a.rad", TREE, codebook=True, edit=bomb)
    tracemalloc.start()
    try:
        assert_refused(path, f"its {key} block inflates past its stated shape")
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("header", {"version": 2}, "RAD version 2"),
        ("header", {"type": "mesh\x1b[2J"}, 'type must be "gsplat"'),
        ("header", {"count": 10**15}, "more than the limit of 2,000,000,000"),
        ("header", {"count": 10**9}, "chunks has 1 entries"),
        ("header", {"count": 10**9, "chunkSize": None}, "more than the limit of 16,777,216 rows"),
        ("header", {"count": 0}, "no splats"),
        ("header", {"chunkSize": 0}, "chunkSize must be 1 or more"),
        ("header", {"maxSh": 4}, "maxSh is 4"),
        ("header", {"maxSh": 2}, "lacks the property sh2_code"),
        ("header", {"shCodeCount": 10**7}, "shCodeCount is 10000000"),
        ("header", {"lodTree": None}, "does not say lodTree"),
        ("header", {"chunks": [{"offset": 0, "bytes": 2**40}]}, r"chunks\[0\].bytes is"),
        ("header", {"chunks": [{"offset": 8, "bytes": 64}]}, "not a RAD chunk"),
        ("header", {"chunks": [{"filename": "../b.radc"}]}, "outside its own folder"),
        ("header", {"chunks": [{"filename": "/b.radc"}]}, "outside its own folder"),
        ("description", {"base": 7}, "base must be 0"),
        ("description", {"count": 7}, f"count must be {len(TREE)}"),
        ("description", {"properties": []}, "lacks the property"),
        ("blocks", {"rgb": b"abc"}, "rgb block is truncated"),
        ("blocks", {"sh_label": b"\xff\xff" * len(TREE)}, "sh_label 65535 is past the codebook"),
    ],
)
def test_bad_fields(tmp_path, part, change, cause):
    edit = editing(part, lambda value: value.update(change))
    assert_refused(write_rad(tmp_path / "a.rad", TREE, codebook=True, edit=edit), cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"encoding": "r4"}, 'rgb has the encoding "r4"'),
        ({"compression": "zstd"}, 'rgb.compression must be "gz"'),
        ({"max": None}, "rgb.max must be a finite number"),
        ({"offset": 10**6}, "rgb block runs past the end"),
        ({"property": "alpha"}, '"alpha" twice'),
    ],
)
def test_bad_properties(tmp_path, change, cause):
    edit = editing("description", lambda description: description["properties"][2].update(change))
    assert_refused(write_rad(tmp_path / "a.rad", TREE, edit=edit), cause)


def test_an_absurd_header_length(tmp_path):
    (tmp_path / "a.rad").write_bytes(b"RAD0" + struct.pack("<I", 2**32 - 1) + b"{}")
    assert_refused(tmp_path / "a.rad", "its header is larger than the limit of 64 MB")


def outcomes(paths):
    """How many files were used and how many refused. Any other exception fails the test."""
    used = refused = 0
    for path in paths:
        try:
            use(path)
            used += 1
        except SplatError as error:
            assert str(error).isprintable()
            refused += 1
    return used, refused


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{"codebook": True}, {"compressed": False, "encodings": EXACT}])
def test_mutated_bytes_load_or_are_refused(tmp_path, options):
    chance = random.Random(1)
    path = write_rad(tmp_path / "a.rad", TREE, 32, **options)
    original = path.read_bytes()

    def mutants():
        for _ in range(200):
            data = bytearray(original)
            for _ in range(chance.choice([1, 1, 2, 6])):
                data[chance.randrange(len(data))] = chance.choice(
                    [0, 0x7F, 0xFF, ord("9"), chance.randrange(256)]
                )
            path.write_bytes(data)
            yield path

    assert min(outcomes(mutants())) > 10


@pytest.mark.filterwarnings("error")
def test_mutated_fields_load_or_are_refused(tmp_path):
    chance = random.Random(2)
    oddities = [
        None,
        True,
        -1,
        0,
        3,
        0.5,
        1e308,
        -1e308,
        2**70,
        "",
        "u16",
        "f32",
        "oct88r8",
        "\x1b",
        [],
        [1],
        {},
    ]

    def mutate(document):
        key = chance.choice(list(document) if isinstance(document, dict) else range(len(document)))
        if isinstance(document[key], dict | list) and chance.random() < 0.9:
            mutate(document[key])
        else:
            document[key] = copy.copy(chance.choice(oddities))

    def mutants():
        for _ in range(300):
            part = chance.choice(["header", "description", "properties", "properties"])
            if part == "properties":
                edit = editing("description", lambda description: mutate(description["properties"]))
            else:
                edit = editing(part, mutate)
            yield write_rad(tmp_path / "a.rad", TREE, codebook=chance.random() < 0.5, edit=edit)

    assert min(outcomes(mutants())) > 10
