"""A .blend and preferences that an earlier release really saved, opened by this one."""

import io
import json
import shutil
import subprocess
import tarfile
from dataclasses import replace

import pytest

from tests.final import scans
from tests.support import ROOT, unavailable
from tests.support.pictures import assert_close, load_picture

pytestmark = pytest.mark.program

# One commit for each version of what is stored.
FORMATS = {1: "96c47b4"}
PRELUDE = f"""
import json, sys, bpy
sys.path.append({str(ROOT)!r})
from tests.blender import stored
from tests.final import stage
"""


def install(package, program):
    folder = program.resources / "extensions" / "user_default" / "splat_stream"
    for path in folder.iterdir():
        if path.name not in ("wheels", "blender_manifest.toml"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree(package, folder, dirs_exist_ok=True)


@pytest.mark.parametrize("commit", FORMATS.values())
def test_every_setting_and_the_picture_survive(program, tmp_path, commit):
    archive = subprocess.run(["git", "archive", commit, "splat_addon"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        unavailable(f"the clone lacks commit {commit}: it is shallow")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "released", filter="data")
    program = replace(program, resources=shutil.copytree(program.resources, tmp_path / "resources"))
    card = scans.write_card(tmp_path / "card.sog", (0.2, 0.8, 0.4))

    def run(source, name):
        source += f"""
json.dump(stored.listed(), open("{name}.json", "w"))
stored.groups()["object render"].use_ray_tracing = False
stage.render_to("//{name}.png")"""
        assert "Traceback" not in program.script(PRELUDE + source, cwd=tmp_path).stderr
        return json.loads((tmp_path / f"{name}.json").read_text()), load_picture(tmp_path / f"{name}.png")

    install(tmp_path / "released" / "splat_addon", program)
    saved, expected = run(
        f"""
stage.new_shot(samples=2)
stage.half_buried_cube(lambda scale: stage.add_splats({str(card)!r}, scale=scale))
bpy.ops.splat_stream.add_crop()
stored.change_everything()
bpy.ops.wm.save_as_mainfile(filepath={str(tmp_path / "shot.blend")!r})
bpy.ops.wm.save_userpref()""",
        "before",
    )
    assert (saved["preferences: vram_budget_mb"], saved["object: opacity"]) == (1023, 0.75)
    assert (expected[..., 1] > 0.3).mean() > 0.3, "there are no splats"

    install(ROOT / "splat_addon", program)
    opened, picture = run(f"bpy.ops.wm.open_mainfile(filepath={str(tmp_path / 'shot.blend')!r})", "after")
    assert {name: opened[name] for name in saved} == saved
    assert_close(picture, expected, 45)
