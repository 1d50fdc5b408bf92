"""A frame is made of parts that belong together, or it is not made."""

import os
import shutil
import time

import numpy as np
import pytest

from splat_addon.core.errors import SplatError
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.engine.messages import Redraw
from tests.formats.scenes import editing
from tests.support.http_server import Server
from tests.support.rad_writer import write_rad
from tests.support.sog_writer import random_splats
from tests.support.worlds import camera, write_patches

pytestmark = pytest.mark.gpu

PAIR = [(-3, 0, 0), (3, 0, 0)]
LEFT, BOTH = camera((-3, 0, 1.5), (-3, 0, 0), fov_y=30), camera()
RED, GREEN = (1, 0, 0), (0, 1, 0)


def draw(engine, scene, view, budget=None):
    return engine.render([Placement(scene)], view, Quality(budget)).color


def export(folder, colour, **options):
    return write_patches(folder, PAIR, (16, 8), [colour] * 2, leaves_per_chunk=1, **options)


@pytest.mark.parametrize("budget", [None, 400])
@pytest.mark.parametrize("sides", [(16, 8), (16,)], ids=["levels", "one level"])
@pytest.mark.parametrize("leaves_per_chunk", [1, 2])
@pytest.mark.parametrize("moved", [[1], [0, 1]], ids=["one box", "all boxes"])
def test_a_box_that_has_left_the_view_without_its_splats_fails_the_frame(
    engine, tmp_path, moved, leaves_per_chunk, sides, budget
):
    write_patches(tmp_path, PAIR, sides, leaves_per_chunk=leaves_per_chunk)
    with editing(tmp_path / "lod-meta.json") as manifest:
        for index in moved:
            for corner in manifest["tree"]["children"][index]["bound"].values():
                corner[2] += 500
    with pytest.raises(SplatError, match="outside its leaf's bound"):
        draw(engine, engine.open(str(tmp_path)), BOTH, budget)


def test_a_chunk_that_is_missing_out_of_view_costs_nothing(engine, tmp_path):
    export(tmp_path, RED)
    for level in (0, 1):
        shutil.rmtree(tmp_path / f"{level}_1")
    assert draw(engine, engine.open(str(tmp_path)), LEFT)[32, 48, 0] > 0.9


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - 100,) * 2)


@pytest.mark.parametrize("bundled", [False, True])
@pytest.mark.parametrize("how", ["written over", "one chunk", "folder swapped"])
def test_files_replaced_during_a_job_fail_it_and_the_next_job_has_the_new_ones(
    engine, tmp_path, how, bundled
):
    folder, new = tmp_path / "scene", tmp_path / "new"
    export(new, GREEN, bundled=bundled)
    age(new)
    scene = engine.open(export(folder, RED, bundled=bundled))
    draw(engine, scene, LEFT)
    if how == "written over":
        shutil.copytree(new, folder, dirs_exist_ok=True)
    else:
        part = "0_1" + ".sog" * bundled if how == "one chunk" else ""
        (folder / part).rename(tmp_path / "old")
        (new / part).rename(folder / part)
    with pytest.raises(SplatError, match="changed after the scene was opened"):
        draw(engine, scene, BOTH)
    assert draw(engine, engine.open(str(folder / "lod-meta.json")), BOTH)[32, 68, 1] > 0.9


def test_a_rad_whose_chunks_are_replaced_fails_the_frame(engine, tmp_path):
    write_rad(tmp_path / "a.rad", random_splats(300), separate=True)
    scene = engine.open(str(tmp_path / "a.rad"))
    write_rad(tmp_path / "a.rad", random_splats(300, seed=1), separate=True)
    with pytest.raises(SplatError, match="changed after the scene was opened"):
        draw(engine, scene, BOTH)


def test_a_change_of_permissions_or_a_new_neighbour_does_not(engine, tmp_path):
    scene = engine.open(export(tmp_path, RED))
    for path in tmp_path.rglob("*.webp"):
        path.chmod(0o640)
    for name in ("frame.webp", "report.json", "0_1/.DS_Store"):
        (tmp_path / name).write_bytes(b"x")
    assert draw(engine, scene, BOTH)[32, 68, 0] > 0.9


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
def test_files_replaced_on_a_server_fail_the_job(engine, tmp_path, validator):
    export(tmp_path, RED)
    age(tmp_path)
    with Server(tmp_path, validator=validator) as server:
        scene = engine.open(server.url())
        draw(engine, scene, LEFT)
        export(tmp_path, GREEN)
        with pytest.raises(SplatError, match="changed after the scene was opened"):
            draw(engine, scene, BOTH)
        np.testing.assert_allclose(
            draw(engine, engine.open(server.url()), BOTH)[32, (27, 68), 1], 1, atol=0.1
        )


def test_a_viewport_opens_a_scene_again_when_it_meets_new_files(engine, tmp_path):
    location = export(tmp_path, RED)
    first = engine.open(location)
    export(tmp_path, GREEN)
    deadline = time.monotonic() + 60
    while (scene := engine.try_open(location)) in (first, None):
        assert time.monotonic() < deadline
        if scene:
            engine.step(0, Redraw([Placement(scene)], BOTH, Quality(10**6)))
        engine.poll()
        time.sleep(0.005)


def test_an_unknown_model_is_drawn_as_the_default_with_a_warning(engine, tmp_path):
    expected = draw(engine, engine.open(export(tmp_path, RED)), BOTH)
    with editing(tmp_path / "lod-meta.json") as manifest:
        manifest["model"] = "voxels"
    frame = engine.render([Placement(engine.open(str(tmp_path)))], BOTH, Quality())
    np.testing.assert_array_equal(frame.color, expected)
    (warning,) = frame.report.warnings
    assert '"voxels" is unknown' in warning
