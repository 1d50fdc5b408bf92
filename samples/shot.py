"""Renders the README's picture: the island, with a chrome ball standing in it. Run `./run shot`."""

import argparse
from pathlib import Path
from typing import Any

import bpy

import splat_addon

from .make_island.light import SUN

_ISLAND = Path(__file__).resolve().parent / "island" / "lod-meta.json"
_EYE, _TARGET = (11, -36, 13.5), (2, 0, 5.9)
_PLACE, _RADIUS = (2.0, -6.6), 1.9


def main() -> None:
    from mathutils import Vector

    parser = argparse.ArgumentParser(prog="./run shot")
    parser.add_argument("--output", default=str(_ISLAND.parents[2] / "build" / "shot.png"))
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument("--samples", type=int, default=64)
    args = parser.parse_args()

    blender: Any = bpy
    splat_addon.register()
    context, ops, objects = blender.context, blender.ops, blender.data.objects
    objects.remove(objects["Cube"])
    # The island's sky has no sun as sharp as its shadows, so a lamp stands in for it.
    objects["Light"].data.type = "SUN"
    objects["Light"].data.energy, objects["Light"].data.color = 5, (1, 0.85, 0.65)
    objects["Light"].data.angle = 0.05
    objects["Light"].rotation_euler = Vector(SUN.tolist()).to_track_quat("Z", "Y").to_euler()
    scene, render = context.scene, context.scene.render
    scene.camera.location, scene.camera.data.lens, scene.camera.data.clip_end = _EYE, 33, 2000
    scene.camera.rotation_euler = (Vector(_EYE) - Vector(_TARGET)).to_track_quat("Z", "Y").to_euler()
    render.engine, scene.cycles.samples = "CYCLES", args.samples
    render.resolution_x, render.resolution_y = args.width, args.width * 9 // 16
    scene.view_settings.view_transform, render.filepath = "Standard", str(Path(args.output).resolve())

    ops.splat_stream.import_scene(filepath=str(_ISLAND))
    scan = context.object
    scan.splat_stream.use_unnamed_environment = True
    ops.splat_stream.build_surface()
    ground = scene.ray_cast(context.evaluated_depsgraph_get(), (*_PLACE, 50), (0, 0, -1))[1]
    ops.mesh.primitive_uv_sphere_add(
        segments=96, ring_count=48, radius=_RADIUS, location=ground + Vector((0, 0, 0.97 * _RADIUS))
    )
    ops.object.shade_smooth()
    context.object.data.materials.append(chrome := blender.data.materials.new("Chrome"))
    inputs = chrome.node_tree.nodes["Principled BSDF"].inputs
    inputs["Metallic"].default_value, inputs["Roughness"].default_value = 1, 0.03

    context.view_layer.objects.active = scan
    ops.splat_stream.integrate(use_estimate=False, highlights=0)
    ops.render.render(write_still=True)
    splat_addon.unregister()
    print(f"Wrote {render.filepath}")


main()
