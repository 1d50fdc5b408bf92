import pytest

from splat_addon.core.errors import SplatError

RULES = r"S:\scans=>/mnt/scans; S:\scans\big\ => /fast ;/Volumes/Scans=>https://example.com/scans;"


@pytest.fixture
def remap(monkeypatch):
    from splat_addon.blender.paths import remap

    monkeypatch.setenv("SPLAT_STREAM_PATH_MAP", RULES)
    return remap


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (r"s:\Scans\Hall\lod-meta.json", "/mnt/scans/Hall/lod-meta.json"),
        (r"S:\scans\big\a.sog", "/fast/a.sog"),
        ("/Volumes/Scans/a.sog", "https://example.com/scans/a.sog"),
        (r"S:\scans2\a.sog", r"S:\scans2\a.sog"),
        ("/volumes/scans/a.sog", "/volumes/scans/a.sog"),
    ],
)
def test_the_longest_whole_folder_is_replaced(remap, stored, expected):
    assert remap(stored) == expected


def test_a_malformed_rule_is_refused(remap, monkeypatch):
    monkeypatch.setenv("SPLAT_STREAM_PATH_MAP", "/a=>/b;/c=/d")
    with pytest.raises(SplatError, match="rule 2 is not of the form OLD=>NEW"):
        remap("/a/x.sog")


@pytest.mark.gpu
@pytest.mark.parametrize("folder", ["S:\\scans\\", "//../scans/", "//"])
def test_a_windows_or_relative_path_renders_elsewhere(stage, card, picture, monkeypatch, folder):
    stage.new_shot("SPLAT_STREAM")
    stage.add_splats(card).splat_stream.filepath = folder + card.name
    monkeypatch.setenv("SPLAT_STREAM_PATH_MAP", f"{folder}=>{card.parent}")
    assert picture()[32, 48, 1] == pytest.approx(stage.CARD_COLOR[1], abs=0.01)


@pytest.mark.gpu
def test_a_malformed_rule_gives_its_sentence_and_no_traceback(
    stage, card, picture, monkeypatch, tmp_path, capfd
):
    import bpy

    from splat_addon.blender.placements import collect

    stage.new_shot("SPLAT_STREAM")
    splats = stage.add_splats(card)
    monkeypatch.setenv("SPLAT_STREAM_PATH_MAP", "/a=/b")
    splats.location.x = 1
    (problem,) = collect(bpy.context.evaluated_depsgraph_get(), for_render=False).problems.values()
    assert "not of the form OLD=>NEW" in problem
    with pytest.raises(RuntimeError, match="not of the form OLD=>NEW"):
        bpy.ops.render.render()
    assert "Traceback" not in capfd.readouterr().err
