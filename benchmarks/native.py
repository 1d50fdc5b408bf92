"""Run by Blender 5.3's Python: imports a PLY as native splats, renders it, and prints the seconds taken."""

import json
import math
import sys
import time
from typing import Any

import bpy
from mathutils import Matrix


def main(ply: str, engine: str, pose: str, fov_y: str, output: str) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    started = time.perf_counter()
    bpy.ops.wm.ply_import(filepath=ply, forward_axis="Y", up_axis="Z")
    splats: Any = bpy.context.selected_objects[0]
    assert splats.data.type == "GAUSSIAN_SPLAT"

    scene: Any = bpy.context.scene
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.collection.objects.link(scene.camera)
    scene.camera.matrix_world = Matrix(json.loads(pose))
    camera = scene.camera.data
    camera.sensor_fit, camera.clip_start, camera.clip_end = "VERTICAL", 0.2, 1e5
    camera.angle_y = math.radians(float(fov_y))
    scene.render.engine, scene.render.filepath = engine, output
    scene.render.resolution_x, scene.render.resolution_y = 960, 540
    scene.view_settings.view_transform = "Standard"
    scene.cycles.samples, scene.cycles.use_denoising = 16, False
    scene.display.render_aa = "OFF"
    bpy.ops.render.render(write_still=True)
    print(f"\nseconds {time.perf_counter() - started}")


if __name__ == "__main__":
    main(*sys.argv[1:])
