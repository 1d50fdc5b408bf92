"""Tilesets in a .blend: on the globe, edited, collected and exported."""

import numpy as np
import pytest

from splat_addon.core.globe import Anchor
from tests.support import exports, tilesets
from tests.support.sog_writer import join
from tests.support.tilesets import box, tile, write_glb, write_tileset
from tests.support.worlds import patch

pytestmark = pytest.mark.gpu

HERE, THERE = (52.0875, 5.14, 45), (52.9, 6.3, 12)


def on_the_globe(folder, place, **options):
    transform = tilesets.on_the_globe(*place).T.ravel().tolist()
    return tilesets.write_quadtree(folder, 2, transform=transform, **options)[0]


def test_a_second_tileset_lands_in_its_true_place(bpy, add, placed, tmp_path):
    first = add(on_the_globe(tmp_path / "here", HERE), "AUTO")
    second = add(on_the_globe(tmp_path / "there", THERE), "AUTO")
    assert first.name == "here" and first.matrix_world.is_identity
    assert tuple(vars(Anchor.from_text(bpy.context.scene.splat_stream.anchor)).values()) == pytest.approx(
        HERE
    )
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "site.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "site.blend"))
    # It is 120 km away, where a location is good only to 8 mm.
    true = np.linalg.solve(tilesets.on_the_globe(*HERE), tilesets.on_the_globe(*THERE))
    np.testing.assert_allclose(placed()[1].matrix, true, 0, 1e-6)

    bpy.data.batch_remove(list(bpy.data.objects))
    second = add(tmp_path / "there", "AUTO")
    assert second.matrix_world.is_identity, "the anchor outlived its tilesets"


def test_reloading_keeps_the_globe_in_its_place(bpy, add, placed, tmp_path):
    add(on_the_globe(tmp_path, HERE), "AUTO")
    on_the_globe(tmp_path, (*HERE[:2], HERE[2] + 3))
    bpy.ops.splat_stream.reload()
    assert placed()[0].matrix[:3, 3] == pytest.approx((0, 0, 3), abs=1e-6)


def test_an_export_is_cropped_and_stays_on_the_globe(bpy, add, tmp_path):
    from tests.tiles.test_reading import centres

    scan = add(on_the_globe(tmp_path / "here", HERE), "AUTO")
    bpy.ops.splat_stream.add_crop(shape="BOX")
    bpy.context.object.location = (2, 2, 0)
    bpy.context.object.scale = [2 / bpy.context.object.empty_display_size] * 3
    scan.select_set(True)
    bpy.ops.splat_stream.export_scene(filepath=str(tmp_path / "part"), file_format="TILES")
    asset, found = centres(tmp_path / "part")
    assert sum(map(len, found.values())) == 256
    moved = np.linalg.solve(tilesets.on_the_globe(*HERE), asset.anchor.frame)
    assert moved[:3, 3] == pytest.approx((2, 2, 0), abs=0.01)


def test_its_splats_are_extracted_from_all_around(add, placed, tmp_path):
    from splat_addon.blender.preferences import configure_engine
    from splat_addon.core.quality import Quality
    from tests.support.worlds import camera

    add(on_the_globe(tmp_path, HERE), "AUTO")
    (splats,) = configure_engine().extract(placed(), camera(target=(0, 1, 20)), Quality(2000, "distance"))
    assert len(splats) == 1024


def test_collect_takes_every_file_and_a_surface_follows_the_finest(bpy, add, tmp_path):
    tilesets.write_quadtree(tmp_path / "set" / "inner", 2)
    add(write_tileset(tmp_path / "set" / "tileset.json", tile(box((0, 0, 0), 4), "inner/tileset.json")))
    bpy.ops.splat_stream.build_surface(resolution=32)
    is_hit, point, *_ = bpy.context.scene.ray_cast(
        bpy.context.evaluated_depsgraph_get(), (3, -3, 2), (0, 0, -1)
    )
    assert is_hit and abs(point.z) < 0.05
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.splat_stream.collect(filepath=str(tmp_path / "job"))
    (top,) = (tmp_path / "job").glob("*/*/tileset.json")
    assert len(exports.finest(top)) == 1024


def test_an_erased_floater_does_not_come_back_from_afar(bpy, add, placed, tmp_path):
    from splat_addon.blender.preferences import configure_engine
    from splat_addon.core.quality import Quality
    from tests.support.worlds import camera

    def both(side):
        floater = patch((0, 0, 3), 1, 0.4, (1, 0, 0))
        return join([patch((0, 0, 0), side, 4, (0, 1, 0)), floater])

    write_glb(tmp_path / "coarse.glb", both(4))
    write_glb(tmp_path / "fine.glb", both(32))
    around = box((0, 0, 1), 3)
    scan = add(
        write_tileset(tmp_path / "tileset.json", tile(around, "coarse.glb", [tile(around, "fine.glb")]))
    )

    def reds():
        frames = (configure_engine().render(placed(), camera(), Quality(budget)) for budget in (None, 100))
        return [bool(frame.color[..., 0].max() > 0.5) for frame in frames]

    assert reds() == [True, True]
    filters = scan.splat_stream.filters
    filters.use_floaters, filters.floater_distance, filters.floater_neighbours = True, 0.5, 2
    bpy.ops.splat_stream.erase()
    assert reds() == [False, False]
