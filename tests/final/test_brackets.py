"""A scan stays where it is, whatever is done to the mesh that stands for it."""

import numpy as np
import pytest

pytestmark = pytest.mark.gpu


def in_edit_mode(bpy, select, operator):
    import bmesh

    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="DESELECT")
    for vertex in list(bmesh.from_edit_mesh(bpy.context.object.data).verts)[select]:
        vertex.select_set(True)
    bpy.ops.mesh.select_mode(type="VERT")
    operator()


EDITS = {
    "move a corner": lambda bpy: in_edit_mode(
        bpy, slice(1), lambda: bpy.ops.transform.translate(value=(1, 2, 3))
    ),
    "delete a corner": lambda bpy: in_edit_mode(bpy, slice(1), bpy.ops.mesh.delete),
    "delete all": lambda bpy: in_edit_mode(bpy, slice(None), bpy.ops.mesh.delete),
    "subdivide": lambda bpy: in_edit_mode(bpy, slice(32), bpy.ops.mesh.subdivide),
    "add a cube": lambda bpy: in_edit_mode(
        bpy, slice(0), lambda: bpy.ops.mesh.primitive_cube_add(location=(0, 0, 99))
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_applied_transforms_survive_edit_mode(stage, card, picture, name):
    import bpy

    stage.new_shot(samples=1)
    scan = stage.add_splats(card, location=(0.5, 0, 0), rotation_euler=(0, 0.5, 0))
    expected = picture()
    bpy.ops.object.transform_apply()
    EDITS[name](bpy)
    for _ in ("in Edit Mode", "after it"):
        np.testing.assert_allclose(picture(), expected, atol=0.02)
        bpy.ops.object.mode_set(mode="OBJECT")
    if name != "delete all":
        scan.location.z = 0.4
        expected = picture()
        bpy.ops.object.transform_apply()
        np.testing.assert_allclose(picture(), expected, atol=0.02)


def test_two_joined_scans_are_refused(stage, card, veil, tmp_path, capfd):
    import bpy

    stage.new_shot(samples=1)
    first, _ = stage.add_splats(card), stage.add_splats(veil)
    first.select_set(True)
    bpy.ops.object.join()
    assert not stage.render_to(tmp_path / "frame.png").exists()
    assert "cannot be joined" in capfd.readouterr().err


def test_geometry_nodes_copy_the_duplicate_that_they_name(stage, card, picture):
    from tests.final import props

    stage.new_shot(samples=1)
    first = stage.add_splats(card, location=(0, 0, 99))
    second = stage.link(first.copy())
    second.splat_stream.tint = (0, 1, 0)
    props.scattered(second, [(0, 0, 0)], "geometry")
    np.testing.assert_allclose(picture()[32, 48], (0, stage.CARD_COLOR[1], 0), atol=0.01)
