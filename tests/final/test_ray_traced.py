"""Ray-traced mode: Blender's own splats light the meshes and show in their reflections."""

import math

import numpy as np
import pytest

from tests.support.pictures import load_picture

pytestmark = pytest.mark.gpu


def mirror_shot(stage, card):
    """The card stands behind the camera, which sees it only in a mirror."""
    scene = stage.new_shot(world=stage.BLACK, samples=4)
    scene.render.resolution_percentage = 50
    splats = stage.add_splats(card, location=(0, -7, 0), scale=(2, 2, 2))
    mirror = stage.add_mesh_card(scale=(3, 3, 3), rotation_euler=(0, math.pi, 0))
    tree = mirror.data.materials[0].node_tree
    glossy = tree.nodes.new("ShaderNodeBsdfAnisotropic")
    glossy.inputs["Color"].default_value, glossy.inputs["Roughness"].default_value = (1, 1, 1, 1), 0
    tree.links.new(glossy.outputs[0], tree.nodes["Material Output"].inputs[0])
    return scene, splats


def test_a_mirror_reflects_the_scan(stage, card, picture, tmp_path, capfd):
    import bpy

    scene, splats = mirror_shot(stage, card)
    assert picture().max() == 0
    splats.splat_stream_render.use_ray_tracing = True
    if bpy.app.version < (5, 3):
        assert not stage.render_to(tmp_path / "frame.png").exists()
        assert "Ray Traced needs Blender 5.3" in capfd.readouterr().err
        return

    clouds = []

    def save(*_):
        clouds.append(len(bpy.data.pointclouds))
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "busy.blend"), copy=True)

    stage.keyframe(splats, "location", {1: (0, -7, 0), 2: (3, -7, 0)})
    scene.frame_end, scene.render.filepath = 2, str(tmp_path / "frame#")
    bpy.app.handlers.render_post.append(save)
    bpy.ops.render.render(animation=True)
    assert clouds == [1, 1]
    for number, lit, dark in ((1, 24, 39), (2, 39, 24)):
        row = load_picture(tmp_path / f"frame{number}.png")[14:18].mean(axis=0)
        np.testing.assert_allclose(row[lit], stage.CARD_COLOR, atol=0.08)
        assert row[dark].max() == 0

    assert not bpy.data.pointclouds
    assert len(bpy.data.objects) == 3
    with bpy.data.libraries.load(str(tmp_path / "busy.blend")) as (saved, _):
        assert not saved.pointclouds
        assert len(saved.objects) == 3

    # Seen directly, they are the same as any other splats.
    stage.new_shot(samples=4)
    splats = stage.half_buried_cube(lambda scale: stage.add_splats(card))
    plain = picture()
    splats.splat_stream_render.use_ray_tracing = True
    np.testing.assert_allclose(picture(), plain, atol=0.01)
