"""A scene cannot reach outside its folder, or take unbounded memory."""

import gzip
import io
import json
import os
import struct
import subprocess
import sys
import zipfile

import pytest
from PIL import Image

from splat_addon.core import limits
from splat_addon.formats.opening import open_asset
from tests.formats.scenes import content, editing, files_of, refusal
from tests.support import ROOT
from tests.support.sog_writer import write_zip

ESCAPES = [
    "../single/meta.json",
    "0_0/../../single/meta.json",
    "..\\single\\meta.json",
    "{absolute}",
    "C:\\single\\meta.json",
    "./C:meta.json",
    "\\\\host\\share\\meta.json",
    "file://{absolute}",
]


@pytest.mark.parametrize("name", ESCAPES)
def test_no_name_leaves_the_folder(tmp_path, manifest, meta, read_options, name):
    name = name.format(absolute=meta)
    chunk = manifest.parent / "0_0" / "meta.json"
    with editing(chunk) as document:
        document["quats"]["files"] = [name]
    assert "outside its own folder" in refusal(chunk, read_options)
    assert "outside its own folder" in refusal(
        write_zip(tmp_path / "a.sog", files_of(chunk.parent)), read_options
    )
    with editing(manifest) as document:
        document["filenames"][0] = name
    assert "outside its own folder" in refusal(manifest, read_options)
    assert "outside its own folder" in refusal(
        write_zip(tmp_path / "a.zip", files_of(manifest.parent)), read_options
    )


@pytest.mark.parametrize("name", ["0_0", "0_0/sh0.webp"])
def test_links_may_lead_anywhere_inside_the_folder_and_nowhere_else(tmp_path, manifest, read_options, name):
    clean = content(manifest, read_options)
    link = manifest.parent / name
    inside = link.rename(manifest.parent / "moved")
    link.symlink_to(inside)
    (tmp_path / "alias").symlink_to(manifest.parent)
    assert content(tmp_path / "alias" / manifest.name, read_options) == clean
    link.unlink()
    link.symlink_to(inside.rename(tmp_path / "scene-moved"))
    assert "a link leads outside" in refusal(manifest, read_options)


def test_a_tree_may_be_as_deep_as_the_limit(manifest, read_options):
    with editing(manifest) as document:
        for _ in range(limits.TREE_DEPTH - 2):
            document["tree"] = {"children": [document["tree"]]}
    assert len(open_asset(str(manifest), read_options).layout.count) == 3
    with editing(manifest) as document:
        document["tree"] = {"children": [document["tree"]]}
    assert "deeper than the limit" in refusal(manifest, read_options)


def oversized_files(folder, meta):
    """Small on disk, each past one limit."""

    def manifest(tree, levels=1, files=1):
        return f'{{"lodLevels":{levels},"filenames":{json.dumps(["a"] * files)},"tree":{tree}}}'.encode()

    def sog(name, replaced, **changes):
        document = json.dumps(json.loads(meta.read_text()) | changes)
        write_zip(folder / name, files_of(meta.parent) | {"meta.json": document} | replaced)

    def claiming(side):
        image = bytearray((meta.parent / "means_l.webp").read_bytes())
        struct.pack_into("<I", image, 21, (side - 1) | (side - 1) << 14)
        return {"means_l.webp": bytes(image)}

    leaves = ",".join(['{"lods":{}}'] * (limits.LEAVES + 1))
    (folder / "leaves.json").write_bytes(manifest(f'{{"children":[{leaves}]}}'))
    (folder / "deep.json").write_bytes(manifest('{"children":[' * 100_000 + "]}" * 100_000))
    (folder / "lists.json").write_bytes(gzip.compress(manifest(f"[{'[],' * limits.JSON_CONTAINERS}0]"), 1))
    (folder / "levels.json").write_bytes(manifest('{"lods":{}}', levels=10**9))
    (folder / "chunks.json").write_bytes(manifest('{"lods":{}}', files=limits.CHUNKS + 1))
    (folder / "gzip.json").write_bytes(gzip.compress(b" " * limits.MB) * 4096)
    (folder / "long.json").write_bytes(b"{")
    os.truncate(folder / "long.json", limits.MANIFEST_BYTES + 1)

    sog("count.sog", {}, count=10**10)
    sog("image.sog", claiming(16383))
    sog("padding.sog", claiming(8192))
    palette = io.BytesIO()
    Image.new("1", (192, 100_000)).save(palette, "PNG")
    sog("palette.sog", {"shN_centroids.webp": palette.getvalue()})

    data = bytearray(
        write_zip(folder / "entry.sog", files_of(meta.parent), zipfile.ZIP_DEFLATED).read_bytes()
    )
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 300 * limits.MB)
    (folder / "entry.sog").write_bytes(data)
    end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, limits.ZIP_DIRECTORY_BYTES + 4, 0, 0)
    (folder / "directory.zip").write_bytes(b"PK\3\4" + bytes(limits.ZIP_DIRECTORY_BYTES) + end)
    sog("nested.zip", {})
    for _ in range(3):
        write_zip(folder / "nested.zip", {"a.zip": (folder / "nested.zip").read_bytes()})


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
from splat_addon.core.errors import SplatError
from splat_addon.core.asset import ReadOptions
from splat_addon.formats.opening import open_asset
for path in sys.argv[1:]:
    try:
        open_asset(path, ReadOptions()).chunks[0].load(ReadOptions())
    except SplatError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_input_past_a_limit_is_refused_within_a_gigabyte(tmp_path, meta):
    folder = tmp_path / "oversized"
    folder.mkdir()
    oversized_files(folder, meta)
    paths = sorted(folder.iterdir())
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", CAPPED, *paths], cwd=ROOT, env=environment, text=True
    )
    for path, message in zip(paths, output.splitlines(), strict=True):
        assert message.startswith(str(path)) and "the limit" in message
