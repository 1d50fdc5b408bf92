"""A URL's secrets are in the user's settings, and never in the .blend."""

import pytest

from splat_addon.core.errors import SplatError

pytestmark = pytest.mark.gpu

URLS = [
    "https://me:hunter2@example.com/scan/lod-meta.json",
    "https://example.com/scan.sog?dl=1&token=hunter2",
    "https://example.com/sig=hunter2/scan.sog",
]


@pytest.fixture
def elsewhere(monkeypatch, tmp_path):
    """Goes to another user's machine."""
    from splat_addon.blender import private_urls

    def go():
        private_urls._known.clear()
        monkeypatch.setenv("BLENDER_USER_RESOURCES", str(tmp_path / "other"))

    return go


@pytest.mark.parametrize("url", URLS)
def test_a_secret_is_found_again_but_not_saved(bpy, add, tmp_path, monkeypatch, elsewhere, url):
    from splat_addon.blender import paths, private_urls

    add().splat_stream.filepath = url
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"), compress=False)
    assert b"hunter2" not in (tmp_path / "shot.blend").read_bytes()
    private_urls._known.clear()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    (scan,) = bpy.data.objects
    assert paths.location_of(scan) == url

    elsewhere()
    with pytest.raises(SplatError, match="SPLAT_STREAM_URLS"):
        paths.location_of(scan)
    renewed = url.replace("hunter2", "renewed")
    monkeypatch.setenv("SPLAT_STREAM_URLS", f"https://example.org/other.sog?token=1 {renewed}")
    assert paths.location_of(scan) == renewed


def test_a_plain_url_is_stored_as_it_is(add):
    scan = add()
    scan.splat_stream.filepath = "https://example.com/scan.sog?raw=true"
    assert scan.splat_stream.filepath == "https://example.com/scan.sog?raw=true"


def test_scans_that_differ_only_in_their_queries_are_not_confused(add, monkeypatch, elsewhere):
    from splat_addon.blender import paths

    first, second = add(), add()
    first.splat_stream.filepath, second.splat_stream.filepath = (
        f"https://example.com/get?id={n}" for n in "12"
    )
    elsewhere()
    monkeypatch.setenv("SPLAT_STREAM_URLS", "https://example.com/get?id=1")
    with pytest.raises(SplatError, match="SPLAT_STREAM_URLS"):
        paths.location_of(second)
    reference = second.splat_stream.filepath.partition("#")[2]
    monkeypatch.setenv("SPLAT_STREAM_URLS", f"https://example.com/get?id=2#{reference}")
    assert paths.location_of(second) == "https://example.com/get?id=2"


def test_a_reference_serves_only_its_own_url(add):
    from splat_addon.blender import paths

    scan = add()
    scan.splat_stream.filepath = URLS[1]
    scan.splat_stream.filepath = scan.splat_stream.filepath.replace("example.com", "example.org")
    with pytest.raises(SplatError, match="not in the .blend"):
        paths.location_of(scan)


def test_a_mapped_copy_needs_no_token(add, ground, monkeypatch, elsewhere, placed):
    add().splat_stream.filepath = URLS[0]
    elsewhere()
    monkeypatch.setenv("SPLAT_STREAM_PATH_MAP", f"https://example.com/scan=>{ground.parent}")
    assert len(placed()) == 1
