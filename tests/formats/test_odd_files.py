"""Files as people really have them give the same result as clean ones."""

import codecs
import gzip
import json
import os
import unicodedata
import zipfile

import numpy as np
import pytest

from splat_addon.formats.chunk import Model
from splat_addon.formats.opening import open_scene
from tests.formats.scenes import (
    content,
    decoded,
    editing,
    editing_pixels,
    files_of,
    first_leaf,
    refusal,
    save_again,
    small_scene,
)
from tests.support.sog_writer import random_splats, write_sog, write_streamed, write_zip


@pytest.fixture
def clean(manifest, access):
    return content(manifest, access)


def test_optional_and_unknown_keys(manifest, access, clean):
    with editing(manifest) as document:
        del document["version"]
        document |= {"environment": None, "extras": {"lods": {"0": {"file": 0, "offset": 0, "count": 1}}}}
        first_leaf(document)["children"] = []
        document["tree"]["lods"] = None
    assert content(manifest, access) == clean


def test_a_node_may_have_any_number_of_children(manifest, access, clean):
    with editing(manifest) as document:
        first, rest = document["tree"]["children"]
        empty = {"bound": {"min": [None] * 3, "max": [None] * 3}, "lods": {}}
        document["tree"]["children"] = [{"children": [first]}, empty, *rest["children"], {"children": []}]
    assert content(manifest, access) == clean


def test_the_root_is_a_leaf(tmp_path, access):
    manifest = write_streamed(tmp_path / "a", [[random_splats(9), random_splats(4)]])
    assert "lods" in json.loads(manifest.read_text())["tree"]
    assert open_scene(str(manifest), access).layout.count.tolist() == [[9, 4]]


def test_chunks_and_environment_in_sog_zips(tmp_path, access):
    sky = random_splats(7)
    loose = small_scene(tmp_path / "a", environment=sky)
    bundled = small_scene(tmp_path / "b", environment=sky, bundled=True)
    assert content(bundled, access) == content(loose, access)
    environment = open_scene(str(bundled), access).environment
    assert (environment.chunk, environment.count, environment.named) == (4, 7, True)


@pytest.mark.parametrize("field", ["scales", "sh0", "shN"])
def test_a_null_first_codebook_entry_is_extrapolated(meta, access, field):
    with editing(meta) as document:
        book = document[field]["codebook"]
        book[0] = book[1] + (book[1] - book[255]) / 255
    expected = content(meta, access)
    with editing(meta) as document:
        document[field]["codebook"][0] = None
    assert content(meta, access) == expected


@pytest.mark.parametrize(("key", "value"), [("bands", None), ("count", None), ("bands", 0), ("bands", 3)])
def test_the_palettes_size_gives_bands_and_count(meta, access, key, value):
    expected = content(meta, access)
    with editing(meta) as document:
        del document["shN"][key]
        if value is not None:
            document["shN"][key] = value
    assert content(meta, access) == expected


def test_the_early_antialias_flag(meta, access):
    with editing(meta) as document:
        document["antialias"] = True
    assert open_scene(str(meta), access).chunks[0].load(access).coding.model is Model.ANTIALIASED


@pytest.mark.parametrize("prefix", ["", "My Scene/", "./", "a\\b\\"])
def test_a_sog_zipped_again(tmp_path, meta, access, prefix):
    clutter = {"__MACOSX/meta.json": b"junk", "._meta.json": b"junk", "My Scene/": b""}
    file = write_zip(tmp_path / "A.SOG", clutter | files_of(meta.parent, prefix), zipfile.ZIP_DEFLATED)
    assert content(file, access) == content(meta, access)


@pytest.mark.parametrize(
    "respell",
    [
        gzip.compress,
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: gzip.compress(codecs.BOM_UTF8 + data),
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"\r\n" + json.dumps(json.loads(data, parse_int=float), indent=2).encode(),
    ],
)
def test_json_in_other_spellings(manifest, access, clean, respell):
    for path in manifest.parent.rglob("*.json"):
        path.write_bytes(respell(path.read_bytes()))
    assert content(manifest, access) == clean


@pytest.mark.parametrize("kind", ["WEBP", "PNG"])
def test_images_without_alpha(meta, access, kind):
    for image in meta.parent.glob("*.webp"):
        with editing_pixels(image) as pixels:
            pixels[:, 3] = 255
    expected = content(meta, access)
    for image in meta.parent.glob("*.webp"):
        save_again(image, "RGB", format=kind, lossless=True)
    assert content(meta, access) == expected
    assert (decoded(meta, access).opacity == 1).all()


def test_png_in_place_of_webp(meta, access):
    expected = content(meta, access)
    for image in meta.parent.glob("*.webp"):
        save_again(image, target=image.with_suffix(".png"))
        image.unlink()
    meta.write_text(meta.read_text().replace(".webp", ".png"))
    assert content(meta, access) == expected


def test_colour_survives_zero_alpha_and_a_colour_profile(meta, access):
    expected = decoded(meta, access).f_dc
    with editing_pixels(meta.parent / "sh0.webp") as pixels:
        pixels[:, 3] = 0
    save_again(meta.parent / "sh0.webp", lossless=True, exact=True, icc_profile=b"odd")
    assert (decoded(meta, access).f_dc == expected).all()


@pytest.mark.parametrize("bundled", [False, True])
@pytest.mark.parametrize("name", ["lod-meta.json", "LOD-META.JSON", "my scene (1).json"])
def test_a_whole_scene_in_a_zip_or_a_wrapping_folder(tmp_path, access, clean, name, bundled):
    manifest = small_scene(tmp_path / "download" / "scène 庭", bundled=bundled)
    manifest = manifest.rename(manifest.with_name(name))
    (manifest.parent / "settings.json").write_text('{"camera": {}}')
    archive = write_zip(tmp_path / "Download.ZIP", files_of(tmp_path / "download"), zipfile.ZIP_DEFLATED)
    for location in (manifest, manifest.as_uri(), manifest.parent, tmp_path / "download", archive):
        assert content(location, access) == clean


def test_a_sog_inside_a_zip(tmp_path, meta, access):
    inner = write_zip(tmp_path / "inner.sog", files_of(meta.parent)).read_bytes()
    outer = write_zip(tmp_path / "outer.zip", {"licence.txt": b"", "source/model.sog": inner})
    assert content(outer, access) == content(meta, access)


def test_names_as_windows_and_macos_leave_them(tmp_path, manifest, access, clean):
    folder = manifest.parent
    (folder / "0_0").rename(folder / unicodedata.normalize("NFD", "Höhe 1"))
    (folder / "0_1" / "sh0.webp").rename(folder / "0_1" / "SH0.WEBP")
    with editing(manifest) as document:
        document["filenames"][0] = ".\\höhe 1\\meta.json"
    assert content(manifest, access) == clean
    assert content(write_zip(tmp_path / "a.zip", files_of(folder)), access) == clean


def test_utf8_names_in_a_zip_that_does_not_flag_them(tmp_path, manifest, access, clean):
    (manifest.parent / "0_0").rename(manifest.parent / "@@@@")
    with editing(manifest) as document:
        document["filenames"][0] = "äö/meta.json"
    archive = write_zip(tmp_path / "a.zip", files_of(manifest.parent))
    archive.write_bytes(archive.read_bytes().replace(b"@@@@/", "äö/".encode()))
    assert content(archive, access) == clean


def test_a_download_cache_whose_files_are_all_links(tmp_path, manifest, access, clean):
    (tmp_path / "blobs").mkdir()
    for index, name in enumerate(files_of(manifest.parent)):
        os.symlink((manifest.parent / name).rename(tmp_path / "blobs" / str(index)), manifest.parent / name)
    assert content(manifest, access) == clean


def test_empty_scenes(tmp_path, access):
    nothing = random_splats(0)
    bare = tmp_path / "bare.json"
    bare.write_text('{"lodLevels": 0, "filenames": [], "tree": null}')
    for path in (write_streamed(tmp_path / "a", []), write_sog(tmp_path / "b.sog", nothing), bare):
        scene = open_scene(str(path), access)
        assert scene.layout.count.shape == (0, 1)
        assert all(len(chunk.load(access).records) == 0 for chunk in scene.chunks)


def test_an_environment_beside_the_manifest_is_offered(manifest, access, clean):
    file = write_sog(manifest.parent / "environment.sog", random_splats(12))
    scene = open_scene(str(manifest.parent), access)
    assert (scene.environment.count, scene.environment.named) == (12, False)
    assert np.isfinite(scene.chunks[scene.environment.chunk].load(access).coding.tables).all()
    file.write_bytes(b"broken")
    assert content(manifest, access) == clean


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("my scan.PLY", b"ply\n"),
        ("my scan.spz", gzip.compress(b"NGSP")),
        ("my scan.splat", b"{1"),
        ("a b", b"ply\n"),
    ],
)
def test_other_splat_files_get_the_converter_command(tmp_path, access, name, data):
    (tmp_path / name).write_bytes(data)
    assert f"npx @playcanvas/splat-transform '{name}' " in refusal(tmp_path / name, access)


def test_a_folder_of_several_scenes_is_not_guessed_at(tmp_path, access):
    for name in ("a.sog", "b.sog"):
        write_sog(tmp_path / "two" / name, random_splats(3))
    assert 'holds 2 scenes, such as "a.sog" and "b.sog"' in refusal(tmp_path / "two", access)
