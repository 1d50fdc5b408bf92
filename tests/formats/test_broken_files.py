"""Each fault gives one line that names the file and the cause."""

import gzip
import math
import os

import pytest

from tests.formats.scenes import editing, files_of, first_leaf, refusal, save_again
from tests.support.sog_writer import write_zip

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
LEAF = ("tree", "children", 0)


def assign(document, path, value):
    for key in path[:-1]:
        document = document[key]
    document[path[-1]] = value


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("version",), 2, "version 2 is unknown"),
        (("lodLevels",), "2", 'lodLevels must be a whole number, 0 or more, not "2"'),
        (("lodLevels",), 1, "lodLevels is 1, but a leaf has level 1"),
        (("filenames",), {}, "filenames must be a list"),
        (("filenames", 1), 5, "filenames[1] must be text"),
        (("filenames", 1), "", "not a file name"),
        (("environment",), 3, "environment must be text"),
        (("model",), 3, "model must be text"),
        (("tree",), None, "tree must be an object"),
        (("tree", "children"), 3, "tree: a node must have"),
        (
            ("tree", "children", 1, "children", 1),
            [],
            "tree.children[1].children[1]: a node must be an object",
        ),
        (("tree", "bound", "min", 0), math.nan, "tree: bound.min holds NaN"),
        ((*LEAF, "bound", "max", 1), None, "tree.children[0]: bound.max holds null"),
        ((*LEAF, "bound", "min", 2), 99, "inverted"),
        ((*LEAF, "bound", "min"), [0, 0], "list of 3 numbers"),
        ((*LEAF, "lods"), [], "lods must be an object"),
        ((*LEAF, "lods", "fine"), {}, 'the key "fine"'),
        ((*LEAF, "lods", "0", "file"), 4, "file index 4 is out of range"),
        ((*LEAF, "lods", "0", "file"), -1, "file index -1 is out of range"),
        ((*LEAF, "lods", "0", "file"), True, "file must be a whole number, not true"),
        ((*LEAF, "lods", "0", "count"), 1.5, "count must be a whole number"),
        ((*LEAF, "lods", "0", "offset"), -1, "must not be negative"),
        ((*LEAF, "lods", "0", "offset"), 2**40, "past the limit"),
    ],
)
def test_faults_in_the_manifest(manifest, read_options, path, value, cause):
    with editing(manifest) as document:
        assign(document, path, value)
    message = refusal(manifest, read_options)
    assert message.startswith(f"{manifest}: ") and cause in message


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("version",), 4, "version 4 is unknown"),
        (("version",), None, "version is missing"),
        (("count",), -1, "count must be a whole number"),
        (("count",), 5000, "too small for a count of 5,000"),
        (("means", "mins", 0), math.nan, "means.mins must be 3 finite numbers"),
        (("means", "mins", 0), 50, "inverted"),
        (("means", "maxs", 0), 500, "positions that are not finite"),
        (("means", "files"), ["means_l.webp"], "means.files must name 2 images"),
        (("quats",), "quats.webp", "quats must be an object"),
        (("scales", "codebook"), [None] * 256, "scales.codebook holds no finite number"),
        (("sh0", "codebook", 3), "0.5", "sh0.codebook[3] must be a number"),
        (("shN", "count"), 1000, "too small for a shN.count of 1,000"),
        (("shN", "files"), ["shN_labels.webp", "shN_centroids.webp"], "an SH palette is"),
    ],
)
def test_faults_in_meta_json(meta, read_options, path, value, cause):
    with editing(meta) as document:
        assign(document, path, value)
    message = refusal(meta, read_options)
    assert message.startswith(str(meta.parent)) and cause in message


def test_a_run_past_its_chunks_end(manifest, read_options):
    with editing(manifest) as document:
        first_leaf(document)["lods"]["0"]["offset"] = 41
    assert refusal(manifest, read_options).startswith(
        f"{manifest.parent / '0_0' / 'meta.json'}: a run goes past"
    )


def cut(path, keep=0.5):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * keep)])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (cut, "truncated"),
        (lambda path: cut(path, 0), "empty"),
        (lambda path: (save_again(path, format="PNG"), cut(path)), "truncated"),
        (
            lambda path: path.write_bytes(path.read_bytes()[:26].ljust(path.stat().st_size, b"\xff")),
            "damaged",
        ),
        (lambda path: save_again(path, quality=90), "lossy WebP"),
        (lambda path: save_again(path, "RGB", quality=90), "lossy WebP"),
        (lambda path: save_again(path, "RGB", format="JPEG"), "lossy JPEG"),
        (lambda path: path.write_bytes(LFS_POINTER), "Git LFS pointer"),
        (lambda path: path.write_text("<html>404</html>"), "web page"),
        (os.remove, "no such file"),
        (lambda path: (os.remove(path), os.mkdir(path)), "not an ordinary file"),
    ],
)
def test_faults_in_an_image(meta, read_options, spoil, cause):
    image = meta.parent / "sh0.webp"
    spoil(image)
    message = refusal(meta, read_options)
    assert message.startswith(f"{image}: ") and cause in message.removeprefix(str(image))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (b'{"lodLevels": 2, "tr', "truncated or invalid at line 1"),
        (b"[1, 2]", "its JSON is a list"),
        (b'{"camera": 1}', "neither"),
        (b'{"tree": "\xe9"}', "UTF-8"),
        (b'{"lodLevels": ' + b"9" * 5000 + b"}", "too many digits"),
        (gzip.compress(b"{}" * 99, mtime=0)[:-9], "gzip data is truncated"),
        (b"PK\3\4 and no more", "zip is truncated"),
        (b"\x00\x01\x02", "not a zip, or any of"),
    ],
    ids=range(10),
)
def test_faults_in_the_top_file(tmp_path, read_options, data, cause):
    (tmp_path / "scene").write_bytes(data)
    message = refusal(tmp_path / "scene", read_options)
    assert message.startswith(f"{tmp_path / 'scene'}: ") and cause in message


def test_a_flipped_byte_in_a_zip(tmp_path, meta, read_options):
    file = write_zip(tmp_path / "a.sog", files_of(meta.parent))
    data = bytearray(file.read_bytes())
    data[data.index(b"RIFF") + 60] ^= 1
    file.write_bytes(data)
    assert "a.sog/means_l.webp: the zip is truncated or damaged" in refusal(file, read_options)


def test_text_from_a_file_cannot_steer_a_terminal(manifest, read_options):
    with editing(manifest) as document:
        document["filenames"][0] = "\x1b[2J\n\x9b\u202e/meta.json"
    assert "?[2J???" in refusal(manifest, read_options)


@pytest.mark.parametrize("location", ["", "a\0b", "x" * 5000, "\udcff.sog"], ids=range(4))
def test_impossible_paths(read_options, location):
    assert refusal(location, read_options)
