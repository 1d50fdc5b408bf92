import pytest

import splat_addon
from tests.blender import scenes


@pytest.fixture(scope="package")
def registered(gpu_context):
    import bpy

    splat_addon.register()
    yield bpy
    bpy.ops.wm.read_homefile(use_empty=True)
    splat_addon.unregister()


@pytest.fixture
def bpy(registered):
    """Blender with the add-on, on an empty file."""
    registered.ops.wm.read_homefile(use_empty=True)
    return registered


@pytest.fixture(scope="session")
def ground(tmp_path_factory):
    return scenes.write_ground(tmp_path_factory.mktemp("scenes") / "ground")


@pytest.fixture
def add(bpy, ground):
    """Imports a scene, by default the ground, and gives its object."""

    def add(path=ground, up_axis="+Z", **options):
        assert bpy.ops.splat_stream.import_scene(filepath=str(path), up_axis=up_axis, **options) == {
            "FINISHED"
        }
        return bpy.context.object

    return add


@pytest.fixture
def placed(bpy):
    """Gives what a render would draw now."""
    from splat_addon.blender.placements import collect

    return lambda: collect(bpy.context.evaluated_depsgraph_get(), for_render=True).placements
