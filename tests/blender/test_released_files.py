"""A .blend and preferences that an earlier release really saved, opened by this one."""

import io
import json
import shutil
import subprocess
import tarfile
from dataclasses import replace

import numpy as np
import pytest

from tests.final import scans
from tests.final.checks import blurred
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


def with_release(program, tmp_path, commit):
    archive = subprocess.run(["git", "archive", commit, "splat_addon"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        unavailable(f"the clone lacks commit {commit}: it is shallow")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "released", filter="data")
    program = replace(program, resources=shutil.copytree(program.resources, tmp_path / "resources"))
    install(tmp_path / "released" / "splat_addon", program)
    return program


@pytest.mark.parametrize("commit", FORMATS.values())
def test_every_setting_and_the_picture_survive(program, tmp_path, commit):
    program = with_release(program, tmp_path, commit)
    card = scans.write_card(tmp_path / "card.sog", (0.2, 0.8, 0.4))

    def run(source, name):
        source += f"""
json.dump(stored.listed(), open("{name}.json", "w"))
stored.groups()["object render"].use_ray_tracing = False
stage.render_to("//{name}.png")"""
        assert "Traceback" not in program.script(PRELUDE + source, cwd=tmp_path).stderr
        return json.loads((tmp_path / f"{name}.json").read_text()), load_picture(tmp_path / f"{name}.png")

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
    # Along the cube's outline, each version has its own antialiasing.
    is_apart = np.abs(blurred(expected[..., 0], 2) - expected[..., 0]) < 0.01
    assert is_apart.mean() > 0.75
    assert_close(picture[is_apart], expected[is_apart], 45)


def test_the_old_nodes_go_and_the_users_links_stay(program, tmp_path):
    program = with_release(program, tmp_path, FORMATS[1])
    card = scans.write_card(tmp_path / "card.sog", (0.2, 0.8, 0.4))
    source = f"""
for name in ("plain", "muted", "edited", "signed"):
    scene = stage.new_shot(samples=2)
    scan = stage.add_splats({str(card)!r}, location=(1, 0, 0))
    bpy.ops.object.transform_apply()
    tree = scene.compositing_node_group
    tree.nodes["Splat Stream"].mute = name == "muted"
    if name == "edited":
        invert = tree.nodes.new("CompositorNodeInvert")
        tree.links.new(tree.nodes["Splat Stream"].outputs["Image"], invert.inputs[0])
        tree.links.new(tree.nodes["Splat Stream"].outputs["Alpha"], invert.inputs[1])
        tree.links.new(invert.outputs[0], tree.nodes["Group Output"].inputs[0])
    if name == "signed":
        scan.splat_stream.filepath = "https://me:hunter2@example.com/card.sog"
    bpy.ops.wm.save_as_mainfile(filepath={str(tmp_path)!r} + f"/{{name}}.blend", compress=False)
    name == "signed" or stage.render_to(f"//{{name}}-before.png")"""
    program.script(PRELUDE + source)
    assert b"hunter2" in (tmp_path / "signed.blend").read_bytes()

    install(ROOT / "splat_addon", program)
    source = f"""
left = {{}}
for name in ("plain", "muted", "edited", "signed"):
    bpy.ops.wm.open_mainfile(filepath={str(tmp_path)!r} + f"/{{name}}.blend")
    nodes = [sorted(node.type for node in tree.nodes) for tree in bpy.data.node_groups]
    left[name] = [bpy.data.scenes.keys(), nodes, bpy.context.view_layer.splat_stream_render.use_splats]
    bpy.ops.wm.save_mainfile(compress=False) if name == "signed" else stage.render_to(f"//{{name}}-after.png")
json.dump(left, open({str(tmp_path / "left.json")!r}, "w"))"""
    program.script(PRELUDE + source)
    left = json.loads((tmp_path / "left.json").read_text())
    assert (left["plain"], left["muted"]) == ([["Scene"], [], True], [["Scene"], [], False])
    assert left["edited"] == [["Scene"], [["GROUP_OUTPUT", "INVERT", "R_LAYERS"]], True]
    for name in ("plain", "muted", "edited"):
        assert_close(*(load_picture(tmp_path / f"{name}-{when}.png") for when in ("after", "before")), 45)
    assert b"hunter2" not in (tmp_path / "signed.blend").read_bytes()
