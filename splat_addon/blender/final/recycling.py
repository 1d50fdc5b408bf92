"""Without a window, Metal reuses the buffers of uploads and readbacks only after Workbench or EEVEE renders.

Until then they add up, outside any budget. So an empty Workbench scene is rendered with each frame.
"""

import bpy

from . import temporary

_ROLE = "recycling"


def new_scene() -> bpy.types.Scene:
    scene = temporary.marked(bpy.data.scenes.new("Splat Stream Recycling"), _ROLE)
    scene.render.engine = "BLENDER_WORKBENCH"  # type: ignore[assignment]
    scene.render.resolution_x = scene.render.resolution_y = 4
    scene.display.render_aa = "OFF"
    # Blender refuses a scene with no camera, but takes any object for one.
    scene.camera = temporary.marked(bpy.data.objects.new("Camera", None), _ROLE)
    # Blender 5.2.2 crashes on compositing a new scene that has never been evaluated.
    scene.view_layers[0].update()
    return scene


def recycle() -> None:
    """Between frames that are drawn outside any of Blender's renders."""
    try:
        bpy.ops.render.render(scene=new_scene().name)
    finally:
        remove()


def remove() -> None:
    temporary.remove(_ROLE)
