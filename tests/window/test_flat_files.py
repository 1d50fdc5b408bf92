"""A PLY in a window: its preview, its levels, and files that are not ours."""

import numpy as np
import pytest

from benchmarks.ply_writer import write_columns, write_ply
from splat_addon.core.geometry import transformed
from splat_addon.core.placement import file_to_world
from tests.flat.helpers import exact
from tests.flat.test_survey import room

pytestmark = pytest.mark.program

DROP = "ops('splat_stream.import_scene', 'INVOKE_DEFAULT', True, filepath=path)"
STAGES = "[int(each.shown.stage) for each in engine().assets.by_location.values()]"


def test_a_dropped_room_stands_upright_is_seen_from_within_and_can_be_flipped(blender, tmp_path):
    blender("open_all_panels(); ops('wm.context_toggle', data_path='space_data.show_region_ui')")
    blender("sidebar().active_panel_category = 'Splat Stream'")
    blender(DROP, path=write_ply(tmp_path / "room.ply", transformed(exact(room()), file_to_world("+Y").T)))
    assert blender.until("[obj.splat_stream.up_axis for obj in window().scene.objects]") == ["+Y"]
    blender.until(f"{STAGES} == [2]")
    eye = blender("regions()[0].data.view_matrix.inverted().translation[:]")
    assert (np.abs(np.subtract(eye, (0, 0, 1.25))) < (2.5, 1.5, 1)).all()
    assert (blender.picture().min(axis=2) > 0.2).mean() > 0.95
    blender("ops('splat_stream.flip')")
    assert blender("window().view_layer.objects.active.splat_stream.up_axis") == "-Y"


def test_a_cancelled_build_keeps_its_preview_and_can_go_on(blender, tmp_path):
    blender("open_all_panels(); ops('wm.context_toggle', data_path='space_data.show_region_ui')")
    blender("sidebar().active_panel_category = 'Splat Stream'")
    path = write_ply(tmp_path / "room.ply", exact(room()))
    blender(
        "add(path, frame_view=True); redraw_now(); ops('splat_stream.build_levels', cancel_build=True)",
        path=path,
    )
    assert (blender.picture().min(axis=2) > 0.2).mean() > 0.9
    assert blender(STAGES) == [0]
    blender("ops('splat_stream.build_levels')")
    blender.until(f"{STAGES} == [2]")
    assert "rna_uiItem" not in blender.printed()


def test_a_dropped_point_cloud_reaches_blenders_importer(blender, tmp_path):
    blender(DROP, path=write_columns(tmp_path / "points.ply", dict(zip("xyz", np.eye(3), strict=True))))
    blender("None")
    # It asks for its options first.
    blender("send('RET', 'PRESS', (200, 200))")
    found = blender.until("[(len(o.data.vertices), o.splat_stream.is_scene) for o in window().scene.objects]")
    assert found == [(3, False)]
