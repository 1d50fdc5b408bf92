"""Meshes in scans. Each Blender has a process of its own, which runs one of the functions named `in_`."""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .cycles_frame import RELEASE

_ROOT = Path(__file__).resolve().parents[1]
# None of these was looked at while the method was worked out.
_SEEDS = (4, 5, 6, 7)
_SIZE, _SAMPLES = (320, 200), 64
_DROPS, _DROP_FRAMES = 12, 60
# A cube is this many pixels wide. They fall where twice as much of the near ground is most level.
_PATCH = 8


def _command(function: str, *arguments: Any) -> list[str]:
    return [sys.executable, "-P", "-m", "benchmarks.integration", function, json.dumps(arguments)]


def _run(function: str, *arguments: Any, first_path: str = "") -> Any:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [first_path, str(_ROOT)]))}
    done = subprocess.run(_command(function, *arguments), env=environment, capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def rooms() -> None:
    from . import common

    common.print_head(["room", "its lamp (stops)", "estimated", "Cycles (dB)", "EEVEE", "0.1.0, Cycles"])
    with tempfile.TemporaryDirectory() as release:
        archive = f"git archive {RELEASE} splat_addon | tar x -C {release}"
        subprocess.run(archive, shell=True, cwd=_ROOT, check=True)
        for seed in _SEEDS:
            (folder := common.OUTPUT / f"room-{seed}").mkdir(parents=True, exist_ok=True)
            true_stops, *ours = _run("in_room", seed, str(folder))
            released = _run("in_released_room", str(folder), first_path=release)
            common.print_row(seed, *(f"{value:.1f}" for value in (true_stops, *ours, released)))


def in_room(seed: int, folder: str) -> list[float]:
    from tests.support import rooms

    room = rooms.write_truth(seed, Path(folder), _SIZE, _SAMPLES)
    rooms.scanned_shot(Path(folder, "room.sog"), "CYCLES", _SIZE, _SAMPLES)
    bpy.ops.splat_stream.integrate()
    found = [
        math.log2(room.lamp_radiance),
        bpy.context.scene.splat_stream.integration.panorama["splat_stream_stops"],
    ]
    for engine in ("CYCLES", "BLENDER_EEVEE"):
        bpy.context.scene.render.engine = engine
        found.append(
            rooms.decibels_over_the_balls(Path(folder), rooms.render_to(Path(folder, f"{engine}.png")))
        )
    return found


def in_released_room(folder: str) -> Any:
    from tests.support import rooms

    rooms.scanned_shot(Path(folder, "room.sog"), "CYCLES", _SIZE, _SAMPLES)
    return rooms.decibels_over_the_balls(Path(folder), rooms.render_to(Path(folder, "release.png")))


def surface() -> None:
    from . import common, processes

    reference = common.references()["garden-1"]
    common.OUTPUT.mkdir(parents=True, exist_ok=True)
    frame = processes.cold_seconds(processes.render_command(reference, common.OUTPUT / "frame.png"), 1)
    with tempfile.TemporaryDirectory() as os.environ["SPLAT_STREAM_CACHE"]:
        seconds, peak = processes.time_and_peak(_command("in_surface", "garden-1"))
    common.print_head(["garden's surface (s)", "a full-detail frame (s)", "ratio", "RAM (MB)"])
    common.print_row(f"{seconds:.1f}", f"{frame:.1f}", f"{seconds / frame:.2f}", peak // common.MB)


def in_surface(name: str) -> None:
    """In the file's coordinates."""
    from mathutils import Matrix

    from . import common

    reference = common.references()[name]
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    bpy.context.scene.camera.matrix_world = Matrix(common.view_of(reference).camera_to_world.tolist())
    bpy.ops.splat_stream.import_scene(filepath=str(common.scene_path(reference)), up_axis="+Z")
    bpy.ops.splat_stream.build_surface()


def drops() -> None:
    from . import common

    common.print_head(["view", "cubes", "median gap (units)", "in pixels", "largest, in pixels"])
    for name in ("garden-1", "garden-3", "breig-0", "breig-2"):
        common.scene_path(common.references()[name])
        gaps, pixels = np.abs(_run("in_drops", name))
        common.print_row(
            name, len(gaps), f"{np.median(gaps):.3f}", f"{np.median(pixels):.1f}", f"{pixels.max():.1f}"
        )


def in_drops(name: str) -> Any:
    """How far above the pictured ground each cube comes to rest, in units and in pixels."""
    from splat_addon.blender import placements, preferences
    from splat_addon.core.disk_cache import DiskCache
    from splat_addon.core.quality import Quality
    from splat_addon.render.device import start_headless

    from . import common

    in_surface(name)
    start_headless(DiskCache())
    reference, scene, scan = common.references()[name], bpy.context.scene, bpy.context.object
    view, up = common.view_of(reference), np.array(reference["up"], float)
    shown = placements.collect(bpy.context.evaluated_depsgraph_get(), for_render=True).placements
    depth = preferences.configure_engine().render(shown, view, Quality(), depth=True).depth
    assert depth is not None
    depth = np.where(np.isfinite(depth), depth, np.nan)
    rays = (np.dstack([*np.indices(depth.shape)[::-1]]) + 0.5 - view.centre) / view.focal
    points = np.dstack([rays, -np.ones(depth.shape)]) * depth[..., None] @ view.camera_to_world[:3, :3].T
    patches = np.lib.stride_tricks.sliding_window_view(points @ up, (2 * _PATCH, 2 * _PATCH))
    spread = np.ptp(patches[::_PATCH, ::_PATCH], axis=(2, 3))
    middles = tuple(slice(_PATCH, _PATCH * (size + 1), _PATCH) for size in spread.shape)
    points, depth = points[middles], depth[middles]
    # Roofs are left out: a cube would slide off.
    is_near = depth < np.nanmedian(depth)
    is_ground = is_near & (points @ up < np.median(points[is_near] @ up))
    chosen = np.argsort(np.where(is_ground, spread / depth, np.inf), axis=None)[: 4 * _DROPS : 4]
    points, depth = points.reshape(-1, 3)[chosen] + reference["eye"], depth.ravel()[chosen]

    scene.gravity, cubes = (-9.81 * up).tolist(), []
    bpy.context.view_layer.objects.active = scan.splat_stream.surface
    bpy.ops.rigidbody.object_add(type="PASSIVE")
    scan.splat_stream.surface.rigid_body.collision_shape = "MESH"
    scan.splat_stream.surface.rigid_body.collision_margin = 0.001
    for point, side in zip(points, sides := depth * _PATCH / view.focal[1], strict=True):
        bpy.ops.mesh.primitive_cube_add(size=side, location=point + 4 * side * up)
        bpy.ops.rigidbody.object_add()
        cubes.append(bpy.context.object)
    for frame in range(1, _DROP_FRAMES):
        scene.frame_set(frame)
    gaps = (np.array([cube.matrix_world.translation for cube in cubes]) - points) @ up - sides / 2
    return [gaps.tolist(), (gaps * view.focal[1] / depth).tolist()]


PARTS = {"rooms": rooms, "surface": surface, "drops": drops}

if __name__ == "__main__":
    import splat_addon

    bpy: Any = __import__("bpy")
    splat_addon.register()
    result = globals()[sys.argv[1]](*json.loads(sys.argv[2]))
    splat_addon.unregister()
    print(json.dumps(result), flush=True)
    os._exit(0)
