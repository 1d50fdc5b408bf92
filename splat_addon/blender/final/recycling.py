"""Without a window, Metal reuses the buffers of uploads and readbacks only after Workbench or EEVEE renders.

Until then they add up, outside any budget. So an empty Workbench scene is rendered with each frame.
"""

import bpy


def new_scene(camera: bpy.types.Object) -> bpy.types.Scene:
    scene = bpy.data.scenes.new("Splat Stream Recycling")
    scene.render.engine = "BLENDER_WORKBENCH"  # type: ignore[assignment]
    scene.render.resolution_x = scene.render.resolution_y = 4
    scene.display.render_aa = "OFF"
    scene.camera = camera
    scene.view_layers[0].update()
    return scene


def recycle() -> None:
    """Between frames that are drawn outside any of Blender's renders."""
    camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene = new_scene(camera)
    try:
        bpy.ops.render.render(scene=scene.name)
    finally:
        bpy.data.batch_remove([scene, camera.data, camera])
