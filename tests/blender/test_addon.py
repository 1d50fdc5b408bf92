"""Registration, the stored format, and the operators that act on the engine."""

import pytest

import splat_addon
from splat_addon.core.disk_cache import DiskCache

pytestmark = pytest.mark.gpu

GIB = 1 << 30


def our_handlers(bpy):
    lists = [found for found in bpy.app.handlers if isinstance(found, list)]
    return [handler for found in lists for handler in found if handler.__module__.startswith("splat_addon")]


def test_a_file_survives_a_blender_without_the_add_on(bpy, add, placed, tmp_path):
    from splat_addon.engine import engine as engines

    add().splat_stream.exposure = 2
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert our_handlers(bpy)
    splat_addon.unregister()
    try:
        assert (our_handlers(bpy), engines.running()) == ([], None)
        bpy.ops.wm.revert_mainfile()
        assert not hasattr(bpy.data.objects["ground"], "splat_stream")
        bpy.data.objects["ground"].location.x = 4
        bpy.ops.wm.save_mainfile()
    finally:
        splat_addon.register()
    bpy.ops.wm.revert_mainfile()
    assert [(placement.matrix[0, 3], placement.look.grade.exposure) for placement in placed()] == [(4, 2)]


def test_enum_numbers_are_those_that_saved_files_hold(bpy):
    from splat_addon.blender import properties

    numbers = {
        prop.identifier: {item.value: item.identifier for item in prop.enum_items}
        for group in properties.classes
        for prop in group.bl_rna.properties
        if prop.type == "ENUM"
    }
    saved = {
        "up_axis": "-Y +Y +Z -Z +X -X",
        "proxy_up_axis": "-Y +Y +Z -Z +X -X",
        "display": "SPLATS POINTS BOUNDS",
        "shape": "BOX ELLIPSOID MESH",
        "keep": "INSIDE OUTSIDE",
        "allocator": "AUTO ERROR DISTANCE",
        "overlay": "NONE LEVEL ERROR",
    }
    assert numbers == {name: dict(enumerate(items.split())) for name, items in saved.items()}


def test_every_setting_has_a_tooltip(bpy):
    from splat_addon.blender import preferences, properties

    groups = (*properties.classes, *preferences.classes)
    own = [group.bl_rna.properties[name] for group in groups for name in group.__annotations__]
    assert len(own) > 30
    assert [prop.identifier for prop in own if not prop.description] == []


@pytest.mark.parametrize(
    ("with_vram", "without", "expected"),
    [
        ("VRAM: 0.7/2.0 GiB | 5.2.2", "5.2.2", 2 * GIB),
        ("Memory: 1.1 GiB | VRAM: 1.5 GiB Free | 5.2.2", "Memory: 1.1 GiB | 5.2.2", 3 * GIB // 2),
        ("Memory: 41.3 MiB | 显存: 1.0/12.0 GiB", "Memory: 41.2 MiB", 12 * GIB),
        ("Memory: 41.3 MiB | 5.2.2", "Memory: 41.2 MiB | 5.2.2", None),
        ("VRAM: 0.0/0.0 GiB", "", None),
    ],
)
def test_vram_is_read_from_the_status_bar(bpy, with_vram, without, expected):
    from splat_addon.blender.reported_vram import parse

    assert parse(with_vram, without) == expected


def test_clear_cache_empties_it(bpy, monkeypatch, tmp_path):
    monkeypatch.setenv("SPLAT_STREAM_CACHE", str(tmp_path))
    (tmp_path / "notes.txt").write_text("not ours")
    assert DiskCache().store("key", lambda file: file.write(b"ours"))
    bpy.ops.splat_stream.clear_cache()
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_deleting_the_last_object_gives_the_memory_back(bpy, add, placed):
    from splat_addon.core.quality import Quality
    from splat_addon.core.view import View, look_at
    from splat_addon.engine import engine as engines

    first, second = add(), add()
    view = View.perspective(look_at((0, -5, 5), (0, 0, 0), (0, 0, 1)), (32, 32), 60)
    engines.shared().render(placed(), view, Quality())
    held = []
    for obj in (first, second):
        bpy.data.objects.remove(obj)
        bpy.context.view_layer.update()
        held.append(engines.shared().usage().gpu_bytes)
    assert held[0] > 0
    assert held[1] == 0
