"""A tileset on the globe, in a real viewport."""

import pytest

from tests.support import tilesets

pytestmark = pytest.mark.program


def test_it_streams_is_clicked_and_shows_its_anchor(blender, tmp_path):
    placed = tilesets.on_the_globe(-33.9, 151.2, 20).T.ravel().tolist()
    path, _ = tilesets.write_quadtree(tmp_path, is_coloured=True, transform=placed)
    blender("obj = add(path, 'AUTO'); obj.select_set(False)", path=path)
    blender("ops('wm.context_toggle', data_path='space_data.show_region_ui')")
    blender("sidebar().active_panel_category = 'Splat Stream'; area().tag_redraw()")
    assert blender.colours_at((-2, -1, 0))[0] == pytest.approx(tilesets.level_colour(2), abs=0.03)
    blender.click((-2, -1, 0))
    assert blender("obj.select_get()")
    blender("window().scene.splat_stream.splat_budget = 1100")
    assert blender.colours_at((-2, -1, 0))[0] == pytest.approx(tilesets.level_colour(1), abs=0.03)
