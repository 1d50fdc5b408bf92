"""Real mouse events, through the keymap."""

import pytest

pytestmark = pytest.mark.program

SELECTED = "sorted(obj.name for obj in window().view_layer.objects.selected)"


@pytest.fixture
def stage(blender, ground):
    """Two scenes side by side, a cube half buried in the left one, and a sphere of wire over the right."""
    blender("left, right = add(path), add(path)", path=ground)
    blender("""
        left.name, left.location.x, right.name, right.location = "left", -4, "right", (4, 0, 0.5)
        add_cube((-3, 0, 0))
        ops("object.empty_add", location=(3, 2, 2))
        ops("object.select_all", action="DESELECT")
        space().overlay.show_overlays = True
    """)
    blender.settle()


@pytest.mark.usefixtures("stage")
def test_a_click_selects_what_is_seen(blender):
    for point, modifiers, expected in (
        ((2, -1, 0.5), {}, ["right"]),
        ((-3, -1, 0.6), {}, ["Cube"]),
        ((-3, -1, -0.7), {}, ["left"]),
        ((3.6, 2, 2), {}, ["Empty"]),
        ((2, -2, 0.5), {"shift": True}, ["Empty", "right"]),
        ((3, -1, 0.5), {"shift": True}, ["Empty"]),
    ):
        blender.click(point, **modifiers)
        assert blender(SELECTED) == expected, point
    blender("left.hide_select = True")
    blender.click((-1, -2, 0))
    assert blender(SELECTED) == []


@pytest.mark.usefixtures("stage")
def test_the_cursor_lands_on_the_splats_or_on_the_mesh_in_front(blender):
    for point in ((2, -1, 0.5), (-3, -1, 0.6), (-1, 2, 0)):
        blender.click(point, "RIGHTMOUSE", shift=True)
        assert blender("window().scene.cursor.location[:]") == pytest.approx(point, abs=0.25)
    blender("ops('wm.tool_set_by_id', name='builtin.cursor')")
    blender.click((3, 1, 0.5))
    assert blender("window().scene.cursor.location[:]") == pytest.approx((3, 1, 0.5), abs=0.25)


@pytest.mark.usefixtures("stage")
def test_clicks_follow_the_users_choice_of_button(blender):
    blender("keys = bpy.context.window_manager.keyconfigs.active.preferences; keys.select_mouse = 'RIGHT'")
    try:
        blender.click((2, -1, 0.5), "RIGHTMOUSE")
        assert blender(SELECTED) == ["right"]
    finally:
        blender("keys.select_mouse = 'LEFT'")


def test_frame_selected_finds_the_scene(blender, ground):
    blender("add(path).location = (50, 20, 5)", path=ground)
    blender("ops('view3d.view_selected')")
    assert blender("regions()[0].data.view_location[:]") == pytest.approx((50, 20, 5), abs=0.2)
    assert (blender.picture()[..., 1] > 0.6).mean() > 0.15
