"""An artist's clean-up, with the mouse and the keyboard."""

import numpy as np
import pytest

from tests.editing import yard
from tests.support.exports import export, finest

pytestmark = pytest.mark.program

TOOL = "window().workspace.tools.from_space_view3d_mode('OBJECT').idname"
EDITS = "sorted((obj.name, len(obj.splat_stream.edits)) for obj in bpy.data.objects if obj.type == 'MESH')"
AROUND_PILLAR = [
    yard.PILLAR + np.array((x, 0, z)) for x, z in ((-0.3, -0.55), (0.3, -0.55), (0.35, 0.55), (-0.3, 0.55))
]


@pytest.fixture(scope="module")
def yard_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yard")
    export([yard.write_ply(folder / "yard.ply")], path := folder / "yard" / "lod-meta.json")
    return path


@pytest.fixture
def editing(blender, yard_path):
    blender("scan = add(path); look((0, -7, 3), (0, 0, 0.6))", path=yard_path)
    blender.settle()
    blender.press("TAB")
    yield
    blender("ops('wm.tool_set_by_id', name='builtin.select_box')")
    blender("own = bpy.context.window_manager.splat_stream; own.use_through = own.show_erased = False")


def shown(blender):
    red, green, blue = np.moveaxis(blender.picture(), 2, 0)
    things = {
        "floaters": (red > 0.5) & (green < 0.2) & (blue < 0.1),
        "floor": (green > 0.8) & (red < 0.2),
        "pillar": (blue > 0.8) & (red < 0.2),
        "selected": (red > 0.6) & (np.abs(green - 0.55) < 0.22) & (blue < 0.35),
        "erased": (red > 0.5) & (green < 0.35) & (blue > 0.2),
    }
    return {name: int(where.sum()) for name, where in things.items()}


@pytest.mark.usefixtures("editing")
def test_tab_enters_our_editing_and_never_the_brackets(blender):
    assert (blender(TOOL), blender("scan.mode")) == ("splat_stream.tool_lasso", "OBJECT")
    blender.press("TAB")
    assert blender(TOOL) == "builtin.select_box"
    blender("cube = add_cube((5, 5, 5)); scan.select_set(True)")
    blender.press("TAB")
    assert blender("cube.mode, scan.mode") == ("EDIT", "OBJECT")
    blender.press("TAB")


@pytest.mark.usefixtures("editing")
def test_lasso_erase_undo_separate_save_and_reopen(blender, tmp_path):
    whole = shown(blender)
    assert whole["floaters"] > 100 and whole["pillar"] > 200 and whole["selected"] < 30
    blender("bpy.context.window_manager.splat_stream.use_through = True")
    blender.drag(
        [(-2.3, -1.7, 1.45), (2.3, -1.7, 1.45), (3.5, 0, 2), (3, 0, 3.3), (-3, 0, 3.3), (-3.5, 0, 2)]
    )
    assert shown(blender)["floaters"] == 0 and shown(blender)["selected"] > 100
    blender.press("X")
    assert shown(blender) == pytest.approx(whole | {"floaters": 0}, rel=0.1, abs=1)
    blender.press("Z", ctrl=True)
    assert blender(EDITS) == [("yard", 0)] and shown(blender)["selected"] > 100
    blender.press("Z", ctrl=True, shift=True)
    assert blender(EDITS) == [("yard", 1)] and shown(blender)["floaters"] == 0

    blender.drag(AROUND_PILLAR)
    blender.press("P")
    blender.settle()
    assert blender(EDITS) == [("yard", 2), ("yard Part", 2)]
    assert max(blender("bpy.data.objects['yard Part'].dimensions[:]")) < 3
    for key, text in (("G", "g"), ("X", "x"), ("TWO", "2"), ("MINUS", "-"), ("RET", "")):
        blender.press(key, text)
    blender("ops('wm.save_as_mainfile', filepath=path)", path=tmp_path / "shot.blend")
    moved = shown(blender)
    blender.start_afresh()
    blender("ops('wm.open_mainfile', filepath=path)", path=tmp_path / "shot.blend")
    blender.until("state() and state().status and state().status.settled")
    assert shown(blender) == pytest.approx(moved, rel=0.02)
    assert blender.colours_at(yard.PILLAR - (2, 0, 0), yard.PILLAR)[:, 2] == pytest.approx([1, 0], abs=0.1)


@pytest.mark.usefixtures("editing")
@pytest.mark.parametrize("through", [False, True])
def test_a_box_takes_what_is_seen_or_goes_through(blender, through, tmp_path):
    blender("bpy.context.window_manager.splat_stream.use_through = through", through=through)
    blender.press("B")
    blender("look((1, -4, 4), (1, 1, 0.4))")
    blender.drag([yard.PILLAR + np.array((-0.08, -0.15, 0.05)), yard.PILLAR + np.array((0.08, -0.15, 0.3))])
    blender.press("I", ctrl=True)
    blender.press("X")
    blender("ops('splat_stream.export_scene', filepath=path)", path=(path := tmp_path / "left.ply"))
    left = finest(path)
    assert (left.f_dc[:, 2] > 0).sum() > 20
    assert ((left.f_dc[:, 1] > 0).sum() > 20) == through


@pytest.mark.usefixtures("editing")
def test_brush_and_sphere_add_and_subtract_and_erased_splats_are_restored(blender):
    places = [(-1.5, 0.5, 0), (-0.3, 0.5, 0), (1, -1, 0), (0, -1.6, 0)]

    def selected():
        return (blender.colours_at(*places)[:, 0] > 0.4).tolist()

    blender.press("C")
    blender("bpy.context.window_manager.splat_stream.brush_radius = 8")
    blender.drag(places[:2])
    assert selected() == [True, True, False, False]
    blender.drag(places[1:2], ctrl=True)
    blender("ops('wm.tool_set_by_id', name='splat_stream.tool_sphere')")
    blender.drag([places[2], (1.5, -1, 0)], shift=True)
    assert selected() == [True, False, True, False]
    blender.press("DEL")
    assert (blender.colours_at(*places)[:, 1] > 0.8).tolist() == [False, True, False, True]
    blender.press("H", alt=True)
    assert shown(blender)["erased"] > 200
    blender.press("A")
    blender("ops('splat_stream.restore')")
    assert shown(blender)["erased"] == 0 and (blender.colours_at(*places)[:, 1] > 0.8).all()


@pytest.mark.usefixtures("editing")
def test_a_filter_shows_its_selection_at_once(blender):
    blender(
        "filters = scan.splat_stream.filters; filters.use_floaters, filters.floater_distance = True, 0.15"
    )
    found = shown(blender)
    assert found["floaters"] == 0 and found["selected"] > 100 and found["pillar"] > 200
    blender("filters.floater_neighbours = 10**6")
    assert shown(blender)["floor"] == 0
    blender.press("A", alt=True)
    assert shown(blender)["floaters"] > 100


def test_clicks_level_the_floor_and_set_the_scale_and_the_origin(blender, ground):
    blender("scan = add(path); scan.location, scan.rotation_euler = (1, 0, 1), (0.3, 0.2, 0)", path=ground)
    blender.settle()

    def at(*point):
        return blender("(scan.matrix_world @ Vector(point))[:]", point=point)

    def click(operator, *points):
        blender("ops(name, 'INVOKE_DEFAULT', True)", name=f"splat_stream.{operator}")
        for point in [at(*each) for each in points]:
            blender.click(point)

    click("level", (-2, -2, 0), (2, -2, 0), (0, 2, 0))
    assert [at(x, y, 0)[2] for x, y in ((-4, -4), (4, -4), (0, 4))] == pytest.approx([0] * 3, abs=0.05)
    click("set_scale", (-2, 0, 0), (2, 0, 0))
    for key in ("TWO", "RET", "RET"):
        blender.press(key, unicode="2" * (key == "TWO"))
    assert blender("scan.scale[:]") == pytest.approx([0.5] * 3, rel=0.03)
    click("set_origin", (3, 1, 0))
    middle = blender("(sum(map(Vector, scan.bound_box), Vector()) / 8)[:]")
    assert (blender("scan.location[:]"), middle) == (
        pytest.approx([0] * 3, abs=1e-4),
        pytest.approx((-3, -1, 0), abs=0.15),
    )
    blender.press("Z", ctrl=True)
    assert blender("bpy.data.objects['ground'].location.length") > 0.5


def test_a_duplicate_gets_its_own_crop_and_the_bounds_follow_it(blender, ground):
    blender(
        "scan = add(path); ops('splat_stream.add_crop'); crop = window().view_layer.objects.active",
        path=ground,
    )
    blender("crop.scale, crop.location = (1, 1, 1), (2, 2, 0)")
    blender.settle()
    blender("crop.select_set(False); scan.select_set(True); ops('view3d.view_selected')")
    assert blender("regions()[0].data.view_location[:]") == pytest.approx((2, 2, 0), abs=0.2)
    blender("ops('object.duplicate'); copy = window().view_layer.objects.selected[0]; copy.location.y = -3")
    blender.settle()
    blender("copy.splat_stream.crops[0].object.location.x = -2; look((0, -9, 7))")
    assert (blender.colours_at((2, 2, 0), (-2, -1, 0), (2, -1, 0), (-2, 2, 0))[:, 1] > 0.5).tolist() == [
        True,
        True,
        False,
        False,
    ]


def test_an_export_runs_while_the_window_lives_and_esc_leaves_nothing(blender, yard_path, tmp_path):
    start = "ops('splat_stream.export_scene', 'INVOKE_DEFAULT', filepath=path)"
    blender("add(path)", path=yard_path)
    assert blender(f"result = {start}; send('ESC', 'PRESS', (9, 9)); result", path=tmp_path / "a.sog") == {
        "RUNNING_MODAL"
    }
    blender.until("not window().modal_operators")
    blender("send('ESC', 'RELEASE', (9, 9))")
    assert not list(tmp_path.iterdir())
    blender(start, path=tmp_path / "b.sog")
    blender.until("not window().modal_operators")
    assert [path.name for path in tmp_path.iterdir()] == ["b.sog"]
