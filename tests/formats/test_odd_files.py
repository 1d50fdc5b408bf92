"""Files as people really have them give the same result as clean ones."""

import codecs
import gzip
import json
import os
import unicodedata
import zipfile

import numpy as np
import pytest

from splat_addon.core.chunk import Model
from splat_addon.formats.opening import open_asset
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
def clean(manifest, read_options):
    return content(manifest, read_options)


def test_optional_and_unknown_keys(manifest, read_options, clean):
    with editing(manifest) as document:
        del document["version"]
        document |= {"environment": None, "extras": {"lods": {"0": {"file": 0, "offset": 0, "count": 1}}}}
        first_leaf(document)["children"] = []
        document["tree"]["lods"] = None
    assert content(manifest, read_options) == clean


def test_a_node_may_have_any_number_of_children(manifest, read_options, clean):
    with editing(manifest) as document:
        first, rest = document["tree"]["children"]
        empty = {"bound": {"min": [None] * 3, "max": [None] * 3}, "lods": {}}
        document["tree"]["children"] = [{"children": [first]}, empty, *rest["children"], {"children": []}]
    assert content(manifest, read_options) == clean


def test_the_root_is_a_leaf(tmp_path, read_options):
    manifest = write_streamed(tmp_path / "a", [[random_splats(9), random_splats(4)]])
    assert "lods" in json.loads(manifest.read_text())["tree"]
    assert open_asset(str(manifest), read_options).layout.count.tolist() == [[9, 4]]


def test_chunks_and_environment_in_sog_zips(tmp_path, read_options):
    sky = random_splats(7)
    loose = small_scene(tmp_path / "a", environment=sky)
    bundled = small_scene(tmp_path / "b", environment=sky, bundled=True)
    assert content(bundled, read_options) == content(loose, read_options)
    environment = open_asset(str(bundled), read_options).environment
    assert (environment.chunk, environment.count, environment.named) == (4, 7, True)


@pytest.mark.parametrize("field", ["scales", "sh0", "shN"])
def test_a_null_first_codebook_entry_is_extrapolated(meta, read_options, field):
    with editing(meta) as document:
        book = document[field]["codebook"]
        book[0] = book[1] + (book[1] - book[255]) / 255
    expected = content(meta, read_options)
    with editing(meta) as document:
        document[field]["codebook"][0] = None
    assert content(meta, read_options) == expected


@pytest.mark.parametrize(("key", "value"), [("bands", None), ("count", None), ("bands", 0), ("bands", 3)])
def test_the_palettes_size_gives_bands_and_count(meta, read_options, key, value):
    expected = content(meta, read_options)
    with editing(meta) as document:
        del document["shN"][key]
        if value is not None:
            document["shN"][key] = value
    assert content(meta, read_options) == expected


def test_the_early_antialias_flag(meta, read_options):
    with editing(meta) as document:
        document["antialias"] = True
    assert open_asset(str(meta), read_options).chunks[0].load(read_options).coding.model is Model.ANTIALIASED


@pytest.mark.parametrize("prefix", ["", "My Scene/", "./", "a\\b\\"])
def test_a_sog_zipped_again(tmp_path, meta, read_options, prefix):
    clutter = {"__MACOSX/meta.json": b"junk", "._meta.json": b"junk", "My Scene/": b""}
    file = write_zip(tmp_path / "A.SOG", clutter | files_of(meta.parent, prefix), zipfile.ZIP_DEFLATED)
    assert content(file, read_options) == content(meta, read_options)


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
def test_json_in_other_spellings(manifest, read_options, clean, respell):
    for path in manifest.parent.rglob("*.json"):
        path.write_bytes(respell(path.read_bytes()))
    assert content(manifest, read_options) == clean


@pytest.mark.parametrize("kind", ["WEBP", "PNG"])
def test_images_without_alpha(meta, read_options, kind):
    for image in meta.parent.glob("*.webp"):
        with editing_pixels(image) as pixels:
            pixels[:, 3] = 255
    expected = content(meta, read_options)
    for image in meta.parent.glob("*.webp"):
        save_again(image, "RGB", format=kind, lossless=True)
    assert content(meta, read_options) == expected
    assert (decoded(meta, read_options).opacity == 1).all()


def test_png_in_place_of_webp(meta, read_options):
    expected = content(meta, read_options)
    for image in meta.parent.glob("*.webp"):
        save_again(image, target=image.with_suffix(".png"))
        image.unlink()
    meta.write_text(meta.read_text().replace(".webp", ".png"))
    assert content(meta, read_options) == expected


def test_colour_survives_zero_alpha_and_a_colour_profile(meta, read_options):
    expected = decoded(meta, read_options).f_dc
    with editing_pixels(meta.parent / "sh0.webp") as pixels:
        pixels[:, 3] = 0
    save_again(meta.parent / "sh0.webp", lossless=True, exact=True, icc_profile=b"odd")
    assert (decoded(meta, read_options).f_dc == expected).all()


@pytest.mark.parametrize("bundled", [False, True])
@pytest.mark.parametrize("name", ["lod-meta.json", "LOD-META.JSON", "my scene (1).json"])
def test_a_whole_scene_in_a_zip_or_a_wrapping_folder(tmp_path, read_options, clean, name, bundled):
    manifest = small_scene(tmp_path / "download" / "scène 庭", bundled=bundled)
    manifest = manifest.rename(manifest.with_name(name))
    (manifest.parent / "settings.json").write_text('{"camera": {}}')
    archive = write_zip(tmp_path / "Download.ZIP", files_of(tmp_path / "download"), zipfile.ZIP_DEFLATED)
    for location in (manifest, manifest.as_uri(), manifest.parent, tmp_path / "download", archive):
        assert content(location, read_options) == clean


def test_a_sog_inside_a_zip(tmp_path, meta, read_options):
    inner = write_zip(tmp_path / "inner.sog", files_of(meta.parent)).read_bytes()
    outer = write_zip(tmp_path / "outer.zip", {"licence.txt": b"", "source/model.sog": inner})
    assert content(outer, read_options) == content(meta, read_options)


def test_names_as_windows_and_macos_leave_them(tmp_path, manifest, read_options, clean):
    folder = manifest.parent
    (folder / "0_0").rename(folder / unicodedata.normalize("NFD", "Höhe 1"))
    (folder / "0_1" / "sh0.webp").rename(folder / "0_1" / "SH0.WEBP")
    with editing(manifest) as document:
        document["filenames"][0] = ".\\höhe 1\\meta.json"
    assert content(manifest, read_options) == clean
    assert content(write_zip(tmp_path / "a.zip", files_of(folder)), read_options) == clean


def test_utf8_names_in_a_zip_that_does_not_flag_them(tmp_path, manifest, read_options, clean):
    (manifest.parent / "0_0").rename(manifest.parent / "@@@@")
    with editing(manifest) as document:
        document["filenames"][0] = "äö/meta.json"
    archive = write_zip(tmp_path / "a.zip", files_of(manifest.parent))
    archive.write_bytes(archive.read_bytes().replace(b"@@@@/", "äö/".encode()))
    assert content(archive, read_options) == clean


def test_a_download_cache_whose_files_are_all_links(tmp_path, manifest, read_options, clean):
    (tmp_path / "blobs").mkdir()
    for index, name in enumerate(files_of(manifest.parent)):
        os.symlink((manifest.parent / name).rename(tmp_path / "blobs" / str(index)), manifest.parent / name)
    assert content(manifest, read_options) == clean


def test_empty_scenes(tmp_path, read_options):
    nothing = random_splats(0)
    bare = tmp_path / "bare.json"
    bare.write_text('{"lodLevels": 0, "filenames": [], "tree": null}')
    for path in (write_streamed(tmp_path / "a", []), write_sog(tmp_path / "b.sog", nothing), bare):
        scene = open_asset(str(path), read_options)
        assert scene.layout.count.shape == (0, 1)
        assert all(len(chunk.load(read_options).records) == 0 for chunk in scene.chunks)


def test_an_environment_beside_the_manifest_is_offered(manifest, read_options, clean):
    file = write_sog(manifest.parent / "environment.sog", random_splats(12))
    scene = open_asset(str(manifest.parent), read_options)
    assert (scene.environment.count, scene.environment.named) == (12, False)
    assert np.isfinite(scene.chunks[scene.environment.chunk].load(read_options).coding.tables).all()
    file.write_bytes(b"broken")
    assert content(manifest, read_options) == clean


def test_an_lcc_gets_the_converter_command(tmp_path, read_options):
    (tmp_path / "my scan.LCC").write_text("{}")
    assert "npx @playcanvas/splat-transform 'my scan.LCC' " in refusal(tmp_path / "my scan.LCC", read_options)


def test_a_folder_of_several_scenes_is_not_guessed_at(tmp_path, read_options):
    for name in ("a.sog", "b.sog"):
        write_sog(tmp_path / "two" / name, random_splats(3))
    assert 'holds 2 scenes, such as "a.sog" and "b.sog"' in refusal(tmp_path / "two", read_options)
