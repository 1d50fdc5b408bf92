"""The info command."""

import json

from splat_addon.cli.main import main
from tests.formats.scenes import editing, first_leaf, small_scene
from tests.support.sog_writer import random_splats


def test_json_describes_the_scene(tmp_path, capfd):
    manifest = small_scene(tmp_path / "a", errors=[[0, 1]] * 3, environment=random_splats(5))
    assert main(["info", str(manifest), "--json"]) == 0
    facts = json.loads(capfd.readouterr().out)
    expected = {"splats": 120, "splats_per_level": [120, 30], "leaves": 3, "chunks": 5, "lod_errors": True}
    assert {key: facts[key] for key in expected} == expected
    assert facts["environment"]["splats"] == 5
    assert facts["bounds"] == json.loads(manifest.read_text())["tree"]["bound"]


def test_check_passes_a_sound_scene(manifest, capfd):
    assert main(["info", str(manifest), "--check"]) == 0
    text = capfd.readouterr().out
    assert "120 at full detail" in text and "no lodErrors" in text and "every chunk is sound" in text


def test_check_lists_every_problem(manifest, capfd):
    folder = manifest.parent
    (folder / "0_1" / "quats.webp").unlink()
    (folder / "0_1" / "sh0.webp").write_bytes(b"")
    (folder / "1_1" / "meta.json").write_text("{")
    with editing(manifest) as document:
        first_leaf(document)["lods"]["0"]["count"] = 999
    assert main(["info", str(manifest)]) == 0
    capfd.readouterr()

    assert main(["info", str(manifest), "--check", "--json"]) != 0
    output = capfd.readouterr()
    files = ["0_0/meta.json", "0_1/quats.webp", "0_1/sh0.webp", "1_1/meta.json"]
    problems = json.loads(output.out)["problems"]
    assert [problem.split(": ")[0] for problem in problems] == [str(folder / file) for file in files]
    assert "4 problems" in output.err
