import zipfile

import numpy as np
import pytest

from tests.blender import scenes
from tests.support.http_server import Server
from tests.support.sog_writer import random_splats, write_sog, write_streamed

pytestmark = pytest.mark.gpu

TOKEN = "sig=hunter2"


@pytest.fixture
def online(bpy):
    system = bpy.context.preferences.system
    system.use_online_access = True
    yield
    system.use_online_access = False


def test_import_makes_one_selected_object_around_the_scene(bpy, add):
    obj = add()
    assert list(bpy.data.objects) == bpy.context.selected_objects == [obj]
    assert obj.name == "ground"
    assert obj.dimensions[:2] == pytest.approx((8, 8), rel=0.15)
    assert len(obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.polygons) == 0


def test_the_up_axis_is_stored_and_can_be_changed(bpy, ground, placed):
    bpy.ops.splat_stream.import_scene(filepath=str(ground), up_axis="-Y")
    obj = bpy.context.object
    assert placed()[0].matrix[:3, :3] @ (0, -1, 0) == pytest.approx((0, 0, 1))
    assert np.argmin(obj.dimensions) == 1
    obj.splat_stream.up_axis = "+Z"
    assert np.array_equal(placed()[0].matrix, np.eye(4))
    assert np.argmin(obj.dimensions) == 2


def test_a_folder_a_zip_and_a_single_sog_import(add, ground, placed, tmp_path):
    with zipfile.ZipFile(tmp_path / "Città vecchia.ZIP", "w") as archive:
        for file in ground.parent.rglob("*.*"):
            archive.write(file, file.relative_to(ground.parent))
    single = write_sog(tmp_path / "vase.sog", random_splats(20))
    names = [add(path).name for path in (f"{ground.parent}/", archive.filename, single)]
    assert names == ["ground", "Città vecchia", "vase"]
    assert sorted(placement.asset.format for placement in placed()) == ["SOG", "Streamed SOG", "Streamed SOG"]


def test_a_rad_file_imports_like_a_sog(add, placed, shared_data):
    obj = add(shared_data / "rad" / "synth-f16.rad")
    assert (obj.name, placed()[0].asset.format) == ("synth-f16", "RAD")


@pytest.mark.parametrize("splats", [[], [[random_splats(1)]]], ids=["empty", "one splat"])
def test_a_scene_with_no_extent_still_has_a_box(bpy, add, tmp_path, splats):
    obj = add(write_streamed(tmp_path, splats))
    assert min(obj.dimensions) > 0


def test_the_up_axis_is_chosen_once_at_import(bpy, ground):
    bpy.ops.splat_stream.import_scene(filepath=str(ground))
    settings = bpy.context.object.splat_stream
    assert settings.up_axis == "+Z"
    bpy.ops.splat_stream.flip()
    bpy.ops.splat_stream.reload()
    assert settings.up_axis == "-Z"


def test_import_works_while_a_linked_collection_is_active(bpy, add, tmp_path):
    bpy.data.libraries.write(str(tmp_path / "library.blend"), {bpy.data.collections.new("Set")})
    with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=True) as (_, linked):
        linked.collections = ["Set"]
    bpy.context.scene.collection.children.link(linked.collections[0])
    with bpy.context.temp_override(collection=linked.collections[0]):
        assert add().users_collection == (bpy.context.scene.collection,)


def _missing(folder):
    return folder / "gone.sog", "gone.sog"


def _ply(folder):
    (folder / "scan.ply").write_bytes(b"ply\nformat binary_little_endian 1.0\n")
    return folder / "scan.ply", "truncated"


def _truncated_chunk(folder):
    manifest = scenes.write_ground(folder)
    image = folder / "2_0" / "means_l.webp"
    image.write_bytes(image.read_bytes()[:40])
    return manifest, "means_l.webp"


@pytest.mark.parametrize("make", [_missing, _ply, _truncated_chunk])
def test_a_failed_import_names_the_cause_and_changes_nothing(bpy, tmp_path, make):
    path, cause = make(tmp_path)
    bpy.ops.mesh.primitive_cube_add()
    bpy.ops.object.mode_set(mode="EDIT")
    before = set(bpy.data.user_map())
    with pytest.raises(RuntimeError, match=cause) as error:
        bpy.ops.splat_stream.import_scene(filepath=str(path))
    assert "Traceback" not in str(error.value)
    assert set(bpy.data.user_map()) == before
    assert (bpy.context.mode, bpy.context.object.select_get()) == ("EDIT_MESH", True)


def test_a_url_is_not_fetched_without_online_access(bpy, ground):
    with Server(ground.parent) as server, pytest.raises(RuntimeError, match="(?i)online access"):
        bpy.ops.splat_stream.import_scene(filepath=server.url("lod-meta.json"))
    assert not server.requests


def test_a_token_is_used_and_never_shown(bpy, add, ground, placed, online):
    from splat_addon.blender.paths import shown

    with Server(ground.parent.parent, query=TOKEN) as server:
        obj = add(server.url(f"ground/lod-meta.json?{TOKEN}"))
        assert len(placed()) == 1
        with pytest.raises(RuntimeError, match="404") as error:
            bpy.ops.splat_stream.import_scene(url=server.url(f"gone.sog?{TOKEN}"))
    assert (obj.name, obj.data.name) == ("ground", "ground")
    assert shown(obj.splat_stream.filepath) == "127.0.0.1/ground/lod-meta.json"
    assert "hunter2" not in str(error.value)


def test_an_unnamed_environment_is_drawn_only_when_asked_for(add, placed, tmp_path):
    write_sog(tmp_path / "environment.sog", random_splats(10, radius=50))
    obj = add(scenes.write_ground(tmp_path))
    assert placed()[0].environment is None
    obj.splat_stream.use_unnamed_environment = True
    assert placed()[0].environment.count == 10
