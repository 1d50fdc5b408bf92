import numpy as np
import pytest

from splat_addon.core.grading import Grade
from splat_addon.core.placement import Look
from splat_addon.core.quality import Foveation, Quality

pytestmark = pytest.mark.gpu


def new_empty(bpy, **attributes):
    empty = bpy.data.objects.new("Empty", None)
    bpy.context.scene.collection.objects.link(empty)
    for name, value in attributes.items():
        setattr(empty, name, value)
    return empty


def instance(bpy, obj, *places):
    collection = bpy.data.collections.new("Set")
    collection.objects.link(obj)
    bpy.context.scene.collection.objects.unlink(obj)
    for place in places:
        new_empty(bpy, instance_type="COLLECTION", instance_collection=collection, location=place)


def test_splats_follow_a_parented_mirrored_object(bpy, add, placed):
    obj = add()
    obj.parent = new_empty(bpy, location=(1, 2, 3), rotation_euler=(0.3, 0.2, 0.1))
    obj.scale = (-1, 2, 0.5)
    assert placed()[0].matrix == pytest.approx(np.array(obj.matrix_world))
    obj.scale = (0, 0, 0)
    assert placed() == []


def test_applying_the_transform_or_moving_the_origin_leaves_the_splats_in_place(bpy, add, placed):
    obj = add(up_axis="-Y")
    obj.location, obj.rotation_euler, obj.scale = (5, -3, 2), (0.5, 0.1, 1), (2, -1, 3)
    before = placed()[0].matrix
    bpy.ops.object.transform_apply()
    assert np.array_equal(obj.matrix_world, np.eye(4))
    assert placed()[0].matrix == pytest.approx(before, abs=1e-4)
    bpy.context.scene.cursor.location = (7, 7, 7)
    bpy.ops.object.origin_set(type="ORIGIN_CURSOR")
    assert placed()[0].matrix == pytest.approx(before, abs=1e-4)
    bpy.ops.splat_stream.reload()
    assert placed()[0].matrix == pytest.approx(before, abs=1e-4)


def test_the_up_axis_turns_the_scene_where_it_stands_after_its_transform_is_applied(bpy, add, placed):
    obj = add(up_axis="-Y")
    obj.location, obj.scale = (5, -3, 2), (2, 2, 2)
    bpy.ops.object.transform_apply()
    obj.splat_stream.up_axis = "+Z"
    expected = np.diag([2.0, 2, 2, 1])
    expected[:3, 3] = (5, -3, 2)
    assert placed()[0].matrix == pytest.approx(expected, abs=1e-4)


def test_a_dented_proxy_does_not_skew_the_splats(add, placed):
    add().data.vertices[0].co.z += 3
    assert np.array_equal(placed()[0].matrix, np.eye(4))


def test_duplicates_share_their_scene_but_not_their_settings(bpy, add, placed):
    original = add()
    bpy.ops.object.duplicate(linked=True)
    bpy.context.object.splat_stream.up_axis = "-Z"
    first, second = sorted(placed(), key=lambda placement: -placement.matrix[2, 2])
    assert first.asset is second.asset
    assert first.key != second.key
    assert (first.matrix[2, 2], second.matrix[2, 2]) == (1, -1)
    assert original.splat_stream.up_axis == "+Z"


def test_collection_instances_take_their_crops_along(bpy, add, placed):
    obj = add()
    obj.splat_stream.crops.add().object = new_empty(bpy, location=(1, 0, 0))
    instance(bpy, obj, (10, 0, 0), (20, 0, 0))
    found = sorted(placed(), key=lambda placement: placement.matrix[0, 3])
    assert [(p.matrix[0, 3], p.crops[0].matrix[0, 3]) for p in found] == [(10, 11), (20, 21)]
    assert found[0].key != found[1].key


def test_a_splat_object_that_is_instanced_on_vertices_appears_at_each(bpy, add, placed):
    obj = add()
    bpy.ops.mesh.primitive_plane_add()
    obj.parent = bpy.context.object
    obj.parent.instance_type = "VERTS"
    assert {tuple(p.matrix[:2, 3]) for p in placed()} >= {(-1, -1), (-1, 1), (1, -1), (1, 1)}


def test_an_excluded_collection_is_not_drawn(bpy, add, placed):
    collection = bpy.data.collections.new("Set")
    bpy.context.scene.collection.children.link(collection)
    layer = bpy.context.view_layer.layer_collection.children["Set"]
    bpy.context.view_layer.active_layer_collection = layer
    add()
    assert len(placed()) == 1
    layer.exclude = True
    assert placed() == []


def test_the_look_is_keyframeable(bpy, add, placed):
    settings = add().splat_stream
    values = {"opacity": 0.5, "splat_size": 2, "sh_bands": 1}
    grade = {"exposure": -1, "tint": (0.5, 0.25, 1), "temperature": 4000, "contrast": 2, "saturation": 0.5}
    grade |= {"black_point": 0.25, "white_point": 0.75}
    for name, value in (values | grade).items():
        settings.keyframe_insert(name, frame=1)
        setattr(settings, name, value)
        settings.keyframe_insert(name, frame=5)
    bpy.context.scene.frame_set(1)
    assert placed()[0].look == Look()
    bpy.context.scene.frame_set(5)
    assert placed()[0].look == Look(Grade(**grade), **values)


def test_a_render_ignores_the_viewport_display(bpy, add, placed):
    bpy.context.scene.splat_stream.overlay = "LEVEL"
    add().splat_stream.display = "BOUNDS"
    add().splat_stream.display = "POINTS"
    assert [placement.look for placement in placed()] == [Look(), Look()]


def test_the_level_range_is_never_empty(add, placed):
    settings = add().splat_stream
    settings.finest_level, settings.coarsest_level = 2, 1
    assert (placed()[0].finest_level, placed()[0].coarsest_level) == (2, 2)


def test_a_crop_has_the_size_that_its_object_is_drawn_at(bpy, add, placed):
    obj = add()
    bpy.ops.splat_stream.add_crop(shape="ELLIPSOID")
    crop = obj.splat_stream.crops[0]
    crop.object.location, crop.object.scale, crop.object.empty_display_size = (1, 0, 0), (1, 2, 3), 2
    obj.location.x = 10
    (found,) = placed()[0].crops
    assert (found.ellipsoid, found.keep_inside) == (True, True)
    assert found.matrix @ (1, 1, 1, 1) == pytest.approx((13, 4, 6, 1))

    bpy.ops.mesh.primitive_cube_add(size=6, location=(0, 0, 1))
    crop.object, crop.keep, crop.shape = bpy.context.object, "OUTSIDE", "BOX"
    crop.object.hide_viewport = crop.object.hide_render = True
    (found,) = placed()[0].crops
    assert not found.keep_inside
    assert found.matrix @ (1, 1, 1, 1) == pytest.approx((3, 3, 4, 1))


def test_disabled_removed_and_orphaned_crops_cut_nothing(bpy, add, placed):
    crops = add().splat_stream.crops
    for _ in range(4):
        bpy.ops.splat_stream.add_crop()
    bpy.ops.splat_stream.remove_crop()
    crops[0].enabled = False
    with bpy.context.temp_override(selected_objects=[crops[1].object]):
        bpy.ops.object.delete()
    assert len(placed()[0].crops) == 1


def test_the_scene_settings_become_the_quality(bpy):
    from splat_addon.blender.placements import scene_quality

    def quality():
        return scene_quality(bpy.context.evaluated_depsgraph_get(), 5000)

    assert quality() == Quality(5000)
    settings = bpy.context.scene.splat_stream
    settings.allocator, settings.max_error_pixels, settings.use_foveation = "DISTANCE", 2, True
    settings.foveation_strength, settings.foveation_radius, settings.foveation_centre = 4, 0.25, (0, 1)
    settings.foveation_object = new_empty(bpy, location=(1, 2, 3))
    assert quality() == Quality(5000, "distance", Foveation(4, 0.25, (0, 1), (1, 2, 3)), 2)
